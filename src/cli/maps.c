#include "cli/command.h"
#include "cli/options/capture.h"
#include "cli/output.h"
#include "cli/ui.h"
#include "pagesnoop/advice/fixes.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/host/cgroups.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/settings.h"
#include "pagesnoop/output/memory_usage_text.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/memory_scan.h"
#include "pagesnoop/pages/pagemap.h"
#include "pagesnoop/pages/residency.h"

#include <errno.h>

enum {
    OPTION_NO_CHILDREN = KEYS_COMMAND,
    OPTION_NO_RECURSIVE,
    OPTION_PER_PROCESS,
    OPTION_LIMIT
};

struct maps_options {
    struct target target;
    struct output_options output;
    bool per_process;
    uint64_t limit;
};

static const struct argp_option maps_option_list[] = {
    {"pid", 'p', "PID,...", 0, "These processes and their descendants", 0},
    {"no-children", OPTION_NO_CHILDREN, NULL, 0, "Leave out the descendants", 0},
    {"cgroup", 'G', "CGROUP", 0,
     "The processes of a cgroup: a path, systemd unit, container id or pod UID; repeatable", 0},
    {"no-recursive", OPTION_NO_RECURSIVE, NULL, 0, "Leave out the cgroups below it", 0},
    {"per-process", OPTION_PER_PROCESS, NULL, 0,
     "Show a shared object once for each mapping of it, as smaps does", 0},
    {"limit", OPTION_LIMIT, "N", 0, "Show the N largest mappings", 0},
    {0},
};

static struct error *check_target(const struct target *target)
{
    if (!target->pids.count == !target->cgroups.count)
        return error_hint(error_usage(target->pids.count ? "-p and --cgroup cannot be combined"
                                                         : "maps needs a process or a cgroup"),
                          "try: pagesnoop maps -p PID, or pagesnoop maps --cgroup NAME");
    if (target->no_children && !target->pids.count)
        return error_usage("--no-children needs -p");
    if (target->no_recursive && !target->cgroups.count)
        return error_usage("--no-recursive needs --cgroup");
    return NULL;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct maps_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->output;
        break;
    case 'p':
        option_check("--pid", target_add_pids(&options->target, text));
        break;
    case 'G':
        VECTOR_PUSH(&options->target.cgroups, text);
        break;
    case OPTION_NO_CHILDREN:
        options->target.no_children = true;
        break;
    case OPTION_NO_RECURSIVE:
        options->target.no_recursive = true;
        break;
    case OPTION_PER_PROCESS:
        options->per_process = true;
        break;
    case OPTION_LIMIT:
        option_check("--limit", parse_count(text, &options->limit));
        break;
    case ARGP_KEY_ARG:
        // What an unquoted $(pidof NAME) leaves after the first.
        if (!options->target.pids.count)
            option_check(NULL, error_hint(error_usage("unexpected argument '%s'", text),
                                          "name a process with -p PID"));
        option_check("--pid", target_add_pids(&options->target, text));
        break;
    case ARGP_KEY_END:
        option_check(NULL, check_target(&options->target));
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child maps_children[] = {{&output_argp, 0, NULL, 0}, {0}};

static const struct argp maps_argp = {
    .options = maps_option_list,
    .parser = parse_option,
    .args_doc = "-p PID\n--cgroup CGROUP",
    .doc = "Show resident memory by mapping and page size, and why large mappings are not on huge "
           "pages. It reads /proc only: nothing is sampled.",
    .children = maps_children,
};

// The processes to look at. The first `named` of them must be readable.
struct selection {
    pid_vector pids;
    size_t named;
    struct buffer title, options;
};

static void selection_deinit(struct selection *selection)
{
    VECTOR_FREE(&selection->pids);
    buffer_deinit(&selection->title);
    buffer_deinit(&selection->options);
}

static struct error *select_processes(const struct target *target, struct selection *selection)
{
    for (size_t i = 0; i < target->pids.count; i++) {
        pid_t pid = 0;
        TRY(task_find_process(target->pids.items[i], &pid));
        VECTOR_PUSH(&selection->pids, pid);
        buffer_printf(&selection->options, "%s%d", i ? "," : "-p ", pid);
    }
    selection->named = selection->pids.count;
    struct task_stat stat = {0};
    task_stat_read(selection->pids.items[0], 0, &stat);
    buffer_printf(&selection->title, "%s (pid %d)", stat.comm, selection->pids.items[0]);
    if (!target->no_children)
        tasks_add_descendants(&selection->pids);
    else
        buffer_printf(&selection->options, " --no-children");
    return NULL;
}

static struct error *select_cgroups(const struct target *target, struct selection *selection)
{
    AUTO(cgroup_hierarchy_deinit) struct cgroup_hierarchy hierarchy = {0};
    TRY(cgroup_hierarchy_init(&hierarchy));
    for (size_t i = 0; i < target->cgroups.count; i++) {
        AUTO_FREE char *path = NULL;
        TRY(cgroup_find(&hierarchy, target->cgroups.items[i], &path));
        cgroup_list_processes(&hierarchy, path, !target->no_recursive, &selection->pids);
        buffer_printf(&selection->title, "%s%s", i ? ", " : "cgroup ", path);
        AUTO_FREE char *name = shell_word(target->cgroups.items[i]);
        buffer_printf(&selection->options, "%s--cgroup %s", i ? " " : "", name);
    }
    if (target->no_recursive)
        buffer_printf(&selection->options, " --no-recursive");
    return NULL;
}

static void keep_fact(enum fact_kind kind, void *fact, void *snapshots)
{
    snapshot_index_add(snapshots, kind, fact);
}

// Fails if a named process cannot be read, or if none can. Those that exit meanwhile are dropped.
static struct error *gather(const struct selection *selection, struct snapshot_index *snapshots,
                            size_t *unreadable)
{
    snapshot_index_add(snapshots, FACT_HEADER,
                       &(struct header){.base_page_size = machine_base_page_size(),
                                        .pmd_size = machine_pmd_size()});
    thp_settings_read(&snapshots->settings);
    struct memory_scanner *scanner = memory_scanner_create();
    struct error *failure = NULL;
    bool fatal = false;
    for (size_t i = 0; i < selection->pids.count && !fatal; i++) {
        pid_t pid = selection->pids.items[i];
        if (snapshot_index_process(snapshots, pid) || (i >= selection->named && pid == getpid()))
            continue;
        AUTO_MEMORY_SCAN struct memory_scan scan = {0};
        struct memory_scan_request request = {.pid = pid, .process = pid, .is_survey = true};
        AUTO_ERROR struct error *error = memory_scan_take(scanner, &request, &scan);
        if (!error) {
            memory_scan_visit(&scan, keep_fact, snapshots);
        } else if (i < selection->named || error->errnum != ESRCH) {
            fatal = i < selection->named;
            ++*unreadable;
            failure = error_first(failure, TAKE(error));
        }
    }
    memory_scanner_destroy(scanner);
    if (failure && (fatal || !snapshots->processes.count))
        return failure;
    if (failure)
        ui_warn("%zu of the processes are left out; %s", *unreadable, failure->message);
    error_destroy(failure);
    return NULL;
}

static bool add_run(const struct page_run *run, void *pages)
{
    page_union_add(pages, run->start, run->end, run->huge);
    return true;
}

static bool list_pages(const struct mapping_snapshot *mapping, struct page_union *pages)
{
    struct footprint footprint;
    if (!residency_can_walk(mapping) || !footprint_read((pid_t)mapping->process, &footprint))
        return false;
    AUTO_CLOSE int pagemap = pagemap_open(footprint.tid);
    return pagemap >= 0 && pagemap_walk(pagemap, mapping->start, mapping->end, 0, add_run, pages);
}

struct folio_census {
    struct folio_reader reader;
    int pagemap;
    uint64_t bytes[FOLIO_ORDERS];
};

static bool count_folios(const struct page_run *run, void *context)
{
    struct folio_census *census = context;
    uint64_t size = machine_base_page_size(), entries[512];
    for (uint64_t address = run->start; !run->huge && address < run->end;) {
        size_t count = min_u64((run->end - address) / size, ARRAY_SIZE(entries));
        if (!pagemap_read(census->pagemap, address, entries, count))
            return false;
        for (size_t i = 0; i < count; i++, address += size) {
            uint64_t pages = entries[i] & PAGEMAP_PRESENT
                                 ? folio_pages(&census->reader, entries[i] & PAGEMAP_FRAME)
                                 : 0;
            if (pages && pages * size < machine_pmd_size())
                census->bytes[log2_u64(pages)] += size;
        }
    }
    return true;
}

// This costs a system call for each folio, so it is done only where there can be something to find.
static void find_folios(struct memory_usage *usage)
{
    struct folio_reader reader;
    folio_reader_init(&reader);
    VECTOR_FOR_EACH(item, &usage->mappings) {
        if (reader.fd < 0 || !item->small || item->subject.mapping->backing != BACKING_ANON)
            continue;
        AUTO_CLOSE int pagemap = pagemap_open((pid_t)item->subject.pid);
        struct folio_census census = {reader, .pagemap = pagemap};
        if (pagemap >= 0 && pagemap_walk(pagemap, item->start, item->end, 0, count_folios, &census))
            memory_usage_add_folios(usage, item, census.bytes);
    }
    folio_reader_deinit(&reader);
}

static struct error *show(const struct maps_options *options, struct printer *printer)
{
    AUTO(selection_deinit) struct selection selection = {0};
    bool by_pid = options->target.pids.count;
    TRY((by_pid ? select_processes : select_cgroups)(&options->target, &selection));
    AUTO(snapshot_index_deinit) struct snapshot_index snapshots = {0};
    size_t unreadable = 0;
    TRY(gather(&selection, &snapshots, &unreadable));
    AUTO_MEMORY_USAGE struct memory_usage usage = {0};
    memory_usage_init(&usage, &snapshots, options->per_process ? NULL : list_pages);

    if (smaller_thp_is_enabled(&snapshots))
        find_folios(&usage);
    if (printer->format != FORMAT_TEXT) {
        AUTO_TABLE struct table table = {0};
        memory_usage_tabulate(&usage, &table);
        table_summarize(&table, "unreadable", CELL_COUNT, cell_number(unreadable));
        table_limit(&table, options->limit);
        print_table(printer, &table);
        return NULL;
    }
    uint64_t count = usage.processes - by_pid;
    if (count || !by_pid)
        buffer_printf(&selection.title, by_pid ? " and %s more process%s" : ", %s process%s",
                      format_count(count).text, count == 1 ? "" : "es");
    print_memory_usage(printer, &usage,
                       &(struct memory_usage_text){buffer_text(&selection.title),
                                                   buffer_text(&selection.options),
                                                   options->limit});
    return NULL;
}

static int run_maps(const struct command *command, int argc, char **argv)
{
    struct maps_options options = {0};
    command_parse(command, argc, argv, &options);
    struct output output;
    struct error *error = output_open(&output, &options.output);
    if (!error)
        error = output_close(&output, show(&options, &output.printer));
    target_deinit(&options.target);
    return ui_status(error);
}

const struct command command_maps = {
    .name = "maps",
    .summary = "Show resident memory by page size, and why it is not huge",
    .argp = &maps_argp,
    .run = run_maps,
};
