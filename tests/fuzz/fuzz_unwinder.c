// The input is a program, whose last bytes also serve as the registers and the stack.
#include "libelf_leak.h"
#include "pagesnoop/base/file.h"
#include "pagesnoop/code/unwinder.h"
#include "pagesnoop/symbols/binary.h"

#include <sys/mman.h>

enum {
    STACK_SIZE = 512,
    STACK_ADDRESS = 0x7000,
};

static struct binary *binary;

static bool find_rule(struct unwind_target *target, uint64_t address, struct frame_rule *rule)
{
    (void)target;
    *rule = binary_frame_rule(binary, address);
    return address;
}

static size_t read_code(struct unwind_target *target, uint64_t address, void *bytes, size_t size)
{
    (void)target;
    return elf_file_read_address(binary->file, address, bytes, size);
}

static bool keeps_frame_pointer(struct unwind_target *target, uint64_t address)
{
    uint8_t code[64];
    return prologue_keeps_frame_pointer(
        code, read_code(target, address - sizeof(code), code, sizeof(code)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (!file_write_all(fd, data, size))
        abort();
    binary = binary_create(fd);
    if (!binary)
        return 0;
    struct unwind_target target = {find_rule, read_code, keeps_frame_pointer, NULL};
    size_t stack_size = min_u64(size, STACK_SIZE);
    struct cursor stack = cursor_over(data + size - stack_size, stack_size);
    struct unwind_start start = {.machine = binary->file->machine, .sp = STACK_ADDRESS};
    start.fp = cursor_u64(&stack);
    start.link = cursor_u64(&stack);
    start.stack = stack;
    for (uint64_t i = 0; i < 32; i++) {
        start.ip = binary->file->text_address + i * 12;
        struct unwound_stack unwound = {0};
        unwind(&target, &start, &unwound);
        if (start.ip && (!unwound.count || unwound.addresses[0] != start.ip))
            abort();
    }
    binary_destroy(binary);
    return 0;
}
