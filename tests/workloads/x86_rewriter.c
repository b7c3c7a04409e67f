// x86_rewriter MILLISECONDS
// Runs generated code that reads one region, then rewrites it in place to read another. Both
// regions' addresses stay in registers throughout, so a stale decoding would blame the wrong one.
// The last phase rewrites it all the time. See timed_regions.h for the protocol.
#include "timed_regions.h"

enum {
    SIB_OFFSET = 19,
    THROUGH_RDI = 0xc7,
    THROUGH_RSI = 0xc6,
};

// uint64_t chase(uint64_t *rdi, uint64_t *rsi, uint64_t rdx), which returns the last index.
static const uint8_t chase[] = {
    0xb9, 0x00, 0x08, 0x00,        0x00,             // mov ecx, 2048
    0x0f, 0x1f, 0x80, 0x00,        0x00, 0x00, 0x00, // nop
    0x90,                                            // nop
    0x48, 0x89, 0xd0,                                // again: mov rax, rdx
    0x48, 0x8b, 0x14, THROUGH_RDI,                   // mov rdx, [rdi+rax*8]
    0x90,                                            // nop
    0xff, 0xc9,                                      // dec ecx
    0x75, 0xf4,                                      // jnz again
    0x48, 0x89, 0xd0,                                // mov rax, rdx
    0xc3,                                            // ret
};

static uint8_t *code;
static uint64_t *unread;

static uint64_t run(uint8_t sib, uint64_t *rdi, uint64_t *rsi, uint64_t index)
{
    if (code[SIB_OFFSET] != sib)
        code[SIB_OFFSET] = sib;
    uint64_t (*function)(uint64_t *, uint64_t *, uint64_t) = (void *)code;
    return function(rdi, rsi, index);
}

static uint64_t through_rdi(uint64_t *words, uint64_t index)
{
    return run(THROUGH_RDI, words, unread, index);
}

static uint64_t through_rsi(uint64_t *words, uint64_t index)
{
    return run(THROUGH_RSI, unread, words, index);
}

static uint64_t through_both(uint64_t *words, uint64_t index)
{
    return through_rdi(words, through_rsi(words, index));
}

static uint64_t idle(uint64_t *words, uint64_t state)
{
    (void)words;
    return state;
}

static struct phase prepare(const char *name, kernel_function *kernel, double seconds)
{
    uint64_t *words = map_region(REGION_BYTES, "4k");
    for (size_t i = 0; i < REGION_WORDS; i++)
        words[i] = SUCCESSOR(i);
    return (struct phase){.name = name, .region = words, .kernel = kernel, .planned = seconds};
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) / 1000 : 1;
    code = (uint8_t *)map_region(sizeof(chase), "4k");
    if (mprotect(code, sizeof(chase), PROT_READ | PROT_WRITE | PROT_EXEC))
        die("mprotect");
    memcpy(code, chase, sizeof(chase));
    unread = map_region(REGION_BYTES, "4k");

    struct phase phases[] = {
        prepare("before", through_rdi, seconds),
        prepare("after", through_rsi, seconds),
        prepare("restless", through_both, seconds),
        {.name = "unread", .region = unread, .kernel = idle},
    };
    run_phases(phases, 4);
}
