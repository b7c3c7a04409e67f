// Three kinds of struct, mixed on every page of one heap. usage: mixed_structs SECONDS
// It prints "ready" once they are built, and at the end each chased field's share of the time.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CALLED __attribute__((noinline))

enum {
    COUNT = 1 << 18,
    STEPS = 10000
};

struct order {
    long id;
    char is_paid;
    struct order *next;
    char note[168];
};

typedef struct {
    double balance;
    void *spare[2];
    struct link {
        void *owner;
    } link;
} account;

struct event {
    struct event *later;
    unsigned kind : 3;
    long time;
};

static struct order *orders[COUNT];
static account *accounts[COUNT];
static struct event *events[COUNT];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

CALLED static struct order *chase_orders(struct order *order, int steps)
{
    while (steps--)
        order = order->next;
    return order;
}

CALLED static account *chase_accounts(account *one, int steps)
{
    while (steps--)
        one = one->link.owner;
    return one;
}

CALLED static struct event *chase_events(struct event *event, int steps)
{
    while (steps--)
        event = event->later;
    return event;
}

static void build(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        orders[i] = calloc(1, sizeof(struct order));
        accounts[i] = calloc(1, sizeof(account));
        events[i] = calloc(1, sizeof(struct event));
    }
    // This generator visits every index before it repeats one.
    for (size_t i = 0; i < COUNT; i++) {
        size_t next = (i * 1664525 + 1013904223) % COUNT;
        orders[i]->next = orders[next];
        accounts[i]->link.owner = accounts[next];
        events[i]->later = events[next];
    }
}

int main(int argc, char **argv)
{
    build();
    puts("ready");
    (void)fflush(stdout);
    struct order *volatile order = orders[0];
    account *volatile one = accounts[COUNT / 3];
    struct event *volatile event = events[COUNT / 2];
    double spent[3] = {0}, start = now(), last = start;
    while (last < start + (argc > 1 ? strtod(argv[1], NULL) : 1)) {
        for (int kind = 0; kind < 3; kind++) {
            if (kind == 0)
                order = chase_orders(order, 5 * STEPS);
            else if (kind == 1)
                one = chase_accounts(one, 3 * STEPS);
            else
                event = chase_events(event, 2 * STEPS);
            double before = last;
            last = now();
            spent[kind] += last - before;
        }
    }
    const char *const fields[] = {"order.next", "account.link.owner", "event.later"};
    for (int kind = 0; kind < 3; kind++)
        printf("%s %.2f\n", fields[kind], 100 * spent[kind] / (last - start));
    return 0;
}
