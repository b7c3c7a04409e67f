#include "pagesnoop/model/untyped.h"

const struct untyped_info untyped_infos[UNTYPED_COUNT] = {
    [UNTYPED_NO_DEBUG_INFO] = {"no_debug_info", "in code without debug information"},
    [UNTYPED_ASSEMBLY] = {"assembly", "in assembly code, such as memcpy"},
    [UNTYPED_UNDECLARED] = {"undeclared", "through pointers of no known type"},
    [UNTYPED_CAST] = {"cast", "through casts"},
    [UNTYPED_CONFLICT] = {"conflict", "where the evidence conflicts"},
    [UNTYPED_TEMPORARY] = {"temporary", "on stack slots that hold no variable"},
    [UNTYPED_CONSTANT] = {"constant", "on unnamed constants and tables"},
    [UNTYPED_UNSUPPORTED] = {"unsupported", "in code that could not be followed"},
    [UNTYPED_NO_FILE] = {"no_file", "in generated code, the kernel or missing files"},
    [UNTYPED_INEXACT] = {"inexact", "whose instruction is not known exactly"},
    [UNTYPED_NOT_SOUGHT] = {"not_sought", "in files that only --by type looks into"},
};
