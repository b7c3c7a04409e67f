#include "support/fake_kernel.h"

#include "support/perf_file.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    IBS_TYPE = 11,
    RING_PAGES = 4,
};

struct request {
    const struct perf_event_attr *attr;
    enum perf_scope scope;
    int cpu;
    const struct perf_event_attr *leader;
};

static struct fake_kernel kernel;
static bool has_rings;
static struct perf_event_attr attrs_by_fd[1024];

static int refuse_unknown_fields(const struct perf_event_attr *attr)
{
    if (kernel.generation < LINUX_5_10 && (attr->sample_type & PERF_SAMPLE_CGROUP || attr->cgroup))
        return EINVAL;
    bool recent = attr->sample_type & (PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_WEIGHT_STRUCT) ||
                  attr->read_format & PERF_FORMAT_LOST || attr->inherit_thread || attr->build_id;
    return kernel.generation < LINUX_6_1 && recent ? EINVAL : 0;
}

static int refuse_privilege(const struct request *request)
{
    int allowed = request->scope != SCOPE_TASK ? 0 : request->attr->exclude_kernel ? 2 : 1;
    return kernel.unprivileged && kernel.paranoid > allowed ? EACCES : 0;
}

static int refuse_ibs(const struct request *request)
{
    const struct perf_event_attr *attr = request->attr;
    bool filters = kernel.generation >= LINUX_7_3 && attr->config2 & 1;
    if (request->scope != SCOPE_CPU && kernel.generation < LINUX_6_12)
        return EINVAL;
    return (attr->exclude_kernel || attr->exclude_hv) && !filters ? EINVAL : 0;
}

static int refuse_event(const struct request *request)
{
    const struct perf_event_attr *attr = request->attr;
    if (attr->type == PERF_TYPE_SOFTWARE)
        return kernel.no_timer && attr->config == PERF_COUNT_SW_CPU_CLOCK ? ENODEV : 0;
    if (kernel.hardware_errno)
        return kernel.hardware_errno;
    if (attr->type == IBS_TYPE)
        return refuse_ibs(request);
    if (attr->type != PERF_TYPE_RAW)
        return ENOENT;
    return attr->precise_ip > (kernel.max_precise ?: 3) ? EOPNOTSUPP : 0;
}

static void write_samples(struct perf_event_mmap_page *control, const struct perf_event_attr *attr)
{
    bool addressed = kernel.samples == SAMPLES_WITH_ADDRESSES;
    // Old IBS drivers leave the address to the registers; imprecise Intel events have none.
    bool filled = attr->type == IBS_TYPE ? kernel.generation >= LINUX_6_1 : attr->precise_ip > 0;
    struct ibs_raw raw = {.capabilities = kernel.hides_tlb ? 0xffffffff : 0,
                          .data3 = addressed ? 0x20001 : 0,
                          .address = 0x1000};
    AUTO_BUFFER struct buffer record = {0};
    put_sample(&record, attr,
               &(struct sample_fields){.address = addressed && filled ? 0x1000 : 0,
                                       .raw = &raw,
                                       .raw_size = sizeof(raw)});
    while (kernel.samples != SAMPLES_NONE && ring_memory_write(control, record.bytes, record.size))
        ;
}

static int open_imitation(const struct perf_event_attr *attr)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = (1 + RING_PAGES) * page_size;
    AUTO_CLOSE int fd = memfd_create("ring", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size))
        return -1;
    struct perf_event_mmap_page *control =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        return -1;
    control->data_offset = page_size;
    control->data_size = size - page_size;
    if (attr->sample_period && !attr->disabled)
        write_samples(control, attr);
    munmap(control, size);
    lseek(fd, 0, SEEK_END); // it has no count to read
    return take_fd(&fd);
}

static int open_real(const struct request *request, pid_t pid, int group_fd)
{
    struct perf_event_attr attr = *request->attr;
    if (attr.type != PERF_TYPE_SOFTWARE) {
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_PAGE_FAULTS_MIN;
        attr.config1 = attr.config2 = attr.precise_ip = 0;
        attr.sample_period = min_u64(attr.sample_period, 1);
        attr.freq = 0;
    }
    attr.exclude_kernel = 1;
    if (request->scope != SCOPE_TASK) {
        attr.inherit = 1;
        pid = kernel.real_task;
    }
    return perf_open_syscall(&attr, pid, request->cpu, group_fd, PERF_FLAG_FD_CLOEXEC);
}

static int fake_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd,
                     unsigned long flags)
{
    struct request request = {.attr = attr,
                              .scope = flags & PERF_FLAG_PID_CGROUP ? SCOPE_CGROUP
                                       : pid == -1                  ? SCOPE_CPU
                                                                    : SCOPE_TASK,
                              .cpu = cpu,
                              .leader = group_fd < 0 ? NULL : &attrs_by_fd[group_fd]};
    int errnum = refuse_unknown_fields(attr)  ?: refuse_privilege(&request)
                                              ?: refuse_event(&request);
    if (!errnum && request.scope != SCOPE_TASK && cpu < 0)
        errnum = EINVAL;
    if (!errnum && request.leader && attr->inherit && kernel.real_task && pid == kernel.real_task &&
        kernel.forks) {
        kernel.forks--;
        errnum = EINVAL;
    }
    if (errnum) {
        errno = errnum;
        return -1;
    }
    // The check for addresses is the only one to open a hardware event before the rings exist.
    has_rings |= attr->type == PERF_TYPE_SOFTWARE && attr->watermark;
    bool is_check = attr->type != PERF_TYPE_SOFTWARE && !has_rings && !attr->disabled &&
                    !(request.leader && request.leader->disabled);
    int fd =
        kernel.real_task && !is_check ? open_real(&request, pid, group_fd) : open_imitation(attr);
    if (fd >= (int)ARRAY_SIZE(attrs_by_fd))
        abort();
    if (fd >= 0)
        attrs_by_fd[fd] = *attr;
    return fd;
}

void fake_kernel_install(struct fake_kernel description)
{
    kernel = description;
    has_rings = false;
    AUTO_FREE char *root = xasprintf(FIXTURES_DIR "/sysfs/%s", kernel.machine);
    setenv("PAGESNOOP_SYSROOT", root, 1);
    perf_replace_open(fake_open);
}

int fake_kernel_remove(void **state)
{
    (void)state;
    unsetenv("PAGESNOOP_SYSROOT");
    perf_replace_open(NULL);
    return 0;
}
