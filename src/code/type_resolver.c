#include "code/type_resolver.h"

#include "pagesnoop/model/untyped.h"

enum {
    NOTICEABLE_PART = 20, // one sample in so many
};

struct known_site {
    struct site *fact;
    uint64_t samples;
};

struct type_resolver {
    struct relay relay;
    struct known_objects *objects;
    struct publisher publisher; // of types and sites
    struct map stored_types;    // their ids in the stream to those that they are passed on with
    struct map sites;           // by id
    uint64_t samples;
    bool has_inexact_ips;
};

static struct type_resolver *unwrap(struct sink *sink)
{
    return CONTAINER_OF(sink, struct type_resolver, relay.sink);
}

static void send_typed(struct type_resolver *resolver, struct known_site *known)
{
    struct site site = *known->fact;
    if (resolver->has_inexact_ips) {
        site.type = 0;
        site.field = NULL;
        site.untyped = UNTYPED_INEXACT;
    } else if (!site.type && site.untyped <= UNTYPED_NO_DEBUG_INFO) { // a .dwo may be here now
        struct known_object *object = known_objects_open(resolver->objects, site.object);
        if (!site.untyped || (object && object->binary))
            known_object_type_site(object, &resolver->publisher, &site);
    }
    publish_fact(&resolver->publisher, FACT_SITE, &site);
    known->fact->untyped = site.untyped;
}

static void take_type(struct type_resolver *resolver, struct data_type type)
{
    union map_value *id = map_slot(&resolver->stored_types, type.id, 0);
    type.id = id->number;
    publish_fact(&resolver->publisher, FACT_DATA_TYPE, &type);
    id->number = type.id;
}

static void take_site(struct type_resolver *resolver, struct site site)
{
    if (site.type)
        site.type = map_slot(&resolver->stored_types, site.type, 0)->number;
    struct known_site *known = map_record(&resolver->sites, site.id, 0, sizeof(*known));
    free(known->fact);
    known->fact = fact_copy(FACT_SITE, &site);
    if (known->samples)
        send_typed(resolver, known);
    else
        publish_fact(&resolver->publisher, FACT_SITE, &site);
}

static void explain_missing(struct type_resolver *resolver)
{
    AUTO(map_deinit) struct map lacking = {0}; // an object's id to its samples
    MAP_FOR_EACH(entry, &resolver->sites) {
        const struct known_site *site = entry->value.pointer;
        if (site->fact->untyped == UNTYPED_NO_DEBUG_INFO || site->fact->untyped == UNTYPED_NO_FILE)
            map_slot(&lacking, site->fact->object, 0)->number += site->samples;
    }
    MAP_FOR_EACH(entry, &lacking) {
        if (entry->value.number * NOTICEABLE_PART <= resolver->samples)
            continue;
        const struct known_object *object = known_objects_open(resolver->objects, entry->key);
        if (!object || object->fact->path[0] != '/')
            continue;
        AUTO_FREE char *why =
            !object->sought
                ? xstrdup("it has no build id to find it by; link it with -Wl,--build-id")
            : !object->binary ? known_object_why_missing(object)
            : object->dwarf && !object->dwarf->lacks_shared && !object->dwarf->lacks_split
                ? xstrdup(
                      "its debug information leaves out the sampled code; build all of it with -g")
                : known_object_why_bare(object);
        publish_warning(&resolver->publisher, "no types for %s: %s", object->fact->path, why);
    }
}

static void destroy_site(struct known_site *site)
{
    if (site)
        free(site->fact);
    free(site);
}

static void forget(struct type_resolver *resolver, const struct retirement *retired)
{
    if (retired->kind == FACT_SITE) {
        destroy_site(map_pointer(&resolver->sites, retired->id, 0));
        map_remove(&resolver->sites, retired->id, 0);
    } else if (retired->kind == FACT_OBJECT) {
        known_objects_forget(resolver->objects, retired->id);
    }
}

static struct error *pass_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct type_resolver *resolver = unwrap(sink);
    if (kind == FACT_EVENT)
        resolver->has_inexact_ips |= ((const struct event *)fact)->inexact_ip;
    else if (kind == FACT_DATA_TYPE)
        take_type(resolver, *(const struct data_type *)fact);
    else if (kind == FACT_SITE)
        take_site(resolver, *(const struct site *)fact);
    else if (kind == FACT_RETIREMENT)
        forget(resolver, fact);
    else if (kind == FACT_END)
        explain_missing(resolver);
    TRY(publisher_take_error(&resolver->publisher));
    return kind == FACT_DATA_TYPE || kind == FACT_SITE
               ? NULL
               : resolver->relay.next->fact(resolver->relay.next, kind, fact);
}

static struct error *pass_samples(struct sink *sink, const struct batch *batch)
{
    struct type_resolver *resolver = unwrap(sink);
    const uint64_t *sites = batch->columns[SAMPLE_SITE], *causes = batch->columns[SAMPLE_CAUSE];
    for (size_t i = 0; i < batch->count; i++) {
        if (!cause_leaves_access(causes[i]))
            continue;
        resolver->samples++;
        struct known_site *site = map_pointer_again(&resolver->sites, sites[i], 0);
        if (site && !site->samples++)
            send_typed(resolver, site);
    }
    TRY(publisher_take_error(&resolver->publisher));
    return resolver->relay.next->samples(resolver->relay.next, batch);
}

struct sink *type_resolver_create(struct sink *next, struct known_objects *objects)
{
    struct type_resolver *resolver = xmalloc(sizeof(*resolver));
    *resolver = (struct type_resolver){.relay = relay_to(next, pass_fact), .objects = objects};
    struct sink *sink = &resolver->relay.sink;
    sink->columns |= SAMPLE_BIT(SAMPLE_SITE) | SAMPLE_BIT(SAMPLE_CAUSE);
    sink->samples = pass_samples;
    publisher_init(&resolver->publisher, next);
    return sink;
}

void type_resolver_destroy(struct sink *sink)
{
    if (!sink)
        return;
    struct type_resolver *resolver = unwrap(sink);
    MAP_FOR_EACH(entry, &resolver->sites)
        destroy_site(entry->value.pointer);
    map_deinit(&resolver->sites);
    map_deinit(&resolver->stored_types);
    publisher_deinit(&resolver->publisher);
    free(resolver);
}
