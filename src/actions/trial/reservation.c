#include "actions/trial/reservation.h"

#include "pagesnoop/base/file.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#define POOL_FOLDER "/hugepages/hugepages-%" PRIu64 "kB"
#define POOL_PATH "/sys/kernel/mm" POOL_FOLDER "/nr_hugepages"

// Others may resize the pool meanwhile, so only what a node gained through us is taken from it.
struct loan {
    uint64_t before;
    struct optional pages;
};

static int open_pool(void)
{
    AUTO_FREE char *path = xasprintf(POOL_PATH, machine_pmd_size() / KIB);
    return open(path, O_WRONLY | O_CLOEXEC);
}

static bool write_size(int fd, uint64_t pages)
{
    return fd >= 0 && dprintf(fd, "%" PRIu64 "\n", pages) > 0;
}

static uint64_t size_of_part(const char *folder)
{
    AUTO_CLOSE int part = open(folder, O_PATH | O_CLOEXEC);
    int64_t all = 0, surplus = 0;
    bool is_known = file_read_number(part, "nr_hugepages", &all) &&
                    file_read_number(part, "surplus_hugepages", &surplus);
    return is_known && all > surplus ? (uint64_t)(all - surplus) : 0;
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

static void count_loans(struct reservation *reservation)
{
    for (size_t i = 0; i < reservation->parts.gl_pathc; i++) {
        struct loan *loan = &reservation->loans[i];
        uint64_t size = size_of_part(reservation->parts.gl_pathv[i]);
        if (!loan->pages.known)
            loan->pages = optional_of(size - min_u64(size, loan->before));
    }
}

// Pages that are still in use leave the pool when they are freed.
static void give_back(void *context)
{
    struct reservation *reservation = context;
    count_loans(reservation); // we may have died while the pool grew
    for (size_t i = 0; i < reservation->parts.gl_pathc; i++) {
        AUTO_FREE char *path = xasprintf("%s/nr_hugepages", reservation->parts.gl_pathv[i]);
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
        uint64_t size = size_of_part(reservation->parts.gl_pathv[i]);
        uint64_t *lent = &reservation->loans[i].pages.value;
        if (*lent && size && write_size(fd, size - min_u64(size, *lent)))
            *lent = 0;
    }
}

static struct error *open_loans(struct reservation *reservation)
{
    static const char *const roots[] = {"/sys/devices/system/node/node*", "/sys/kernel/mm"};
    glob_t *parts = &reservation->parts;
    for (size_t i = 0; i < ARRAY_SIZE(roots) && !parts->gl_pathc; i++) {
        AUTO_FREE char *pattern = xasprintf("%s" POOL_FOLDER, roots[i], machine_pmd_size() / KIB);
        glob(pattern, 0, NULL, parts);
    }
    struct loan *loans = mmap(NULL, parts->gl_pathc * sizeof(*loans), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (loans == MAP_FAILED)
        return error_errno(errno, "cannot grow the hugetlb pool");
    reservation->loans = loans;
    for (size_t i = 0; i < parts->gl_pathc; i++) {
        AUTO_FREE char *path = xasprintf("%s/nr_hugepages", parts->gl_pathv[i]);
        if (access(path, W_OK))
            return error_errno(errno, "--reserve could not give its pages back through %s", path);
        loans[i].before = size_of_part(parts->gl_pathv[i]);
    }
    return NULL;
}

struct error *reservation_init(struct reservation *reservation, uint64_t pages)
{
    uint64_t more = pool_shortfall(pages), room = 0;
    if (!more)
        return NULL;
    uint64_t total = read_pool(&room).total;
    if (more * machine_pmd_size() > room / 10 * 9)
        return error_hint(error_new("the hugetlb pool would take %s, and only %s is available",
                                    format_size(more * machine_pmd_size()).text,
                                    format_size(room).text),
                          "give the server less memory for the trial");
    TRY(open_loans(reservation));
    TRY(guardian_start(&reservation->guardian,
                       (struct guardian_duties){.rescue = give_back, .context = reservation}));
    AUTO_CLOSE int pool = open_pool();
    if (!write_size(pool, total + more))
        return error_errno(errno, "cannot grow the hugetlb pool");
    count_loans(reservation);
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
    if (reservation->loans)
        munmap(reservation->loans, reservation->parts.gl_pathc * sizeof(*reservation->loans));
    globfree(&reservation->parts);
}
