#include "support/tools.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/base/map.h"
#include "support/check.h"

#include <sys/mman.h>

FILE *command_start(const char *command)
{
    FILE *output = popen(command, "r"); // NOLINT(cert-env33-c): the tests' own text
    assert_non_null(output);
    return output;
}

void command_finish(FILE *output)
{
    assert_int_equal(pclose(output), 0);
}

void require_program(const char *name)
{
    char command[128];
    (void)snprintf(command, sizeof(command), "command -v %s >/dev/null", name);
    if (pclose(command_start(command))) {
        print_message("needs %s\n", name);
        skip();
    }
}

char *shared_file(const void *bytes, size_t size)
{
    int fd = memfd_create("shared", 0);
    assert_true(fd >= 0 && file_write_all(fd, bytes, size));
    return xasprintf("/dev/fd/%d", fd);
}

uint64_t next_random(void)
{
    static uint64_t counter;
    return hash_u64(hash_u64(++counter));
}
