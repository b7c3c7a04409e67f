#include "pagesnoop/store/names_first.h"

#include "pagesnoop/model/catalog.h"
#include "pagesnoop/store/reader.h"

#include <errno.h>
#include <string.h>

struct names {
    struct sink gatherer; // of the first pass
    struct relay relay;
    struct catalog catalog;    // the names, and the mappings whose description changed
    struct catalog first_seen; // the other mappings, until they retire
};

// Each refers only to those before it.
static const enum fact_kind name_kinds[] = {FACT_OBJECT, FACT_SYMBOL, FACT_DATA_TYPE, FACT_SITE};

static bool is_name(enum fact_kind kind)
{
    return kind == FACT_OBJECT || kind == FACT_SYMBOL || kind == FACT_DATA_TYPE ||
           kind == FACT_SITE;
}

static bool owners_match(const struct mapping *one, const struct mapping *other)
{
    return !strcmp(mapping_recorded_owner(one) ?: "", mapping_recorded_owner(other) ?: "");
}

static void gather_mapping(struct names *names, const struct mapping *mapping)
{
    const struct mapping *first = catalog_mapping(&names->first_seen, mapping->id);
    if (!first)
        catalog_add(&names->first_seen, FACT_MAPPING, mapping);
    else if (strcmp(first->name, mapping->name) != 0 || first->role != mapping->role ||
             !owners_match(first, mapping) || first->hugetlb != mapping->hugetlb ||
             catalog_mapping(&names->catalog, mapping->id))
        catalog_add(&names->catalog, FACT_MAPPING, mapping);
}

static struct error *gather(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct names *names = CONTAINER_OF(sink, struct names, gatherer);
    const struct retirement *retired = fact;
    if (kind == FACT_RETIREMENT)
        catalog_forget(&names->first_seen, retired->kind, retired->id);
    else if (kind == FACT_MAPPING)
        gather_mapping(names, fact);
    else if (is_name(kind))
        catalog_add(&names->catalog, kind, fact);
    return NULL;
}

static struct error *pass_mapping(const struct names *names, struct mapping mapping)
{
    const struct mapping *final = catalog_mapping(&names->catalog, mapping.id);
    if (final) {
        mapping.name = final->name;
        mapping.role = final->role;
        mapping.owner = final->owner;
        mapping.owner_number = final->owner_number;
        mapping.hugetlb = final->hugetlb;
    }
    return names->relay.next->fact(names->relay.next, FACT_MAPPING, &mapping);
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct names *names = CONTAINER_OF(sink, struct names, relay.sink);
    struct sink *next = names->relay.next;
    if (kind == FACT_MAPPING)
        return pass_mapping(names, *(const struct mapping *)fact);
    // A file that is still being recorded can have more names the second time.
    if (is_name(kind) && *(const uint64_t *)fact <= names->catalog.last_id[kind])
        return NULL;
    TRY(next->fact(next, kind, fact));
    for (size_t i = 0; kind == FACT_HEADER && i < ARRAY_SIZE(name_kinds); i++)
        for (uint64_t id = 1; id <= names->catalog.last_id[name_kinds[i]]; id++)
            TRY(next->fact(next, name_kinds[i], catalog_find(&names->catalog, name_kinds[i], id)));
    return NULL;
}

static struct error *read_from(int fd, off_t start, struct sink *sink)
{
    if (lseek(fd, start, SEEK_SET) < 0)
        return error_errno(errno, "cannot seek");
    return recording_read((struct cursor){0}, fd, sink);
}

struct error *recording_read_names_first(int fd, off_t start, struct sink *sink)
{
    struct names names = {.gatherer = {.retirements = true, .fact = gather},
                          .relay = relay_to(sink, pass_fact)};
    // The second pass meets the same damage, after it has delivered what comes before.
    error_destroy(read_from(fd, start, &names.gatherer));
    catalog_deinit(&names.first_seen);

    struct error *error = read_from(fd, start, &names.relay.sink);
    catalog_deinit(&names.catalog);
    return error;
}
