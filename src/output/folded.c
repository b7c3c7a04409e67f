#include <inttypes.h>
#include <stdlib.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/string_table.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/stack_formats.h"
#include "pagesnoop/query/stacks.h"

DEFINE_ORDER(by_text, struct counted_string, strcmp(a->text, b->text))

static char *text_of(const struct catalog *catalog, const struct stack_row *row)
{
    AUTO(stack_deinit) struct stack stack;
    stack_init(&stack, catalog, row->site, row->stack);
    AUTO_FREE char *calls = row->site ? stack_text(&stack) : NULL;
    bool has_events = catalog->last_id[FACT_EVENT] > 1;
    AUTO_FREE char *text =
        xasprintf("%s%s%s", has_events ? catalog_event(catalog, row->event)->name : "",
                  has_events ? ";" : "", calls ? calls : "[unknown]");
    return escape(text, 0);
}

void write_folded(const struct stack_profile *profile, FILE *file)
{
    AUTO(string_table_deinit) struct string_table stacks = {0};
    VECTOR_FOR_EACH(row, &profile->rows) {
        AUTO_FREE char *text = text_of(profile->catalog, row);
        string_table_add(&stacks, text, row->weight);
    }
    VECTOR_SORT(&stacks.strings, by_text);
    VECTOR_FOR_EACH(stack, &stacks.strings)
        (void)fprintf(file, "%s %" PRIu64 "\n", stack->text, stack->count);
}
