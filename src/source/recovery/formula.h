// Straight-line arithmetic on a sample's registers: what remains of a trace once it is solved.
#pragma once

#include "pagesnoop/base/vector.h"
#include "pagesnoop/source/recovery/isa.h"
#include "pagesnoop/source/source.h"

enum {
    MOST_NODES = 255
};

// The position of a node's value among the results. 0 stands for a value that cannot be computed.
typedef uint8_t slot_id;

struct formula_node {
    uint8_t operation;
    slot_id left, right;
    bool is_check; // the result is 0 if the traced instructions really ran
    uint64_t constant;
};

// Node N fills slot N + 1. All zeros is an empty formula.
struct formula {
    VECTOR(struct formula_node) nodes;
};

struct results {
    uint64_t slots[MOST_NODES + 1];
};

void formula_deinit(struct formula *formula);
// Gives back the room for further nodes.
void formula_trim(struct formula *formula);
// Returns whether every check passed. The results are complete either way.
bool formula_run(const struct formula *formula, const struct registers *registers,
                 struct results *results);
// The same for one that loads from the target. False if it cannot.
bool formula_run_reading(const struct formula *formula, const struct registers *registers,
                         struct target_view *view, struct results *results);

// A plain load in a trace.
struct traced_load {
    term_id address, value;
    struct plain_load load;
};

// Works out which terms of one trace follow from a sample, and adds their nodes to a formula.
struct solver {
    const struct trace *trace;
    struct formula *formula;
    struct term ways[MOST_TERMS]; // how to get each term from others; TERM_OPAQUE for no way
    slot_id slots[MOST_TERMS];
    const struct traced_load *loads;
};

// For a trace that started at the sample.
void solver_init(struct solver *solver, const struct trace *trace, struct formula *formula);
// For a trace that ends at the sample. Adds a check for all that the trace says about the sample's
// registers and result flags, and for its assertions.
void solver_init_backward(struct solver *solver, const struct trace *trace,
                          struct formula *formula);

bool solver_knows(const struct solver *solver, term_id term);
slot_id solver_emit(struct solver *solver, term_id term);
// Takes the results of loads that are not known otherwise to be what is at their addresses now.
void solver_learn_loads(struct solver *solver, const struct traced_load *loads, size_t count);
// Adds a check that the load would give the same again. False if there is no room.
bool solver_check_load(struct solver *solver, slot_id value, slot_id address,
                       struct plain_load load);
