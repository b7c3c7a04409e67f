// The table of sources, and the choice between them.
#include "pagesnoop/source/source.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "source/stack_plan.h"
#include "source/stalls.h"

#include <errno.h>
#include <string.h>

const struct source *const sources[] = {&source_ibs, &source_pebs, &source_timer, &source_faults,
                                        NULL};

enum {
    SOURCE_COUNT = ARRAY_SIZE(sources) - 1
};

const struct source *source_named(const char *name)
{
    const struct source *const *source = sources;
    while (*source && strcmp((*source)->name, name) != 0)
        source++;
    return *source;
}

void sampling_plan_deinit(struct sampling_plan *plan)
{
    free(plan->reason);
    free(plan->caveat);
    free(plan->flaw);
    *plan = (struct sampling_plan){0};
}

static struct error *plan_with(const struct source *source, const struct sampling_options *options,
                               enum perf_scope scope, struct sampling_plan *plan)
{
    *plan = (struct sampling_plan){.source = source, .scope = scope};
    struct error *error = source->plan(options, scope, plan) ?: plan_stalls(plan, options) ?: plan_stacks(plan, options);
    if (error)
        sampling_plan_deinit(plan);
    return error;
}

// Names the sources that the machine lacks in one clause, then what stopped each of the others.
static void describe_refusals(struct error *const *refusals, size_t count, struct buffer *text)
{
    size_t absent = 0;
    for (size_t i = 0; i < count; i++)
        if (refusals[i]->errnum == ENODEV)
            buffer_printf(text, "%s%s", absent++ ? " or " : "this machine offers no ",
                          sources[i]->name);
    for (size_t i = 0; i < count; i++)
        if (refusals[i]->errnum != ENODEV)
            buffer_printf(text, "%s%s", text->size ? "; " : "", refusals[i]->message);
}

static char *automatic_reason(struct error *const *refusals, size_t chosen)
{
    const struct source *source = sources[chosen];
    AUTO_BUFFER struct buffer why = {0};
    describe_refusals(refusals, chosen, &why);
    return xasprintf("using the %s source%s: %s", source->name,
                     source->meaning == MEANING_FAULT ? ", so only first touches are sampled" : "",
                     chosen ? buffer_text(&why) : "the CPU offers it");
}

// If even the last, least demanding source was refused, that refusal is the one to cure. If it
// only cannot honour an option, the user needs to know what stopped the others.
static struct error *no_source_error(struct error **refusals)
{
    if (!refusals[SOURCE_COUNT - 1]->usage)
        return TAKE(refusals[SOURCE_COUNT - 1]);
    AUTO_BUFFER struct buffer why = {0};
    describe_refusals(refusals, SOURCE_COUNT, &why);
    struct error *error = error_usage("no source can sample as asked: %s", buffer_text(&why));
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        if (refusals[i]->errnum != ENODEV && refusals[i]->hint)
            return error_hint(error, "%s", refusals[i]->hint);
    return error;
}

static struct error *plan_automatically(const struct sampling_options *options,
                                        enum perf_scope scope, struct sampling_plan *plan)
{
    struct error *refusals[SOURCE_COUNT] = {0};
    size_t chosen = 0;
    for (; chosen < SOURCE_COUNT; chosen++) {
        refusals[chosen] = plan_with(sources[chosen], options, scope, plan);
        if (!refusals[chosen])
            break;
    }
    struct error *error = NULL;
    if (chosen < SOURCE_COUNT) {
        free(plan->reason);
        plan->reason = automatic_reason(refusals, chosen);
        plan->is_best = plan->source->meaning != MEANING_FAULT;
        for (size_t i = 0; i < chosen; i++)
            plan->is_best &= refusals[i]->errnum == ENODEV;
    } else {
        error = no_source_error(refusals);
    }
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        error_destroy(refusals[i]);
    return error;
}

struct error *sampling_plan_init(struct sampling_plan *plan, const struct sampling_options *options,
                                 enum perf_scope scope)
{
    if (!options->source)
        return plan_automatically(options, scope, plan);
    TRY(plan_with(options->source, options, scope, plan));
    free(plan->reason);
    plan->is_best = true;
    plan->reason = plan->event_count
                       ? xasprintf("using the %s source, as asked", options->source->name)
                       : NULL;
    return NULL;
}
