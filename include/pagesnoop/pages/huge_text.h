// Whether this kernel can put a file's text on huge pages, found by asking it.
#pragma once

#include "pagesnoop/base/error.h"
#include "pagesnoop/model/snapshot.h"

// For a file that is open for reading. It reads nothing, and changes nothing in the page cache.
enum text_support huge_text_support(int fd);

// Makes a file of its own in the directory, and collapses it. Fails if it could not even try.
MUST_CHECK struct error *huge_text_try(const char *directory, enum text_support *support);
