#include "pagesnoop/symbols/demangle.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"

// The rest of libiberty declares allocators that clash with ours, so keep its main header out.
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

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

char *demangle(const char *symbol)
{
    AUTO_FREE char *plain = xstrndup(symbol, *symbol ? 1 + strcspn(symbol + 1, "@") : 0);
    struct output output = {0};
    // Rust first: its older scheme is also valid C++.
    if (!try_demangler(rust_demangle_callback, plain, &output) &&
        !try_demangler(cplus_demangle_v3_callback, plain, &output)) {
        output.length = 0;
        append(&output, plain, strlen(plain));
    }
    if (output.cut)
        memset(output.text + LONGEST_NAME - 3, '.', 3);
    return xstrndup(output.text, output.length);
}
