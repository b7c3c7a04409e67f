#include "pagesnoop/symbols/debug_search.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/symbols/debuginfod.h"

#include <libdeflate.h>
#include <limits.h>

#define LARGEST_CHECKSUMMED (2 * GIB)

// What .gnu_debugaltlink says.
struct shared_link {
    char path[PATH_MAX];
    char build_id[2 * LONGEST_BUILD_ID + 1];
};

// The path below a debug directory, such as /usr/lib/debug, for this build id. Free it.
static char *binary_debug_path(const char *debug_directory, const char *build_id)
{
    return xasprintf("%s/.build-id/%.2s/%s.debug", debug_directory, build_id,
                     build_id + strnlen(build_id, 2));
}

static bool has_checksum(const struct elf_file *file, uint32_t wanted)
{
    if ((uint64_t)file->status.st_size > LARGEST_CHECKSUMMED)
        return false;
    AUTO_FREE uint8_t *bytes = xmalloc(MIB);
    uint32_t sum = 0;
    for (size_t at = 0, got; (got = elf_file_read(file, at, bytes, MIB)); at += got)
        sum = libdeflate_crc32(sum, bytes, got);
    return sum == wanted;
}

static bool lacks_debug_file(const struct binary *binary)
{
    return !binary->debug && !(binary->file->symtab.entries.size && binary->file->has_lines);
}

static void offer_debug_file(struct binary *binary, int fd)
{
    const struct elf_file *file = binary->file;
    AUTO_ELF_FILE struct elf_file *debug = elf_file_create(fd);
    if (debug && !strcmp(debug->build_id, file->build_id) &&
        (file->build_id[0] || has_checksum(debug, file->debug_link_checksum)))
        binary->debug = TAKE(debug);
}

// False unless a shared file is named and has yet to be found.
static bool read_shared_link(const struct binary *binary, struct shared_link *link)
{
    const struct elf_file *file = binary_line_file(binary);
    if (!file || !file->shared_link.size || binary->shared_debug)
        return false;
    struct cursor in =
        cursor_over(link->path, elf_file_read(file, file->shared_link.offset, link->path,
                                              min_u64(file->shared_link.size, sizeof(link->path))));
    cursor_string(&in);
    if (in.left < 2 || in.left > LONGEST_BUILD_ID)
        return false;
    for (char *hex = link->build_id; in.left; hex += 2)
        (void)snprintf(hex, 3, "%02x", cursor_u8(&in));
    return true;
}

static void offer_shared_file(struct binary *binary, const struct shared_link *link, int fd)
{
    AUTO_ELF_FILE struct elf_file *shared = elf_file_create_for_debugging(fd);
    if (shared && !strcmp(shared->build_id, link->build_id))
        binary->shared_debug = TAKE(shared);
}

// `directory` is that of the file which holds the link.
static void seek_shared_file(struct binary *binary, const char *directory,
                             const char *debug_directory, binary_opener *open_path, void *context)
{
    static const char usual[] = "/usr/lib/debug/";
    struct shared_link link;
    if (!read_shared_link(binary, &link))
        return;
    char *candidates[] = {binary_debug_path(debug_directory, link.build_id),
                          starts_with(link.path, usual)
                              ? xasprintf("%s/%s", debug_directory, link.path + strlen(usual))
                              : xasprintf("%s/%s", *link.path == '/' ? "" : directory, link.path)};
    for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
        AUTO_FREE char *candidate = candidates[i];
        if (!binary->shared_debug)
            offer_shared_file(binary, &link, open_path(candidate, context));
    }
}

static char *directory_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return xstrndup(path, slash ? (size_t)(slash - path) : 0);
}

static void seek_split_units(struct binary *binary, const char *path, const char *directory,
                             binary_opener *open_path, void *context)
{
    if (!binary_line_file(binary) || !strchr(path, '/'))
        return;
    bool is_known = false;
    VECTOR_FOR_EACH(known, &binary->directories)
        is_known |= !strcmp(*known, directory);
    if (!is_known)
        VECTOR_PUSH(&binary->directories, xstrdup(directory));
    AUTO_FREE char *package = xasprintf("%s%s.dwp", directory, strrchr(path, '/'));
    if (!binary->package)
        binary->package = elf_file_create_for_debugging(open_path(package, context));
}

void binary_seek_debug_file(struct binary *binary, const char *path, const char *debug_directory,
                            binary_opener *open_path, void *context)
{
    const struct elf_file *file = binary->file;
    AUTO_FREE char *directory = directory_of(path);
    char *candidates[4] = {file->build_id[0] ? binary_debug_path(debug_directory, file->build_id)
                                             : NULL};
    if (strchr(path, '/') && file->debug_link[0]) {
        candidates[1] = xasprintf("%s/%s", directory, file->debug_link);
        candidates[2] = xasprintf("%s/.debug/%s", directory, file->debug_link);
        candidates[3] = xasprintf("%s%s/%s", debug_directory, directory, file->debug_link);
    }
    for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
        AUTO_FREE char *candidate = candidates[i];
        if (!candidate || !lacks_debug_file(binary) || !strcmp(candidate, path))
            continue;
        offer_debug_file(binary, open_path(candidate, context));
        if (binary->debug) {
            free(directory);
            directory = directory_of(candidate);
        }
    }
    seek_shared_file(binary, directory, debug_directory, open_path, context);
    AUTO_FREE char *own_directory = directory_of(path);
    seek_split_units(binary, path, own_directory, open_path, context);
    seek_split_units(binary, path, debug_directory, open_path, context);
}

void binary_fetch_debug_file(struct binary *binary)
{
    if (lacks_debug_file(binary) && binary->file->build_id[0])
        offer_debug_file(binary, debuginfod_fetch(binary->file->build_id, FETCH_DEBUG_FILE));
    struct shared_link link;
    if (read_shared_link(binary, &link))
        offer_shared_file(binary, &link, debuginfod_fetch(link.build_id, FETCH_DEBUG_FILE));
}
