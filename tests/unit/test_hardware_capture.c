// Whole captures of a child of ours, in cases that the guests with a PMU cannot stage or see.
#include "support/check.h"
#include "support/fake_kernel.h"
#include "support/kept_stream.h"

#include "pagesnoop/capture/capture.h"
#include "pagesnoop/host/machine.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
    PAGES = 2000,
    BYSTANDER_PAGES = 4 * PAGES,
};

static void touch(volatile char *memory, size_t pages)
{
    size_t page_size = machine_base_page_size();
    for (size_t i = 0; i < pages; i++)
        memory[i * page_size] = 1;
}

static char *map_pages(size_t pages, int fd)
{
    char *memory = mmap(NULL, pages * machine_base_page_size(), PROT_READ | PROT_WRITE,
                        fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    madvise(memory, pages * machine_base_page_size(), MADV_NOHUGEPAGE);
    return memory;
}

static _Noreturn void be_bystander(void)
{
    prctl(PR_SET_NAME, "bystander", 0, 0, 0);
    int fd = memfd_create("bystander", 0);
    if (!ftruncate(fd, (off_t)(BYSTANDER_PAGES * machine_base_page_size())))
        touch(map_pages(BYSTANDER_PAGES, fd), BYSTANDER_PAGES);
    _exit(0);
}

// It stops before and after its work. The double shows its child to events on whole CPUs too.
static _Noreturn void be_target(char *region)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    (void)raise(SIGSTOP);
    if (!fork())
        be_bystander();
    wait(NULL);
    touch(region, PAGES);
    (void)raise(SIGSTOP);
    _exit(0);
}

// Returns where the target's pages lie.
static uint64_t capture_task(struct fake_kernel kernel, const struct source *source, bool as_thread,
                             struct kept_stream *stream)
{
    char *region = map_pages(PAGES, -1);
    kernel.real_task = fork();
    if (!kernel.real_task)
        be_target(region);
    waitpid(kernel.real_task, NULL, WUNTRACED);
    fake_kernel_install(kernel);

    struct capture_options options = {.target.no_children = !as_thread,
                                      .sampling = {.source = source, .mmap_pages = 1024}};
    pid_vector *ids = as_thread ? &options.target.tids : &options.target.pids;
    VECTOR_PUSH(ids, kernel.real_task);
    struct capture *capture = NULL;
    struct capture_result result;
    int command_errno = 0;
    kept_stream_init(stream);
    assert_succeeds(capture_create(&options, &capture));
    assert_succeeds(capture_begin(capture, &command_errno));
    assert_succeeds(capture_stream(capture, &stream->sink));
    kill(kernel.real_task, SIGCONT);
    waitpid(kernel.real_task, NULL, WUNTRACED);
    assert_succeeds(capture_finish(capture, &result));
    capture_destroy(capture);
    kill(kernel.real_task, SIGKILL);
    waitpid(kernel.real_task, NULL, 0);
    VECTOR_FREE(ids);
    munmap(region, PAGES * machine_base_page_size());
    return (uintptr_t)region;
}

static void check_base_pages(const struct kept_stream *stream, uint64_t region)
{
    size_t count = 0;
    VECTOR_FOR_EACH(sample, &stream->samples)
        if (sample->address - region < PAGES * machine_base_page_size()) {
            assert_int_equal(UINT64_C(1) << sample->page_shift, machine_base_page_size());
            count++;
        }
    assert_int_equal(count, PAGES);
}

static void check_no_bystander(const struct kept_stream *stream)
{
    assert_in_range(stream->samples.count, PAGES, BYSTANDER_PAGES - 1);
    assert_int_equal(stream->catalog.last_id[FACT_PROCESS], 1);
    for (uint64_t id = 1; id <= stream->catalog.last_id[FACT_THREAD]; id++)
        assert_string_not_equal(catalog_thread(&stream->catalog, id)->comm, "bystander");
    for (uint64_t id = 1; id <= stream->catalog.last_id[FACT_MAPPING]; id++)
        assert_null(strstr(catalog_mapping(&stream->catalog, id)->name, "bystander"));
}

static void old_kernels_get_page_sizes_by_look_up(void **state)
{
    for (enum kernel_generation generation = LINUX_5_4; generation <= LINUX_5_10; generation++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        struct fake_kernel kernel = {.machine = "amd-guest", .generation = generation};
        check_base_pages(&stream, capture_task(kernel, &source_faults, false, &stream));
        check_no_bystander(&stream);
    }
}

static void a_group_that_a_fork_splits_is_opened_again(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream stream;
    struct fake_kernel kernel = {
        .machine = "sapphire-rapids", .generation = LINUX_6_12, .forks = 2};
    check_base_pages(&stream, capture_task(kernel, NULL, false, &stream));
    assert_string_equal(stream.catalog.header->source, "pebs");
}

static void ibs_on_whole_cpus_leaves_no_trace_of_others(void **state)
{
    for (int as_thread = 0; as_thread <= 1; as_thread++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        struct fake_kernel kernel = {.machine = "zen2", .generation = LINUX_6_1};
        capture_task(kernel, NULL, as_thread, &stream);
        assert_string_equal(stream.catalog.header->source, "ibs");
        check_no_bystander(&stream);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_kernels_get_page_sizes_by_look_up),
        cmocka_unit_test(a_group_that_a_fork_splits_is_opened_again),
        cmocka_unit_test(ibs_on_whole_cpus_leaves_no_trace_of_others),
    };
    return cmocka_run_group_tests(tests, NULL, fake_kernel_remove);
}
