#include "pagesnoop/symbols/demangle.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "symbols/time_limit.h"

// The rest of libiberty declares allocators that clash with ours, so keep its main header out.
#define LIBIBERTY_H
#include <ctype.h>
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

// Real names take microseconds. A program with several that run out of time gets no more tries.
#define LONGEST_TRY (200 * MILLISECOND)
enum {
    MOST_TIMEOUTS = 4
};

struct output {
    char text[LONGEST_NAME + 1];
    size_t length;
    bool cut;
    jmp_buf full;
};

static void append(struct output *output, const char *text, size_t length)
{
    size_t taken = min_u64(length, LONGEST_NAME - output->length);
    if (taken) // an empty Rust identifier comes as NULL
        memcpy(output->text + output->length, text, taken);
    output->length += taken;
    output->cut = taken < length;
}

// A short mangled name can expand exponentially. The callback interfaces keep their state on the
// stack, so they can be left as soon as the name is long enough.
static void collect(const char *text, size_t length, void *context)
{
    struct output *output = context;
    append(output, text, length);
    if (output->cut)
        longjmp(output->full, 1);
}

typedef int demangler(const char *mangled, int options, demangle_callbackref callback,
                      void *context);

static bool try_demangler(demangler *run, const char *mangled, struct output *output)
{
    output->length = 0;
    if (setjmp(output->full))
        return true;
    return run(mangled, DMGL_ANSI, collect, output);
}

// Where a Rust name may count the lifetimes of a function or dyn type: a letter after F or D.
static bool may_be_binder(const char *text, char letter)
{
    return (text[0] == 'F' || text[0] == 'D') && text[1] == letter;
}

// The demangler counts through a binder's lifetimes even where it prints nothing, so a dozen digits
// hang it. It also allocates, so it cannot be abandoned. No real count has two digits: there the G
// becomes a Z, which is an error in a binder and can be changed back in an identifier.
static bool try_rust(const char *mangled, struct output *output)
{
    AUTO_FREE char *harmless = xstrdup(mangled);
    bool changed = false, ambiguous = false;
    for (char *at = harmless; !strncmp(mangled, "_R", 2) && *at; at++) {
        ambiguous |= may_be_binder(at, 'Z');
        if (may_be_binder(at, 'G') && isalnum((unsigned char)at[2]) &&
            isalnum((unsigned char)at[3])) {
            at[1] = 'Z';
            changed = true;
        }
    }
    if ((changed && ambiguous) || !try_demangler(rust_demangle_callback, harmless, output))
        return false;
    for (size_t i = 0; changed && i + 1 < output->length; i++)
        if (may_be_binder(output->text + i, 'Z'))
            output->text[i + 1] = 'G';
    return true;
}

struct cpp_attempt {
    const char *mangled;
    struct output *output;
    bool understood;
};

static void run_attempt(void *context)
{
    struct cpp_attempt *attempt = context;
    attempt->understood =
        try_demangler(cplus_demangle_v3_callback, attempt->mangled, attempt->output);
}

// The search for a parameter pack can take exponential time, and prints nothing meanwhile.
static bool try_cpp(const char *mangled, struct output *output)
{
    static _Atomic unsigned timeouts;
    struct cpp_attempt attempt = {mangled, output, false};
    if (mangled[0] != '_' || timeouts >= MOST_TIMEOUTS)
        return false;
    if (!time_limit_run(run_attempt, &attempt, LONGEST_TRY))
        timeouts++;
    return attempt.understood;
}

// gfortran's __grid_MOD_cells is grid::cells.
static bool try_fortran(const char *mangled, struct output *output)
{
    const char *mark = strstr(mangled, "_MOD_");
    size_t length = starts_with(mangled, "__") && islower((unsigned char)mangled[2]) && mark
                        ? (size_t)(mark - mangled) - 2
                        : 0;
    if (!length || strspn(mangled + 2, "abcdefghijklmnopqrstuvwxyz0123456789_.") != length + 1)
        return false;
    append(output, mangled + 2, length);
    append(output, "::", 2);
    append(output, mark + strlen("_MOD_"), strlen(mark) - strlen("_MOD_"));
    return true;
}

char *demangle(const char *symbol)
{
    AUTO_FREE char *plain = xstrndup(symbol, *symbol ? 1 + strcspn(symbol + 1, "@") : 0);
    struct output output = {0};
    // Rust first: its older scheme is also valid C++.
    if (!try_fortran(plain, &output) && !try_rust(plain, &output) && !try_cpp(plain, &output)) {
        output.length = 0;
        append(&output, plain, strlen(plain));
    }
    if (output.cut)
        memset(output.text + LONGEST_NAME - 3, '.', 3);
    return xstrndup(output.text, output.length);
}
