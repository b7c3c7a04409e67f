#include "pagesnoop/tally/unaddressed_sites.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/string_table.h"
#include "pagesnoop/query/batch_scan.h"
#include "pagesnoop/query/lookup.h"

#include <string.h>

enum {
    TOLERATED_PERCENT = 5,
    FEWEST_SAMPLES = 3, // one or two say nothing about the code
    MOST_NAMED = 3,
};

static struct error *count_samples(struct tally *tally, const struct batch *batch)
{
    struct unaddressed_sites *unaddressed = CONTAINER_OF(tally, struct unaddressed_sites, tally);
    if (column_is_zero(batch, SAMPLE_CAUSE))
        return NULL;
    const uint64_t *causes = batch->columns[SAMPLE_CAUSE];
    for (size_t i = 0; i < batch->count; i++)
        if (causes[i] != CAUSE_NONE && causes[i] != CAUSE_NO_ACCESS)
            map_slot(&unaddressed->sites, batch->columns[SAMPLE_SITE][i], 0)->number++;
    return NULL;
}

void unaddressed_sites_init(struct unaddressed_sites *unaddressed, struct collector *collector)
{
    *unaddressed = (struct unaddressed_sites){
        .tally = {SAMPLE_BIT(SAMPLE_CAUSE) | SAMPLE_BIT(SAMPLE_SITE), .samples = count_samples}};
    collector_add_tally(collector, &unaddressed->tally);
}

void unaddressed_sites_deinit(struct unaddressed_sites *unaddressed)
{
    map_deinit(&unaddressed->sites);
}

static char *describe_site(const struct catalog *catalog, uint64_t id)
{
    AUTO_FREE char *function = site_function_name(catalog, id);
    if (!function)
        return xstrdup("unknown code");
    const struct object *object = catalog_object(catalog, catalog_site(catalog, id)->object);
    const char *file = object ? path_basename(object->path) : "";
    if (starts_with(function, file) && (!*file || function[strlen(file)] == '+'))
        return TAKE(function);
    return xasprintf("%s of %s", function, file);
}

DEFINE_ORDER(by_samples, struct counted_string,
             COMPARE(b->count, a->count) ?: strcmp(a->text, b->text))

char *unaddressed_sites_describe(const struct summary *summary)
{
    uint64_t unrecovered = summary_unrecovered(summary);
    if (unrecovered < FEWEST_SAMPLES || unrecovered * 100 <= summary->samples * TOLERATED_PERCENT)
        return NULL;
    return xasprintf("%.1f%% of the samples %s",
                     100 * (double)unrecovered / (double)summary->samples,
                     summary->unaddressed[CAUSE_UNREPORTED]
                         ? "lack their address"
                         : "are accesses whose address could not be recovered");
}

void unaddressed_sites_warn(const struct unaddressed_sites *unaddressed,
                            const struct summary *summary, struct catalog *catalog)
{
    if (summary->unsampled_time.value) {
        AUTO_FREE char *text = xasprintf("up to %.0f%% of the user time was not sampled, so its "
                                         "memory is missing from the shares",
                                         100 * (double)summary->unsampled_time.value /
                                             (double)summary->totals.user_time.value);
        catalog_add(catalog, FACT_WARNING, &(struct warning){.text = text});
    }
    AUTO_FREE char *sentence = unaddressed_sites_describe(summary);
    if (!sentence)
        return;

    AUTO(string_table_deinit) struct string_table names = {0};
    MAP_FOR_EACH(entry, &unaddressed->sites) {
        AUTO_FREE char *name = describe_site(catalog, entry->key);
        string_table_add(&names, name, entry->value.number);
    }
    VECTOR_SORT(&names.strings, by_samples);
    const struct counted_string *functions = names.strings.items;

    double scale = 100 / (double)summary->samples;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s, so their memory may rank too low", sentence);
    for (size_t i = 0; i < min_u64(names.strings.count, MOST_NAMED); i++)
        if (!i || functions[i].count * 20 >= summary_unrecovered(summary))
            buffer_printf(&text, "%s %.1f%% in %s", i ? "," : ":",
                          (double)functions[i].count * scale, functions[i].text);
    enum cause commonest = CAUSE_MAPPING_ONLY;
    for (enum cause cause = commonest; cause < CAUSE_COUNT; cause++)
        commonest =
            summary->unaddressed[cause] > summary->unaddressed[commonest] ? cause : commonest;
    buffer_printf(&text, "; mostly because %s. --unaddressed shows the instructions",
                  cause_explanation(commonest));
    catalog_add(catalog, FACT_WARNING, &(struct warning){.text = buffer_text(&text)});
}
