#include "symbols/time_limit.h"

#include "pagesnoop/base/clock.h"

#include <setjmp.h>
#include <signal.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid // older glibc has only this name
#endif

static _Thread_local sigjmp_buf *volatile escape;

static void abandon(int signal)
{
    (void)signal;
    if (escape)
        siglongjmp(*escape, 1);
}

static bool run_timed(void (*work)(void *context), void *context, timer_t timer, uint64_t limit)
{
    struct itimerspec once = {.it_value = {(time_t)(limit / SECOND), (long)(limit % SECOND)}};
    sigjmp_buf here;
    if (sigsetjmp(here, false)) {
        escape = NULL;
        return false;
    }
    escape = &here;
    timer_settime(timer, 0, &once, NULL);
    work(context);
    escape = NULL;
    return true;
}

bool time_limit_run(void (*work)(void *context), void *context, uint64_t limit)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event.sigev_notify_thread_id = gettid();
    timer_t timer;
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer)) {
        work(context);
        return true;
    }
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = abandon, .sa_flags = SA_RESTART}, NULL);
    sigset_t expiry, earlier;
    sigemptyset(&expiry);
    sigaddset(&expiry, SIGVTALRM);
    pthread_sigmask(SIG_UNBLOCK, &expiry, &earlier);
    bool finished = run_timed(work, context, timer, limit);
    timer_delete(timer);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    return finished;
}
