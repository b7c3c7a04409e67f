// The descriptors of languages, and of libraries that allocate for them.
#include "runtime/descriptors.h"

static bool is_ownerless(const struct owner_evidence *in, const struct runtime *owner)
{
    (void)in;
    return owner == &runtime_unknown;
}

// A heap with compressed pointers lies below 32G. A larger one dwarfs all else that the JVM maps.
static bool is_java(const struct owner_evidence *in)
{
    return strstr(in->name, "java_heap") ||
           (is_mapped_anew(in) && (in->end <= 32 * GIB || in->end - in->start > GIB));
}

// ZGC's heap is shared memory.
static bool may_be_broken_g1(const struct owner_evidence *in)
{
    return word_list_has(in->runtimes, "jdk-25-early") && in->backing == BACKING_ANON;
}

const struct runtime runtime_jvm = {
    .name = "jvm",
    .title = "the JVM",
    .owner = "java-heap",
    .label = "Java heap",
    .libraries = "libjvm.",
    .traits = {{" JRE (25+", "jdk-25-early"},
               {" JRE (25.0.1-", "jdk-25-early"},
               {" JRE (25.0.1+", "jdk-25-early"}},
    .owns = is_java,
    .manages = is_ownerless, // the option also covers the code cache and the collector's tables
    .settings = {{.fits = may_be_broken_g1,
                  .none = "with G1, its default collector, JDK 25 before 25.0.2 ignores "
                          "UseTransparentHugePages (JDK-8366434), so upgrade it and ask again"},
                 {.environment = {{"JAVA_TOOL_OPTIONS", "-XX:+UseTransparentHugePages", " "}},
                  .risk = "Every JVM that inherits the variable takes the option, and says so on "
                          "standard error. On the command line it reaches this one alone.",
                  .failure = "a later option can undo it, and -Xlog:pagesize shows what the JVM "
                             "decided"}},
    .asks_for_shmem = true,
};

// From 1.26 the heap starts at a random address below 64T, and before that at 768G. The kernel puts
// nothing there by itself.
static bool is_go(const struct owner_evidence *in)
{
    return is_mapped_anew(in) && in->start >= 4 * GIB && !(in->start >> 46) &&
           in->start % (2 * MIB) == 0;
}

const struct runtime runtime_go = {
    .name = "go",
    .title = "Go",
    .owner = "go-heap",
    .label = "Go heap",
    .section = ".go.buildinfo",
    .mapping_name = "Go: heap",
    .owns = is_go,
    .manages = is_ownerless,
    .settings = {{.none = "Go has no switch to ask for huge pages"}},
    .refusal = {.environment = {{"GODEBUG", "disablethp=1", ","}},
                .risk = "It covers the whole heap, and does nothing before Go 1.21.6."},
    .reads_first = true,
};

static bool is_v8(const struct owner_evidence *in)
{
    return !runtime_is_in(&runtime_go, in) && is_mapped_anew(in) && in->start % (256 * KIB) == 0;
}

const struct runtime runtime_v8 = {
    .name = "v8",
    .title = "V8",
    .owner = "v8-heap",
    .label = "V8 heap",
    .programs = "node",
    .libraries = "libnode",
    .traits = {{"use-largepages is no longer supported", NODE_KEEPS_TEXT}},
    .owns = is_v8,
    .settings = {{.none = "V8 keeps ordinary objects in mappings of 256K. The contents of Buffers "
                          "and typed arrays come from malloc, and can be huge: keep bulk data "
                          "there"}},
    .has_own_way = true,
};

static bool is_python(const struct owner_evidence *in)
{
    return in->layout == LAYOUT_PYTHON;
}

// Its large objects come from malloc, so one fix serves both.
static bool is_beside_pools(const struct owner_evidence *in, const struct runtime *owner)
{
    return owner == &runtime_glibc && word_list_has(in->runtimes, HAS_POOLS);
}

// A free-threaded build refuses to start with another allocator than its mimalloc.
static bool can_use_malloc(const struct owner_evidence *in)
{
    return has_tunable(in) && !word_list_has(in->runtimes, "free-threaded");
}

static bool can_use_arenas(const struct owner_evidence *in)
{
    return can_use_malloc(in) && has_tunable_and_arenas(in);
}

#define PYTHON_RISK                                                                            \
    "It needs glibc 2.35. Python's own allocator is faster and tighter than malloc for small " \
    "objects: measure both."
#define PYTHON_FAILURE "python -E and -I ignore PYTHONMALLOC, and " GLIBC_FAILURE

const struct runtime runtime_python = {
    .name = "python",
    .title = "Python",
    .owner = "python-heap",
    .label = "Python objects",
    .programs = "python",
    .libraries = "libpython",
    .traits = {{" free-threading build ", "free-threaded"}},
    .owns_anywhere = is_python,
    .manages = is_beside_pools,
    .settings = {{.fits = can_use_arenas,
                  .environment = {{"PYTHONMALLOC", "malloc", NULL},
                                  {"GLIBC_TUNABLES", GLIBC_ASKS_FOR_ARENAS, ":"}},
                  .request = GLIBC_ASKS,
                  .risk = PYTHON_RISK " " TOP_PAD_RISK,
                  .failure = PYTHON_FAILURE},
                 {.fits = can_use_malloc,
                  .environment = {{"PYTHONMALLOC", "malloc", NULL},
                                  {"GLIBC_TUNABLES", GLIBC_ASKS, ":"}},
                  .request = GLIBC_ASKS,
                  .risk = PYTHON_RISK,
                  .failure = PYTHON_FAILURE}},
    .asks_in_vain = "Python asks for huge pages for one arena of 1M at a time, which is filled "
                    "before a whole block is there",
    .others_advise_too = true,
};

// It advises only tensors of 2M and more, which malloc maps one by one.
static bool may_be_tensor(const struct owner_evidence *in, const struct runtime *owner)
{
    return owner == &runtime_glibc && in->layout == LAYOUT_MALLOC &&
           strcmp(in->name, "[heap]") != 0;
}

const struct runtime runtime_pytorch = {
    .name = "pytorch",
    .title = "PyTorch",
    .libraries = "libc10.so",
    .traits = {{"THP_MEM_ALLOC_ENABLE$", "pytorch-asks"}},
    .manages = may_be_tensor,
    .settings = {{.word = "pytorch-asks",
                  .environment = {{"THP_MEM_ALLOC_ENABLE", "1", NULL}},
                  .risk = "It covers tensors of 2M and more, and no other memory."}},
    .others_advise_too = true,
};

// Its chunks, and its larger blocks too, start on 2M boundaries.
static bool is_php(const struct owner_evidence *in)
{
    return is_mapped_anew(in) && in->start % (2 * MIB) == 0;
}

const struct runtime runtime_php = {
    .name = "php",
    .title = "PHP",
    .owner = "php-heap",
    .label = "PHP heap",
    .programs = "php",
    .libraries = "libphp",
    .mapping_name = "[anon:zend_alloc",
    .owns = is_php,
    .settings = {{.environment = {{"USE_ZEND_ALLOC_HUGE_PAGES", "1", NULL}},
                  .risk = "It takes free hugetlb pages first, and a child of a fork that finds no "
                          "more of those dies of SIGBUS. Every worker holds at least 2M.",
                  .failure = "PHP reads it only as it starts, so PHP-FPM needs it in the master's "
                             "environment and not in a pool's env[]"}},
};

// Its pages for objects are 64K, and aligned to that. A block of malloc's may have joined one end.
static bool is_ruby(const struct owner_evidence *in)
{
    return is_mapped_anew(in) && (in->start % (64 * KIB) == 0 || in->end % (64 * KIB) == 0);
}

const struct runtime runtime_ruby = {
    .name = "ruby",
    .title = "Ruby",
    .owner = "ruby-heap",
    .label = "Ruby heap",
    .programs = "ruby",
    .libraries = "libruby",
    .mapping_name = "[anon:Ruby:GC",
    .owns = is_ruby,
    .settings = {{.none = "Ruby maps its heap 64K at a time, and never asks for huge pages"}},
    .disables_thp = {"Ruby itself sets PR_SET_THP_DISABLE as it starts",
                     "Ruby cannot be told not to, so undo that in the first line of the script",
                     "require 'fiddle'; Fiddle::Function.new(Fiddle::Handle::DEFAULT['prctl'], "
                     "[Fiddle::TYPE_LONG] * 5, Fiddle::TYPE_INT).call(41, 0, 0, 0, 0)"},
};

// The collector commits regions of 4M out of one large reservation.
static bool is_dotnet(const struct owner_evidence *in)
{
    return is_mapped_anew(in) && in->start % (4 * MIB) == 0;
}

const struct runtime runtime_dotnet = {
    .name = "dotnet",
    .title = ".NET",
    .owner = "dotnet-heap",
    .label = ".NET heap",
    .libraries = "libcoreclr.",
    .owns = is_dotnet,
    .settings = {{.none = ".NET never asks for transparent huge pages, and its GCLargePages is "
                          "only for a heap with a hard limit, in hugetlb pages"}},
};

// It maps pages for small objects 64M at a time. Large arrays come from malloc.
static bool is_julia(const struct owner_evidence *in)
{
    return is_mapped_anew(in) && in->end - in->start >= 64 * MIB;
}

const struct runtime runtime_julia = {
    .name = "julia",
    .title = "Julia",
    .owner = "julia-heap",
    .label = "Julia objects",
    .libraries = "libjulia-internal",
    .owns = is_julia,
    .settings = {{.none = "Julia never asks for huge pages for its small objects"}},
};
