#include "query/system_code.h"

#include <fnmatch.h>

#include "pagesnoop/query/keys.h"

// clang-format off
static const char *const objects[] = {
    "\\[kernel*", "\\[vdso]", "ld-*.so*", "libc.so*", "libc-[0-9]*", "libm.so*", "libm-[0-9]*",
    "libpthread*", "libstdc++*", "libc++*", "libgcc_s*", "libstd-*", "lib*malloc*", NULL,
};

static const char *const files[] = {
    "/usr/include/*", "*/include/c++/*", "*/lib/gcc/*", "*/lib/clang/*", "*/sysdeps/*",
    "/rustc/*", "/rust/deps/*", "*/rustc-*/library/*", "*/rustlib/*", "*/hashbrown*/src/*",
    "/usr/lib/go*/src/*", "/usr/share/go*/src/*", "/usr/local/go/src/*", NULL,
};

// For what is linked statically, or has no lines.
static const char *const functions[] = {
    // C and C++
    "_start", "__libc_*", "mem[cms][poe][yvt]*", "__mem*", "__str*", "malloc", "calloc", "realloc",
    "free", "*memalign", "aligned_alloc", "_int_*", "sysmalloc*", "std::*", "__gnu_cxx::*",
    "operator new*", "operator delete*", "void std::*",
    // musl
    "libc_start_main*", "_start_c", "__libc_*", "__malloc_*", "__calloc*", "__simple_malloc",
    "default_malloc", "alloc_slot", "alloc_group", "enframe", "get_meta", "nontrivial_free",
    "free_group", "__stpcpy", "__stpncpy", "str[cdlnr][aehmpu][npprt]*",
    // Allocators
    "je_*", "_rjem_*", "mi_*", "_mi_*", "tc_*", "tcmalloc::*", "pymalloc_*", "allocate_from_new_pool",
    "_PyObject_*alloc", "PyObject_*alloc", "_PyMem_*", "PyMem_*", "AllocSet*", "palloc*", "zmalloc*",
    "ztry*alloc*", "zcalloc*", "zrealloc*",
    // Rust
    "core::*", "alloc::*", "hashbrown::*", "<core::*", "<alloc::*", "<std::*", "<hashbrown::*",
    "<? as *", "__rust_*", "__rdl_*",
    // Go and Java
    "runtime.*", "runtime/*", "internal/*", "* java.*", "* jdk.*", NULL,
};
// clang-format on

static bool matches_any(const char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0))
        patterns++;
    return *patterns;
}

bool is_system_code(const char *object, const char *function, const char *file)
{
    return matches_any(objects, path_basename(object)) || (file && matches_any(files, file)) ||
           matches_any(functions, function + (*function == '{'));
}
