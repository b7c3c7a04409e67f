// Why the data that an instruction accesses has no type.
#pragma once

// The numbers are stored in recordings.
enum untyped {
    UNTYPED_NONE, // it has one, or none has been sought yet
    UNTYPED_NO_DEBUG_INFO,
    UNTYPED_ASSEMBLY,
    UNTYPED_UNDECLARED, // no variable or member says what the pointer points to
    UNTYPED_CAST,       // the access does not fit the type that the pointer was declared with
    UNTYPED_CONFLICT,
    UNTYPED_TEMPORARY,   // a part of the stack frame that holds no variable
    UNTYPED_CONSTANT,    // a part of the program's file that holds no variable
    UNTYPED_UNSUPPORTED, // the instruction or the machine, or a function beyond the limits
    UNTYPED_NO_FILE,     // generated code or the kernel, or a file that is not at hand
    UNTYPED_INEXACT,     // the sample does not say which instruction made the access
    UNTYPED_NOT_SOUGHT,  // a report that did not ask for types passed it over
    UNTYPED_COUNT,
};

struct untyped_info {
    const char *name;
    const char *meaning; // follows a share in a sentence
};

extern const struct untyped_info untyped_infos[UNTYPED_COUNT];
