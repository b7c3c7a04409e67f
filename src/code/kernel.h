// Sites and variables in the kernel, named where /proc/kallsyms shows us addresses.
#pragma once

#include "code/object.h"

// The owner sets object.publisher and may_read, and leaves the rest zero.
struct code_kernel {
    struct code_object object;
    bool may_read; // cleared by the first attempt
    struct kallsyms *symbols;
};

void code_kernel_deinit(struct code_kernel *kernel);
uint64_t code_kernel_site(struct code_kernel *kernel, uint64_t ip);
uint64_t code_kernel_variable(struct code_kernel *kernel, uint64_t address);
void code_kernel_tidy(struct code_kernel *kernel);
