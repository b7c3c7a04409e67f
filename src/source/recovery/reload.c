#include "source/recovery/reload.h"

enum {
    MOST_RECORDS = 16384,
    COMMON_VALUES = 256, // on either side of zero
    PATIENCE = 32,       // after as many failures in a row, only one sample in as many tries
};

union record {
    struct {
        uint16_t values[3]; // hashes of the last ones that differed
        uint16_t failures;
    };
    uint64_t number;
};

void reload_find(const struct trace *trace, const struct traced_load *loads, size_t count,
                 struct reload *reload)
{
    const struct traced_load *lost = &loads[count - 1];
    struct solver solver;
    solver_init_backward(&solver, trace, &reload->formula);
    reload->value = solver_emit(&solver, lost->value);
    solver_learn_loads(&solver, loads, count - 1);
    reload->address = solver_emit(&solver, lost->address);
    if (!reload->value || !reload->address ||
        !solver_check_load(&solver, reload->value, reload->address, lost->load)) {
        formula_deinit(&reload->formula);
        *reload = (struct reload){0};
    }
    formula_trim(&reload->formula);
}

// A pointer may have moved on to another object with the same type, length or parent.
static bool is_telling(union record *record, uint64_t value)
{
    uint16_t hash = (uint16_t)hash_u64(value);
    for (size_t i = 0; i < ARRAY_SIZE(record->values); i++)
        if (record->values[i] == hash)
            return false;
    memmove(record->values + 1, record->values, sizeof(record->values) - sizeof(hash));
    record->values[0] = hash;
    return (uint32_t)value + COMMON_VALUES >= 2 * COMMON_VALUES;
}

uint64_t reload_address(const struct reload *reload, struct map *history,
                        const struct registers *registers, struct target_view *view)
{
    if (!reload->address)
        return 0;
    if (history->count >= MOST_RECORDS)
        map_deinit(history);
    union map_value *stored = map_slot(history, registers->values[REGISTER_IP], view->process);
    union record record = {.number = stored->number};
    struct results results;
    formula_run(&reload->formula, registers, &results);
    bool holds = is_telling(&record, results.slots[reload->value]) &&
                 (record.failures++ < PATIENCE || record.failures % PATIENCE == 0) &&
                 formula_run_reading(&reload->formula, registers, view, &results) &&
                 results.slots[reload->address] != results.slots[reload->value];
    record.failures *= !holds;
    stored->number = record.number;
    return holds ? results.slots[reload->address] : 0;
}
