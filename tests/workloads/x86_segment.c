// Spends its time on accesses through gs, whose base no sample holds, until it is killed.
static volatile unsigned long counter;

int main(void)
{
    for (;;)
        __asm__ volatile("lock incq %%gs:(%0)" : : "r"(&counter) : "memory");
}
