// The order in which a publisher's sink hears of samples and retirements.
#include "support/check.h"

#include "pagesnoop/model/publisher.h"

struct witness {
    struct sink sink;
    uint64_t samples, retired, samples_at_retirement;
};

static struct error *count_samples(struct sink *sink, const struct batch *batch)
{
    CONTAINER_OF(sink, struct witness, sink)->samples += batch->count;
    return NULL;
}

static struct error *note_retirement(struct sink *sink, enum fact_kind kind, const void *fact)
{
    struct witness *witness = CONTAINER_OF(sink, struct witness, sink);
    assert_int_equal(kind, FACT_RETIREMENT);
    witness->retired = ((const struct retirement *)fact)->id;
    witness->samples_at_retirement = witness->samples;
    return NULL;
}

static void an_id_outlasts_the_samples_that_are_held_back(void **state)
{
    struct witness witness = {
        .sink = {.retirements = true, .fact = note_retirement, .samples = count_samples}};
    struct publisher publisher;
    publisher_init(&publisher, &witness.sink);
    publisher.held_back = 2;
    publish_retirement(&publisher, FACT_CGROUP, 7);
    while (publisher.held_back) {
        publish_advance(&publisher, 0);
        assert_int_equal(witness.retired, 0);
        publish_sample(&publisher, &(struct sample){.event = 1, .cgroup = 7});
        publisher.held_back--;
    }
    publish_advance(&publisher, 0);
    assert_int_equal(witness.retired, 7);
    assert_int_equal(witness.samples_at_retirement, 2);
    publisher_deinit(&publisher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_outlasts_the_samples_that_are_held_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
