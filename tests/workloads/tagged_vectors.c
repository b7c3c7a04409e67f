// On arm64 with SVE: uses a vector length of its own, and a tagged pointer for three accesses in
// turn. Prints their addresses.
#include <stdint.h>
#include <stdio.h>
#include <sys/prctl.h>

int main(void)
{
#ifdef __aarch64__
    enum {
        VECTOR = 16
    };
    static _Alignas(4096) char memory[8192];
    if ((prctl(PR_SVE_SET_VL, VECTOR, 0, 0, 0) & PR_SVE_VL_LEN_MASK) != VECTOR)
        return 1;
    printf("vector %p\natomic %p\nzero %p\n", memory + 7 * VECTOR, memory, memory + 4096);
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
