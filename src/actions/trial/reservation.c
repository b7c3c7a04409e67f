#include "actions/trial/reservation.h"

#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#define POOL_PATH "/sys/kernel/mm/hugepages/hugepages-%" PRIu64 "kB/nr_hugepages"

static int open_pool(void)
{
    AUTO_FREE char *path = xasprintf(POOL_PATH, machine_pmd_size() / KIB);
    return open(path, O_WRONLY | O_CLOEXEC);
}

static bool resize_pool(uint64_t total)
{
    AUTO_CLOSE int fd = open_pool();
    return fd >= 0 && dprintf(fd, "%" PRIu64 "\n", total) > 0;
}

static struct hugetlb_pool read_pool(uint64_t *available_bytes)
{
    AUTO_SETTINGS struct settings settings = {0};
    struct hugetlb_pool pool = {0};
    thp_settings_read(&settings);
    settings_pool(&settings, machine_pmd_size(), &pool);
    *available_bytes = settings_number(&settings, "meminfo/MemAvailable").value;
    return pool;
}

uint64_t pool_shortfall(uint64_t pages)
{
    return pages ? pages - min_u64(pages, read_pool(&(uint64_t){0}).available) : 0;
}

uint64_t pool_total_for(uint64_t pages)
{
    uint64_t more = pool_shortfall(pages);
    return more ? read_pool(&(uint64_t){0}).total + more : 0;
}

char *pool_command(uint64_t total)
{
    return xasprintf("echo %" PRIu64 " > " POOL_PATH, total, machine_pmd_size() / KIB);
}

struct error *pool_check_rights(void)
{
    AUTO_CLOSE int fd = open_pool();
    return fd >= 0 ? NULL
                   : error_hint(error_errno(errno, "--reserve cannot change the hugetlb pool"),
                                "run it as root, outside any container");
}

// Pages that are still in use leave the pool when they are freed.
static void give_back(void *reservation)
{
    resize_pool(((struct reservation *)reservation)->total_before);
}

struct error *reservation_init(struct reservation *reservation, uint64_t pages)
{
    uint64_t more = pool_shortfall(pages), room = 0;
    if (!more)
        return NULL;
    reservation->total_before = read_pool(&room).total;
    if (more * machine_pmd_size() > room / 10 * 9)
        return error_hint(error_new("the hugetlb pool would take %s, and only %s is available",
                                    format_size(more * machine_pmd_size()).text,
                                    format_size(room).text),
                          "give the server less memory for the trial");
    TRY(guardian_start(&reservation->guardian,
                       (struct guardian_duties){.rescue = give_back, .context = reservation}));
    if (!resize_pool(reservation->total_before + more))
        return error_errno(errno, "cannot grow the hugetlb pool");
    uint64_t lacking = pool_shortfall(pages);
    if (!lacking)
        return NULL;
    return error_hint(error_new("the kernel found only %s of %s pages for the hugetlb pool",
                                format_count(more - min_u64(more, lacking)).text,
                                format_count(more).text),
                      "free memory is fragmented; try again after: echo 1 > "
                      "/proc/sys/vm/compact_memory");
}

void reservation_deinit(struct reservation *reservation)
{
    if (reservation->guardian.pid)
        give_back(reservation);
    guardian_dismiss(&reservation->guardian);
}
