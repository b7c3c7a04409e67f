// A load's lost address may have come from memory itself, as in `mov rax, [rdi]; mov rax, [rax]`.
// That is read again, some milliseconds late. It counts if it leads to the very value that the load
// left in its register, and if that value is unlikely to lie anywhere else.
#pragma once

#include "pagesnoop/base/map.h"
#include "source/recovery/formula.h"

// All zeros is none.
struct reload {
    struct formula formula; // its check compares the two values
    slot_id address, value;
};

// The last of the loads is the one whose address is lost.
void reload_find(const struct trace *trace, const struct traced_load *loads, size_t count,
                 struct reload *reload);

// Returns the address, or 0. `history` starts empty, and is by code address.
uint64_t reload_address(const struct reload *reload, struct map *history,
                        const struct registers *registers, struct target_view *view);
