// One row for each runtime.
#include "pagesnoop/model/owner.h"

#include "pagesnoop/base/util.h"

#include <string.h>

const char *const owner_names[OWNER_COUNT] = {NULL,
                                              "stack",
                                              "static",
                                              "file",
                                              "java-heap",
                                              "go-heap",
                                              "v8-heap",
                                              "python-heap",
                                              "postgresql-shared",
                                              "innodb-buffer-pool",
                                              "jemalloc",
                                              "mimalloc",
                                              "tcmalloc",
                                              "glibc-malloc"};

static bool runs(const struct owner_evidence *in, const char *program)
{
    const char *slash = strrchr(in->executable, '/');
    return slash && starts_with(slash + 1, program);
}

static bool is_from_malloc(const struct owner_evidence *in)
{
    return in->origin == ORIGIN_MALLOC || in->origin == ORIGIN_MALLOC_ARENA ||
           !strcmp(in->name, "[heap]");
}

static bool is_mapped_anew(const struct owner_evidence *in)
{
    return in->backing == BACKING_ANON && starts_with(in->name, "[anon") && !is_from_malloc(in);
}

static bool is_stack(const struct owner_evidence *in)
{
    return in->role == ROLE_THREAD_STACK || !strcmp(in->name, "[stack]");
}

static bool is_static(const struct owner_evidence *in)
{
    const char *file = *in->name == '/' && !in->shared ? strrchr(in->name, '/') : NULL;
    const char *suffix = file ? strstr(file, ".so") : NULL;
    return in->role == ROLE_BSS || (suffix && (!suffix[3] || suffix[3] == '.')) ||
           (file && !strcmp(in->name, in->executable));
}

static bool is_file(const struct owner_evidence *in)
{
    return *in->name == '/' && !starts_with(in->name, "/SYSV") && !starts_with(in->name, "/memfd:");
}

// A heap with compressed pointers lies below 32G. A larger one dwarfs all else that the JVM maps.
static bool is_java(const struct owner_evidence *in)
{
    return strstr(in->runtimes, "libjvm.") &&
           (strstr(in->name, "java_heap") ||
            (is_mapped_anew(in) && (in->end <= 32 * GIB || in->end - in->start > GIB)));
}

// Go names its mappings from 1.25, and before that starts its heap at a fixed address.
static bool is_go(const struct owner_evidence *in)
{
    uint64_t region = in->start >> 38;
    return strstr(in->name, "Go: heap") || (word_list_has(in->runtimes, "go") &&
                                            is_mapped_anew(in) && (region == 1 || region == 3));
}

static bool is_v8(const struct owner_evidence *in)
{
    return (runs(in, "node") || strstr(in->runtimes, "libnode")) &&
           !word_list_has(in->runtimes, "go") && is_mapped_anew(in) && in->start % (256 * KIB) == 0;
}

static bool is_python(const struct owner_evidence *in)
{
    return in->origin == ORIGIN_PYTHON;
}

// Its dynamic segments are files.
static bool is_postgresql(const struct owner_evidence *in)
{
    return runs(in, "postgres") && in->shared && in->backing == BACKING_SHMEM && !is_file(in);
}

static bool is_innodb(const struct owner_evidence *in)
{
    return (runs(in, "mariadbd") || runs(in, "mysqld")) && is_mapped_anew(in) &&
           in->end - in->start > 64 * MIB;
}

static bool is_jemalloc(const struct owner_evidence *in)
{
    return strstr(in->runtimes, "libjemalloc") && is_mapped_anew(in);
}

static bool is_mimalloc(const struct owner_evidence *in)
{
    return strstr(in->runtimes, "libmimalloc") && is_mapped_anew(in);
}

// It grows the program break for as long as it can.
static bool is_tcmalloc(const struct owner_evidence *in)
{
    return strstr(in->runtimes, "libtcmalloc") &&
           (!strcmp(in->name, "[heap]") || is_mapped_anew(in));
}

static bool is_glibc(const struct owner_evidence *in)
{
    return (strstr(in->runtimes, "libc.so.6") || strstr(in->runtimes, "libc-2.")) &&
           !strstr(in->runtimes, "malloc") && is_from_malloc(in);
}

// The first that fits has the say.
static const struct {
    bool (*fits)(const struct owner_evidence *evidence);
    const char *label;
} owners[OWNER_COUNT] = {
    [OWNER_STACK] = {is_stack, NULL},
    [OWNER_STATIC] = {is_static, NULL},
    [OWNER_FILE] = {is_file, NULL},
    [OWNER_JAVA] = {is_java, "Java heap"},
    [OWNER_GO] = {is_go, "Go heap"},
    [OWNER_V8] = {is_v8, "V8 heap"},
    [OWNER_PYTHON] = {is_python, "Python objects"},
    [OWNER_POSTGRESQL] = {is_postgresql, "PostgreSQL shared memory"},
    [OWNER_INNODB] = {is_innodb, "InnoDB buffer pool"},
    [OWNER_JEMALLOC] = {is_jemalloc, "jemalloc heap"},
    [OWNER_MIMALLOC] = {is_mimalloc, "mimalloc heap"},
    [OWNER_TCMALLOC] = {is_tcmalloc, "tcmalloc heap"},
    [OWNER_GLIBC] = {is_glibc, "malloc heap"},
};

const char *owner_label(enum owner owner)
{
    return owners[owner].label;
}

enum owner owner_identify(const struct owner_evidence *evidence)
{
    for (enum owner owner = OWNER_UNKNOWN + 1; owner < OWNER_COUNT; owner++)
        if (owners[owner].fits(evidence))
            return owner;
    return OWNER_UNKNOWN;
}

enum owner snapshot_owner(const struct process_snapshot *process,
                          const struct mapping_snapshot *mapping)
{
    return owner_identify(&(struct owner_evidence){
        process->executable, process->runtimes, mapping->name, mapping->start, mapping->end,
        mapping->backing, mapping->shared, mapping->role, mapping->origin});
}

enum owner mapping_owner(const struct mapping *mapping)
{
    if (mapping->is_code)
        return mapping->backing == BACKING_FILE ? OWNER_FILE : OWNER_UNKNOWN;
    if (mapping->owner && !mapping->role)
        return mapping->owner;
    return owner_identify(&(struct owner_evidence){"", "", mapping->name ?: "", mapping->start,
                                                   mapping->end, mapping->backing, mapping->shared,
                                                   mapping->role, ORIGIN_UNKNOWN});
}
