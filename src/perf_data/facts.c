#include "perf_data/facts.h"

#include "pagesnoop/source/foreign.h"

static const struct source *identify(const struct perf_data_header *header,
                                     const struct perf_data_event *event, struct event *description)
{
    struct cpu_model cpu = cpu_model_from_id(header->cpu_id ? header->cpu_id : "");
    return foreign_event_identify(&event->attr, perf_data_pmu_name(header, event), &cpu,
                                  description);
}

static bool is_software(const struct perf_event_attr *attr, uint64_t config)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

// Events of one name are added up. That is right only for like events that never count the same
// access: minor and major faults, or one event on each PMU of a hybrid CPU.
static bool may_share_name(const struct perf_event_attr *a, const struct event *a_description,
                           const struct perf_event_attr *b, const struct event *b_description)
{
    if (a->type != b->type)
        return a_description->tlb_misses_only == b_description->tlb_misses_only &&
               a_description->min_latency == b_description->min_latency;
    return a->config != b->config && a->type == PERF_TYPE_SOFTWARE &&
           a->config != PERF_COUNT_SW_PAGE_FAULTS && b->config != PERF_COUNT_SW_PAGE_FAULTS;
}

static bool our_name_is_taken(const struct perf_data_header *header, size_t index,
                              const struct event *description)
{
    const struct perf_data_event *events = header->events.items;
    for (size_t i = 0; i < index; i++) {
        struct event other;
        if (identify(header, &events[i], &other) && other.name &&
            !strcmp(other.name, description->name) &&
            !may_share_name(&events[i].attr, &other, &events[index].attr, description))
            return true;
    }
    return false;
}

static char *perfs_name(const struct perf_data_header *header, size_t index, const char *our_name)
{
    const struct perf_data_event *event = &header->events.items[index];
    if (!event->name)
        return xasprintf("event-%zu", index + 1);
    bool taken = our_name && !strcmp(event->name, our_name);
    for (size_t i = 0; !taken && i < index; i++)
        taken = header->events.items[i].name && !strcmp(header->events.items[i].name, event->name);
    return taken ? xasprintf("%s#%zu", event->name, index + 1) : xstrdup(event->name);
}

struct pipeline_event perf_data_describe_event(const struct perf_data_header *header, size_t index)
{
    struct pipeline_event event = {.attr = header->events.items[index].attr};
    event.source = identify(header, &header->events.items[index], &event.description);
    const char *ours = event.description.name;
    event.description.name = ours && !our_name_is_taken(header, index, &event.description)
                                 ? xstrdup(ours)
                                 : perfs_name(header, index, ours);
    return event;
}

// The source of the events with addresses: source_perf if they differ, NULL if there are none.
static const struct source *common_source(const struct perf_data_header *header)
{
    const struct source *common = NULL;
    VECTOR_FOR_EACH(event, &header->events) {
        struct event description;
        const struct source *source = identify(header, event, &description);
        if (foreign_event_has_addresses(&event->attr, source))
            common = !common || common == source ? source : &source_perf;
    }
    return common;
}

bool perf_data_has_addresses(const struct perf_data_header *header)
{
    return common_source(header);
}

// perf does not record the page size, but every user mapping is aligned to it.
static uint64_t alignment_of_mappings(const struct perf_event_attr *attr, struct cursor records)
{
    uint64_t bits = 0;
    struct perf_record record;
    struct perf_event_attr bare = *attr;
    bare.sample_id_all = 0; // the trailer differs between events, and is not needed
    while (records.left >= sizeof(struct perf_event_header)) {
        struct perf_event_header head;
        memcpy(&head, records.next, sizeof(head));
        const uint8_t *bytes = cursor_take(&records, max_u64(head.size, sizeof(head)));
        if (bytes && head.type != PERF_RECORD_SAMPLE &&
            perf_record_parse(&bare, bytes, head.size, &record) &&
            record.type == PERF_RECORD_MMAP2 &&
            (record.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
            bits |= record.mmap.start | record.mmap.length;
    }
    return bits & -bits;
}

static void describe_pages(const struct perf_data_header *file, struct cursor first_records,
                           struct header *header)
{
    const char *architecture = file->architecture ? file->architecture : "";
    bool x86 = !strcmp(architecture, "x86_64") || !strcmp(architecture, "i686");
    bool power = !strncmp(architecture, "ppc", 3);
    uint64_t size = x86 ? 0 : alignment_of_mappings(&file->events.items[0].attr, first_records);
    header->base_page_size = size == 16 * KIB || size == 64 * KIB ? size : 4 * KIB;
    // A page table is one page of 8-byte entries, except on POWER.
    header->pmd_size = power ? 2 * MIB : header->base_page_size / 8 * header->base_page_size;
    header->cacheline_size = power ? 128 : 64;
}

static void warn_about_page_sizes(const struct perf_event_attr *attr, const struct source *source,
                                  struct publisher *publisher)
{
    const char *command = source->meaning == MEANING_FAULT ? PERF_FOR_FAULTS
                          : source == &source_ibs          ? PERF_FOR_IBS
                                                           : PERF_FOR_PEBS;
    // The kernel finds a size only for an address that it was asked for.
    if (attr->sample_type & PERF_SAMPLE_DATA_PAGE_SIZE && attr->sample_type & PERF_SAMPLE_ADDR) {
        if (is_software(attr, PERF_COUNT_SW_PAGE_FAULTS))
            publish_warning(publisher,
                            "the page-faults event fires before the page exists, so first touches "
                            "have no page size; `%s` records it",
                            command);
    } else if (source == &source_ibs && attr->sample_type & PERF_SAMPLE_RAW) {
        publish_warning(publisher,
                        "page sizes are those of TLB entries, and before Zen 5 unknown after a "
                        "TLB miss; `%s` records the page table's",
                        command);
    } else {
        publish_warning(publisher,
                        "perf recorded no page sizes, so they are unknown; `%s` "
                        "records them",
                        command);
    }
}

static void warn_about_event(const struct perf_data_header *header,
                             const struct perf_data_event *event, struct publisher *publisher)
{
    const struct perf_event_attr *attr = &event->attr;
    struct event description;
    const struct source *source = identify(header, event, &description);
    if (!foreign_event_has_addresses(attr, source))
        return;
    warn_about_page_sizes(attr, source, publisher);
    if (!(attr->sample_type & PERF_SAMPLE_TIME))
        publish_warning(publisher, "perf recorded no times: they and the duration read as 0, and "
                                   "samples may be misplaced; `perf record -T` records them");
    if (attr->write_backward)
        publish_warning(publisher, "perf ran with --overwrite: earlier samples may be missing, and "
                                   "are not counted as lost");
    if (foreign_event_is_prefiltered(attr, source))
        publish_warning(publisher,
                        "IBS ran with l3missonly or ldlat: only ops that missed were kept, and the "
                        "shares of code that seldom misses are too high; record without them and "
                        "report with --where level=ram");
    if (source == &source_perf && attr->type != PERF_TYPE_BREAKPOINT)
        publish_warning(publisher,
                        "%s is not known as a memory event: its addresses need not be those of "
                        "loads or stores; `%s` samples those",
                        event->name ? event->name : "one of the events",
                        cpu_model_from_id(header->cpu_id ?: "").vendor == VENDOR_AMD
                            ? PERF_FOR_IBS
                            : PERF_FOR_PEBS);
}

struct header *perf_data_publish_header(const struct perf_data_header *header, const char *name,
                                        struct cursor first_records, struct publisher *publisher)
{
    const struct source *source = common_source(header);
    AUTO_FREE char *producer =
        header->perf_version ? xasprintf("perf %s", header->perf_version) : xstrdup("perf");
    const char *file = basename(name);
    AUTO_FREE char *target =
        header->command ? xasprintf("%s (%s)", basename(header->command), file) : xstrdup(file);
    struct header fact = {.architecture = header->architecture,
                          .big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
                          .source = (source ? source : &source_perf)->name,
                          .target = target,
                          .hostname = header->hostname,
                          .kernel_release = header->kernel_release,
                          .producer = producer};
    describe_pages(header, first_records, &fact);
    publish_fact(publisher, FACT_HEADER, &fact);
    VECTOR_FOR_EACH(event, &header->events)
        warn_about_event(header, event, publisher);
    return fact_copy(FACT_HEADER, &fact);
}
