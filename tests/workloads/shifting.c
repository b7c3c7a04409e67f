// shifting MEGABYTES [WORD...]: reads random pages in one quarter of a table. It prints "region
// START END" and "ready", and "hot START END" whenever it turns to a quarter.
//   sparse      only every other page is ever written
//   shared      the table is shared memory
//   misaligned  and starts one page into a block
//   moving      it moves on by itself after every 10 s of CPU time
//   count=FILE  it counts its work there
// SIGUSR1 moves it to the next quarter, and SIGALRM has it run its program again. At SIGUSR2 it
// forks a child that sleeps, prints "child PID", and writes to the first page of every block.
#include "touching.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>

static char **words;
static volatile sig_atomic_t request;

static const char *word(const char *start)
{
    for (char **next = words; *next; next++)
        if (!strncmp(*next, start, strlen(start)))
            return *next + strlen(start);
    return NULL;
}

static void take_request(int signal)
{
    request = signal;
}

static void read_pages(char *hot, size_t size, size_t step)
{
    static uint64_t state = 1;
    bool is_emulated = getenv("PAGESNOOP_GUEST");
    size_t pages = size / step, page = PAGE;
    for (int i = 0; i < (is_emulated ? 100 : 10000); i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        char *at = hot + ((state >> 32) * pages >> 32) * step;
        if (is_emulated)
            fill(at, page - 64);
        else
            state += *(volatile uint64_t *)(at + (state >> 20 & 0xfc0));
    }
}

static void fork_sleeper(char *table, size_t size)
{
    pid_t child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            pause();
    }
    for (size_t offset = 0; offset < size; offset += BLOCK)
        table[offset] = 1;
    printf("child %d\n", child);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    check(argc > 1, "MEGABYTES");
    words = argv + 2;
    size_t size = strtoul(argv[1], NULL, 10) * MIB, step = word("sparse") ? 2 * PAGE : PAGE;
    char *table = map_at(free_place(size) + (word("misaligned") ? PAGE : 0), size,
                         word("shared") ? MAP_SHARED : MAP_PRIVATE, -1);
    for (size_t offset = 0; offset < size; offset += step)
        table[offset] = 1;
    int counter = word("count=") ? open(word("count="), O_WRONLY | O_CREAT | O_CLOEXEC, 0644) : -1;
    signal(SIGCHLD, SIG_IGN);
    signal(SIGUSR1, take_request);
    signal(SIGUSR2, take_request);
    signal(SIGALRM, take_request);
    announce("region", table, size);
    say("ready");
    for (unsigned long quarter = 0, count = 0;; quarter++) {
        char *hot = table + quarter % 4 * (size / 4);
        announce("hot", hot, size / 4);
        double end = thread_seconds() + 10;
        for (int asked = 0; asked != SIGUSR1 && (!word("moving") || thread_seconds() < end);) {
            read_pages(hot, size / 4, step);
            char text[32];
            if (counter >= 0)
                check(pwrite(counter, text, (size_t)sprintf(text, "%15lu\n", ++count), 0) > 0,
                      "count");
            asked = request ? __atomic_exchange_n(&request, 0, __ATOMIC_RELAXED) : 0;
            if (asked == SIGUSR2)
                fork_sleeper(table, size);
            if (asked == SIGALRM)
                check(!execv("/proc/self/exe", argv), "exec");
        }
    }
}
