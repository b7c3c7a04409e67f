// The calls that led to a sample, inlined ones included, and which of them are the program's own.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/model/catalog.h"

struct call {
    char *function; // never NULL
    char *file;     // NULL, with a line of 0, if unknown
    uint64_t line;
    uint64_t site;
    bool is_inlined; // into the next
};

struct stack {
    VECTOR(struct call) calls; // the innermost first
    bool is_cut;
};

// Either id may be 0: a site alone has its inlined calls, and a frame alone is a first touch.
void stack_init(struct stack *stack, const struct catalog *catalog, uint64_t site, uint64_t frame);
void stack_deinit(struct stack *stack);

// To walk a stack by its frames: from the first, by their parents, while they are calls. It is cut
// unless the frame that ends the walk is outermost. Any of these frames may be NULL.
const struct frame *stack_first_frame(const struct catalog *catalog, uint64_t site, uint64_t frame);
bool frame_is_call(const struct catalog *catalog, const struct frame *frame);
bool frame_is_outermost(const struct frame *frame);

// These return NULL if there is none. Free the text.

// "main;load;insert", or "[cut];load;insert".
char *stack_text(const struct stack *stack);

// The call of the function that holds the innermost instruction.
const struct call *stack_caller(const struct stack *stack);

// The innermost call that is the program's own: the first with a line, or else the first.
const struct call *stack_own_line(const struct stack *stack, const struct catalog *catalog);

// The function or the line on which the first touches on both sides of an address agree.
char *origin_name(const struct catalog *catalog, uint64_t below, uint64_t above, bool as_line);

// "table.c:88". `call` may be NULL.
char *call_line(const struct call *call);
