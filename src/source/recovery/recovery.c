// Reads the code around samples, and caches its listings and address rules.
#include "source/recovery/recovery.h"

#include "pagesnoop/base/clock.h"
#include "source/recovery/address_rule.h"

enum {
    MOST_SITE_BYTES = 6 << 20,
    MOST_LISTING_BYTES = 2 << 20,
    ENTRY_OVERHEAD = 128, // the map's and the allocator's, roughly
    LARGEST_FUNCTION = 256 << 10,
    WINDOW_BEFORE = 384, // where no function is known
    WINDOW_AFTER = 640,
    MOST_DOUBLINGS = 8,
};

// Code is read some time after it ran, so after a change nobody knows which version a sample saw.
// Samples count again once the code has kept still for this long, doubled by each further change.
#define SETTLING_TIME (250 * MILLISECOND)

struct site_entry {
    struct address_rule *rule; // NULL if the code cannot be decoded
    // For code that may change:
    uint64_t fingerprint;
    uint64_t settled_at;
    unsigned changes;
};

struct recovery {
    const struct isa *isa;
    enum landing landing;
    struct map file_sites;      // by file and offset
    struct map generated_sites; // by process and address
    struct map functions;       // listings, by file and offset
    size_t site_bytes, listing_bytes;
    struct sample_history history;
};

// Where one sample was taken.
struct sample_point {
    struct target_view *view;
    struct code_location location;
    uint64_t ip;
    unsigned bits;
};

struct recovery *recovery_create(const struct isa *isa, enum landing landing)
{
    struct recovery *recovery = xcalloc(1, sizeof(*recovery));
    recovery->isa = isa;
    recovery->landing = landing;
    return recovery;
}

static void destroy_sites(struct map *sites)
{
    MAP_FOR_EACH(entry, sites) {
        struct site_entry *site = entry->value.pointer;
        address_rule_destroy(site->rule);
        free(site);
    }
    map_deinit(sites);
}

static void clear_sites(struct recovery *recovery)
{
    destroy_sites(&recovery->file_sites);
    destroy_sites(&recovery->generated_sites);
    recovery->site_bytes = 0;
}

static void clear_listings(struct recovery *recovery)
{
    MAP_FOR_EACH(entry, &recovery->functions)
        listing_destroy(entry->value.pointer);
    map_deinit(&recovery->functions);
    recovery->listing_bytes = 0;
}

void recovery_destroy(struct recovery *recovery)
{
    if (!recovery)
        return;
    clear_sites(recovery);
    clear_listings(recovery);
    chain_history_deinit(&recovery->history.chains);
    map_deinit(&recovery->history.reloads);
    map_deinit(&recovery->history.joins);
    free(recovery);
}

size_t recovery_cached_bytes(const struct recovery *recovery)
{
    return recovery->site_bytes + recovery->listing_bytes;
}

// The same bytes mean other instructions in a 32-bit program.
static uint64_t key_in_mode(uint64_t position, unsigned bits)
{
    return position << 1 | (bits == 32);
}

static const struct listing *function_listing(struct recovery *recovery,
                                              const struct sample_point *point)
{
    const struct code_location *location = &point->location;
    uint64_t start = location->function_start, size = location->function_end - start;
    if (!location->file || point->ip < start || point->ip >= location->function_end ||
        size > LARGEST_FUNCTION)
        return NULL;
    uint64_t key = key_in_mode(location->offset - (point->ip - start), point->bits);
    struct listing *listing = map_pointer(&recovery->functions, location->file, key);
    if (listing)
        return listing;

    AUTO_FREE uint8_t *bytes = xmalloc(size);
    if (point->view->read_code(point->view, start, bytes, size) != size)
        return NULL;
    listing = listing_create(bytes, size, point->bits);
    recovery->isa->sweep(listing);
    map_slot(&recovery->functions, location->file, key)->pointer = listing;
    recovery->listing_bytes +=
        ENTRY_OVERHEAD + 2 * size + listing->jumps.capacity * sizeof(struct jump);
    return listing;
}

static uint64_t fingerprint(const struct address_rule *rule, const uint8_t *at_ip)
{
    return hash_bytes(at_ip + rule->first, rule->end - rule->first);
}

static void build_from_window(const struct recovery *recovery, const struct sample_point *point,
                              struct site_entry *site)
{
    const struct code_location *location = &point->location;
    uint64_t lowest = point->ip == location->function_start ? point->ip : location->start;
    size_t before = min_u64(point->ip - lowest, WINDOW_BEFORE);
    size_t size = before + min_u64(location->end - point->ip, WINDOW_AFTER);
    uint8_t bytes[WINDOW_BEFORE + WINDOW_AFTER];
    size = point->view->read_code(point->view, point->ip - before, bytes, size);
    if (size <= before)
        return;

    struct listing *listing = listing_create(bytes, size, point->bits);
    recovery->isa->sweep_around(listing, before, point->ip - before == lowest);
    if (listing_has_instruction(listing, before)) {
        site->rule = address_rule_create(listing, before, recovery->landing);
        site->fingerprint = fingerprint(site->rule, bytes + before);
    }
    listing_destroy(listing);
}

static void build_site(struct recovery *recovery, const struct sample_point *point,
                       struct site_entry *site)
{
    const struct listing *listing = function_listing(recovery, point);
    size_t offset = point->ip - point->location.function_start;
    // Data inside a function throws its sweep out of step.
    if (listing && listing_has_instruction(listing, offset))
        site->rule = address_rule_create(listing, offset, recovery->landing);
    else
        build_from_window(recovery, point, site);
    if (site->rule)
        recovery->site_bytes += address_rule_size(site->rule);
}

// Code that can no longer be read, as after an exit, is taken to be as it was last seen.
static bool has_changed(const struct sample_point *point, const struct site_entry *site)
{
    const struct address_rule *rule = site->rule;
    uint8_t bytes[WINDOW_BEFORE + WINDOW_AFTER];
    size_t size = rule->end - rule->first;
    uint64_t start = point->ip + (uint64_t)(int64_t)rule->first;
    return point->view->read_code(point->view, start, bytes, size) == size &&
           fingerprint(rule, bytes - rule->first) != site->fingerprint;
}

static void refresh_site(struct recovery *recovery, const struct sample_point *point,
                         struct site_entry *site)
{
    if (site->rule) {
        if (!has_changed(point, site))
            return;
        site->settled_at = clock_now() + (SETTLING_TIME << site->changes);
        site->changes += site->changes < MOST_DOUBLINGS;
        recovery->site_bytes -= address_rule_size(site->rule);
        address_rule_destroy(TAKE(site->rule));
    }
    build_site(recovery, point, site);
}

static const struct site_entry *find_site(struct recovery *recovery,
                                          const struct sample_point *point)
{
    const struct code_location *location = &point->location;
    union map_value *slot = location->file
                                ? map_slot(&recovery->file_sites, location->file,
                                           key_in_mode(location->offset, point->bits))
                                : map_slot(&recovery->generated_sites, point->view->process,
                                           key_in_mode(point->ip, point->bits));
    if (!slot->pointer) {
        slot->pointer = xcalloc(1, sizeof(struct site_entry));
        recovery->site_bytes += ENTRY_OVERHEAD;
        build_site(recovery, point, slot->pointer);
    } else if (!location->file) {
        refresh_site(recovery, point, slot->pointer);
    }
    return slot->pointer;
}

void recovery_run(struct recovery *recovery, const struct registers *registers, uint64_t time,
                  struct decode_request *request, struct sample *sample)
{
    struct target_view *view = request->view;
    // Starting afresh is rare, and what is hot returns within a few samples.
    if (recovery->site_bytes > MOST_SITE_BYTES)
        clear_sites(recovery);
    if (recovery->listing_bytes > MOST_LISTING_BYTES)
        clear_listings(recovery);
    sample->cause = CAUSE_UNDECODABLE;
    struct sample_point point = {
        .view = view, .ip = registers->values[REGISTER_IP], .bits = registers->bits};
    if (!view->find_code(view, point.ip, &point.location))
        return;
    const struct site_entry *site = find_site(recovery, &point);
    if (site->rule && time >= site->settled_at)
        address_rule_apply(site->rule, registers, &recovery->history, request, sample);
}
