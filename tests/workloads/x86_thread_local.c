// Spends its time on accesses through fs, whose addresses no sample holds, until it is killed.
static _Thread_local volatile unsigned long counter;

int main(void)
{
    for (;;)
        __asm__ volatile("lock incq %0" : "+m"(counter));
}
