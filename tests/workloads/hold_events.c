// Keeps an idle perf event of each kind that pagesnoop uses open, until it is killed. It returns
// once they are open, so that nothing else runs meanwhile.
//
// The kernel patches its own code when the first such event opens and when the last one closes.
// QEMU can then run a stale breakpoint on another CPU, which kills a guest.
#include <err.h>
#include <linux/perf_event.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    static const unsigned kinds[] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                     PERF_COUNT_SW_PAGE_FAULTS_MAJ, PERF_COUNT_SW_DUMMY};
    for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++) {
        struct perf_event_attr attr = {
            .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = kinds[i], .disabled = 1};
        if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0)
            err(1, "perf_event_open");
    }
    if (daemon(1, 1))
        err(1, "daemon");
    pause();
}
