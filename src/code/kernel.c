#include "code/kernel.h"

#include "pagesnoop/symbols/demangle.h"
#include "pagesnoop/symbols/kallsyms.h"

enum {
    MOST_ENTRIES = 96 << 10
};

static const char kernel_name[] = "[kernel]";

void code_kernel_deinit(struct code_kernel *kernel)
{
    code_object_deinit(&kernel->object);
    kallsyms_destroy(TAKE(kernel->symbols));
}

static void read_symbols(struct code_kernel *kernel)
{
    kernel->may_read = false;
    AUTO_FCLOSE FILE *list = fopen("/proc/kallsyms", "re");
    kernel->symbols = list ? kallsyms_create(list) : NULL;
}

static uint64_t symbol_at(struct code_kernel *kernel, enum symbol_kind kind, uint64_t address)
{
    if (kernel->may_read)
        read_symbols(kernel);
    struct extent found;
    const char *mangled =
        kernel->symbols ? kallsyms_find(kernel->symbols, kind, address, &found) : NULL;
    if (!mangled)
        return 0;
    uint64_t id = code_object_symbol(&kernel->object, kind, found);
    if (id)
        return id;
    code_object_publish(&kernel->object, kernel_name, NULL);
    AUTO_FREE char *name = demangle(mangled);
    return code_object_add_symbol(&kernel->object, kind, found, name, found.start);
}

uint64_t code_kernel_site(struct code_kernel *kernel, uint64_t ip)
{
    uint64_t id = code_object_site(&kernel->object, ip, 0);
    if (id)
        return id;
    code_object_publish(&kernel->object, kernel_name, NULL);
    return code_object_add_site(
        &kernel->object,
        (struct site){.offset = ip, .function = symbol_at(kernel, SYMBOL_FUNCTION, ip)});
}

uint64_t code_kernel_variable(struct code_kernel *kernel, uint64_t address)
{
    return symbol_at(kernel, SYMBOL_VARIABLE, address);
}

void code_kernel_tidy(struct code_kernel *kernel)
{
    if (code_object_entries(&kernel->object) > MOST_ENTRIES)
        code_object_retire_sites(&kernel->object);
}
