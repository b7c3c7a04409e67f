#include "pagesnoop/code/hot_types.h"

#include "code/known_objects.h"
#include "pagesnoop/model/untyped.h"

#define LARGEST_DWARF (64 * MIB)

enum {
    LEAST_PART = 20 // one in so many
};

struct catalog_sink {
    struct sink sink;
    struct catalog *catalog;
};

static struct error *add_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    catalog_add(CONTAINER_OF(sink, struct catalog_sink, sink)->catalog, kind, fact);
    return NULL;
}

static bool has_inexact_ips(const struct catalog *catalog)
{
    for (uint64_t id = 1; id <= catalog->last_id[FACT_EVENT]; id++)
        if (catalog_event(catalog, id)->inexact_ip)
            return true;
    return false;
}

// Returns the sum.
static uint64_t weigh_objects(const struct catalog *catalog, const struct map *weights,
                              struct map *by_object)
{
    uint64_t total = 0;
    MAP_FOR_EACH(entry, weights) {
        const struct site *site = catalog_site(catalog, entry->key);
        map_slot(by_object, site ? site->object : 0, 0)->number += entry->value.number;
        total += entry->value.number;
    }
    return total;
}

static void type_site(struct known_objects *objects, struct publisher *publisher, struct site *site)
{
    struct known_object *object = known_objects_open(objects, site->object);
    const struct elf_file *file =
        object && object->binary ? binary_line_file(object->binary) : NULL;
    if (!object || (file && file->dwarf_size > LARGEST_DWARF))
        site->untyped = UNTYPED_NOT_SOUGHT;
    else
        known_object_type_site(object, publisher, site);
}

void hot_types_resolve(struct catalog *catalog, const struct map *weights)
{
    struct catalog_sink adder = {{.fact = add_fact}, catalog};
    AUTO(publisher_deinit) struct publisher publisher;
    publisher_init(&publisher, &adder.sink);
    publisher.last_id[FACT_DATA_TYPE] = catalog->last_id[FACT_DATA_TYPE];
    AUTO(known_objects_deinit) struct known_objects objects;
    known_objects_init(&objects);
    objects.is_offline = true;

    AUTO(map_deinit) struct map by_object = {0};
    uint64_t total = weigh_objects(catalog, weights, &by_object);
    MAP_FOR_EACH(entry, &by_object)
        if (entry->value.number >= total / LEAST_PART && catalog_object(catalog, entry->key))
            known_objects_add(&objects, catalog_object(catalog, entry->key));

    bool is_inexact = has_inexact_ips(catalog);
    MAP_FOR_EACH(entry, weights) {
        const struct site *known = catalog_site(catalog, entry->key);
        if (!known || (!is_inexact && (known->type || known->untyped)))
            continue;
        struct site site = *known;
        site.type = 0;
        if (is_inexact)
            site.untyped = UNTYPED_INEXACT;
        else
            type_site(&objects, &publisher, &site);
        catalog_add(catalog, FACT_SITE, &site);
    }
}
