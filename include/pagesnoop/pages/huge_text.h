// Whether this kernel can put a file's text or read-only data on huge pages, found by asking it.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/address_space.h"
#include "pagesnoop/model/snapshot.h"

#include <sys/types.h>

// For a mapping of the thread's. It maps the file, but reads nothing and changes nothing in the
// page cache.
enum text_support huge_text_support(pid_t tid, const struct vma *vma);

// Makes a file of its own in the directory, and collapses it. Fails if it could not even try.
MUST_CHECK struct error *huge_text_try(const char *directory, enum text_support *support);
