// What a pipeline keeps while it runs, and frees at its end.
#include "pagesnoop/pipeline/pipeline.h"
#include "support/check.h"

static void shrinking_keeps_the_records_that_wait(void **state)
{
    struct sink sink = {0};
    struct publisher publisher = {.sink = &sink, .closed = true};
    struct header header = {0};
    struct inspector inspector = {0};
    struct pipeline *pipeline = pipeline_create(&(struct pipeline_options){
        .publisher = &publisher, .header = &header, .inspector = &inspector});
    pipeline_add_event(pipeline, &(struct pipeline_event){0});
    struct perf_event_header record = {.type = PERF_RECORD_SWITCH, .size = sizeof(record)};
    assert_null(pipeline_push(pipeline, &record, sizeof(record)));
    size_t queued = pipeline_queued(pipeline);
    assert_true(queued > 0);
    pipeline_shrink(pipeline);
    assert_int_equal(pipeline_queued(pipeline), queued);
    pipeline_destroy(pipeline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shrinking_keeps_the_records_that_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
