// Whole captures of a child of ours, on kernels and CPUs that the test double stands in for.
#include "support/check.h"
#include "support/fake_kernel.h"
#include "support/kept_stream.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/capture/capture.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/machine.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    PAGES = 2000,
    BYSTANDER_PAGES = 4 * PAGES,
};

// Directories, set only while a test samples a cgroup.
static char *target_cgroup, *bystander_cgroup;

static void enter_cgroup(const char *directory)
{
    if (!directory)
        return;
    AUTO_FREE char *path = xasprintf("%s/cgroup.procs", directory);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (!file_write_all(fd, "0", 1))
        _exit(1);
}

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
    enter_cgroup(bystander_cgroup);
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
    enter_cgroup(target_cgroup);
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

    struct capture_options options = {.target.no_children = !target_cgroup && !as_thread,
                                      .sampling = {.source = source, .mmap_pages = 1024}};
    pid_vector *ids = as_thread ? &options.target.tids : &options.target.pids;
    if (target_cgroup)
        VECTOR_PUSH(&options.target.cgroups, target_cgroup);
    else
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
    VECTOR_FREE(&options.target.cgroups);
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
    // The bystander is born in the target's cgroup, and may take a fault before it has left.
    assert_in_range(stream->catalog.last_id[FACT_PROCESS], 1, target_cgroup ? 2 : 1);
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

static void pebs_runs_under_its_leader(void **state)
{
    AUTO_KEPT_STREAM struct kept_stream stream;
    struct fake_kernel kernel = {.machine = "sapphire-rapids", .generation = LINUX_6_12};
    check_base_pages(&stream, capture_task(kernel, NULL, false, &stream));
    assert_string_equal(stream.catalog.header->source, "pebs");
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
    for (int as_thread = 0; as_thread <= !target_cgroup; as_thread++) {
        AUTO_KEPT_STREAM struct kept_stream stream;
        struct fake_kernel kernel = {.machine = "zen2", .generation = LINUX_6_1};
        capture_task(kernel, NULL, as_thread, &stream);
        assert_string_equal(stream.catalog.header->source, "ibs");
        check_no_bystander(&stream);
    }
}

static void ibs_on_whole_cpus_keeps_to_the_cgroup(void **state)
{
    struct cgroup_hierarchy hierarchy = {0};
    struct error *error = cgroup_hierarchy_init(&hierarchy);
    if (!error) {
        target_cgroup = xasprintf("%s/pagesnoop-test-%d-target", hierarchy.mount, getpid());
        bystander_cgroup = xasprintf("%s/pagesnoop-test-%d-other", hierarchy.mount, getpid());
        cgroup_hierarchy_deinit(&hierarchy);
    }
    error_destroy(error);
    if (!target_cgroup || mkdir(target_cgroup, 0755) || mkdir(bystander_cgroup, 0755)) {
        print_message("needs a writable cgroup hierarchy\n");
        skip();
    }
    ibs_on_whole_cpus_leaves_no_trace_of_others(state);
}

static int remove_cgroups(void **state)
{
    if (target_cgroup) {
        rmdir(target_cgroup);
        rmdir(bystander_cgroup);
    }
    free(TAKE(target_cgroup));
    free(TAKE(bystander_cgroup));
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(old_kernels_get_page_sizes_by_look_up),
        cmocka_unit_test(pebs_runs_under_its_leader),
        cmocka_unit_test(a_group_that_a_fork_splits_is_opened_again),
        cmocka_unit_test(ibs_on_whole_cpus_leaves_no_trace_of_others),
        cmocka_unit_test_teardown(ibs_on_whole_cpus_keeps_to_the_cgroup, remove_cgroups),
    };
    return cmocka_run_group_tests(tests, NULL, fake_kernel_remove);
}
