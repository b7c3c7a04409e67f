#include "pagesnoop/source/x86/skimmer.h"

#include "pagesnoop/source/x86/registers.h"

#include <string.h>

// An entry is 0 if unknown, the index of the next byte's node, or a packed outline.
struct skimmer_node {
    uint16_t entries[256];
};

enum {
    MOST_NODES = 2048,
    IS_OUTLINE = 0x8000,
    FIELD_BITS = 4,
};

static void restart(struct skimmer *skimmer)
{
    skimmer->nodes.count = 0;
    VECTOR_PUSH(&skimmer->nodes, (struct skimmer_node){{0}});
}

void skimmer_init(struct skimmer *skimmer, unsigned bits)
{
    *skimmer = (struct skimmer){.decoder = decoder_for(bits)};
    ZydisDecoderEnableMode(&skimmer->decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    restart(skimmer);
}

void skimmer_deinit(struct skimmer *skimmer)
{
    VECTOR_FREE(&skimmer->nodes);
}

static uint16_t pack(const struct outline *outline)
{
    return IS_OUTLINE | outline->length | outline->flow << FIELD_BITS |
           outline->target_size << 2 * FIELD_BITS;
}

static struct outline unpack(uint16_t entry)
{
    return (struct outline){.length = low_bits(entry, FIELD_BITS),
                            .flow = low_bits(entry >> FIELD_BITS, FIELD_BITS),
                            .target_size = low_bits(entry >> 2 * FIELD_BITS, FIELD_BITS)};
}

static size_t head_size(const ZydisDecodedInstruction *info)
{
    const ZydisDecodedInstructionRaw *raw = &info->raw;
    // A SIB byte bears on the length only where the ModRM byte asks for no displacement.
    if (raw->sib.offset && raw->modrm.mod)
        return raw->sib.offset;
    if (raw->disp.size)
        return raw->disp.offset;
    return raw->imm[0].size ? raw->imm[0].offset : info->length;
}

static void remember(struct skimmer *skimmer, const uint8_t *head, size_t size, uint16_t packed)
{
    if (skimmer->nodes.count + size > MOST_NODES)
        restart(skimmer);
    size_t node = 0;
    for (size_t i = 0; i + 1 < size; i++) {
        if (!skimmer->nodes.items[node].entries[head[i]]) {
            skimmer->nodes.items[node].entries[head[i]] = skimmer->nodes.count;
            VECTOR_PUSH(&skimmer->nodes, (struct skimmer_node){{0}});
        }
        node = skimmer->nodes.items[node].entries[head[i]];
    }
    skimmer->nodes.items[node].entries[head[size - 1]] = packed;
}

static bool decode(struct skimmer *skimmer, const uint8_t *bytes, size_t size,
                   struct outline *outline)
{
    ZydisDecodedInstruction info;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&skimmer->decoder, NULL, bytes, size, &info)))
        return false;
    *outline = (struct outline){
        .length = info.length,
        .flow = instruction_flow(&info),
        .target_size = info.raw.imm[0].is_relative ? info.raw.imm[0].size / 8 : 0,
    };
    // In the other encodings, later bytes can make an instruction invalid.
    if (info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        remember(skimmer, bytes, head_size(&info), pack(outline));
    return true;
}

bool skim(struct skimmer *skimmer, const uint8_t *bytes, size_t size, struct outline *outline)
{
    uint16_t entry = 0;
    for (size_t i = 0; i < size; i++) {
        entry = skimmer->nodes.items[entry].entries[bytes[i]];
        if (entry & IS_OUTLINE) {
            *outline = unpack(entry);
            return outline->length <= size;
        }
        if (!entry)
            break;
    }
    return decode(skimmer, bytes, size, outline);
}

int64_t outline_reach(const struct outline *outline, const uint8_t *bytes)
{
    uint64_t reach = 0;
    memcpy(&reach, bytes + outline->length - outline->target_size, outline->target_size);
    return (int64_t)sign_extend(reach, outline->target_size * 8);
}
