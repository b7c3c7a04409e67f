// 32M of text, of which three blocks run. It prints their addresses.
// usage: large_text [--small] [--advise] [--copy] SECONDS
//   --small   runs a few pages only
//   --advise  asks for huge pages for the text
//   --copy    runs the text from anonymous memory elsewhere, as generated code

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define BLOCK ((uintptr_t)2 << 20)

enum { BLOCKS = 16, PAGE = 4096 };

// Every 64 bytes hold a function that does nothing.
__asm__(".text\n"
        ".balign 64\n"
        ".type much_text, %function\n"
        "much_text:\n"
#ifdef __aarch64__
        ".fill 8 << 20, 4, 0xd65f03c0\n"
#else
        ".fill 8 << 20, 4, 0xc3c3c3c3\n"
#endif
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
        text = mmap(NULL, BLOCKS * BLOCK, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(text, much_text, BLOCKS * BLOCK);
        __builtin___clear_cache(text, text + BLOCKS * BLOCK);
    }
    text += -(uintptr_t)text % BLOCK;
    if (has_option(argv, "--advise"))
        madvise(text, (BLOCKS - 1) * BLOCK, MADV_HUGEPAGE);
    for (size_t i = 0; i < 3; i++)
        printf("%p\n", (void *)(text + hot[i] * BLOCK));
    fflush(stdout);

    uint64_t pages = has_option(argv, "--small") ? 2 : BLOCK / PAGE, state = 1;
    for (clock_t end = clock() + (clock_t)(strtod(argv[argc - 1], NULL) * CLOCKS_PER_SEC); clock() < end;) {
        for (int i = 0; i < 100000; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            uint64_t page = (state >> 40) % pages;
            char *function = text + hot[(state >> 32) % 3] * BLOCK + page * PAGE + page % 64 * 64;
            ((void (*)(void))(uintptr_t)function)();
        }
    }
    return 0;
}
