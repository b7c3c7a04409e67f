// Names as their programmers wrote them.
#pragma once

enum {
    LONGEST_NAME = 1024 // bytes; longer names are cut and end in "..."
};

// Demangles C++ and Rust, without parameter lists or Rust's hashes, and drops a symbol version.
// Any other name comes back as it is. Free the result.
char *demangle(const char *symbol);
