// One row for each key.
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/base/words.h"
#include "pagesnoop/query/keys.h"
#include "pagesnoop/query/stacks.h"
#include "pagesnoop/runtime/runtime.h"

#include <string.h>

// The field of a fact that may be missing.
#define FIELD(type, id, field)                                        \
    ({                                                                \
        const struct type *type##_ = catalog_##type(in->catalog, id); \
        type##_ ? type##_->field : 0;                                 \
    })
#define SAMPLE (in->sample)
#define VALUE(key, ...)                                  \
    static struct cell key##_value(struct key_input *in) \
    {                                                    \
        return __VA_ARGS__;                              \
    }

static struct cell size_cell(const struct key_input *in, uint64_t shift)
{
    return (struct cell){.number = shift_size(shift),
                         .known = shift,
                         .tone = shift ? page_tone(in->catalog->header, shift_size(shift))
                                       : TONE_PLAIN};
}

static struct cell less_one(uint64_t number)
{
    return number ? cell_number(number - 1) : CELL_EMPTY;
}

static struct cell composed(struct key_input *in, char *text)
{
    free(in->text);
    return cell_text(in->text = text);
}

static struct cell aligned(const struct key_input *in, enum key key)
{
    uint64_t span = key_infos[key].span(in->catalog->header, SAMPLE.page_shift);
    return span && !SAMPLE.cause ? cell_number(align_down(SAMPLE.address, span)) : CELL_EMPTY;
}

static struct cell pid_value(struct key_input *in)
{
    const struct process *process =
        catalog_process(in->catalog, FIELD(thread, SAMPLE.thread, process));
    return process ? cell_number(process->pid) : CELL_EMPTY;
}

static struct cell owner_value(struct key_input *in)
{
    const struct mapping *mapping = catalog_mapping(in->catalog, SAMPLE.mapping);
    return cell_text(mapping ? mapping_owner(mapping)->owner : NULL);
}

// Where the nodes were not looked up, as in perf.data, an access to RAM tells.
static struct cell locality_value(struct key_input *in)
{
    enum locality by_level = SAMPLE.level == LEVEL_RAM          ? LOCALITY_LOCAL
                             : SAMPLE.level == LEVEL_REMOTE_RAM ? LOCALITY_REMOTE
                                                                : LOCALITY_UNKNOWN;
    return cell_text(locality_names[SAMPLE.locality ?: by_level]);
}

static struct cell stack_value(struct key_input *in)
{
    AUTO(stack_deinit) struct stack stack;
    stack_init(&stack, in->catalog, SAMPLE.stack ? SAMPLE.site : 0, SAMPLE.stack);
    return composed(in, stack_text(&stack));
}

static struct cell caller_value(struct key_input *in)
{
    AUTO(stack_deinit) struct stack stack;
    stack_init(&stack, in->catalog, SAMPLE.site, SAMPLE.stack);
    const struct call *caller = SAMPLE.site ? stack_caller(&stack) : NULL;
    return composed(in, caller ? xstrdup(caller->function) : NULL);
}

// The text holds the path of the file after its end, for own_line_home.
static struct cell own_line_value(struct key_input *in)
{
    AUTO(stack_deinit) struct stack stack;
    stack_init(&stack, in->catalog, SAMPLE.site, SAMPLE.stack);
    const struct call *own = stack_own_line(&stack, in->catalog);
    AUTO_FREE char *line = call_line(own);
    return composed(in, line ? xasprintf("%s%c%s", line, 0, own->file) : NULL);
}

static const char *own_line_home(const struct key_input *in)
{
    return in->text + strlen(in->text) + 1;
}

// With --code the address is not that of the data.
static uint64_t accessing_site(const struct key_input *in)
{
    return cause_leaves_access(SAMPLE.cause) && !in->catalog->header->is_of_code ? SAMPLE.site : 0;
}

#define SPAN(key, bytes)                                                         \
    static uint64_t key##_span(const struct header *header, uint64_t page_shift) \
    {                                                                            \
        (void)header, (void)page_shift;                                          \
        return bytes;                                                            \
    }

// clang-format off
VALUE(page_size, size_cell(in, SAMPLE.page_shift))
VALUE(page_kind, cell_text(page_kind_names[SAMPLE.page_kind]))
VALUE(folio_size, cell_nonzero(shift_size(SAMPLE.folio_shift)))
VALUE(address, aligned(in, KEY_ADDRESS))
VALUE(cacheline, aligned(in, KEY_CACHELINE))
VALUE(page, aligned(in, KEY_PAGE))
VALUE(block, aligned(in, KEY_BLOCK))
VALUE(mapping, cell_text(FIELD(mapping, SAMPLE.mapping, name)))
VALUE(backing, cell_text(backing_names[FIELD(mapping, SAMPLE.mapping, backing)]))
VALUE(variable, cell_text(FIELD(symbol, SAMPLE.variable, name)))
VALUE(function, composed(in, site_function_name(in->catalog, SAMPLE.site)))
VALUE(line, cell_text(FIELD(site, SAMPLE.site, line)))
VALUE(object, cell_text(FIELD(object, FIELD(site, SAMPLE.site, object), path)))
VALUE(tid, catalog_thread(in->catalog, SAMPLE.thread) ? cell_number(FIELD(thread, SAMPLE.thread, tid)) : CELL_EMPTY)
VALUE(ip, composed(in, site_position(in->catalog, SAMPLE.site)))
VALUE(cause, cell_text(cause_names[SAMPLE.cause]))
VALUE(comm, cell_text(FIELD(thread, SAMPLE.thread, comm)))
VALUE(cgroup, cell_text(FIELD(cgroup, SAMPLE.cgroup, path)))
VALUE(cpu, less_one(SAMPLE.cpu))
VALUE(node, less_one(SAMPLE.node))
VALUE(op, cell_text(op_names[SAMPLE.op]))
VALUE(level, cell_text(level_names[sample_level(&SAMPLE)]))
VALUE(tlb, cell_text(tlb_names[SAMPLE.tlb]))
VALUE(fault, cell_text(fault_names[SAMPLE.fault]))
VALUE(snoop, cell_text(snoop_names[SAMPLE.snoop]))
VALUE(event, cell_text(FIELD(event, SAMPLE.event, name)))
VALUE(accuracy, cell_text(accuracy_names[SAMPLE.probed ? ACCURACY_PROBED : SAMPLE.accuracy]))
VALUE(time, cell_number(SAMPLE.time * MICROSECOND / in->interval * in->interval))

VALUE(origin, composed(in, origin_name(in->catalog, SAMPLE.origin_below, SAMPLE.origin_above, false)))
VALUE(origin_line, composed(in, origin_name(in->catalog, SAMPLE.origin_below, SAMPLE.origin_above, true)))

VALUE(type, cell_text(FIELD(data_type, FIELD(site, accessing_site(in), type), name)))
VALUE(field, cell_text(FIELD(site, accessing_site(in), field)))

SPAN(address, 1)
SPAN(cacheline, header->cacheline_size)
SPAN(page, shift_size(page_shift))
SPAN(block, header->pmd_size)

// People shorten names as text shows them.
static bool short_name_matches(const struct key_input *in, const struct cell *cell,
                               const struct filter_value *wanted)
// clang-format on
{
    (void)in;
    const char *name = cell->text;
    if (*name == '/')
        return !strcmp(wanted->name, path_basename(name));
    size_t length = strlen(wanted->name);
    return *name == '[' && !strncmp(wanted->name, name + 1, length) &&
           !strcmp(name + 1 + length, "]");
}

static bool mapping_matches(const struct key_input *in, const struct cell *cell,
                            const struct filter_value *wanted)
{
    const struct mapping *mapping = catalog_mapping(in->catalog, SAMPLE.mapping);
    AUTO_FREE char *label = mapping_plain_label(mapping);
    AUTO_FREE char *by_owner = mapping_label(mapping);
    return short_name_matches(in, cell, wanted) || !strcmp(label, wanted->name) ||
           !strcmp(by_owner, wanted->name) ||
           short_name_matches(in, &(struct cell){.text = label}, wanted);
}

static char *ip_label(const struct key_input *in, const struct cell *cell)
{
    const char *instruction = FIELD(site, SAMPLE.site, instruction);
    return *instruction ? xasprintf("%s: %s", cell->text, instruction) : NULL;
}

static char *mapping_name_label(const struct key_input *in, const struct cell *cell)
{
    (void)in;
    return mapping_label(&(struct mapping){.name = cell->text});
}

static char *owner_name_label(const struct key_input *in, const struct cell *cell)
{
    (void)in;
    const char *label = owner_named(cell->text)->label;
    return label ? xstrdup(label) : NULL;
}

// People type what text shows.
static const char *owner_synonym(const char *word)
{
    for (size_t i = 0; i < RUNTIME_COUNT; i++)
        if (runtimes[i]->label && !strcasecmp(word, runtimes[i]->label))
            return runtimes[i]->owner;
    return NULL;
}

static const char *page_kind_synonym(const char *word)
{
    return words_match(word, "huge") ? "thp,hugetlb" : NULL;
}

static bool cgroup_matches(const struct key_input *in, const struct cell *cell,
                           const struct filter_value *wanted)
{
    (void)in;
    return *cell->text == '/' && !strcmp(wanted->name, cell->text + 1);
}

static bool event_matches(const struct key_input *in, const struct cell *cell,
                          const struct filter_value *wanted)
{
    (void)in;
    return words_match(wanted->name, cell->text);
}

// People also say "struct node", or give the typedef where the tag is shown.
static bool type_matches(const struct key_input *in, const struct cell *cell,
                         const struct filter_value *wanted)
{
    static const char *const keywords[] = {"struct ", "union ", "class ", "enum "};
    const char *name = wanted->name;
    for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
        name += starts_with(name, keywords[i]) ? strlen(keywords[i]) : 0;
    const struct data_type *type = catalog_data_type(in->catalog, FIELD(site, SAMPLE.site, type));
    return !strcmp(name, cell->text) || (*name && !strcmp(name, type->alias));
}

// A nested struct or a union stands for the members in it.
static bool field_matches(const struct key_input *in, const struct cell *cell,
                          const struct filter_value *wanted)
{
    (void)in;
    return starts_with(cell->text, wanted->name) && cell->text[strlen(wanted->name)] == '.';
}

// A single time stands for the interval around it; a range is exact.
static bool time_matches(const struct key_input *in, const struct cell *cell,
                         const struct filter_value *wanted)
{
    uint64_t time = SAMPLE.time * MICROSECOND;
    return wanted->first == wanted->last ? wanted->first - cell->number < in->interval
                                         : wanted->first <= time && time <= wanted->last;
}

static const char *code_home(const struct key_input *in)
{
    return FIELD(object, FIELD(site, SAMPLE.site, object), path);
}

static const char *variable_home(const struct key_input *in)
{
    return FIELD(object, FIELD(symbol, SAMPLE.variable, object), path);
}

static const char *line_home(const struct key_input *in)
{
    return FIELD(site, SAMPLE.site, file);
}

#define NEEDS(column) SAMPLE_BIT(SAMPLE_##column)
#define KEY(key, title, type, columns) \
    .column = {#key, title, type, COLUMN_KEY, 0}, .needs = (columns), .value = key##_value
#define WORDS(names) .words = (names), .word_count = ARRAY_SIZE(names)
#define ADDRESS_KEY(key, title, columns)                                      \
    KEY(key, title, CELL_ADDRESS, NEEDS(ADDRESS) | NEEDS(CAUSE) | (columns)), \
        .span = key##_span, .to_compare = "mapping or --by variable"
#define NEEDS_STACKS "Stacks are recorded with 'record -g'."
#define NEEDS_ORIGINS \
    "Origins need 'record --origins', and private memory that is first touched while it runs."
#define FROM_HARDWARE "Only the ibs and pebs sources tell the level and the TLB result."

// clang-format off
const struct key_info key_infos[] = {
    [KEY_PAGE_SIZE] = {"page-size", "span of the page-table entry that maps the address",
        KEY(page_size, "PAGE SIZE", CELL_SIZE, NEEDS(PAGE_SHIFT)), .traits = KEY_TELLS_SIZE,
        .perf_names = "data_page_size"},
    [KEY_PAGE_KIND] = {"page-kind", "base, thp, hugetlb or other",
        KEY(page_kind, "KIND", CELL_TEXT, NEEDS(PAGE_KIND)), .traits = KEY_TELLS_SIZE,
        WORDS(page_kind_names), .synonym = page_kind_synonym},
    [KEY_FOLIO_SIZE] = {"folio-size", "size of the folio behind the page, if root recorded",
        KEY(folio_size, "FOLIO", CELL_SIZE, NEEDS(FOLIO_SHIFT)),
        .why_unknown = "Folio sizes are known only where root records."},
    [KEY_ADDRESS] = {"address", "exact data address",
        ADDRESS_KEY(address, NULL, 0), .traits = KEY_SPLITS_OBJECTS | KEY_WITHIN_PAGE},
    [KEY_CACHELINE] = {"cacheline", "cache line of the data",
        ADDRESS_KEY(cacheline, "CACHE LINE", 0), .traits = KEY_SPLITS_OBJECTS | KEY_WITHIN_PAGE,
        .perf_names = "dcacheline"},
    [KEY_PAGE] = {"page", "page that backs the data", ADDRESS_KEY(page, NULL, NEEDS(PAGE_SHIFT)),
        .traits = KEY_SPLITS_OBJECTS | KEY_WITHIN_PAGE | KEY_TELLS_SIZE, .why_unknown =
        "A page of unknown size has no known start: try --by block or --by cacheline."},
    [KEY_BLOCK] = {"block", "aligned block of the size of a transparent huge page",
        ADDRESS_KEY(block, NULL, 0), .traits = KEY_SPLITS_OBJECTS},
    [KEY_MAPPING] = {"mapping", "file, heap, stack or other mapping that holds the data",
        KEY(mapping, NULL, CELL_NAME, NEEDS(MAPPING)), .traits = KEY_HAS_EXTENT | KEY_IS_RENAMED,
        .matches = mapping_matches, .label = mapping_name_label, .perf_names = "dso_daddr"},
    [KEY_BACKING] = {"backing", "anon, file, shmem or kernel",
        KEY(backing, NULL, CELL_TEXT, NEEDS(MAPPING)), WORDS(backing_names)},
    [KEY_VARIABLE] = {"variable", "global or static variable that holds the data",
        KEY(variable, NULL, CELL_NAME, NEEDS(VARIABLE)), .home = variable_home, .perf_names = "symbol_daddr",
        .why_unknown =
        "Only globals and statics have names, not the heap or stacks: try --by mapping."},
    [KEY_FUNCTION] = {"function", "function that made the access",
        KEY(function, NULL, CELL_NAME, NEEDS(SITE)), .home = code_home, .perf_names = "sym symbol"},
    [KEY_LINE] = {"line", "source line that made the access",
        KEY(line, NULL, CELL_NAME, NEEDS(SITE)), .home = line_home, .traits = KEY_NEEDS_LINES, .perf_names = "srcline",
        .why_unknown =
        "Lines need the same binaries at hand, built with -g or with their debug files. "
        "Folded code may have none."},
    [KEY_OBJECT] = {"object", "program or library that made the access",
        KEY(object, NULL, CELL_NAME, NEEDS(SITE)), .matches = short_name_matches,
        .perf_names = "dso"},
    [KEY_PID] = {"pid", "process id",
        KEY(pid, NULL, CELL_ID, NEEDS(THREAD)), .to_compare = "comm or --by cgroup"},
    [KEY_TID] = {"tid", "thread id", KEY(tid, NULL, CELL_ID, NEEDS(THREAD)),
        .traits = KEY_SPLITS_OBJECTS, .to_compare = "comm or --by cgroup"},
    [KEY_COMM] = {"comm", "name of the thread",
        KEY(comm, NULL, CELL_NAME, NEEDS(THREAD)), .traits = KEY_SPLITS_OBJECTS},
    [KEY_CGROUP] = {"cgroup", "path of the cgroup below its mount",
        KEY(cgroup, NULL, CELL_NAME, NEEDS(CGROUP)), .traits = KEY_SPLITS_OBJECTS,
        .matches = cgroup_matches},
    [KEY_CPU] = {"cpu", "CPU that made the access", KEY(cpu, NULL, CELL_ID, NEEDS(CPU))},
    [KEY_NODE] = {"node", "NUMA node of the page", KEY(node, NULL, CELL_ID, NEEDS(NODE))},
    [KEY_OP] = {"op", "load or store", KEY(op, NULL, CELL_TEXT, NEEDS(OP)), WORDS(op_names)},
    [KEY_LEVEL] = {"level", "cache or memory that served the access (IBS and PEBS)",
        KEY(level, NULL, CELL_TEXT, NEEDS(LEVEL) | NEEDS(MISSED_CACHE)),
        WORDS(level_names), .perf_names = "mem",
        .why_unknown = FROM_HARDWARE},
    [KEY_TLB] = {"tlb", "hit, or miss for a page walk (IBS and PEBS)",
        KEY(tlb, NULL, CELL_TEXT, NEEDS(TLB)), WORDS(tlb_names), .why_unknown = FROM_HARDWARE},
    [KEY_EVENT] = {"event", "event that took the sample",
        KEY(event, NULL, CELL_NAME, NEEDS(EVENT)), .matches = event_matches},
    [KEY_ACCURACY] = {"accuracy", "exact, decoded, inferred, probed, or mapping (no address)",
        KEY(accuracy, NULL, CELL_TEXT, NEEDS(ACCURACY) | NEEDS(PROBED)), WORDS(accuracy_names)},
    [KEY_TIME] = {"time", "interval of the recording, 1 s by default",
        KEY(time, NULL, CELL_TIME, NEEDS(TIME)), .matches = time_matches},
    [KEY_IP] = {"ip", "instruction that made the access",
        KEY(ip, "INSTRUCTION", CELL_NAME, NEEDS(SITE)), .label = ip_label, .home = code_home},
    [KEY_CAUSE] = {"cause", "why a sample has no address; see --unaddressed",
        KEY(cause, NULL, CELL_TEXT, NEEDS(CAUSE)), WORDS(cause_names),
        .why_unknown = "These samples all have an address: add --unaddressed to see the others."},
    [KEY_OWNER] = {"owner", "what the memory is: java-heap, glibc-malloc, static, ...",
        KEY(owner, NULL, CELL_TEXT, NEEDS(MAPPING)), .traits = KEY_IS_RENAMED, .list_words = owner_names,
        .label = owner_name_label, .synonym = owner_synonym,
        .why_unknown = "Nothing showed whose memory this is: try --by mapping."},
    [KEY_STACK] = {"stack", "functions from the root to the access (record -g)",
        KEY(stack, NULL, CELL_NAME, NEEDS(SITE) | NEEDS(STACK)), .traits = KEY_PREFERS_LINES,
        .why_unknown = NEEDS_STACKS},
    [KEY_CALLER] = {"caller", "function that called the accessing one (record -g)",
        KEY(caller, NULL, CELL_NAME, NEEDS(SITE) | NEEDS(STACK)), .traits = KEY_PREFERS_LINES,
        .perf_names = "parent", .why_unknown = NEEDS_STACKS},
    [KEY_OWN_LINE] = {"own-line", "innermost line outside system headers and standard libraries",
        KEY(own_line, "OWN LINE", CELL_NAME, NEEDS(SITE) | NEEDS(STACK)), .home = own_line_home,
        .traits = KEY_NEEDS_LINES,
        .why_unknown = "Own lines need debug information, and 'record -g' to get out of library calls."},
    [KEY_ORIGIN] = {"origin", "function that first touched the memory (record --origins)",
        KEY(origin, NULL, CELL_NAME, NEEDS(ORIGIN_BELOW) | NEEDS(ORIGIN_ABOVE)),
        .traits = KEY_PREFERS_LINES, .why_unknown = NEEDS_ORIGINS},
    [KEY_ORIGIN_LINE] = {"origin-line", "line of that first touch",
        KEY(origin_line, "ORIGIN LINE", CELL_NAME, NEEDS(ORIGIN_BELOW) | NEEDS(ORIGIN_ABOVE)),
        .traits = KEY_NEEDS_LINES, .why_unknown = NEEDS_ORIGINS},
    [KEY_TYPE] = {"type", "type of the accessed object, from debug information",
        KEY(type, NULL, CELL_NAME, NEEDS(SITE) | NEEDS(CAUSE)), .traits = KEY_NEEDS_TYPES,
        .matches = type_matches},
    [KEY_FIELD] = {"field", "that type and the accessed member: dictEntry.next",
        KEY(field, NULL, CELL_NAME, NEEDS(SITE) | NEEDS(CAUSE)), .traits = KEY_NEEDS_TYPES,
        .matches = field_matches, .perf_names = "typeoff"},
    {"fault", "missing, protection or major (--stalls)",
        KEY(fault, NULL, CELL_TEXT, NEEDS(FAULT)), WORDS(fault_names),
        .why_unknown = "Only stalls have a kind of fault: see --stalls. It needs Linux 5.11."},
    {"snoop", "whether another core's cache held the line (IBS and PEBS)",
        KEY(snoop, NULL, CELL_TEXT, NEEDS(SNOOP)), WORDS(snoop_names),
        .why_unknown = "Only ibs and pebs tell of other cores' caches: try --by cacheline."},
    {"locality", "local or remote: the page's node against the CPU's",
        KEY(locality, NULL, CELL_TEXT, NEEDS(LOCALITY) | NEEDS(NODE) | NEEDS(LEVEL)),
        WORDS(locality_names)},
};
// clang-format on

const size_t key_info_count = ARRAY_SIZE(key_infos);
_Static_assert(ARRAY_SIZE(key_infos) <= MOST_KEYS, "key lists must hold every key");
