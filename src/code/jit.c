#include "code/jit.h"

#include "code/object.h"
#include "code/unwritten.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/source/architecture.h"
#include "pagesnoop/symbols/perf_map.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>

#define READ_EACH_ROUND (4 * MIB)
#define READ_AT_LAST (256 * MIB)

enum {
    MOST_ENTRIES = 64 << 10,
    FEWEST_FOR_A_HINT = 20 // look-ups: one tight loop has few sites
};

static const struct {
    const char *file, *cure;
} runtimes[] = {
    {"*/node", "run node with --perf-basic-prof"},
    {"*/libnode.so*", "run node with --perf-basic-prof"},
    {"*/libjvm.so", "run 'jcmd PID Compiler.perfmap' while the JVM is being recorded"},
    {"*/libcoreclr.so", "start .NET with DOTNET_PerfMapEnabled=1"},
};

struct code_jit {
    struct code_object object;
    struct target_perf_map location;
    struct perf_map map;
    pid_t pid;
    int dump;            // or -1
    uint64_t streams;    // with a dump: for unwritten_read, or 0
    uint64_t seen_until; // and how far it had come, with what was not written
    struct map openings; // with a dump: by address, the first bytes of a site's code
    struct map samples;  // and how often it was looked up
    const char *cure;    // for the lack of a list, or NULL
    uint64_t newest_site, newest_searched_site;
    uint64_t lookups;
    bool was_behind;
};

struct code_jit *code_jit_create(struct publisher *publisher, pid_t pid, pid_t tid)
{
    struct code_jit *jit = xcalloc(1, sizeof(*jit));
    jit->object.publisher = publisher;
    jit->pid = pid;
    jit->location.directory = jit->dump = -1;
    if (tid)
        target_perf_map_init(&jit->location, pid, tid);
    return jit;
}

void code_jit_destroy(struct code_jit *jit)
{
    if (!jit)
        return;
    code_object_deinit(&jit->object);
    target_perf_map_deinit(&jit->location);
    perf_map_deinit(&jit->map);
    close_fd(&jit->dump);
    map_deinit(&jit->openings);
    map_deinit(&jit->samples);
    free(jit);
}

struct survey {
    struct code_jit *jit;
    pid_t tid;
};

// A runtime maps its jitdump just so that profilers find it.
static void survey_range(const struct mapping_range *range, void *context)
{
    const struct survey *survey = context;
    struct code_jit *jit = survey->jit;
    if (!(range->protection & PROT_EXEC) || !range->mapping->has_file)
        return;
    char dump[64];
    snprintf(dump, sizeof(dump), "*/jit-%d.dump", (int)jit->location.inner_pid);
    if (jit->dump < 0 && !fnmatch(dump, range->mapping->name, 0))
        jit->dump = target_mapped_file_open(survey->tid, range);
    for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
        if (!fnmatch(runtimes[i].file, range->mapping->name, 0))
            jit->cure = runtimes[i].cure;
}

static void find_streams(const struct mapping_range *range, void *context)
{
    const struct survey *survey = context;
    if (!survey->jit->streams && range->protection & PROT_EXEC && range->mapping->has_file)
        survey->jit->streams = unwritten_find_streams(survey->tid, range);
}

void code_jit_survey(struct code_jit *jit, pid_t tid, const struct address_space *space)
{
    if (jit->dump >= 0 || !jit->location.inner_pid || !is_power_of_two(jit->lookups + 1))
        return;
    address_space_walk(space, survey_range, &(struct survey){jit, tid});
    if (jit->dump >= 0)
        address_space_walk(space, find_streams, &(struct survey){jit, tid});
}

uint64_t code_jit_site(struct code_jit *jit, uint64_t address, struct target_view *view)
{
    jit->lookups++;
    if (jit->dump >= 0 && view)
        map_slot(&jit->samples, address, 0)->number++;
    uint64_t id = code_object_site(&jit->object, address, 0);
    if (id)
        return id;
    code_object_publish(&jit->object, "[jit]", NULL);
    AUTO_FREE char *instruction = disassemble_at(view, address, 64);
    uint32_t opening;
    map_remove(&jit->openings, address, 0);
    if (jit->dump >= 0 && view &&
        view->read_code(view, address, &opening, sizeof(opening)) == sizeof(opening))
        map_slot(&jit->openings, address, 0)->number = opening;
    jit->newest_site = code_object_add_site(
        &jit->object, (struct site){.offset = address, .instruction = instruction});
    return jit->newest_site;
}

static uint64_t symbol_of(struct code_jit *jit, const struct perf_map_entry *entry, int fd)
{
    AUTO_FREE char *name = perf_map_name(entry, fd);
    if (!name)
        return 0;
    // Addresses are reused, so the name is part of what identifies a function.
    struct extent key = {entry->code.start ^ hash_bytes(name, strlen(name)), entry->code.size};
    uint64_t id = code_object_symbol(&jit->object, SYMBOL_FUNCTION, key);
    return id ? id
              : code_object_add_symbol(&jit->object, SYMBOL_FUNCTION, key, name, entry->code.start);
}

DEFINE_ORDER(compare_offsets, struct site, COMPARE(a->offset, b->offset))

static size_t count_before(const site_vector *sites, uint64_t address)
{
    return VECTOR_SEARCH(sites, site, site->offset < address);
}

// A dump is written in large pieces, so its last word on an address can be long out of date.
static void name_site(struct code_jit *jit, const struct site *site,
                      const struct perf_map_entry *entry, int fd)
{
    const union map_value *opening = map_find(&jit->openings, site->offset, 0);
    bool is_other = opening && perf_map_contradicts(entry, fd, site->offset, opening->number);
    uint64_t function = is_other ? 0 : symbol_of(jit, entry, fd);
    if (function == site->function)
        return;
    if (site->function) // new code at an old address: earlier samples keep the name they had
        code_object_retire_site(&jit->object, site->offset);
    else
        code_object_set_function(&jit->object, site->offset, function);
}

// Gives each site the latest entry that covers it, and clears its id. Old sites need only be tried
// on new entries.
static void match(struct code_jit *jit, site_vector *sites, const struct perf_map *map, int fd,
                  size_t first_new)
{
    size_t oldest = jit->newest_site > jit->newest_searched_site ? 0 : first_new;
    for (size_t index = map->entries.count; index-- > oldest && sites->count;) {
        const struct perf_map_entry *entry = &map->entries.items[index];
        uint64_t end = entry->code.start + entry->code.size;
        for (size_t i = count_before(sites, entry->code.start);
             i < sites->count && sites->items[i].offset < end; i++) {
            struct site *site = &sites->items[i];
            if (!site->id)
                break; // a later entry overwrote this one's code
            if (index >= first_new || site->id > jit->newest_searched_site)
                name_site(jit, site, entry, fd);
            site->id = 0;
        }
    }
}

// The last records, often those of the hottest code, can stay in the runtime's buffer for good.
// Returns a dump of just those, or -1, and moves `seen_until` past them.
static int open_unwritten(struct code_jit *jit)
{
    AUTO_BUFFER struct buffer records = {0};
    if (!jit->streams ||
        !unwritten_read(jit->pid, jit->streams, jit->dump, jit->map.position, &records))
        return -1;
    jit->seen_until = jit->map.position + records.size;
    return perf_map_open_records(records.bytes, records.size);
}

static void follow_map(struct code_jit *jit, int fd, bool last)
{
    size_t first_new = perf_map_update(&jit->map, fd, last ? READ_AT_LAST : READ_EACH_ROUND);
    if (jit->was_behind)
        first_new = 0;
    // What is still unread may replace any entry so far.
    jit->was_behind = !jit->map.at_end;
    uint64_t seen_before = jit->seen_until;
    AUTO_CLOSE int unwritten = fd == jit->dump && jit->map.at_end ? open_unwritten(jit) : -1;
    if (!jit->map.at_end ||
        (first_new == jit->map.entries.count && jit->newest_site == jit->newest_searched_site &&
         jit->seen_until == seen_before))
        return;

    site_vector sites = {0};
    code_object_list_sites(&jit->object, &sites);
    VECTOR_SORT(&sites, compare_offsets);
    if (unwritten >= 0) {
        AUTO(perf_map_deinit) struct perf_map latest = {0};
        perf_map_update(&latest, unwritten, READ_EACH_ROUND);
        match(jit, &sites, &latest, unwritten, 0);
    }
    match(jit, &sites, &jit->map, fd, first_new);
    jit->newest_searched_site = jit->newest_site;
    VECTOR_FREE(&sites);
}

static bool dump_lacks_much(const struct code_jit *jit)
{
    uint64_t all = 0, unnamed = 0;
    MAP_FOR_EACH(entry, &jit->samples) {
        const struct site *site = map_pointer(&jit->object.sites, entry->key, 0);
        all += entry->value.number;
        unnamed += site && !site->function ? entry->value.number : 0;
    }
    return unnamed >= FEWEST_FOR_A_HINT && unnamed * 4 > all;
}

static void explain_lack(const struct code_jit *jit)
{
    AUTO_FREE char *text = xasprintf(
        "%s: %s",
        jit->dump >= 0 ? "generated code has no names until its runtime writes it to the jitdump"
                       : "generated code has no names without a perf map",
        jit->cure ?: "have its runtime write /tmp/perf-PID.map");
    publish_warning_once(jit->object.publisher,
                         (struct warning){.text = text, .is_about_sites = true});
}

void code_jit_name_sites(struct code_jit *jit, bool last)
{
    AUTO_CLOSE int fd = jit->location.directory < 0 ? -1 : target_perf_map_open(&jit->location);
    if (fd >= 0 || jit->dump >= 0)
        follow_map(jit, fd >= 0 ? fd : jit->dump, last);
    if (last && fd < 0 && jit->location.directory >= 0 &&
        (jit->dump >= 0 ? dump_lacks_much(jit)
                        : jit->lookups >= FEWEST_FOR_A_HINT && !jit->map.entries.count))
        explain_lack(jit);
    if (code_object_entries(&jit->object) + jit->openings.count > MOST_ENTRIES) {
        code_object_deinit(&jit->object);
        map_deinit(&jit->openings);
        map_deinit(&jit->samples);
    }
}
