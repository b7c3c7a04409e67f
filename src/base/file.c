#include "pagesnoop/base/file.h"

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/buffer.h"

#include <ctype.h>
#include <errno.h>

ssize_t file_read_some(int fd, void *bytes, size_t most)
{
    ssize_t got;
    while ((got = read(fd, bytes, most)) < 0 && errno == EINTR)
        ;
    return got;
}

char *file_read_fd(int fd, size_t *size)
{
    enum {
        STEP = 4096
    };
    AUTO_BUFFER struct buffer contents = {0};
    for (;;) {
        uint8_t *room = buffer_reserve(&contents, STEP);
        ssize_t got = file_read_some(fd, room, contents.capacity - contents.size);
        if (got < 0)
            return NULL;
        if (got == 0)
            break;
        contents.size += (size_t)got;
    }
    if (size)
        *size = contents.size;
    buffer_text(&contents);
    return (char *)TAKE(contents.bytes);
}

char *file_read(int directory, const char *path, size_t *size)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? NULL : file_read_fd(fd, size);
}

char *file_read_trimmed(int directory, const char *path)
{
    size_t size = 0;
    char *text = file_read(directory, path, &size);
    while (text && size && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    return text;
}

bool file_read_number(int directory, const char *path, int64_t *number)
{
    AUTO_FREE char *text = file_read_trimmed(directory, path);
    if (!text)
        return false;
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || end == text || *end) {
        errno = EINVAL;
        return false;
    }
    *number = value;
    return true;
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static const char *temporary_directory(void)
{
    const char *directory = secure_getenv("TMPDIR");
    return directory && *directory ? directory : "/tmp";
}

int file_open_temporary(int flags)
{
    AUTO_FREE char *path = xasprintf("%s/pagesnoop.XXXXXX", temporary_directory());
    int fd = mkostemp(path, flags | O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

struct error *file_spool(int fd, const void *prefix, size_t prefix_size, int *copy)
{
    *copy = file_open_temporary(0);
    bool written = *copy >= 0 && file_write_all(*copy, prefix, prefix_size);
    char block[1 << 16];
    while (written) {
        ssize_t got = file_read_some(fd, block, sizeof(block));
        if (got <= 0)
            return got ? error_errno(errno, "cannot read it") : NULL;
        written = file_write_all(*copy, block, (size_t)got);
    }
    return error_hint(error_errno(errno, "cannot keep a copy of it in %s", temporary_directory()),
                      "set TMPDIR to a directory with room, or read it from a file");
}
