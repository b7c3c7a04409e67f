#include "pagesnoop/model/fact.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/model/sample.h"

#include "pagesnoop/model/untyped.h"
#include <string.h>

const char *const backing_names[BACKING_COUNT] = {NULL, "anon", "file", "shmem", "kernel"};

FACT_SCHEMA(header, FACT_PLAIN, FACT_STRING(header, architecture), FACT_BOOLEAN(header, big_endian),
            FACT_NUMBER(header, base_page_size), FACT_NUMBER(header, pmd_size),
            FACT_NUMBER(header, cacheline_size), FACT_NUMBER(header, start_time),
            FACT_STRING(header, source), FACT_STRING(header, target), FACT_STRING(header, hostname),
            FACT_STRING(header, kernel_release), FACT_STRING(header, producer),
            FACT_BOOLEAN(header, lacks_page_scan), FACT_STRING(header, calibration),
            FACT_BOOLEAN(header, has_origins), FACT_BOOLEAN(header, has_stalls),
            FACT_BOOLEAN(header, has_kernel_stalls));

FACT_SCHEMA(event, FACT_WITH_ID, FACT_NUMBER(event, id), FACT_STRING(event, name),
            FACT_ENUM(event, meaning, MEANING_COUNT), FACT_STRING(event, period_unit),
            FACT_NUMBER(event, frequency), FACT_NUMBER(event, period),
            FACT_NUMBER(event, min_latency), FACT_ENUM(event, op, OP_COUNT),
            FACT_BOOLEAN(event, tlb_misses_only), FACT_BOOLEAN(event, kernel),
            FACT_BOOLEAN(event, inexact_ip));

FACT_SCHEMA(process, FACT_WITH_ID, FACT_NUMBER(process, id), FACT_NUMBER(process, pid),
            FACT_NUMBER(process, start_time), FACT_NUMBER(process, exec_count),
            FACT_STRING(process, name));

FACT_SCHEMA(thread, FACT_WITH_ID, FACT_NUMBER(thread, id),
            FACT_REFERENCE(thread, process, FACT_PROCESS), FACT_NUMBER(thread, tid),
            FACT_STRING(thread, comm));

FACT_SCHEMA(cgroup, FACT_WITH_ID, FACT_NUMBER(cgroup, id), FACT_STRING(cgroup, path));

FACT_SCHEMA(shared, FACT_WITH_ID, FACT_NUMBER(shared, id), FACT_NUMBER(shared, device),
            FACT_NUMBER(shared, inode), FACT_STRING(shared, name));

static const char *const numbered_owners[] = {NULL,
                                              "stack",
                                              "static",
                                              "file",
                                              "java-heap",
                                              "go-heap",
                                              "v8-heap",
                                              "python-heap",
                                              "postgresql-shared",
                                              "innodb-buffer-pool",
                                              "jemalloc",
                                              "mimalloc",
                                              "tcmalloc",
                                              "glibc-malloc"};

const char *mapping_recorded_owner(const struct mapping *mapping)
{
    return mapping->owner && *mapping->owner ? mapping->owner
                                             : numbered_owners[mapping->owner_number];
}

FACT_SCHEMA(mapping, FACT_WITH_ID, FACT_NUMBER(mapping, id),
            FACT_REFERENCE(mapping, process, FACT_PROCESS), FACT_NUMBER(mapping, start),
            FACT_NUMBER(mapping, end), FACT_STRING(mapping, name),
            FACT_ENUM(mapping, backing, BACKING_COUNT),
            FACT_REFERENCE(mapping, shared, FACT_SHARED), FACT_NUMBER(mapping, offset),
            FACT_BOOLEAN(mapping, hugetlb), FACT_ENUM(mapping, role, ROLE_COUNT),
            FACT_ENUM(mapping, bulk, BULK_COUNT),
            FACT_ENUM(mapping, owner_number, ARRAY_SIZE(numbered_owners)),
            FACT_BOOLEAN(mapping, is_code), FACT_STRING(mapping, owner));

FACT_SCHEMA(object, FACT_WITH_ID, FACT_NUMBER(object, id), FACT_STRING(object, path),
            FACT_STRING(object, build_id));

FACT_SCHEMA(symbol, FACT_WITH_ID, FACT_NUMBER(symbol, id),
            FACT_REFERENCE(symbol, object, FACT_OBJECT), FACT_STRING(symbol, name),
            FACT_NUMBER(symbol, size), FACT_NUMBER(symbol, offset));

FACT_SCHEMA(site, FACT_WITH_ID, FACT_NUMBER(site, id), FACT_REFERENCE(site, object, FACT_OBJECT),
            FACT_NUMBER(site, offset), FACT_REFERENCE(site, function, FACT_SYMBOL),
            FACT_STRING(site, line), FACT_STRING(site, instruction), FACT_STRING(site, file),
            FACT_STRING(site, inlined), FACT_REFERENCE(site, type, FACT_DATA_TYPE),
            FACT_STRING(site, field), FACT_NUMBER(site, field_offset),
            FACT_NUMBER(site, field_size), FACT_ENUM(site, untyped, UNTYPED_COUNT),
            FACT_BOOLEAN(site, may_be_folded), FACT_NUMBER(site, caller), FACT_STRING(site, name));

FACT_SCHEMA(data_type, FACT_WITH_ID, FACT_NUMBER(data_type, id), FACT_STRING(data_type, name),
            FACT_STRING(data_type, alias), FACT_NUMBER(data_type, size),
            FACT_STRING(data_type, members));

FACT_SCHEMA(frame, FACT_WITH_ID, FACT_NUMBER(frame, id), FACT_REFERENCE(frame, parent, FACT_FRAME),
            FACT_REFERENCE(frame, site, FACT_SITE), FACT_ENUM(frame, kind, FRAME_KIND_COUNT));

FACT_SCHEMA(loss, FACT_PLAIN, FACT_NUMBER(loss, time), FACT_NUMBER(loss, lost),
            FACT_NUMBER(loss, throttled), FACT_NUMBER(loss, dropped), FACT_NUMBER(loss, untimed));

FACT_SCHEMA(burst, FACT_PLAIN, FACT_NUMBER(burst, time), FACT_OPTIONAL(burst, length),
            FACT_NUMBER(burst, slot), FACT_NUMBER(burst, run_time), FACT_NUMBER(burst, unsampled));

FACT_SCHEMA(totals, FACT_PLAIN, FACT_NUMBER(totals, time), FACT_OPTIONAL(totals, cpu_time),
            FACT_OPTIONAL(totals, user_time), FACT_OPTIONAL(totals, system_time),
            FACT_OPTIONAL(totals, faults), FACT_OPTIONAL(totals, dtlb_misses),
            FACT_OPTIONAL(totals, lost_samples), FACT_OPTIONAL(totals, sampling_enabled),
            FACT_OPTIONAL(totals, sampling_running), FACT_BOOLEAN(totals, was_cut_off),
            FACT_OPTIONAL(totals, sampled_events), FACT_OPTIONAL(totals, unsampled_events));

FACT_SCHEMA(warning, FACT_PLAIN, FACT_STRING(warning, text), FACT_BOOLEAN(warning, is_about_sites),
            FACT_BOOLEAN(warning, is_about_stacks));

FACT_SCHEMA(end, FACT_PLAIN, FACT_NUMBER(end, time));

extern const struct fact_schema setting_schema;
extern const struct fact_schema process_snapshot_schema;
extern const struct fact_schema mapping_snapshot_schema;
extern const struct fact_schema residency_schema;

const struct fact_schema *fact_schema(uint64_t kind)
{
    static const struct fact_schema *const schemas[FACT_KIND_COUNT] = {
        [FACT_HEADER] = &header_schema,
        [FACT_EVENT] = &event_schema,
        [FACT_PROCESS] = &process_schema,
        [FACT_THREAD] = &thread_schema,
        [FACT_CGROUP] = &cgroup_schema,
        [FACT_SHARED] = &shared_schema,
        [FACT_MAPPING] = &mapping_schema,
        [FACT_OBJECT] = &object_schema,
        [FACT_SYMBOL] = &symbol_schema,
        [FACT_SITE] = &site_schema,
        [FACT_LOSS] = &loss_schema,
        [FACT_TOTALS] = &totals_schema,
        [FACT_WARNING] = &warning_schema,
        [FACT_END] = &end_schema,
        [FACT_SETTING] = &setting_schema,
        [FACT_PROCESS_SNAPSHOT] = &process_snapshot_schema,
        [FACT_MAPPING_SNAPSHOT] = &mapping_snapshot_schema,
        [FACT_RESIDENCY] = &residency_schema,
        [FACT_FRAME] = &frame_schema,
        [FACT_DATA_TYPE] = &data_type_schema,
        [FACT_BURST] = &burst_schema,
    };
    return kind < FACT_KIND_COUNT ? schemas[kind] : NULL;
}

static const char *string_field(const void *fact, const struct fact_field *field)
{
    const char *text = NULL;
    memcpy((void *)&text, (const char *)fact + field->offset, sizeof(text));
    return text ? text : "";
}

void *fact_copy(enum fact_kind kind, const void *fact)
{
    const struct fact_schema *schema = fact_schema(kind);
    size_t size = schema->size;
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].type == FIELD_STRING)
            size += strlen(string_field(fact, &schema->fields[i])) + 1;

    char *copy = memcpy(xmalloc(size), fact, schema->size);
    char *strings = copy + schema->size;
    for (size_t i = 0; i < schema->field_count; i++) {
        if (schema->fields[i].type != FIELD_STRING)
            continue;
        memcpy(copy + schema->fields[i].offset, (void *)&strings, sizeof(strings));
        strings = stpcpy(strings, string_field(fact, &schema->fields[i])) + 1;
    }
    return copy;
}
