#include "store/rules.h"

#include "store/format.h"

#include <inttypes.h>
#include <string.h>

// In microseconds: small enough to be turned into nanoseconds and added to.
#define TIME_LIMIT (UINT64_C(1) << 52)
#define UNIT_LIMIT (UINT64_C(1) << 32)

static const struct {
    const char *name;
    enum fact_kind refers_to;
    uint64_t limit; // one more than the highest value, or 0 for any
} column_rules[SAMPLE_COLUMN_COUNT] = {
    [SAMPLE_TIME] = {"time", .limit = TIME_LIMIT},
    [SAMPLE_EVENT] = {"event", .refers_to = FACT_EVENT},
    [SAMPLE_PERIOD] = {.name = "period"},
    [SAMPLE_THREAD] = {"thread", .refers_to = FACT_THREAD},
    [SAMPLE_CGROUP] = {"cgroup", .refers_to = FACT_CGROUP},
    [SAMPLE_CPU] = {"cpu", .limit = UNIT_LIMIT + 1},
    [SAMPLE_MODE] = {"mode", .limit = MODE_COUNT},
    [SAMPLE_IP] = {.name = "ip"},
    [SAMPLE_SITE] = {"site", .refers_to = FACT_SITE},
    [SAMPLE_ADDRESS] = {.name = "address"},
    [SAMPLE_ACCURACY] = {"accuracy", .limit = ACCURACY_COUNT},
    [SAMPLE_CAUSE] = {"cause", .limit = CAUSE_UNREPORTED},
    [SAMPLE_MAPPING] = {"mapping", .refers_to = FACT_MAPPING},
    [SAMPLE_VARIABLE] = {"variable", .refers_to = FACT_SYMBOL},
    [SAMPLE_PAGE_SHIFT] = {"page_shift", .limit = 64},
    [SAMPLE_PAGE_KIND] = {"page_kind", .limit = PAGE_KIND_COUNT},
    [SAMPLE_FOLIO_SHIFT] = {"folio_shift", .limit = 64},
    [SAMPLE_NODE] = {"node", .limit = UNIT_LIMIT + 1},
    [SAMPLE_OP] = {"op", .limit = OP_COUNT},
    [SAMPLE_LEVEL] = {"level", .limit = LEVEL_COUNT},
    [SAMPLE_TLB] = {"tlb", .limit = TLB_COUNT},
    [SAMPLE_LATENCY] = {.name = "latency"},
    [SAMPLE_TLB_LATENCY] = {.name = "tlb_latency"},
    [SAMPLE_PROBED] = {"probed", .limit = 2},
    [SAMPLE_STACK] = {"stack", .refers_to = FACT_FRAME},
    [SAMPLE_ORIGIN_BELOW] = {"origin_below", .refers_to = FACT_FRAME},
    [SAMPLE_ORIGIN_ABOVE] = {"origin_above", .refers_to = FACT_FRAME},
    [SAMPLE_CODE_MAPPING] = {"code_mapping", .refers_to = FACT_MAPPING},
    [SAMPLE_CODE_PAGE_SHIFT] = {"code_page_shift", .limit = 64},
    [SAMPLE_CODE_PAGE_KIND] = {"code_page_kind", .limit = PAGE_KIND_COUNT},
    [SAMPLE_MISSED_CACHE] = {"missed_cache", .limit = 4},
    [SAMPLE_FAULT] = {"fault", .limit = FAULT_COUNT},
    [SAMPLE_EARLIER_SHIFT] = {"earlier_shift", .limit = 64},
    [SAMPLE_SNOOP] = {"snoop", .limit = SNOOP_COUNT},
    [SAMPLE_LOCALITY] = {"locality", .limit = LOCALITY_COUNT},
};

const char *column_name(enum sample_column column)
{
    return column_rules[column].name;
}

void causes_rename(uint64_t *causes, size_t count, enum cause from, enum cause to)
{
    for (size_t i = 0; i < count; i++)
        causes[i] = causes[i] == from ? to : causes[i];
}

enum fact_kind column_refers_to(enum sample_column column)
{
    return column_rules[column].refers_to;
}

static struct error *check_value(const struct rules *rules, const char *name, uint64_t value,
                                 enum fact_kind refers_to, uint64_t limit)
{
    if (refers_to && value > rules->last_id[refers_to])
        return error_new("%s %" PRIu64 " is used before it is defined", name, value);
    if (limit && value >= limit)
        return error_new("%s %" PRIu64 " is out of range", name, value);
    return NULL;
}

static struct error *check_header(const struct header *header)
{
    if (is_power_of_two(header->base_page_size) && is_power_of_two(header->pmd_size) &&
        header->base_page_size >= KIB && header->base_page_size < header->pmd_size &&
        header->pmd_size <= 64 * GIB && header->pmd_size / header->base_page_size <= 16 * KIB &&
        (!header->cacheline_size || is_power_of_two(header->cacheline_size)) &&
        header->cacheline_size <= header->base_page_size)
        return NULL;
    return error_new("no machine has pages of %" PRIu64 " bytes, PMDs of %" PRIu64
                     " and cache lines of %" PRIu64,
                     header->base_page_size, header->pmd_size, header->cacheline_size);
}

static struct error *check_kind(struct rules *rules, enum fact_kind kind, const void *fact)
{
    switch (kind) {
    case FACT_HEADER:
        rules->started = true;
        rules->is_decoded = !strcmp(((const struct header *)fact)->source ?: "", "timer");
        return check_header(fact);
    case FACT_EVENT:
        if (((const struct event *)fact)->id > LIMIT_EVENTS)
            return error_new("there are more events than the limit of %d", LIMIT_EVENTS);
        return NULL;
    case FACT_MAPPING:
        if (((const struct mapping *)fact)->end < ((const struct mapping *)fact)->start)
            return error_new("it ends before it starts");
        return NULL;
    case FACT_FRAME:
        if (((const struct frame *)fact)->parent >= ((const struct frame *)fact)->id)
            return error_new("its parent does not come before it");
        return NULL;
    case FACT_WARNING:
        if (++rules->warnings > LIMIT_WARNINGS)
            return error_new("there are more warnings than the limit of %d", LIMIT_WARNINGS);
        return NULL;
    case FACT_END:
        rules->ended = true;
        return NULL;
    default:
        return NULL;
    }
}

struct error *rules_check_open(const struct rules *rules)
{
    if (!rules->started)
        return error_new("the header does not come first");
    return rules->ended ? error_new("data follows the end of the recording") : NULL;
}

struct error *rules_check_fact(struct rules *rules, enum fact_kind kind, const void *fact)
{
    if (kind != FACT_HEADER)
        TRY(rules_check_open(rules));
    else if (rules->started)
        return error_new("there is one already");

    const struct fact_schema *schema = fact_schema(kind);
    for (const struct fact_field *field = schema->fields;
         field < schema->fields + schema->field_count; field++) {
        const void *place = (const char *)fact + field->offset;
        if (field->type == FIELD_NUMBER)
            TRY(check_value(rules, field->name, *(const uint64_t *)place, field->refers_to,
                            field->limit));
    }
    TRY(check_kind(rules, kind, fact));
    if (schema->role == FACT_WITH_ID) {
        uint64_t id = *(const uint64_t *)fact;
        if (!id || id > rules->last_id[kind] + 1)
            return error_new("id %" PRIu64 " is out of sequence", id);
        rules->last_id[kind] = max_u64(rules->last_id[kind], id);
    }
    return NULL;
}

struct error *rules_check_column(const struct rules *rules, enum sample_column column,
                                 const uint64_t *values, size_t count)
{
    if (!count || (!column_rules[column].refers_to && !column_rules[column].limit))
        return NULL;
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = min_u64(lowest, values[i]);
        highest = max_u64(highest, values[i]);
    }
    if (column == SAMPLE_EVENT && !lowest)
        return error_new("a sample has no event");
    return check_value(rules, column_name(column), highest, column_rules[column].refers_to,
                       column_rules[column].limit);
}
