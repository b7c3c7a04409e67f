// For each number on standard input, runs that many processes one after another, each of which
// faults in a few pages and exits. It prints their pids, then "done" and the total so far.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TOUCHED = 32 << 10
};

static _Noreturn void live_briefly(void)
{
    char *memory = mmap(NULL, TOUCHED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        _exit(1);
    memset(memory, 1, TOUCHED);
    _exit(0);
}

int main(void)
{
    long total = 0;
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        for (long left = strtol(line, NULL, 10); left > 0; left--, total++) {
            pid_t child = fork();
            if (!child)
                live_briefly();
            int status;
            if (child < 0 || waitpid(child, &status, 0) < 0 || status)
                return 1;
            printf("%d\n", child);
        }
        printf("done %ld\n", total);
        (void)fflush(stdout);
    }
    return 0;
}
