#include "code/jit.h"

#include "code/object.h"
#include "pagesnoop/host/target_files.h"
#include "pagesnoop/source/architecture.h"
#include "pagesnoop/symbols/perf_map.h"

#include <string.h>

#define READ_EACH_ROUND (4 * MIB)
#define READ_AT_LAST (256 * MIB)

enum {
    MOST_ENTRIES = 64 << 10,
    FEWEST_FOR_A_HINT = 20 // look-ups: one tight loop has few sites
};

struct code_jit {
    struct code_object object;
    struct target_perf_map location;
    struct perf_map map;
    uint64_t newest_site, newest_searched_site;
    uint64_t lookups;
    bool was_behind;
};

struct code_jit *code_jit_create(struct publisher *publisher, pid_t pid, pid_t tid)
{
    struct code_jit *jit = xcalloc(1, sizeof(*jit));
    jit->object.publisher = publisher;
    jit->location.directory = -1;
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
    free(jit);
}

uint64_t code_jit_site(struct code_jit *jit, uint64_t address, struct target_view *view)
{
    jit->lookups++;
    uint64_t id = code_object_site(&jit->object, address, 0);
    if (id)
        return id;
    code_object_publish(&jit->object, "[jit]", NULL);
    AUTO_FREE char *instruction = disassemble_at(view, address, 64);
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

static void name_site(struct code_jit *jit, const struct site *site, uint64_t function)
{
    if (!function || function == site->function)
        return;
    if (site->function) // new code at an old address: earlier samples keep the name they had
        code_object_retire_site(&jit->object, site->offset);
    else
        code_object_set_function(&jit->object, site->offset, function);
}

// Gives each site the latest entry that covers it. Old sites need only be tried on new entries.
static void match(struct code_jit *jit, int fd, size_t first_new)
{
    site_vector sites = {0};
    code_object_list_sites(&jit->object, &sites);
    VECTOR_SORT(&sites, compare_offsets);
    size_t oldest = jit->newest_site > jit->newest_searched_site ? 0 : first_new;
    for (size_t index = jit->map.entries.count; index-- > oldest && sites.count;) {
        const struct perf_map_entry *entry = &jit->map.entries.items[index];
        uint64_t end = entry->code.start + entry->code.size;
        for (size_t i = count_before(&sites, entry->code.start);
             i < sites.count && sites.items[i].offset < end; i++) {
            struct site *site = &sites.items[i];
            if (!site->id)
                break; // a later entry overwrote this one's code
            if (index >= first_new || site->id > jit->newest_searched_site)
                name_site(jit, site, symbol_of(jit, entry, fd));
            site->id = 0;
        }
    }
    jit->newest_searched_site = jit->newest_site;
    VECTOR_FREE(&sites);
}

static void follow_map(struct code_jit *jit, int fd, bool last)
{
    size_t first_new = perf_map_update(&jit->map, fd, last ? READ_AT_LAST : READ_EACH_ROUND);
    if (jit->was_behind)
        first_new = 0;
    // What is still unread may replace any entry so far.
    jit->was_behind = !jit->map.at_end;
    if (jit->map.at_end &&
        (first_new < jit->map.entries.count || jit->newest_site > jit->newest_searched_site))
        match(jit, fd, first_new);
}

void code_jit_name_sites(struct code_jit *jit, bool last)
{
    static const struct warning no_map = {
        .text = "generated code has no names without a perf map: run node with --perf-basic-prof, "
                "or while a JVM is being recorded run 'jcmd PID Compiler.perfmap'",
        .is_about_sites = true};
    AUTO_CLOSE int fd = jit->location.directory < 0 ? -1 : target_perf_map_open(&jit->location);
    if (fd >= 0)
        follow_map(jit, fd, last);
    else if (last && jit->location.directory >= 0 && jit->lookups >= FEWEST_FOR_A_HINT &&
             !jit->map.entries.count)
        publish_warning_once(jit->object.publisher, no_map);
    if (code_object_entries(&jit->object) > MOST_ENTRIES)
        code_object_deinit(&jit->object);
}
