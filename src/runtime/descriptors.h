// The descriptors, and the questions that they share.
#pragma once

#include "pagesnoop/runtime/runtime.h"

#include <string.h>

extern const struct runtime runtime_jemalloc, runtime_mimalloc, runtime_tcmalloc, runtime_musl;
extern const struct runtime runtime_go, runtime_python, runtime_pytorch, runtime_php, runtime_ruby,
    runtime_dotnet, runtime_julia;
extern const struct runtime runtime_postgresql, runtime_innodb, runtime_redis, runtime_memcached,
    runtime_qemu;

// Words that a layout gives its process.
#define HAS_ARENAS "malloc-arenas"
#define HAS_POOLS "python-pools"

#define GLIBC_ASKS "glibc.malloc.hugetlb=1"
// malloc advises only the first size of a thread's heap, which top_pad makes the whole of it.
#define GLIBC_ASKS_FOR_ARENAS GLIBC_ASKS ":glibc.malloc.top_pad=67108864"
#define GLIBC_FAILURE                                                                             \
    "glibc ignores it before 2.35, in a program with setuid or capabilities, where a later item " \
    "sets it back, and in some programs through a fault that 2.36 has and 2.43 has not"
#define TOP_PAD_RISK "With top_pad, each heap may keep 64M of freed memory."

bool evidence_runs(const struct owner_evidence *in, const char *programs);
// Whether glibc is one that may have glibc.malloc.hugetlb.
bool has_tunable(const struct owner_evidence *in);
bool has_tunable_and_arenas(const struct owner_evidence *in);
bool is_file(const struct owner_evidence *in);
// Anonymous memory, other than what glibc's malloc is known to have made.
bool is_mapped_anew(const struct owner_evidence *in);
bool is_from_malloc(const struct owner_evidence *in);

// Adds a word that the list lacks, while the list is short.
void words_add(struct buffer *words, const char *word);
// Whether the text starts with one of the words, which may be NULL.
bool starts_with_any(const char *text, const char *words);
