// A perf map or jitdump that arrives in two parts must give the entries that it gives whole.
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/symbols/perf_map.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("map", MFD_CLOEXEC);
    AUTO(perf_map_deinit) struct perf_map in_parts = {0};
    AUTO(perf_map_deinit) struct perf_map whole = {0};
    if (!file_write_all(fd, data, size / 2))
        abort();
    perf_map_update(&in_parts, fd, GIB);
    if (!file_write_all(fd, data + size / 2, size - size / 2))
        abort();
    perf_map_update(&in_parts, fd, GIB);
    perf_map_update(&whole, fd, GIB);
    if (whole.entries.count != in_parts.entries.count)
        abort();
    VECTOR_FOR_EACH(entry, &whole.entries) {
        free(perf_map_name(entry, fd));
        perf_map_contradicts(entry, fd, entry->code.start + entry->code.size / 2, 0);
    }
    return 0;
}
