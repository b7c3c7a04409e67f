// Advice from any snapshots and samples that a recording could hold, printed in full.
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/output/advice_text.h"
#include "pagesnoop/output/answer_text.h"

enum {
    MOST_IDS = 3
};

// The values that advice looks for, which random bytes would never spell.
static const char *const words[] = {"",
                                    "never",
                                    "madvise",
                                    "always",
                                    "deny",
                                    "advise",
                                    "1",
                                    "99999999999999999999",
                                    "[anon]",
                                    "[heap]",
                                    "rd hg",
                                    "nh",
                                    "ht",
                                    "/bin/postgres",
                                    "/bin/redis-server",
                                    "go",
                                    "libjvm.so",
                                    "libc.so.6 libjemalloc.so.2",
                                    "/a/b.service",
                                    "512*100 h*3 f 0*9 17",
                                    "1*999999999",
                                    (SETTING_THP "enabled"),
                                    (SETTING_THP "shmem_enabled"),
                                    (SETTING_THP "defrag"),
                                    (SETTING_POOLS "hugepages-2048kB/nr_hugepages")};

static uint64_t take_number(struct cursor *in)
{
    uint64_t digits = cursor_u8(in);
    return digits << cursor_u8(in) % 64;
}

static void take_field(struct cursor *in, const struct fact_field *field, void *place)
{
    if (field->type == FIELD_STRING) {
        size_t choice = cursor_u8(in);
        *(const char **)place =
            choice < 240 ? words[choice % ARRAY_SIZE(words)] : cursor_string(in);
    } else if (field->type == FIELD_OPTIONAL) {
        *(struct optional *)place =
            cursor_u8(in) % 2 ? optional_of(take_number(in)) : (struct optional){0};
    } else if (field->refers_to || field->limit) {
        *(uint64_t *)place = cursor_u8(in) % (field->limit ? field->limit : MOST_IDS + 1);
    } else {
        *(uint64_t *)place = take_number(in);
    }
}

static void take_fact(struct cursor *in, enum fact_kind kind, uint64_t id, struct catalog *catalog,
                      struct snapshot_index *snapshots)
{
    const struct fact_schema *schema = fact_schema(kind);
    AUTO_FREE char *fact = xcalloc(1, schema->size);
    for (size_t i = 0; i < schema->field_count; i++)
        take_field(in, &schema->fields[i], fact + schema->fields[i].offset);
    if (schema->role == FACT_WITH_ID)
        memcpy(fact, &id, sizeof(id));
    catalog_add(catalog, kind, fact);
    snapshot_index_add(snapshots, kind, fact);
}

static void take_samples(struct cursor *in, const struct catalog *catalog, struct heat *heat)
{
    struct sample sample = {.event = 1, .mapping = 1 + cursor_u8(in) % MOST_IDS};
    sample.period = take_number(in);
    sample.page_shift = cursor_u8(in) % 64;
    sample.cause = cursor_u8(in) % CAUSE_COUNT;
    sample.tlb = cursor_u8(in) % TLB_COUNT;
    sample.address = catalog_mapping(catalog, sample.mapping)->start + take_number(in);
    uint64_t stride = take_number(in);
    struct batch batch;
    batch_init(&batch, BLOCK_HEAT_COLUMNS, LEAST_SAMPLES_TO_ADVISE);
    for (; batch.count < batch.capacity; sample.address += stride)
        batch_append(&batch, &sample);
    heat_add(heat, catalog, &batch);
    batch_deinit(&batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = cursor_over(data, size);
    AUTO(catalog_deinit) struct catalog catalog = {0};
    AUTO(snapshot_index_deinit) struct snapshot_index snapshots = {0};
    AUTO(heat_deinit) struct heat heat = {0};
    struct header header = {.base_page_size = 4 * KIB, .pmd_size = 2 * MIB};
    catalog_add(&catalog, FACT_HEADER, &header);
    snapshot_index_add(&snapshots, FACT_HEADER, &header);
    take_fact(&in, FACT_EVENT, 1, &catalog, &snapshots);
    for (uint64_t id = 1; id <= MOST_IDS; id++) {
        catalog_add(&catalog, FACT_PROCESS, &(struct process){.id = id, .pid = id});
        take_fact(&in, FACT_MAPPING, id, &catalog, &snapshots);
    }
    for (int steps = 0; in.left && steps < 24; steps++) {
        unsigned choice = cursor_u8(&in) % 6;
        if (choice < 4)
            take_fact(&in, FACT_SETTING + choice, 0, &catalog, &snapshots);
        else
            take_samples(&in, &catalog, &heat);
    }

    AUTO_ADVICE struct advice advice;
    struct advice_options options = {.budget = size % 4 * 8 * MIB, .to_collapse = size & 4};
    advice_init(&advice, &heat, &catalog, &snapshots, &options);
    if (options.budget && advice.verdict == VERDICT_PROMOTE && advice.chosen.bytes > options.budget)
        abort();
    AUTO_FCLOSE FILE *nowhere = fopen("/dev/null", "we");
    print_advice_counts(&(struct printer){.file = nowhere}, &advice, &(struct summary){0}, NULL,
                        NULL);
    print_answer(&(struct printer){.file = nowhere}, &advice, NULL);
    print_advice_findings(&(struct printer){.file = nowhere}, &advice, 0);
    AUTO_TABLE struct table table = {0};
    advice_tabulate(&advice, &table);
    return 0;
}
