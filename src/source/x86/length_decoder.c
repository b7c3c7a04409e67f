#include "source/x86/length_decoder.h"

#include "source/x86/registers.h"

#include <string.h>

// An entry is 0 if unknown, the index of the next byte's node, or a packed head.
struct trie_node {
    uint16_t entries[256];
};

enum {
    MOST_NODES = 2048,
    IS_HEAD = 0x8000,
    FIELD_BITS = 4,
};

static void restart(struct length_decoder *lengths)
{
    lengths->nodes.count = 0;
    VECTOR_PUSH(&lengths->nodes, (struct trie_node){{0}});
}

void length_decoder_init(struct length_decoder *lengths, unsigned bits)
{
    *lengths = (struct length_decoder){.decoder = decoder_for(bits)};
    ZydisDecoderEnableMode(&lengths->decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    restart(lengths);
}

void length_decoder_deinit(struct length_decoder *lengths)
{
    VECTOR_FREE(&lengths->nodes);
}

static uint16_t pack(const struct instruction_head *head)
{
    return IS_HEAD | head->length | head->flow << FIELD_BITS | head->target_size << 2 * FIELD_BITS;
}

static struct instruction_head unpack(uint16_t entry)
{
    return (struct instruction_head){.length = low_bits(entry, FIELD_BITS),
                                     .flow = low_bits(entry >> FIELD_BITS, FIELD_BITS),
                                     .target_size = low_bits(entry >> 2 * FIELD_BITS, FIELD_BITS)};
}

static size_t prefix_size(const ZydisDecodedInstruction *info)
{
    const ZydisDecodedInstructionRaw *raw = &info->raw;
    // A SIB byte bears on the length only where the ModRM byte asks for no displacement.
    if (raw->sib.offset && raw->modrm.mod)
        return raw->sib.offset;
    if (raw->disp.size)
        return raw->disp.offset;
    return raw->imm[0].size ? raw->imm[0].offset : info->length;
}

static void remember(struct length_decoder *lengths, const uint8_t *prefix, size_t size,
                     uint16_t packed)
{
    if (lengths->nodes.count + size > MOST_NODES)
        restart(lengths);
    size_t node = 0;
    for (size_t i = 0; i + 1 < size; i++) {
        if (!lengths->nodes.items[node].entries[prefix[i]]) {
            lengths->nodes.items[node].entries[prefix[i]] = lengths->nodes.count;
            VECTOR_PUSH(&lengths->nodes, (struct trie_node){{0}});
        }
        node = lengths->nodes.items[node].entries[prefix[i]];
    }
    lengths->nodes.items[node].entries[prefix[size - 1]] = packed;
}

static bool decode(struct length_decoder *lengths, const uint8_t *bytes, size_t size,
                   struct instruction_head *head)
{
    ZydisDecodedInstruction info;
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&lengths->decoder, NULL, bytes, size, &info)))
        return false;
    *head = (struct instruction_head){
        .length = info.length,
        .flow = instruction_flow(&info),
        .target_size = info.raw.imm[0].is_relative ? info.raw.imm[0].size / 8 : 0,
    };
    // In the other encodings, later bytes can make an instruction invalid.
    if (info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        remember(lengths, bytes, prefix_size(&info), pack(head));
    return true;
}

bool decode_length(struct length_decoder *lengths, const uint8_t *bytes, size_t size,
                   struct instruction_head *head)
{
    uint16_t entry = 0;
    for (size_t i = 0; i < size; i++) {
        entry = lengths->nodes.items[entry].entries[bytes[i]];
        if (entry & IS_HEAD) {
            *head = unpack(entry);
            return head->length <= size;
        }
        if (!entry)
            break;
    }
    return decode(lengths, bytes, size, head);
}

int64_t head_reach(const struct instruction_head *head, const uint8_t *bytes)
{
    uint64_t reach = 0;
    memcpy(&reach, bytes + head->length - head->target_size, head->target_size);
    return (int64_t)sign_extend(reach, head->target_size * 8);
}
