#include "pagesnoop/tally/remarks.h"

void remarks_init(struct remarks *remarks, struct collector *collector, const struct filter *filter)
{
    builders_init(&remarks->builders, &collector->catalog, filter);
    collector_chain(collector, &remarks->builders.sink);
    collector_add_sweeper(collector, (struct sweeper){builders_sweep, &remarks->builders.sink});
    type_tally_init(&remarks->types, collector, filter);
    code_spread_init(&remarks->code, &collector->catalog);
    // A filter selects accesses, and most samples of code are none.
    if (!filter || !filter->description)
        collector_chain(collector, &remarks->code.sink);
}

void remarks_deinit(struct remarks *remarks)
{
    builders_deinit(&remarks->builders);
    type_tally_deinit(&remarks->types);
    code_spread_deinit(&remarks->code);
}
