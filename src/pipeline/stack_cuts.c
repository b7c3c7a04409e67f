#include "pipeline/stack_cuts.h"

enum {
    NOTICEABLE_PERCENT = 1,
    FEWEST_NOTICEABLE = 3,
    MOST_FILES = 256,
};

void stack_cuts_deinit(struct stack_cuts *cuts)
{
    string_table_deinit(&cuts->files);
}

void stack_cuts_add(struct stack_cuts *cuts, struct target_view *view,
                    const struct unwound_stack *stack)
{
    cuts->stacks++;
    if (stack->is_complete)
        return;
    unsigned cause = stack->cut;
    const struct mapping_range *range =
        cause == CUT_NO_RULE ? view->find_range(view, stack->culprit) : NULL;
    if (range && (range->mapping->name[0] != '/' || starts_with(range->mapping->name, "/memfd:")))
        cause = CUT_GENERATED;
    else if (range && cuts->files.strings.count < MOST_FILES)
        string_table_add(&cuts->files, range->mapping->name, 1);
    cuts->counts[cause]++;
}

static const char *worst_file(const struct stack_cuts *cuts)
{
    struct counted_string worst = {"a file", 0};
    VECTOR_FOR_EACH(file, &cuts->files.strings)
        worst = file->count > worst.count ? *file : worst;
    return worst.text;
}

void stack_cuts_explain(struct stack_cuts *cuts, struct publisher *publisher)
{
    AUTO_FREE char *no_rule =
        xasprintf("at code without an unwind rule, most of it in %s; build that with "
                  "-fasynchronous-unwind-tables or -g, or install its debug package",
                  worst_file(cuts));
    const char *const reasons[CUT_COUNT] = {
        [CUT_UNEXPLAINED] = "at a frame that leads to no code, as at the start of a coroutine; "
                            "the calls inside it are right, so use --by caller or --by own-line",
        [CUT_DEEP] =
            "because they are deeper than the copy that a sample brings; the inner calls "
            "are right, so use --by caller or --by own-line, or keep large buffers off the stack",
        [CUT_NO_RULE] = no_rule,
        [CUT_SWITCH] = "where Go's runtime switches stacks; the calls since then are right, so use "
                       "--by caller",
        [CUT_SKID] = "because the thread had moved on before its stack was copied; --source timer "
                     "has no such delay",
        [CUT_GENERATED] = "in generated code that keeps no frame pointer; start a JVM with "
                          "-XX:+PreserveFramePointer, and .NET with DOTNET_TC_QuickJitForLoops=0",
    };
    for (size_t cause = 0; cause < CUT_COUNT; cause++) {
        double percent = 100 * (double)cuts->counts[cause] / (double)max_u64(cuts->stacks, 1);
        if (cuts->is_explained[cause] || cuts->counts[cause] < FEWEST_NOTICEABLE ||
            percent < NOTICEABLE_PERCENT)
            continue;
        cuts->is_explained[cause] = true;
        AUTO_FREE char *text =
            xasprintf("%.0f%% of the stacks are cut %s", percent, reasons[cause]);
        publish_warning_once(publisher, (struct warning){.text = text, .is_about_stacks = true});
    }
}
