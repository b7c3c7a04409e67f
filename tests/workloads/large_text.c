// 32M of text, of which three blocks run. It prints their addresses.
// usage: large_text [--small | --all] [--copy] SECONDS
//   --small   runs a few pages only
//   --all     runs all blocks
//   --copy    runs the text from anonymous memory elsewhere, as generated code

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#ifndef BLOCK_SHIFT
#define BLOCK_SHIFT 21
#endif
#define BLOCK ((uintptr_t)1 << BLOCK_SHIFT)
#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)

enum {
    BLOCKS = 16,
    PAGE = 4096
};

#ifdef __aarch64__
#define MULTIPLY "0x9b097d29"
#define RETURN "0xd65f03c0"
#else
#define MULTIPLY "0xc0af0f48"
#define RETURN "0xc3c3c3c3"
#endif

// Every page holds multiplications of a scratch register, and ends in a return.
__asm__(".text\n"
        ".balign 4096\n"
        ".type much_text, %function\n"
        "much_text:\n"
        ".rept 1 << (" TEXT_OF(BLOCK_SHIFT) " - 8)\n"
                                            ".fill 1023, 4, " MULTIPLY "\n"
                                            ".long " RETURN "\n"
                                            ".endr\n"
                                            ".size much_text, . - much_text\n");

extern char much_text[];

static bool has_option(char **argv, const char *option)
{
    while (*argv && strcmp(*argv, option) != 0)
        argv++;
    return *argv;
}

int main(int argc, char **argv)
{
    static const unsigned hot[] = {2, 7, 8};
    char *text = much_text;
    if (has_option(argv, "--copy")) {
        text = mmap(NULL, BLOCKS * BLOCK, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(text, much_text, BLOCKS * BLOCK);
        __builtin___clear_cache(text, text + BLOCKS * BLOCK);
    }
    text += -(uintptr_t)text % BLOCK;

    for (size_t i = 0; i < 3; i++)
        printf("%p\n", (void *)(text + hot[i] * BLOCK));
    fflush(stdout);

    uint64_t pages = has_option(argv, "--small") ? 2 : BLOCK / PAGE, state = 1;
    bool all = has_option(argv, "--all");
    for (clock_t end = clock() + (clock_t)(strtod(argv[argc - 1], NULL) * CLOCKS_PER_SEC);
         clock() < end;) {
        for (int i = 0; i < 100000; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            uint64_t page = (state >> 40) % pages;
            uint64_t block = all ? (state >> 32) % (BLOCKS - 1) : hot[(state >> 32) % 3];
            char *function = text + block * BLOCK + (page + 1) * PAGE - 64;
            ((void (*)(void))(uintptr_t)function)();
        }
    }
    return 0;
}
