// On arm64 with SVE: uses a tagged pointer for three accesses in turn. Prints their addresses.
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>

int main(void)
{
#ifdef __aarch64__
    static _Alignas(4096) char memory[8192];
    int setting = prctl(PR_SVE_GET_VL, 0, 0, 0, 0);
    if (setting < 0)
        return 1;
    printf("vector %p\natomic %p\nzero %p\n", memory + 7 * (setting & PR_SVE_VL_LEN_MASK), memory,
           memory + 4096);
    uint64_t tagged = (uintptr_t)memory | UINT64_C(0x5a) << 56, count = 10000000;
    __asm__ volatile(".arch armv8.2-a+sve\n"
                     "ptrue p0.b\n"
                     "0: ld1b z0.b, p0/z, [%1, 7, mul vl]\n"
                     "stadd %0, [%1]\n"
                     "dc zva, %2\n"
                     "subs %0, %0, 1\n"
                     "b.ne 0b"
                     : "+r"(count)
                     : "r"(tagged), "r"(tagged + 4096)
                     : "v0", "cc", "memory");
    return 0;
#else
    fputs("needs arm64\n", stderr);
    return 2;
#endif
}
