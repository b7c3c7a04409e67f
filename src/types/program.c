#include "types/program.h"

#include <gelf.h>

#define LARGEST_RELOCATIONS (64 * MIB)

static void read_relocations(struct program *program, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf_Data *relocations = elf_getdata(section, NULL);
    Elf_Data *symbols = elf_getdata(elf_getscn(program->elf, header->sh_link), NULL);
    GElf_Rela relocation;
    GElf_Sym symbol;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
        if (GELF_R_TYPE(relocation.r_info) == program->set->got_relocation &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
            symbol.st_shndx != SHN_UNDEF)
            map_slot(&program->got, relocation.r_offset, 0)->number = symbol.st_value;
}

static void read_got(struct program *program)
{
    uint64_t room = LARGEST_RELOCATIONS;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(program->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
            (header.sh_flags & SHF_ALLOC) && header.sh_size <= room) {
            room -= header.sh_size;
            read_relocations(program, section, &header);
        }
    }
}

void program_init(struct program *program, struct binary *binary, struct debug_info *info,
                  const struct instruction_set *set)
{
    *program = (struct program){.binary = binary,
                                .set = set,
                                .table.index = unit_index_create(info),
                                .elf = elf_begin(binary->file->fd, ELF_C_READ, NULL),
                                .debug_frame = dwarf_getcfi(info->dwarf)};
    GElf_Ehdr header;
    if (!gelf_getehdr(program->elf, &header))
        return;
    program->is_fixed = header.e_type == ET_EXEC;
    program->eh_frame = dwarf_getcfi_elf(program->elf);
    read_got(program);
}

void program_deinit(struct program *program)
{
    type_table_deinit(&program->table);
    unit_index_destroy(program->table.index);
    map_deinit(&program->got);
    map_deinit(&program->symbols);
    dwarf_cfi_end(program->eh_frame);
    elf_end(program->elf);
}

struct sum program_frame(struct program *program, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *operations;
    size_t count;
    if ((dwarf_cfi_addrframe(program->eh_frame, address, &frame) &&
         dwarf_cfi_addrframe(program->debug_frame, address, &frame)) ||
        dwarf_frame_cfa(frame, &operations, &count) || count != 1 ||
        operations->atom != DW_OP_bregx || operations->number >= GENERAL_REGISTERS)
        return sum_of(NO_REGISTER, 0);
    return sum_of(operations->number, (int32_t)operations->number2);
}

bool program_is_address(const struct program *program, int64_t constant)
{
    if (program->is_fixed)
        VECTOR_FOR_EACH(segment, &program->binary->file->segments)
            if ((uint64_t)constant - segment->address <= segment->memory_size && constant)
                return true;
    return false;
}

// A variable of a unit that has not been read is declared in those that use it.
static Dwarf_Die *find_by_symbol(struct program *program, uint64_t address, uint64_t *start,
                                 uint64_t *size)
{
    struct extent symbol;
    if (!binary_find(program->binary, SYMBOL_VARIABLE, address, &symbol))
        return NULL;
    *start = symbol.start;
    *size = symbol.size;
    Dwarf_Die *variable = map_pointer(&program->symbols, symbol.start, 0);
    if (variable || !budget_spend(&program->table.budget, 256))
        return variable;
    AUTO_FREE char *name = binary_name(program->binary, SYMBOL_VARIABLE, symbol);
    return map_slot(&program->symbols, symbol.start, 0)->pointer =
               name ? unit_index_external(program->table.index, name) : NULL;
}

bool program_find_variable(struct program *program, struct value *address)
{
    uint64_t wanted = (uint64_t)address->offset, start = 0;
    Dwarf_Die *variable = unit_index_variable(program->table.index, wanted, &start);
    struct type *type = variable ? type_of(&program->table, variable) : NULL;
    uint64_t size = type ? type->size : 0;
    if (wanted - start >= size) {
        variable = find_by_symbol(program, wanted, &start, &size);
        type = variable ? type_of(&program->table, variable) : NULL;
        if (!type || (type->size && type->size != size))
            return false;
    }
    if ((uint64_t)llabs(address->stride) >= size)
        return false;
    *address = value_sum(value_pointing(type, (int64_t)(wanted - start)),
                         (struct value){.stride = address->stride}, 1);
    return address->kind == VALUE_POINTER;
}
