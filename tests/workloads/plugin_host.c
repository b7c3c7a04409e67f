// Loads libraries that were built from globals.c one after another, runs each and unloads it, so
// that the next takes its addresses, as does a block from malloc in the end.
//
//   plugin_host SECONDS LIBRARY...
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        int (*run)(int, char **) = library ? dlsym(library, "run_globals") : NULL;
        if (!run) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        run(2, argv);
        dlclose(library);
    }
    // This lands where the last library's .bss was.
    volatile char *reused = malloc(8 << 20);
    for (size_t i = 0; reused && i < 8 << 20; i += 4096)
        reused[i] = 1;
    return 0;
}
