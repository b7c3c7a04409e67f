#pragma once

// Where an instruction leads.
enum flow {
    FLOW_NEXT,
    FLOW_BRANCH, // to its target or to the next instruction
    FLOW_JUMP,   // to its target
    FLOW_CALL,   // other code runs before the next instruction: a function or the kernel
    FLOW_AWAY,   // a return, an indirect jump or a trap
};
