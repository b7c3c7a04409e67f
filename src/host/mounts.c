#include "pagesnoop/host/mounts.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/file.h"

#include <string.h>
#include <sys/sysmacros.h>

// The kernel writes white space and backslashes in paths as \ooo.
static char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return path;
}

static bool parse_line(char *line, struct mount *mount)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    char *head[5];
    for (size_t i = 0; i < ARRAY_SIZE(head); i++)
        if (!(head[i] = strsep(&line, " ")))
            return false;
    char *colon = NULL;
    unsigned major = strtoul(head[2], &colon, 10);
    if (*colon != ':')
        return false;
    mount->device = makedev(major, strtoul(colon + 1, NULL, 10));
    mount->root = unescape(head[3]);
    mount->point = unescape(head[4]);
    mount->type = strsep(&tail, " ");
    strsep(&tail, " "); // the source
    mount->options = tail;
    return tail;
}

void mounts_parse(char *text, struct mounts *mounts)
{
    *mounts = (struct mounts){.text = text};
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mount mount;
        if (parse_line(line, &mount))
            VECTOR_PUSH(&mounts->entries, mount);
    }
}

void mounts_read(pid_t tid, struct mounts *mounts)
{
    AUTO_FREE char *path = tid ? xasprintf("/proc/%d/mountinfo", tid) : NULL;
    mounts_parse(file_read(AT_FDCWD, path ? path : "/proc/self/mountinfo", NULL), mounts);
}

void mounts_deinit(struct mounts *mounts)
{
    free(TAKE(mounts->text));
    VECTOR_FREE(&mounts->entries);
}

char *mount_option(const char *options, const char *name)
{
    size_t wanted = strlen(name);
    while (*options) {
        size_t length = strcspn(options, ",");
        if (length == wanted && !strncmp(options, name, wanted))
            return xstrdup("");
        if (length > wanted && !strncmp(options, name, wanted) && options[wanted] == '=')
            return xstrndup(options + wanted + 1, length - wanted - 1);
        options += length + (options[length] == ',');
    }
    return NULL;
}

bool mount_has_option(const char *options, const char *name)
{
    AUTO_FREE char *value = mount_option(options, name);
    return value;
}
