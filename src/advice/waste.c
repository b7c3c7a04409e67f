#include "pagesnoop/advice/waste.h"

#define LEAST_WASTE (16 * MIB)

bool waste_matters(uint64_t bytes, uint64_t resident)
{
    return bytes >= LEAST_WASTE && bytes >= resident / 10;
}

// Relatives have their private mappings at the same addresses.
uint64_t zero_bytes_once(const struct mapping_snapshot *mapping, struct map *inherited)
{
    uint64_t zeros = min_u64(mapping->zero_bytes.value, mapping->huge);
    if (!zeros || !mapping->multiply_mapped)
        return zeros;
    double share = (double)mapping->multiply_mapped / (double)mapping->resident;
    uint64_t common = min_u64(zeros, saturate_u64(share * (double)zeros));
    uint64_t *counted = &map_slot(inherited, mapping->start, 0)->number;
    zeros -= min_u64(*counted, common);
    *counted = max_u64(*counted, common);
    return zeros;
}
