#include "pagesnoop/host/output_file.h"

#include "pagesnoop/base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    MOST_LINKS = 40,
    LONGEST_KEPT_NAME = 200
};

static bool is_trusted(const struct stat *status)
{
    return status->st_uid == 0 || status->st_uid == geteuid();
}

static struct error *cannot_write(const struct output_file *file, int errnum)
{
    struct error *error = error_errno(errnum, "cannot write %s", file->path);
    if (errnum == ENOENT)
        return error_hint(error, "create its directory, or name another file with -o");
    return error_hint(error, "name another file with -o");
}

static struct error *planted(const struct output_file *file, const char *name,
                             const struct stat *status)
{
    return error_hint(
        error_new("refusing to write %s: '%s' is a %s that belongs to user %u", file->path, name,
                  S_ISLNK(status->st_mode) ? "symbolic link" : "special file", status->st_uid),
        "remove it, or name another file with -o");
}

// /dev/stdout and /dev/fd/N end in links that only the kernel can follow.
static bool is_in_proc(int directory)
{
    struct statfs filesystem;
    return !fstatfs(directory, &filesystem) && filesystem.f_type == PROC_SUPER_MAGIC;
}

static bool enter(struct output_file *file, int from, const char *name, int flags)
{
    int directory = openat(from, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    if (directory >= 0) {
        close_fd(&file->directory);
        file->directory = directory;
    }
    return directory >= 0;
}

// Puts a link's text in place of its name at the front of `path`.
static struct error *expand_link(const struct output_file *file, int link, const char *rest,
                                 char **path)
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(link, "", text, sizeof(text));
    if (length < 0)
        return cannot_write(file, errno);
    char *expanded = xasprintf("%.*s%s", (int)length, text, rest);
    free(*path);
    *path = expanded;
    return NULL;
}

// Walks the path one name at a time, through descriptors, so that nobody can swap in a link
// between the check and the use. Leaves the directory and the last name in `file`.
static struct error *resolve(struct output_file *file)
{
    AUTO_FREE char *path = xstrdup(file->path);
    const char *rest = path;
    if (!enter(file, AT_FDCWD, *path == '/' ? "/" : ".", 0))
        return cannot_write(file, errno);
    for (unsigned links = 0; links <= MOST_LINKS;) {
        rest += strspn(rest, "/");
        if (!*rest)
            return cannot_write(file, *path ? EISDIR : ENOENT);
        free(file->name);
        file->name = xstrndup(rest, strcspn(rest, "/"));
        rest += strlen(file->name);

        bool in_proc = is_in_proc(file->directory);
        AUTO_CLOSE int entry = openat(file->directory, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;
        bool is_link = entry >= 0 && !fstat(entry, &status) && S_ISLNK(status.st_mode);
        if (is_link && !is_trusted(&status))
            return planted(file, file->name, &status);
        if (is_link && !in_proc) {
            TRY(expand_link(file, entry, rest, &path));
            rest = path;
            links++;
            if (*path == '/' && !enter(file, AT_FDCWD, "/", 0))
                return cannot_write(file, errno);
        } else if (!*rest) {
            return NULL;
        } else if (!enter(file, file->directory, file->name, in_proc ? 0 : O_NOFOLLOW)) {
            return cannot_write(file, errno);
        }
    }
    return cannot_write(file, ELOOP);
}

static struct error *open_in_place(struct output_file *file, const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return cannot_write(file, EISDIR);
    if (!is_trusted(status))
        return planted(file, file->name, status);
    bool descriptor = S_ISLNK(status->st_mode) && is_in_proc(file->directory);
    file->fd = openat(file->directory, file->name,
                      O_WRONLY | O_NOCTTY | O_CLOEXEC | (descriptor ? O_APPEND : O_NOFOLLOW));
    if (file->fd < 0)
        return cannot_write(file, errno);
    struct stat opened;
    if (!descriptor && (fstat(file->fd, &opened) || opened.st_ino != status->st_ino))
        return cannot_write(file, ESTALE);
    return NULL;
}

// With no name until the commit, nothing is left behind however we end. Not every filesystem can
// do that, and it takes /proc to give the name.
static bool create_unnamed(struct output_file *file, mode_t mode)
{
    if (access("/proc/self/fd", F_OK))
        return false;
    file->unnamed = openat(file->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    file->fd = file->unnamed < 0 ? -1 : fcntl(file->unnamed, F_DUPFD_CLOEXEC, 0);
    if (file->fd < 0)
        close_fd(&file->unnamed);
    return file->fd >= 0;
}

static char *invent_name(const struct output_file *file)
{
    uint32_t unique = 0;
    if (getrandom(&unique, sizeof(unique), GRND_NONBLOCK) < 0)
        unique = (uint32_t)getpid();
    return xasprintf(".%.*s.%08" PRIx32, LONGEST_KEPT_NAME, file->name, unique);
}

static struct error *open_file(struct output_file *file, mode_t mode)
{
    TRY(resolve(file));
    struct stat status;
    bool exists = !fstatat(file->directory, file->name, &status, AT_SYMLINK_NOFOLLOW);
    if (!exists && errno != ENOENT)
        return cannot_write(file, errno);
    if (exists && !S_ISREG(status.st_mode))
        return open_in_place(file, &status);

    if (!create_unnamed(file, mode)) {
        AUTO_FREE char *name = invent_name(file);
        file->fd = openat(file->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (file->fd < 0)
            return cannot_write(file, errno);
        file->temporary_name = TAKE(name);
    }
    // A disk that is already full should fail the start, not the first write.
    if (fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, 1) && (errno == ENOSPC || errno == EDQUOT))
        return cannot_write(file, errno);
    return NULL;
}

struct error *output_file_init(struct output_file *file, const char *path, mode_t mode)
{
    bool standard = !strcmp(path, "-");
    *file = (struct output_file){.fd = -1,
                                 .directory = -1,
                                 .unnamed = -1,
                                 .path = xstrdup(standard ? "standard output" : path)};
    struct error *error = NULL;
    if (!standard)
        error = open_file(file, mode);
    else if ((file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
        error = cannot_write(file, errno);
    if (error)
        output_file_deinit(file);
    return error;
}

struct error *output_file_commit(struct output_file *file, bool keep_old)
{
    if (file->unnamed >= 0) { // linkat cannot replace a file, so this takes a rename too
        AUTO_FREE char *descriptor = xasprintf("/proc/self/fd/%d", file->unnamed);
        AUTO_FREE char *name = invent_name(file);
        if (linkat(AT_FDCWD, descriptor, file->directory, name, AT_SYMLINK_FOLLOW))
            return cannot_write(file, errno);
        close_fd(&file->unnamed);
        file->temporary_name = TAKE(name);
    }
    if (!file->temporary_name)
        return NULL;
    AUTO_FREE char *old_name = xasprintf("%s.old", file->name);
    if (keep_old && renameat(file->directory, file->name, file->directory, old_name) &&
        errno != ENOENT)
        return error_hint(error_errno(errno, "cannot rename %s to %s", file->path, old_name),
                          "remove one of them, or name another file with -o");
    if (renameat(file->directory, file->temporary_name, file->directory, file->name))
        return cannot_write(file, errno);
    free(TAKE(file->temporary_name));
    return NULL;
}

void output_file_deinit(struct output_file *file)
{
    if (file->temporary_name)
        unlinkat(file->directory, file->temporary_name, 0);
    close_fd(&file->fd);
    close_fd(&file->unnamed);
    close_fd(&file->directory);
    free(TAKE(file->temporary_name));
    free(TAKE(file->name));
    free(TAKE(file->path));
}
