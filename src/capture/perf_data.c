#include "pagesnoop/capture/perf_data.h"

#include <string.h>

bool perf_data_has_magic(const void *prefix, size_t size)
{
    return size >= PERF_DATA_MAGIC_SIZE && !memcmp(prefix, "PERFILE2", PERF_DATA_MAGIC_SIZE);
}

struct error *perf_data_read(int fd, const char *name, const void *prefix, size_t prefix_size,
                             struct sink *sink)
{
    (void)fd, (void)prefix, (void)prefix_size, (void)sink;
    return error_new("%s: this build cannot read perf.data", name);
}
