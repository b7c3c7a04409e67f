// await_cpu SECONDS PID: ends once that process and its children have spent so much more user time.
// As the command of a recording, it gives the same number of samples however busy the machine is.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    POLLS_PER_SECOND = 50,
    PATIENCE_SECONDS = 120
};

// Reads a process's own user time and that of the children that it has waited for. -1 if it is
// gone.
static long user_ticks(long pid)
{
    char path[64], line[1024] = "";
    snprintf(path, sizeof(path), "/proc/%ld/stat", pid);
    FILE *file = fopen(path, "r");
    if (!file)
        return -1;
    size_t length = fread(line, 1, sizeof(line) - 1, file);
    fclose(file);
    char *field = memrchr(line, ')', length);
    long ticks = 0;
    for (int number = 3; field && (field = strchr(field + 1, ' ')); number++)
        if (number == 14 || number == 16)
            ticks += strtol(field, NULL, 10);
    return length ? ticks : -1;
}

static long family_ticks(long pid)
{
    long ticks = user_ticks(pid);
    char path[64], child[16];
    snprintf(path, sizeof(path), "/proc/%ld/task/%ld/children", pid, pid);
    FILE *children = ticks < 0 ? NULL : fopen(path, "r");
    if (!children)
        return ticks;
    while (fscanf(children, "%15s", child) == 1) {
        long more = family_ticks(strtol(child, NULL, 10));
        ticks += more > 0 ? more : 0;
    }
    fclose(children);
    return ticks;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long pid = strtol(argv[2], NULL, 10);
    long ticks = family_ticks(pid);
    long goal = ticks + (long)(strtod(argv[1], NULL) * (double)sysconf(_SC_CLK_TCK));
    for (int polls = PATIENCE_SECONDS * POLLS_PER_SECOND; polls && ticks >= 0; polls--) {
        usleep(1000000 / POLLS_PER_SECOND);
        ticks = family_ticks(pid);
        if (ticks >= goal)
            return 0;
    }
    fprintf(stderr, "await_cpu: process %ld %s\n", pid, ticks < 0 ? "is gone" : "hardly runs");
    return 1;
}
