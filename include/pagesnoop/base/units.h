// Numbers as people type and read them. Nothing here depends on the locale. Parse errors are
// usage errors.
#pragma once

#include "pagesnoop/base/error.h"

// 4096, 2M, 2m, 2MB, 2MiB, 1.5G, "2 M": all binary.
MUST_CHECK struct error *parse_size(const char *text, uint64_t *bytes);
// 10, 10s, 1.5m, 500ms, 2h, 1m30s.
MUST_CHECK struct error *parse_duration(const char *text, uint64_t *nanoseconds);
// 4000, 4k, 1M: decimal multiples.
MUST_CHECK struct error *parse_count(const char *text, uint64_t *count);
// 999, 4k, 4kHz.
MUST_CHECK struct error *parse_frequency(const char *text, uint64_t *hertz);
// 90, 99.5, 90%: from 0 to 100.
MUST_CHECK struct error *parse_percent(const char *text, double *percent);

// Returned by value, so that format_size(n).text can be an argument of printf.
struct short_text {
    char text[32];
};

const char *plural(uint64_t count); // "s", or "" for 1

struct short_text format_size(uint64_t bytes);           // 4K, 2M, 1.5G, 789M
struct short_text format_count(uint64_t count);          // 9,874
struct short_text format_duration(uint64_t nanoseconds); // 250 ms, 10.0 s
