// Finding a cgroup by the names that people use, in a tree laid out as real runtimes do.
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/host/cgroups.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define ID_TAIL "0123456789abcdef0123456789abcdef0123456789abcdef01234567"
#define DOCKER "/system.slice/docker-4f1a9c22" ID_TAIL ".scope"
#define DOCKER_PLAIN "/docker/4f1b7700" ID_TAIL
#define POD "/kubepods.slice/kubepods-burstable-pod8d2e41aa_17b3_4c55_9e0f_6a1b2c3d4e5f.slice"
#define IN_POD POD "/cri-containerd-beef0001" ID_TAIL ".scope"
#define COLONS \
    "/system.slice/containerd.service/kubepods-besteffort.slice:cri-containerd:c0ffee11" ID_TAIL

static char root[] = "/tmp/pagesnoop-cgroups-XXXXXX";
static const struct cgroup_hierarchy hierarchy = {.mount = root, .version = 2};

static int make_tree(void **state)
{
    static const char *const paths[] = {
        DOCKER,
        DOCKER_PLAIN,
        IN_POD,
        COLONS,
        "/system.slice/system-postgresql.slice/postgresql@15-main.service",
        "/system.slice/nginx.service",
        "/system.slice/dbus.service",
        "/user.slice/dbus.service"};
    if (!mkdtemp(root))
        return -1;
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        AUTO_FREE char *path = xasprintf("%s%s/", root, paths[i]);
        for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

static int remove_tree(void **state)
{
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void assert_finds(const char *name, const char *expected)
{
    AUTO_FREE char *path = NULL;
    AUTO_ERROR struct error *error = cgroup_find(&hierarchy, name, &path);
    assert_string_equal(error ? error->message : path, expected);
}

static void assert_lists(const char *name, const char *message, const char *first,
                         const char *second)
{
    char *path = NULL;
    AUTO_ERROR struct error *error = cgroup_find(&hierarchy, name, &path);
    assert_true(error && strstr(error->message, message) && strstr(error->hint, first) &&
                strstr(error->hint, second));
}

static void paths(void **state)
{
    AUTO_FREE char *full = xasprintf("%s/system.slice/nginx.service/", root);
    assert_finds(full, "/system.slice/nginx.service");
    assert_finds("system.slice//nginx.service", "/system.slice/nginx.service");
    assert_finds("0::/user.slice\n", "/user.slice");
    assert_finds("/", "/");
    assert_finds(root, "/");
}

static void units_and_ids(void **state)
{
    assert_finds("nginx.service", "/system.slice/nginx.service");
    assert_finds("nginx", "/system.slice/nginx.service");
    assert_finds("postgresql@15-main",
                 "/system.slice/system-postgresql.slice/postgresql@15-main.service");
    assert_finds("4f1a9c220123", DOCKER);
    assert_finds("4F1B", DOCKER_PLAIN);
    assert_finds("containerd://beef0001" ID_TAIL, IN_POD);
    assert_finds("c0ffee", COLONS);
    assert_finds("8d2e41aa-17b3", POD);
}

static void none_or_several_list_the_candidates(void **state)
{
    assert_lists("4f1", "matches 2", DOCKER, DOCKER_PLAIN);
    assert_lists("dbus", "matches 2", "/system.slice/dbus.service", "/user.slice/dbus.service");
    assert_lists("postgres", "no cgroup", "similar", "postgresql@15-main.service");
    assert_lists("9c220123", "no cgroup", "similar", DOCKER);
    assert_lists("../..", "no cgroup", "/system.slice", "/user.slice");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(paths), cmocka_unit_test(units_and_ids),
                                       cmocka_unit_test(none_or_several_list_the_candidates)};
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
