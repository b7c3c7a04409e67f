// The code library, with this very process as its target.
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/code/library.h"
#include "pagesnoop/host/maps.h"
#include "pagesnoop/model/catalog.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cmocka.h>

static struct {
    struct sink sink;
    struct catalog catalog;
    struct publisher publisher;
    struct code_library *library;
    struct code_owner owner;
} self;

static char past_the_file[4 << 20];

static struct error *remember(struct sink *sink, enum fact_kind kind, const void *fact)
{
    if (kind != FACT_RETIREMENT) {
        catalog_add(&self.catalog, kind, fact);
        return NULL;
    }
    const struct retirement *retired = fact;
    assert_non_null(catalog_find(&self.catalog, retired->kind, retired->id));
    catalog_forget(&self.catalog, retired->kind, retired->id);
    return NULL;
}

static void read_mappings(void)
{
    AUTO_FREE char *text = file_read(AT_FDCWD, "/proc/self/maps", NULL);
    struct vma vma;
    for (char *rest = text; rest;)
        if (maps_parse_line(strsep(&rest, "\n"), &vma))
            address_space_announce(self.owner.space, &vma, clock_now());
}

static int set_up(void **state)
{
    self.sink = (struct sink){.retirements = true, .is_live_view = true, .fact = remember};
    publisher_init(&self.publisher, &self.sink);
    self.library = code_library_create(&self.publisher, true, clock_now());
    self.owner = (struct code_owner){1, getpid(), getpid(), address_space_create()};
    read_mappings();
    return 0;
}

static int tear_down(void **state)
{
    code_library_destroy(self.library);
    publish_advance(&self.publisher, 0);
    size_t never_retired = self.catalog.described.count;
    publisher_deinit(&self.publisher);
    catalog_deinit(&self.catalog);
    address_space_destroy(self.owner.space);
    return never_retired != 0;
}

static const char *name_of(uint64_t symbol)
{
    return symbol ? catalog_symbol(&self.catalog, symbol)->name : "(none)";
}

static uint64_t site_at(const struct code_owner *owner, uint64_t ip)
{
    return code_site(self.library, owner, address_space_find(owner->space, ip), ip, 0, NULL);
}

static const char *function_at(uint64_t ip)
{
    return name_of(catalog_site(&self.catalog, site_at(&self.owner, ip))->function);
}

static const char *variable_at(const void *address)
{
    return name_of(code_variable(self.library, &self.owner,
                                 address_space_find(self.owner.space, (uintptr_t)address),
                                 (uintptr_t)address));
}

static void assert_starts_a_readable_function(const void *code)
{
    struct code_location location;
    assert_true(code_locate(self.library, &self.owner, (uintptr_t)code + 1, &location));
    assert_int_not_equal(location.file, 0);
    assert_int_equal(location.function_start, (uintptr_t)code);
    uint8_t bytes[16];
    assert_int_equal(code_read(self.library, &self.owner, (uintptr_t)code, bytes, sizeof(bytes)),
                     sizeof(bytes));
    assert_memory_equal(bytes, code, sizeof(bytes));
}

static void functions_are_found_in_the_program_and_its_libraries(void **state)
{
    assert_starts_a_readable_function(read_mappings);
    assert_string_equal(function_at((uintptr_t)read_mappings + 1), "read_mappings");
    void *in_libc = dlsym(RTLD_DEFAULT, "getenv");
    assert_starts_a_readable_function(in_libc);
    assert_string_equal(function_at((uintptr_t)in_libc), "getenv");
}

static void the_vdso_is_code_too(void **state)
{
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *code = vdso ? dlsym(vdso, "__vdso_clock_getres") : NULL;
    if (!code) {
        print_message("needs the x86-64 vDSO\n");
        skip();
    }
    assert_starts_a_readable_function(code);
    assert_string_equal(function_at((uintptr_t)code), "clock_getres");
}

static void variables_are_found_in_loaded_images_only(void **state)
{
    assert_string_equal(variable_at(past_the_file + sizeof(past_the_file) - 1), "past_the_file");
    assert_string_equal(variable_at(&self.owner), "self");
    assert_string_equal(variable_at(&state), "(none)");

    AUTO_CLOSE int fd = open(WORKLOADS_DIR "/globals", O_RDONLY | O_CLOEXEC);
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *as_data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    read_mappings();
    for (size_t i = 0; i < size; i += 512)
        assert_string_equal(variable_at(as_data + i), "(none)");
    munmap(as_data, size);
}

static void generated_code_has_no_file_and_is_retired_with_its_process(void **state)
{
    struct vma vma = {.start = 4 * MIB, .end = 5 * MIB, .protection = PROT_EXEC, .name = "//anon"};
    address_space_announce(self.owner.space, &vma, clock_now());
    struct code_location location;
    assert_true(code_locate(self.library, &self.owner, vma.start, &location));
    assert_int_equal(location.file, 0);
    assert_int_equal(code_read(self.library, &self.owner, vma.start, &location, 1), 0);
    uint64_t site = site_at(&self.owner, vma.start);
    assert_int_equal(catalog_site(&self.catalog, site)->offset, vma.start);
    code_forget(self.library, &self.owner);
    publish_advance(&self.publisher, 0);
    assert_null(catalog_site(&self.catalog, site));
}

static void append_to_map(const char *path, const char *line, unsigned times)
{
    AUTO_FCLOSE FILE *map = fopen(path, "ae");
    while (times--)
        fputs(line, map);
}

static void generated_code_takes_the_latest_name_at_its_address(void **state)
{
    struct vma vma = {.start = 4 * MIB, .end = 5 * MIB, .protection = PROT_EXEC, .name = "//anon"};
    address_space_announce(self.owner.space, &vma, clock_now());
    AUTO_FREE char *path = xasprintf("/tmp/perf-%d.map", getpid());
    unlink(path);
    // More than one round reads lies between these two.
    append_to_map(path, "400000 100 outdated\n", 1);
    append_to_map(path, "900000 100 some function that is never sampled and only fills the map\n",
                  70000);
    append_to_map(path, "400000 100 first\n", 1);
    uint64_t site = site_at(&self.owner, 0x400010);
    code_tidy(self.library, false);
    code_tidy(self.library, false);
    assert_string_equal(name_of(catalog_site(&self.catalog, site)->function), "first");

    append_to_map(path, "400000 80 second\n", 1);
    code_tidy(self.library, false);
    uint64_t later_site = site_at(&self.owner, 0x400010);
    code_tidy(self.library, true);
    unlink(path);
    assert_string_equal(name_of(catalog_site(&self.catalog, site)->function), "first");
    assert_string_equal(name_of(catalog_site(&self.catalog, later_site)->function), "second");
}

static void code_that_was_writable_keeps_its_name_but_is_not_read_from_the_file(void **state)
{
    uint64_t ip = (uintptr_t)read_mappings;
    struct mapping_range range = *address_space_find(self.owner.space, ip);
    AUTO_FREE char *name = xstrdup(range.mapping->name);
    struct vma vma = {range.start,
                      range.end,
                      range.start + range.mapping->bias,
                      range.mapping->device,
                      range.mapping->inode,
                      range.protection | PROT_WRITE,
                      .name = name};
    address_space_announce(self.owner.space, &vma, clock_now());
    vma.protection = range.protection;
    address_space_announce(self.owner.space, &vma, clock_now());
    uint8_t byte;
    assert_int_equal(code_read(self.library, &self.owner, ip, &byte, 1), 0);
    assert_string_equal(function_at(ip), "read_mappings");
}

static size_t open_descriptors(void)
{
    AUTO_CLOSEDIR DIR *directory = opendir("/proc/self/fd");
    size_t count = 0;
    while (readdir(directory))
        count++;
    return count;
}

// Each spelling of the path counts as another file.
static void sample_distinct_files(unsigned first, unsigned count)
{
    struct stat status;
    assert_int_equal(stat(WORKLOADS_DIR "/globals", &status), 0);
    for (unsigned i = first; i < first + count; i++) {
        char path[4096] = WORKLOADS_DIR;
        for (unsigned bit = 0; bit < 16; bit++)
            strncat(path, i >> bit & 1 ? "/." : "/", 3);
        strncat(path, "/globals", 9);
        struct vma vma = {.start = 4 * MIB,
                          .end = 5 * MIB,
                          .device = status.st_dev,
                          .inode = status.st_ino,
                          .protection = PROT_EXEC,
                          .name = path};
        struct code_owner owner = {i + 2, INT32_MAX, 0, address_space_create()};
        address_space_announce(owner.space, &vma, clock_now());
        assert_int_not_equal(code_read(self.library, &owner, vma.start, path, 4), 0);
        assert_int_not_equal(site_at(&owner, vma.start), 0);
        code_forget(self.library, &owner);
        address_space_destroy(owner.space);
        if (i % 250 == 249) {
            code_tidy(self.library, false);
            publish_advance(&self.publisher, 0);
        }
    }
}

static void descriptors_and_ids_stay_bounded_over_many_files(void **state)
{
    size_t at_first = open_descriptors();
    sample_distinct_files(0, 1000);
    size_t descriptors = open_descriptors(), facts = self.catalog.described.count;
    assert_in_range(descriptors - at_first, 1, 200);
    sample_distinct_files(1000, 4000);
    assert_int_equal(open_descriptors(), descriptors);
    assert_int_equal(self.catalog.described.count, facts);
    for (int round = 0; round < 20; round++)
        code_tidy(self.library, false);
    assert_int_equal(open_descriptors(), at_first);
}

static void a_file_that_was_closed_while_idle_keeps_its_ids(void **state)
{
    uint64_t site = site_at(&self.owner, (uintptr_t)read_mappings);
    for (int round = 0; round < 20; round++)
        code_tidy(self.library, false);
    assert_int_equal(site_at(&self.owner, (uintptr_t)read_mappings), site);
    assert_starts_a_readable_function(read_mappings);
}

#define CODE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CODE_TEST(functions_are_found_in_the_program_and_its_libraries),
        CODE_TEST(the_vdso_is_code_too),
        CODE_TEST(variables_are_found_in_loaded_images_only),
        CODE_TEST(generated_code_has_no_file_and_is_retired_with_its_process),
        CODE_TEST(generated_code_takes_the_latest_name_at_its_address),
        CODE_TEST(code_that_was_writable_keeps_its_name_but_is_not_read_from_the_file),
        CODE_TEST(descriptors_and_ids_stay_bounded_over_many_files),
        CODE_TEST(a_file_that_was_closed_while_idle_keeps_its_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
