#include "pagesnoop/types/instruction_set.h"

static const struct instruction_set *const instruction_sets[] = {
#ifdef PAGESNOOP_HAVE_ZYDIS
    &instruction_set_x86,
#endif
    &instruction_set_arm64,
    NULL,
};

const struct instruction_set *instruction_set_find(unsigned elf_machine)
{
    const struct instruction_set *const *set = instruction_sets;
    while (*set && (*set)->elf_machine != elf_machine)
        set++;
    return *set;
}
