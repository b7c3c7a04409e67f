// x86 code in a made-up process.
#pragma once

#include "source/x86/registers.h"
#include "support/fake_target.h"

#define REGISTERS_32(...) ((struct registers){.values = {__VA_ARGS__}, .bits = 32})

// One sample of a function in a fresh target whose data points into the heap.
struct sample sample_function(const char *hex, struct registers registers);
