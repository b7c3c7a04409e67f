// Faults 300 pages from one piece of generated code and 100 from another.
//
//   jit MAP RELEASE
//
// It stays until the file RELEASE exists, and only then, like a JVM, lists the code in the file MAP
// (a %d in it stands for the pid) as LazyCompile:*hot app.js:1 and "void Cold.run()".
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// The linker marks where the section begins and ends.
extern const char __start_template[], __stop_template[];

__attribute__((section("template"), used)) static void store(volatile char *byte)
{
    *byte = 1;
}

static char *map_pages(size_t count, int protection)
{
    size_t size = count * (size_t)getpagesize();
    char *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        exit(1);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

static void generate_and_run(char *code, size_t size, size_t pages)
{
    memcpy(code, __start_template, size);
    __builtin___clear_cache(code, code + size);
    char *data = map_pages(pages, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < pages; i++)
        ((void (*)(volatile char *))code)(data + i * (size_t)getpagesize());
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    size_t size = (size_t)(__stop_template - __start_template);
    char *hot = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC), *cold = hot + 1024;
    generate_and_run(hot, size, 300);
    generate_and_run(cold, size, 100);
    alarm(120); // in case the test has gone
    while (access(argv[2], F_OK))
        usleep(10000);

    char path[4096];
    snprintf(path, sizeof(path), argv[1], getpid());
    FILE *map = fopen(path, "w");
    if (!map)
        return 1;
    fprintf(map, "%lx %zx overwritten\n", (unsigned long)hot, size);
    fprintf(map, "%lx %zx LazyCompile:*hot app.js:1\n", (unsigned long)hot, size);
    fprintf(map, "0x%016lx 0x%016zx void Cold.run()\n", (unsigned long)cold, size);
    return fclose(map) != 0;
}
