#include "pagesnoop/host/descriptor_limit.h"

#include <stdbool.h>
#include <sys/resource.h>

static struct rlimit inherited;
static bool is_raised;

void descriptor_limit_raise(void)
{
    if (!is_raised && !getrlimit(RLIMIT_NOFILE, &inherited))
        is_raised =
            !setrlimit(RLIMIT_NOFILE, &(struct rlimit){inherited.rlim_max, inherited.rlim_max});
}

void descriptor_limit_restore(void)
{
    if (is_raised)
        setrlimit(RLIMIT_NOFILE, &inherited);
}
