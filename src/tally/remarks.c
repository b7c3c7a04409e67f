#include "pagesnoop/tally/remarks.h"

void remarks_init(struct remarks *remarks, struct collector *collector)
{
    builders_init(&remarks->builders, collector);
    type_tally_init(&remarks->types, collector);
    code_spread_init(&remarks->code, collector);
    contention_init(&remarks->contention, collector);
    stall_tally_init(&remarks->stalls, collector);
}

void remarks_deinit(struct remarks *remarks)
{
    builders_deinit(&remarks->builders);
    type_tally_deinit(&remarks->types);
    code_spread_deinit(&remarks->code);
    contention_deinit(&remarks->contention);
    stall_tally_deinit(&remarks->stalls);
    owner_shares_deinit(&remarks->owners);
}
