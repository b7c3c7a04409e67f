#include "pagesnoop/watch/window.h"

#include <errno.h>
#include <sys/eventfd.h>

static struct error *take_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct window *window = CONTAINER_OF(sink, struct window, sink);
    pthread_mutex_lock(&window->lock);
    struct error *error = window->collector.sink.fact(&window->collector.sink, kind, fact);
    pthread_mutex_unlock(&window->lock);
    return error;
}

static void add_glance(struct glance *sum, struct glance more)
{
    *sum = (struct glance){sum->all + more.all, sum->small + more.small, sum->novel + more.novel};
}

// A shared object's block is the same in every process, such as a new worker.
static uint64_t block_number(const struct header *header, const struct mapping *mapping,
                             uint64_t address)
{
    return (mapping->shared ? address + MAPPING_BIAS(mapping) : address) / header->pmd_size;
}

static struct glance glance_at(const struct window *window, const struct batch *batch)
{
    const struct header *header = window->collector.catalog.header;
    struct glance glance = {.all = (double)batch->count};
    for (size_t i = 0; header->pmd_size && i < batch->count; i++) {
        struct sample sample = batch_sample(batch, i);
        const struct mapping *mapping = catalog_mapping(&window->collector.catalog, sample.mapping);
        if (!mapping || sample.cause != CAUSE_NONE ||
            sample.page_shift != log2_u64(header->base_page_size))
            continue;
        glance.small++;
        glance.novel += !map_find(&window->familiar, mapping_holder(mapping),
                                  block_number(header, mapping, sample.address));
    }
    return glance;
}

static struct error *take_samples(struct sink *sink, const struct batch *batch)
{
    struct window *window = CONTAINER_OF(sink, struct window, sink);
    struct batch wanted = *batch;
    wanted.present &= sink->columns;
    pthread_mutex_lock(&window->lock);
    heat_add(&window->heat, &window->collector.catalog, &wanted);
    struct glance glance = glance_at(window, batch);
    add_glance(&window->latest, glance);
    add_glance(&window->whole, glance);
    pthread_mutex_unlock(&window->lock);
    eventfd_write(window->ready_fd, 1);
    return NULL;
}

static struct error *advance(struct sink *sink, uint64_t time)
{
    struct window *window = CONTAINER_OF(sink, struct window, sink);
    pthread_mutex_lock(&window->lock);
    window->collector.catalog.duration = time;
    pthread_mutex_unlock(&window->lock);
    return NULL;
}

static void sweep_heat(struct tally *tally, struct sweep *sweep)
{
    heat_sweep(&CONTAINER_OF(tally, struct window, tally)->heat, sweep);
}

struct error *window_init(struct window *window, bool weighs)
{
    column_set unwanted = SAMPLE_BIT(SAMPLE_VARIABLE) | (weighs ? 0 : SAMPLE_BIT(SAMPLE_PERIOD));
    *window = (struct window){.sink = {.columns = BLOCK_HEAT_COLUMNS & ~unwanted,
                                       .retirements = true,
                                       .is_live_view = true,
                                       .fact = take_fact,
                                       .samples = take_samples,
                                       .advance = advance},
                              .ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .tally.sweep = sweep_heat};
    if (window->ready_fd < 0)
        return error_errno(errno, "cannot create an event descriptor");
    collector_init(&window->collector, NULL);
    collector_add_tally(&window->collector, &window->tally);
    return NULL;
}

void window_deinit(struct window *window)
{
    heat_deinit(&window->heat);
    map_deinit(&window->familiar);
    collector_deinit(&window->collector);
    close_fd(&window->ready_fd);
}

void window_glance(struct window *window, struct glance *latest, struct glance *whole)
{
    eventfd_read(window->ready_fd, &(eventfd_t){0});
    pthread_mutex_lock(&window->lock);
    *latest = window->latest;
    *whole = window->whole;
    window->latest = (struct glance){0};
    pthread_mutex_unlock(&window->lock);
}

// Returns the heat so far.
static struct heat begin_anew(struct window *window)
{
    struct heat heat = window->heat;
    window->heat = (struct heat){0};
    window->latest = window->whole = (struct glance){0};
    window->start_time = window->collector.catalog.duration;
    return heat;
}

void window_restart(struct window *window)
{
    pthread_mutex_lock(&window->lock);
    struct heat heat = begin_anew(window);
    pthread_mutex_unlock(&window->lock);
    heat_deinit(&heat);
}

static void copy_fact(const struct catalog *from, enum fact_kind kind, uint64_t id,
                      struct catalog *to)
{
    const void *fact = catalog_find(from, kind, id);
    if (fact && !catalog_find(to, kind, id))
        catalog_add(to, kind, fact);
}

static void take_block(struct window *window, const struct block_heat *block,
                       struct taken_window *taken)
{
    const struct catalog *catalog = &window->collector.catalog;
    const struct mapping *mapping = catalog_mapping(catalog, block->mapping);
    if (!mapping)
        return;
    copy_fact(catalog, FACT_MAPPING, mapping->id, &taken->catalog);
    copy_fact(catalog, FACT_PROCESS, mapping->process, &taken->catalog);
    copy_fact(catalog, FACT_SHARED, mapping->shared, &taken->catalog);
    if (block->small.samples > 0)
        map_slot(&window->familiar, mapping_holder(mapping),
                 block_number(catalog->header, mapping, block->address));
    // Good and Turing: so many of the next samples will fall in blocks that these missed.
    taken->seen.novel += block->small.samples == 1;
}

void window_take(struct window *window, struct taken_window *taken)
{
    pthread_mutex_lock(&window->lock);
    const struct catalog *catalog = &window->collector.catalog;
    *taken = (struct taken_window){.catalog.duration = catalog->duration - window->start_time,
                                   .seen = {window->whole.all, window->whole.small, 0}};
    taken->heat = begin_anew(window);
    catalog_add(&taken->catalog, FACT_HEADER, catalog->header);
    map_deinit(&window->familiar);
    VECTOR_FOR_EACH(event, &taken->heat.events) {
        copy_fact(catalog, FACT_EVENT, event->event, &taken->catalog);
        VECTOR_FOR_EACH(block, &event->blocks)
            take_block(window, block, taken);
    }
    pthread_mutex_unlock(&window->lock);
}

void taken_window_deinit(struct taken_window *taken)
{
    heat_deinit(&taken->heat);
    catalog_deinit(&taken->catalog);
}

char *window_next_warning(struct window *window)
{
    pthread_mutex_lock(&window->lock);
    const struct catalog *catalog = &window->collector.catalog;
    char *text = window->warnings_given < catalog->warnings.count
                     ? xstrdup(catalog->warnings.items[window->warnings_given++]->text)
                     : NULL;
    pthread_mutex_unlock(&window->lock);
    return text;
}
