// libdw splits the section into entries, and leaves their encoded addresses to its caller.
#include "pagesnoop/symbols/eh_frame.h"

#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/cursor.h"
#include "pagesnoop/base/map.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <endian.h>

enum {
    FORMAT_BITS = 0x0f
};

static uint64_t take_number(struct cursor *in, unsigned encoding, unsigned pointer_size)
{
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_absptr:
        return pointer_size == 4 ? cursor_u32(in) : cursor_u64(in);
    case DW_EH_PE_udata4:
        return cursor_u32(in);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(in);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(in);
    default: // no linker relocates the others
        cursor_fail(in);
        return 0;
    }
}

// `here` is the address of the field itself.
static uint64_t take_address(struct cursor *in, unsigned encoding, unsigned pointer_size,
                             uint64_t here)
{
    unsigned relative_to = encoding & ~(unsigned)FORMAT_BITS;
    if (relative_to != DW_EH_PE_absptr && relative_to != DW_EH_PE_pcrel)
        cursor_fail(in);
    uint64_t value = take_number(in, encoding, pointer_size) + (relative_to ? here : 0);
    return pointer_size == 4 ? (uint32_t)value : value;
}

static unsigned address_encoding(const Dwarf_CIE *common, unsigned pointer_size)
{
    struct cursor in = cursor_over(common->augmentation_data, common->augmentation_data_size);
    for (const char *letter = common->augmentation; *letter && !in.failed; letter++) {
        if (*letter == 'R')
            return in.left ? cursor_u8(&in) : DW_EH_PE_omit;
        if (*letter == 'P')
            take_number(&in, cursor_u8(&in), pointer_size);
        else if (*letter == 'L')
            cursor_u8(&in);
        else if (!strchr("zSBG", *letter))
            return DW_EH_PE_omit;
    }
    return in.failed ? DW_EH_PE_omit : DW_EH_PE_absptr;
}

DEFINE_ORDER(by_start, struct extent, COMPARE(a->start, b->start))

void eh_frame_list(const void *bytes, size_t size, uint64_t address, unsigned pointer_size,
                   extent_list *functions)
{
    const unsigned char identity[EI_NIDENT] = {
        [EI_CLASS] = pointer_size == 4 ? ELFCLASS32 : ELFCLASS64,
        [EI_DATA] = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB};
    Elf_Data data = {.d_buf = (void *)bytes, .d_size = size};
    AUTO(map_deinit) struct map encodings = {0}; // by the common entry's offset
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next = 0; at < size; at = next) {
        int status = dwarf_next_cfi(identity, &data, true, at, &next, &entry);
        if (status > 0 || next <= at)
            break;
        if (status)
            continue;
        if (dwarf_cfi_cie_p(&entry)) {
            map_slot(&encodings, at, 0)->number = address_encoding(&entry.cie, pointer_size);
            continue;
        }
        const union map_value *encoding = map_find(&encodings, entry.fde.CIE_pointer, 0);
        if (!encoding)
            continue;
        struct cursor in = cursor_over(entry.fde.start, entry.fde.end - entry.fde.start);
        struct extent function = {
            take_address(&in, encoding->number, pointer_size,
                         address + (entry.fde.start - (const uint8_t *)bytes)),
            0};
        function.size = take_number(&in, encoding->number, pointer_size);
        if (!in.failed && function.size && function.size <= UINT32_MAX)
            VECTOR_PUSH(functions, function);
    }
    VECTOR_SORT(functions, by_start);
}

uint64_t eh_frame_start(const void *header, size_t size, uint64_t address)
{
    struct cursor in = cursor_over(header, size);
    uint8_t version = cursor_u8(&in), encoding = cursor_u8(&in);
    cursor_u16(&in);
    uint64_t start = take_address(&in, encoding, 8, address + 4);
    return version == 1 && !in.failed ? start : 0;
}
