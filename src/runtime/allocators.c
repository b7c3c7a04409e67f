// The descriptors of general allocators.
#include "runtime/descriptors.h"

// The tunable came with 2.35. Up to 2.33 the library's file is named after its version.
bool has_tunable(const struct owner_evidence *in)
{
    return word_list_has(in->runtimes, "libc.so.6");
}

bool has_tunable_and_arenas(const struct owner_evidence *in)
{
    return has_tunable(in) &&
           (word_list_has(in->runtimes, HAS_ARENAS) || in->layout == LAYOUT_MALLOC_ARENA);
}

const struct runtime runtime_glibc = {
    .name = "glibc",
    .title = "glibc malloc",
    .owner = "glibc-malloc",
    .label = "malloc heap",
    .libraries = "libc.so.6 libc-2.",
    .owns = is_from_malloc,
    .settings = {{.fits = has_tunable_and_arenas,
                  .environment = {{"GLIBC_TUNABLES", GLIBC_ASKS_FOR_ARENAS, ":"}},
                  .request = GLIBC_ASKS,
                  .risk = "It needs glibc 2.35. " TOP_PAD_RISK,
                  .failure = GLIBC_FAILURE},
                 {.fits = has_tunable,
                  .environment = {{"GLIBC_TUNABLES", GLIBC_ASKS, ":"}},
                  .risk = "It needs glibc 2.35.",
                  .failure = GLIBC_FAILURE}},
    .others_advise_too = true,
};

const struct runtime runtime_jemalloc = {
    .name = "jemalloc",
    .title = "jemalloc",
    .owner = "jemalloc",
    .label = "jemalloc heap",
    .libraries = "libjemalloc",
    .marks = {"nvironment variable MALLOC_CONF$"},
    .traits = {{.text = "_MALLOC_CONF$"}},
    .owns = is_mapped_anew,
    .settings = {{.environment = {{"MALLOC_CONF", "thp:always", ","}},
                  .risk = "jemalloc splits huge pages again as it returns freed memory.",
                  .failure = "jemalloc lacks the option before 5.1, and a later item of the "
                             "variable overrides an earlier one"}},
    .refusal = {.environment = {{"MALLOC_CONF", "thp:never", ","}},
                .risk = "It covers the whole heap."},
};

// It picks addresses from 2T to 32T for all but its largest blocks. Elsewhere it is believed only
// without a rival: every CPython from 3.13 holds a copy, which only a free-threaded one uses.
static bool is_mimalloc(const struct owner_evidence *in)
{
    bool is_idle = runtime_is_in(&runtime_python, in) &&
                   !word_list_has(in->runtimes, "free-threaded") &&
                   !runtime_is_named(&runtime_mimalloc, in);
    return is_mapped_anew(in) && ((in->start >> 41 && !(in->start >> 45)) ||
                                  (!is_idle && !runtime_is_in(&runtime_jemalloc, in)));
}

#define MIMALLOC_RISK "It takes free hugetlb pages first, and then asks for transparent ones."

const struct runtime runtime_mimalloc = {
    .name = "mimalloc",
    .title = "mimalloc",
    .owner = "mimalloc",
    .label = "mimalloc heap",
    .libraries = "libmimalloc",
    .marks = {"large_os_pages$"},
    .traits = {{"allow_large_os_pages$", "mimalloc-allows"}},
    .mapping_name = "[anon:mimalloc",
    .owns = is_mimalloc,
    // The option was renamed in 2.1.
    .settings = {{.word = "mimalloc-allows",
                  .environment = {{"MIMALLOC_ALLOW_LARGE_OS_PAGES", "1", NULL}},
                  .risk = MIMALLOC_RISK},
                 {.environment = {{"MIMALLOC_LARGE_OS_PAGES", "1", NULL}}, .risk = MIMALLOC_RISK}},
};

// That of gperftools grows the program break for as long as it can. Google's only maps.
static bool is_tcmalloc(const struct owner_evidence *in)
{
    return is_mapped_anew(in) ||
           (!strcmp(in->name, "[heap]") && !word_list_has(in->runtimes, "google-tcmalloc"));
}

// A static link leaves that part out unless the program refers to it.
static bool has_memfs(const struct owner_evidence *in)
{
    return word_list_has(in->runtimes, "tcmalloc-memfs") || runtime_is_named(&runtime_tcmalloc, in);
}

static uint64_t all_with_room_to_grow(uint64_t mapped, uint64_t resident)
{
    (void)mapped;
    return resident / 8 * 9;
}

const struct runtime runtime_tcmalloc = {
    .name = "tcmalloc",
    .title = "tcmalloc",
    .owner = "tcmalloc",
    .label = "tcmalloc heap",
    .libraries = "libtcmalloc",
    .marks = {"TCMALLOC_TRANSFER_NUM_OBJ$", "TCMALLOC_HPAA_CONTROL$"},
    .traits = {{"TCMALLOC_HPAA_CONTROL$", "google-tcmalloc"},
               {"TCMALLOC_MEMFS_ABORT_ON_FAIL$", "tcmalloc-memfs"}},
    .owns = is_tcmalloc,
    .settings = {{.word = "google-tcmalloc",
                  .none = "Google's tcmalloc lays its memory out for huge pages, but never asks "
                          "for them"},
                 {.fits = has_memfs,
                  .environment = {{"TCMALLOC_MEMFS_MALLOC_PATH", "/mnt/tcmalloc/heap", NULL},
                                  {"TCMALLOC_MEMFS_MAP_PRIVATE", "true", NULL}},
                  .risk = "It falls back to base pages when the pool runs out, and never gives "
                          "these pages back.",
                  .failure = "it falls back to base pages where it cannot create a file there",
                  .hugetlb_bytes = all_with_room_to_grow,
                  .hugetlbfs = "/mnt/tcmalloc"},
                 {.none = "tcmalloc never asks for transparent huge pages, and this program was "
                          "linked without the part of it that takes hugetlb ones"}},
};

static bool is_musl(const struct owner_evidence *in)
{
    return in->layout == LAYOUT_MUSL;
}

const struct runtime runtime_musl = {
    .name = "musl",
    .title = "musl's malloc",
    .owner = "musl-malloc",
    .label = "malloc heap",
    .owns_anywhere = is_musl,
    .settings = {{.none = "musl's malloc has no switch to ask for huge pages"}},
};
