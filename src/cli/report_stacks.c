#include "cli/report_stacks.h"

#include <unistd.h>

#include "cli/ui.h"
#include "pagesnoop/output/stack_formats.h"

static struct error *check_options(const struct view_spec *spec, const struct printer *printer)
{
    const char *misplaced = spec->keys.count ? "--by"
                            : spec->sort     ? "--sort"
                            : spec->limit    ? "--limit"
                            : spec->interval ? "--interval"
                                             : NULL;
    if (misplaced)
        return error_hint(
            error_usage("%s does not go with a format that holds every stack", misplaced),
            "select samples with --where or --time instead");
    if (printer->format == FORMAT_PPROF && isatty(fileno(printer->file)))
        return error_hint(error_usage("a pprof profile is not text"), "add -o profile.pb.gz");
    return NULL;
}

struct error *report_stacks(const struct input_options *input, const struct view_spec *spec,
                            struct output *output)
{
    TRY(check_options(spec, &output->printer));
    AUTO(collector_deinit) struct collector collector;
    collector_init(&collector, spec->filter);
    AUTO(stack_profile_deinit) struct stack_profile profile;
    stack_profile_init(&profile, &collector);
    TRY(input_read(input, INPUT_LINES | INPUT_MAPPING_NAMES | (spec->of_stalls ? INPUT_STALLS : 0),
                   &collector.sink));
    (output->printer.format == FORMAT_PPROF ? write_pprof : write_folded)(&profile,
                                                                          output->printer.file);
    TRY(output_check(output));
    const struct catalog *catalog = &collector.catalog;
    if (!profile.rows.count)
        ui_note("no sample was selected, so there are no stacks");
    else if (!catalog->last_id[FACT_FRAME])
        ui_note(
            "%s has no call stacks, so each sample shows its own function alone; record with -g",
            input_name(input->path));
    input_warn(input->path, catalog);
    return NULL;
}
