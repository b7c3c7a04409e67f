// Reads the code around samples, and caches its listings and recipes.
#include "pagesnoop/source/x86/recovery.h"

#include "pagesnoop/base/clock.h"
#include "pagesnoop/source/x86/recipe.h"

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
    struct recipe *recipe; // NULL if the code cannot be decoded
    // For code that may change:
    uint64_t fingerprint;
    uint64_t settled_at;
    unsigned changes;
};

struct recovery {
    struct map file_sites;      // by file and offset
    struct map generated_sites; // by process and address
    struct map functions;       // listings, by file and offset
    size_t site_bytes, listing_bytes;
    struct skimmer skimmer_64, skimmer_32;
    struct chain_history history;
};

// Where one sample was taken.
struct spot {
    struct target_view *view;
    struct code_location location;
    uint64_t ip;
    unsigned bits;
    struct skimmer *skimmer;
};

struct recovery *recovery_create(void)
{
    struct recovery *recovery = xcalloc(1, sizeof(*recovery));
    skimmer_init(&recovery->skimmer_64, 64);
    skimmer_init(&recovery->skimmer_32, 32);
    return recovery;
}

static void destroy_sites(struct map *sites)
{
    MAP_FOR_EACH(entry, sites) {
        struct site_entry *site = entry->value.pointer;
        recipe_destroy(site->recipe);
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
    skimmer_deinit(&recovery->skimmer_64);
    skimmer_deinit(&recovery->skimmer_32);
    chain_history_deinit(&recovery->history);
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

static const struct listing *function_listing(struct recovery *recovery, const struct spot *spot)
{
    const struct code_location *location = &spot->location;
    uint64_t start = location->function_start, size = location->function_end - start;
    if (!location->file || spot->ip < start || spot->ip >= location->function_end ||
        size > LARGEST_FUNCTION)
        return NULL;
    uint64_t key = key_in_mode(location->offset - (spot->ip - start), spot->bits);
    struct listing *listing = map_pointer(&recovery->functions, location->file, key);
    if (listing)
        return listing;

    AUTO_FREE uint8_t *bytes = xmalloc(size);
    if (spot->view->read_code(spot->view, start, bytes, size) != size)
        return NULL;
    listing = listing_create(bytes, size, spot->bits);
    listing_sweep(listing, spot->skimmer);
    map_slot(&recovery->functions, location->file, key)->pointer = listing;
    recovery->listing_bytes +=
        ENTRY_OVERHEAD + 2 * size + listing->jumps.capacity * sizeof(struct jump);
    return listing;
}

static uint64_t fingerprint(const struct recipe *recipe, const uint8_t *at_ip)
{
    return hash_bytes(at_ip + recipe->first, recipe->end - recipe->first);
}

static void build_from_window(const struct spot *spot, struct site_entry *site)
{
    const struct code_location *location = &spot->location;
    uint64_t lowest = spot->ip == location->function_start ? spot->ip : location->start;
    size_t before = min_u64(spot->ip - lowest, WINDOW_BEFORE);
    size_t size = before + min_u64(location->end - spot->ip, WINDOW_AFTER);
    uint8_t bytes[WINDOW_BEFORE + WINDOW_AFTER];
    size = spot->view->read_code(spot->view, spot->ip - before, bytes, size);
    if (size <= before)
        return;

    struct listing *listing = listing_create(bytes, size, spot->bits);
    listing_vote(listing, spot->skimmer, before, spot->ip - before == lowest);
    if (listing_has_instruction(listing, before)) {
        site->recipe = recipe_create(listing, before);
        site->fingerprint = fingerprint(site->recipe, bytes + before);
    }
    listing_destroy(listing);
}

static void build_site(struct recovery *recovery, const struct spot *spot, struct site_entry *site)
{
    const struct listing *listing = function_listing(recovery, spot);
    size_t offset = spot->ip - spot->location.function_start;
    // Data inside a function throws its sweep out of step.
    if (listing && listing_has_instruction(listing, offset))
        site->recipe = recipe_create(listing, offset);
    else
        build_from_window(spot, site);
    if (site->recipe)
        recovery->site_bytes += recipe_size(site->recipe);
}

// Code that can no longer be read, as after an exit, is taken to be as it was last seen.
static bool has_changed(const struct spot *spot, const struct site_entry *site)
{
    const struct recipe *recipe = site->recipe;
    uint8_t bytes[WINDOW_BEFORE + WINDOW_AFTER];
    size_t size = recipe->end - recipe->first;
    uint64_t start = spot->ip + (uint64_t)(int64_t)recipe->first;
    return spot->view->read_code(spot->view, start, bytes, size) == size &&
           fingerprint(recipe, bytes - recipe->first) != site->fingerprint;
}

static void refresh_site(struct recovery *recovery, const struct spot *spot,
                         struct site_entry *site)
{
    if (site->recipe) {
        if (!has_changed(spot, site))
            return;
        site->settled_at = clock_now() + (SETTLING_TIME << site->changes);
        site->changes += site->changes < MOST_DOUBLINGS;
        recovery->site_bytes -= recipe_size(site->recipe);
        recipe_destroy(TAKE(site->recipe));
    }
    build_site(recovery, spot, site);
}

static const struct site_entry *find_site(struct recovery *recovery, const struct spot *spot)
{
    const struct code_location *location = &spot->location;
    union map_value *slot = location->file
                                ? map_slot(&recovery->file_sites, location->file,
                                           key_in_mode(location->offset, spot->bits))
                                : map_slot(&recovery->generated_sites, spot->view->process,
                                           key_in_mode(spot->ip, spot->bits));
    if (!slot->pointer) {
        slot->pointer = xcalloc(1, sizeof(struct site_entry));
        recovery->site_bytes += ENTRY_OVERHEAD;
        build_site(recovery, spot, slot->pointer);
    } else if (!location->file) {
        refresh_site(recovery, spot, slot->pointer);
    }
    return slot->pointer;
}

void recovery_run(struct recovery *recovery, const struct x86_registers *registers, uint64_t time,
                  struct target_view *view, struct sample *sample)
{
    // Starting afresh is rare, and what is hot returns within a few samples.
    if (recovery->site_bytes > MOST_SITE_BYTES)
        clear_sites(recovery);
    if (recovery->listing_bytes > MOST_LISTING_BYTES)
        clear_listings(recovery);
    sample->cause = CAUSE_UNDECODABLE;
    struct spot spot = {.view = view, .ip = registers->values[X86_IP], .bits = registers->bits};
    spot.skimmer = spot.bits == 64 ? &recovery->skimmer_64 : &recovery->skimmer_32;
    if (!view->find_code(view, spot.ip, &spot.location))
        return;
    const struct site_entry *site = find_site(recovery, &spot);
    if (site->recipe && time >= site->settled_at)
        recipe_apply(site->recipe, registers, &recovery->history, view, sample);
}
