#include <inttypes.h>
#include <stdlib.h>

#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/output/escape.h"
#include "pagesnoop/output/stack_formats.h"
#include "pagesnoop/query/stacks.h"

struct folded_line {
    char *text;
    uint64_t weight;
};

DEFINE_ORDER(by_text, struct folded_line, strcmp(a->text, b->text))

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
    VECTOR(struct folded_line) lines = {0};
    VECTOR_FOR_EACH(row, &profile->rows)
        VECTOR_PUSH(&lines, (struct folded_line){text_of(profile->catalog, row), row->weight});
    VECTOR_SORT(&lines, by_text);
    VECTOR_FOR_EACH(line, &lines) {
        if (line + 1 < lines.items + lines.count && !by_text(line, line + 1))
            line[1].weight += line->weight;
        else
            (void)fprintf(file, "%s %" PRIu64 "\n", line->text, line->weight);
        free(line->text);
    }
    VECTOR_FREE(&lines);
}
