#include "pagesnoop/query/stacks.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/query/keys.h"
#include "query/system_code.h"

enum {
    MOST_CALLS = 2048
};

static void set_line(struct call *call, const char *file, const char *number)
{
    call->line = file && *file && number ? strtoull(number, NULL, 10) : 0;
    call->file = call->line ? xstrdup(file) : NULL;
}

static void add_site(struct stack *stack, const struct catalog *catalog, uint64_t id)
{
    const struct site *site = catalog_site(catalog, id);
    size_t first = stack->calls.count;
    struct call call = {site_function_name(catalog, id) ?: xstrdup("[unknown]"), .site = id};
    AUTO_FREE char *rows = xstrdup(site ? site->inlined : "");
    for (char *rest = rows; rest && *rest;) {
        char *row = strsep(&rest, "\n");
        const char *callee = strsep(&row, "\t"), *number = strsep(&row, "\t");
        set_line(&call, row, number);
        VECTOR_PUSH(&stack->calls, call);
        call = (struct call){xstrdup(callee), .site = id, .is_inlined = true};
    }
    const char *colon = site ? strrchr(site->line, ':') : NULL;
    if (colon) { // the first release stored no path
        AUTO_FREE char *name = xstrndup(site->line, (size_t)(colon - site->line));
        set_line(&call, *site->file ? site->file : name, colon + 1);
    }
    VECTOR_PUSH(&stack->calls, call);
    for (struct call *low = stack->calls.items + first,
                     *high = stack->calls.items + stack->calls.count - 1;
         low < high; low++, high--) {
        call = *low;
        *low = *high;
        *high = call;
    }
}

static uint64_t function_of(const struct catalog *catalog, uint64_t id)
{
    const struct site *site = catalog_site(catalog, id);
    return site ? site->function : 0;
}

// An interrupt comes a little after its sample. If the sampled function had made calls by then,
// its callers are further out; if it had returned, they are unknown.
static const struct frame *find_caller(const struct catalog *catalog, uint64_t site,
                                       const struct frame *frame)
{
    enum {
        MOST_CALLS_SINCE = 8
    };
    uint64_t function = function_of(catalog, site);
    for (unsigned depth = 0; function && frame && depth < MOST_CALLS_SINCE; depth++) {
        bool is_found = function_of(catalog, frame->site) == function;
        frame = catalog_frame(catalog, frame->parent);
        if (is_found)
            return frame;
    }
    return NULL;
}

const struct frame *stack_first_frame(const struct catalog *catalog, uint64_t site,
                                      uint64_t frame_id)
{
    const struct frame *frame = catalog_frame(catalog, frame_id);
    return frame && frame->kind == FRAME_INTERRUPTED ? find_caller(catalog, site, frame) : frame;
}

bool frame_is_call(const struct catalog *catalog, const struct frame *frame)
{
    return frame && frame->kind == FRAME_CALL && catalog_site(catalog, frame->site);
}

bool frame_is_outermost(const struct frame *frame)
{
    return frame && (frame->kind == FRAME_START || frame->kind == FRAME_OTHER);
}

void stack_init(struct stack *stack, const struct catalog *catalog, uint64_t site,
                uint64_t frame_id)
{
    *stack = (struct stack){0};
    if (site)
        add_site(stack, catalog, site);
    const struct frame *frame = stack_first_frame(catalog, site, frame_id);
    for (; frame_is_call(catalog, frame) && stack->calls.count < MOST_CALLS;
         frame = catalog_frame(catalog, frame->parent))
        add_site(stack, catalog, frame->site);
    stack->is_cut = frame_id && !frame_is_outermost(frame);
}

void stack_deinit(struct stack *stack)
{
    VECTOR_FOR_EACH(call, &stack->calls) {
        free(call->function);
        free(call->file);
    }
    VECTOR_FREE(&stack->calls);
}

char *stack_text(const struct stack *stack)
{
    if (!stack->calls.count)
        return NULL;
    struct buffer text = {0};
    buffer_printf(&text, "%s", stack->is_cut ? "[cut];" : "");
    for (size_t i = stack->calls.count; i-- > 0;) {
        size_t start = text.size;
        buffer_printf(&text, "%s", stack->calls.items[i].function);
        for (char *mark = buffer_text(&text) + start; (mark = strchr(mark, ';'));)
            *mark = ','; // as in Rust's arrays and Java's signatures
        buffer_append(&text, ";", i > 0);
    }
    return buffer_text(&text);
}

const struct call *stack_caller(const struct stack *stack)
{
    for (size_t i = 1; i < stack->calls.count; i++)
        if (!stack->calls.items[i - 1].is_inlined)
            return &stack->calls.items[i];
    return NULL;
}

static bool is_own(const struct call *call, const struct catalog *catalog)
{
    const struct site *site = catalog_site(catalog, call->site);
    const struct object *object = site ? catalog_object(catalog, site->object) : NULL;
    return object && !is_system_code(object->path, call->function, call->file);
}

const struct call *stack_own_line(const struct stack *stack, const struct catalog *catalog)
{
    VECTOR_FOR_EACH(call, &stack->calls)
        if (call->line && is_own(call, catalog))
            return call;
    return NULL;
}

static const struct call *stack_own_function(const struct stack *stack,
                                             const struct catalog *catalog)
{
    VECTOR_FOR_EACH(call, &stack->calls)
        if (is_own(call, catalog))
            return call;
    return NULL;
}

char *call_line(const struct call *call)
{
    return call && call->line ? xasprintf("%s:%" PRIu64, path_basename(call->file), call->line)
                              : NULL;
}

static char *origin_at(const struct catalog *catalog, uint64_t frame, bool as_line)
{
    AUTO(stack_deinit) struct stack stack;
    stack_init(&stack, catalog, 0, frame);
    const struct call *own = stack_own_function(&stack, catalog);
    return own && !as_line ? xstrdup(own->function) : call_line(own);
}

char *origin_name(const struct catalog *catalog, uint64_t below, uint64_t above, bool as_line)
{
    AUTO_FREE char *one = origin_at(catalog, below, as_line);
    AUTO_FREE char *other = origin_at(catalog, above, as_line);
    return one && other && !strcmp(one, other) ? TAKE(one) : NULL;
}
