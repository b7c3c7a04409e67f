// x86_debugger PID COUNT [hold]
// Takes that many of a thread's debug registers, as a debugger would. Without "hold" it gives them
// back at once; with it, it prints "ready" and keeps them until it is killed.
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .type = PERF_TYPE_BREAKPOINT,
                                   .bp_type = HW_BREAKPOINT_X,
                                   .bp_addr = 4096,
                                   .bp_len = sizeof(long),
                                   .exclude_kernel = 1,
                                   .exclude_hv = 1};
    for (long count = strtol(argv[2], NULL, 10); count > 0; count--) {
        if (syscall(SYS_perf_event_open, &attr, strtol(argv[1], NULL, 10), -1, -1, 0) < 0) {
            perror("perf_event_open");
            return 1;
        }
    }
    if (argc > 3) {
        puts("ready");
        fflush(stdout);
        pause();
    }
    return 0;
}
