#include "pagesnoop/analysis/blind_spots.h"

#include "pagesnoop/analysis/lookup.h"
#include "pagesnoop/base/buffer.h"

#include <string.h>

enum {
    TOLERATED_PERCENT = 5,
    FEWEST_SAMPLES = 3, // one or two say nothing about the code
    MOST_NAMED = 3,
};

struct culprit {
    char *name;
    uint64_t samples;
};

static struct error *count_samples(struct sink *sink, const struct batch *batch)
{
    struct blind_spots *spots = CONTAINER_OF(sink, struct blind_spots, sink);
    const uint64_t *causes = batch->columns[SAMPLE_CAUSE];
    for (size_t i = 0; i < batch->count; i++)
        if (causes[i] != CAUSE_NONE && causes[i] != CAUSE_NO_ACCESS)
            map_slot(&spots->sites, batch->columns[SAMPLE_SITE][i], 0)->number++;
    return NULL;
}

void blind_spots_init(struct blind_spots *spots)
{
    *spots =
        (struct blind_spots){.sink = {.columns = SAMPLE_BIT(SAMPLE_CAUSE) | SAMPLE_BIT(SAMPLE_SITE),
                                      .samples = count_samples}};
}

void blind_spots_deinit(struct blind_spots *spots)
{
    map_deinit(&spots->sites);
}

static char *describe_site(const struct catalog *catalog, uint64_t id)
{
    AUTO_FREE char *function = site_function_name(catalog, id);
    if (!function)
        return xstrdup("unknown code");
    const struct object *object = catalog_object(catalog, catalog_site(catalog, id)->object);
    const char *file = object ? path_basename(object->path) : "";
    if (!strncmp(function, file, strlen(file)) && (!*file || function[strlen(file)] == '+'))
        return TAKE(function);
    return xasprintf("%s of %s", function, file);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct culprit *)a)->name, ((const struct culprit *)b)->name);
}

static int by_samples(const void *first, const void *second)
{
    const struct culprit *a = first, *b = second;
    return a->samples == b->samples ? by_name(a, b) : a->samples > b->samples ? -1 : 1;
}

char *blind_spots_describe(const struct summary *summary)
{
    uint64_t unrecovered = summary_unrecovered(summary);
    if (unrecovered < FEWEST_SAMPLES || unrecovered * 100 <= summary->samples * TOLERATED_PERCENT)
        return NULL;
    return xasprintf("%.1f%% of the samples are accesses whose address could not be recovered",
                     100 * (double)unrecovered / (double)summary->samples);
}

void blind_spots_warn(const struct blind_spots *spots, const struct summary *summary,
                      struct catalog *catalog)
{
    AUTO_FREE char *sentence = blind_spots_describe(summary);
    if (!sentence)
        return;

    VECTOR(struct culprit) culprits = {0};
    MAP_FOR_EACH(entry, &spots->sites)
        VECTOR_PUSH(&culprits,
                    (struct culprit){describe_site(catalog, entry->key), entry->value.number});
    VECTOR_SORT(&culprits, by_name);
    for (size_t i = 1; i < culprits.count; i++) {
        if (!by_name(&culprits.items[i - 1], &culprits.items[i])) {
            culprits.items[i].samples += culprits.items[i - 1].samples;
            culprits.items[i - 1].samples = 0;
        }
    }
    VECTOR_SORT(&culprits, by_samples);

    double scale = 100 / (double)summary->samples;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "%s, so their memory may rank too low", sentence);
    for (size_t i = 0; i < min_u64(culprits.count, MOST_NAMED); i++)
        if (!i || culprits.items[i].samples * 20 >= summary_unrecovered(summary))
            buffer_printf(&text, "%s %.1f%% in %s", i ? "," : ":",
                          (double)culprits.items[i].samples * scale, culprits.items[i].name);
    VECTOR_FOR_EACH(culprit, &culprits)
        free(culprit->name);
    VECTOR_FREE(&culprits);
    catalog_add(catalog, FACT_WARNING, &(struct warning){buffer_text(&text)});
}
