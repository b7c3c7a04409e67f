// Any bytes as a perf.data file. What reaches the sink must make a valid report.
#include "pagesnoop/base/file.h"
#include "pagesnoop/perf_data/reader.h"
#include "pagesnoop/query/collector.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("perf.data", MFD_CLOEXEC);
    struct view_spec spec = {0};
    if (fd < 0 || !file_write_all(fd, data, size) || lseek(fd, 0, SEEK_SET) ||
        key_list_parse("page,mapping,function,comm,cgroup,level", &spec.keys))
        abort();
    struct collector collector;
    collector_init(&collector, NULL);
    struct view *view = collector_add_view(&collector, &spec);
    AUTO_ERROR struct error *error = perf_data_read(0, fd, "input", NULL, 0, &collector.sink);
    if (!error) {
        struct view_result result;
        view_finish(view, &result);
        view_result_deinit(&result);
    }
    collector_deinit(&collector);
    return 0;
}
