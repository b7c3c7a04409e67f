#include "pagesnoop/model/sample.h"

#include "pagesnoop/base/alloc.h"

const char *const page_kind_names[PAGE_KIND_COUNT] = {NULL, "base", "thp", "hugetlb", "other"};
const char *const op_names[OP_COUNT] = {NULL, "load", "store"};
const char *const level_names[LEVEL_L3_MISS + 1] = {
    NULL,         "l1",   "lfb", "l2", "l3",      "ram",     "remote-cache",
    "remote-ram", "pmem", "cxl", "io", "l1-miss", "l2-miss", "l3-miss"};
const char *const tlb_names[TLB_COUNT] = {NULL, "hit", "miss"};
const char *const accuracy_names[ACCURACY_PROBED + 1] = {NULL,       "exact",   "decoded",
                                                         "inferred", "mapping", "probed"};
const char *const cause_names[CAUSE_COUNT] = {NULL,      "no_access",   "mapping_only", "clobbered",
                                              "segment", "undecodable", "unreported"};
const char *const fault_names[FAULT_COUNT] = {NULL, "missing", "protection", "major"};
const char *const snoop_names[SNOOP_COUNT] = {NULL, "none", "miss", "hit", "modified"};
const char *const locality_names[LOCALITY_COUNT] = {NULL, "local", "remote"};

void batch_init(struct batch *batch, column_set columns, size_t capacity)
{
    *batch = (struct batch){.capacity = capacity, .present = columns};
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        if (columns & SAMPLE_BIT(column))
            batch->columns[column] = xcalloc(capacity, sizeof(uint64_t));
}

void batch_deinit(struct batch *batch)
{
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        free(batch->columns[column]);
    *batch = (struct batch){0};
}

struct sample batch_sample(const struct batch *batch, size_t index)
{
    struct sample sample = {0};
    for (int column = 0; column < SAMPLE_COLUMN_COUNT; column++)
        if (batch->columns[column])
            sample.values[column] = batch->columns[column][index];
    return sample;
}
