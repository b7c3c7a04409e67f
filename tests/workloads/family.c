// Threads and processes that come and go, each taking a known number of faults in memory that it
// names. Usage: family SCENE [COUNT]
#include "touching.h"

#include <linux/sched.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    PAGES = 16,
    SMALL_STACK = 128 * 1024
};

static size_t count;
static char *arena;
static atomic_size_t next_slice;
static pthread_barrier_t gate;

static void make_arena(size_t slices)
{
    arena = map_small_pages(slices * PAGES * PAGE);
    announce("arena", arena, slices * PAGES * PAGE);
}

static void *touch_slice(void *unused)
{
    touch(arena + next_slice++ * PAGES * PAGE, PAGES * PAGE);
    return unused;
}

static pthread_t spawn(void *(*run)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    check(!pthread_create(&thread, &attributes, run, NULL), "pthread_create");
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *touch_after_gate(void *unused)
{
    pthread_barrier_wait(&gate);
    return touch_slice(unused);
}

static void threads(void)
{
    pthread_t *all = calloc(count, sizeof(*all));
    make_arena(count);
    pthread_barrier_init(&gate, NULL, (unsigned)count + 1);
    for (size_t i = 0; i < count; i++)
        all[i] = spawn(touch_after_gate);
    wait_for_release();
    pthread_barrier_wait(&gate);
    for (size_t i = 0; i < count; i++)
        pthread_join(all[i], NULL);
    free(all);
}

static void *touch_and_stay(void *unused)
{
    touch_after_gate(NULL);
    pthread_barrier_wait(&gate);
    pause();
    return unused;
}

static void crowd(void)
{
    make_arena(count);
    pthread_barrier_init(&gate, NULL, (unsigned)count + 1);
    for (size_t i = 0; i < count; i++)
        spawn(touch_and_stay);
    wait_for_release();
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
    say("touched");
    pause();
}

static pthread_rwlock_t hold = PTHREAD_RWLOCK_INITIALIZER;

static void *touch_when_released(void *unused)
{
    pthread_rwlock_rdlock(&hold);
    pthread_rwlock_unlock(&hold);
    return touch_slice(unused);
}

// Keeps starting threads until it is released, so that some are born during any attach.
static void births(void)
{
    pthread_t *all = calloc(count, sizeof(*all));
    size_t born = 0;
    make_arena(count);
    pthread_rwlock_wrlock(&hold);
    say("ready");
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (ppoll(&input, 1, born < count ? &(struct timespec){.tv_nsec = 200000} : NULL, NULL) == 0)
        all[born++] = spawn(touch_when_released);
    pthread_rwlock_unlock(&hold);
    for (size_t i = 0; i < born; i++)
        pthread_join(all[i], NULL);
    printf("born %zu\n", born);
    free(all);
}

// Forks until it is released. Large page tables make that slow, so an attach comes during a fork.
static void slow_forks(void)
{
    size_t size = 1024 * MIB / 4096 * PAGE, born = 0;
    char *ballast = map_small_pages(size);
    touch(ballast, PAGE); // a fork skips a mapping that was never written
    for (size_t offset = 0; offset < size; offset += PAGE)
        (void)((volatile char *)ballast)[offset];
    make_arena(1);
    int release[2];
    check(!pipe(release), "pipe");
    say("ready");
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    for (; poll(&input, 1, born < count ? 0 : -1) == 0; born++) {
        pid_t child = fork();
        check(child >= 0, "fork");
        if (child)
            continue;
        char byte = 0;
        munmap(ballast, size);
        close(release[1]);
        check(read(release[0], &byte, 1) == 0, "read");
        touch_slice(NULL);
        _exit(0);
    }
    close(release[1]);
    while (wait(NULL) > 0)
        continue;
    printf("born %zu\n", born);
}

static void *outlive_main(void *unused)
{
    prctl(PR_SET_NAME, "survivor");
    wait_for_release();
    touch_slice(NULL);
    fill_until_sampled(arena, PAGES * PAGE, 0.3);
    return unused;
}

static void orphan(void)
{
    make_arena(1);
    spawn(outlive_main);
    pthread_exit(NULL);
}

static void *exec_successor(void *unused)
{
    execl("/proc/self/exe", "family", "faults", "160", NULL);
    return unused;
}

static void exec_from_thread(void)
{
    wait_for_release();
    pthread_join(spawn(exec_successor), NULL);
}

// Touches COUNT pages, over and over in a window of 64M.
static void faults(void)
{
    size_t window = 64 * MIB / PAGE;
    char *memory = map_small_pages(window * PAGE);
    announce("arena", memory, window * PAGE);
    for (size_t left = count, now = 0; left; left -= now) {
        now = left < window ? left : window;
        touch(memory, now * PAGE);
        madvise(memory, now * PAGE, MADV_DONTNEED);
    }
}

static void faults_later(void)
{
    wait_for_release();
    faults();
}

static void storm(void)
{
    make_arena(1);
    for (size_t i = 0; i < count; i++) {
        if (!fork()) {
            touch_slice(NULL);
            _exit(0);
        }
        if (i >= 16)
            wait(NULL);
    }
    while (wait(NULL) > 0)
        continue;
}

// A second thread and a child, each with one slice, beside the main thread's.
static void household(void)
{
    make_arena(3);
    int release[2];
    check(!pipe(release), "pipe");
    if (!fork()) {
        char byte = 0;
        close(release[1]);
        check(read(release[0], &byte, 1) == 0, "read");
        touch_slice(NULL);
        _exit(0);
    }
    next_slice = 1;
    pthread_barrier_init(&gate, NULL, 2);
    pthread_t thread = spawn(touch_after_gate);
    wait_for_release();
    close(release[1]);
    pthread_barrier_wait(&gate);
    touch_slice(NULL);
    pthread_join(thread, NULL);
    wait(NULL);
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

static void *borrow_mapping(void *unused)
{
    touch_after_gate(NULL);
    munmap(arena, PAGES * PAGE);
    spawn(sleep_for_ever);
    return unused;
}

// The main thread maps a file for a second one, which touches it, unmaps it at once, starts a third
// thread and exits.
static void lent_mapping(void)
{
    pthread_barrier_init(&gate, NULL, 2);
    spawn(borrow_mapping);
    arena = free_place(PAGES * PAGE);
    announce("arena", arena, PAGES * PAGE);
    wait_for_release();
    int file = memfd_create("lent", 0);
    check(!ftruncate(file, (off_t)(PAGES * PAGE)), "ftruncate");
    map_at(arena, PAGES * PAGE, MAP_SHARED, file);
    pthread_barrier_wait(&gate);
    pause();
}

// One slice, beside a child that an ordinary user may not sample.
static void secretive_child(void)
{
    make_arena(1);
    prctl(PR_SET_DUMPABLE, 0);
    if (!fork()) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    prctl(PR_SET_DUMPABLE, 1);
    wait_for_release();
    touch_slice(NULL);
}

// Two children, one after the other, with one pid and different files at one address. It must be
// root in a new PID namespace.
static void pid_reuse(void)
{
    char *place = free_place(PAGES * PAGE);
    announce("arena", place, PAGES * PAGE);
    for (int i = 0; i < 2; i++) {
        pid_t wanted = 500;
        struct clone_args how = {
            .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
        long child = syscall(SYS_clone3, &how, sizeof(how));
        check(child >= 0, "clone3");
        if (!child) {
            const char *name = i ? "second" : "first";
            int file = memfd_create(name, 0);
            prctl(PR_SET_NAME, name);
            check(!ftruncate(file, (off_t)(PAGES * PAGE)), "ftruncate");
            touch(map_at(place, PAGES * PAGE, MAP_SHARED, file), PAGES * PAGE);
            _exit(0);
        }
        wait(NULL);
    }
}

static void pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    check(!sched_setaffinity(0, sizeof(set), &set), "sched_setaffinity");
}

// Maps a file and touches its first half on CPU 0, touches the second half on CPU 1, and is gone
// before anyone could read its maps.
static void two_cpus(void)
{
    size_t half = PAGES * PAGE;
    pin(0);
    int file = memfd_create("two-cpus", 0);
    check(!ftruncate(file, (off_t)(2 * half)), "ftruncate");
    char *memory = map_at(free_place(2 * half), 2 * half, MAP_SHARED, file);
    announce("on-0", memory, half);
    announce("on-1", memory + half, half);
    touch(memory, half);
    pin(1);
    touch(memory + half, half);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"threads", threads},
                  {"crowd", crowd},
                  {"births", births},
                  {"slow-forks", slow_forks},
                  {"orphan", orphan},
                  {"exec-from-thread", exec_from_thread},
                  {"faults", faults},
                  {"faults-later", faults_later},
                  {"storm", storm},
                  {"household", household},
                  {"lent-mapping", lent_mapping},
                  {"secretive-child", secretive_child},
                  {"pid-reuse", pid_reuse},
                  {"two-cpus", two_cpus}};
    count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    for (size_t i = 0; argc > 1 && i < sizeof(scenes) / sizeof(*scenes); i++) {
        if (!strcmp(argv[1], scenes[i].name)) {
            scenes[i].play();
            return 0;
        }
    }
    return 2;
}
