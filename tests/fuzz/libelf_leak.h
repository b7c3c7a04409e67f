// libelf itself loses a few bytes on some damaged tables of section names. It has no frame
// pointers, so only the slow unwinder can tell that leak from one of ours.
#pragma once

const char *__asan_default_options(void);
const char *__lsan_default_suppressions(void);

const char *__asan_default_options(void)
{
    return "fast_unwind_on_malloc=0:malloc_context_size=12:print_suppressions=0";
}

const char *__lsan_default_suppressions(void)
{
    return "leak:elf_strptr";
}
