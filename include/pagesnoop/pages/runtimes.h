// Recognises what manages a process's memory, which decides how to ask for huge pages.
#pragma once

#include "pagesnoop/model/snapshot.h"

#include <sys/types.h>

// Adds the file's name to the list of words if it is an allocator or a language runtime.
void runtimes_add_library(struct buffer *runtimes, const char *path);
// Adds "go" if the thread runs a Go program.
void runtimes_add_language(struct buffer *runtimes, pid_t tid);

// Tells glibc's malloc and Python's from other makers of an anonymous mapping, by their headers.
// Only resident pages are read, and nothing of them is kept.
enum origin origin_probe(pid_t tid, int pagemap, uint64_t start, uint64_t end);
