// Records the known workload as `record -p` would, and compares the samples with the truth.
#include "cli/doctor/checks.h"
#include "cli/doctor/workload.h"
#include "pagesnoop/base/units.h"
#include "pagesnoop/capture/capture.h"

#include <math.h>

enum {
    FEWEST_SAMPLES = 200,
    STRAY_FAULTS = 4, // the workload's count includes a few on its own code and stack
};

struct buffer_counts {
    uint64_t samples, stores;
    uint64_t by_shift[64];
    double weight;
};

struct selftest_counts {
    struct sink sink;
    struct workload_buffer buffers[WORKLOAD_BUFFERS]; // only where they lie
    struct buffer_counts seen[WORKLOAD_BUFFERS];
};

static struct error *ignore_fact(struct sink *sink, enum fact_kind kind, const void *fact)
{
    (void)sink, (void)kind, (void)fact;
    return NULL;
}

static struct error *count_samples(struct sink *sink, const struct batch *batch)
{
    struct selftest_counts *counts = CONTAINER_OF(sink, struct selftest_counts, sink);
    for (size_t i = 0; i < batch->count; i++) {
        struct sample sample = batch_sample(batch, i);
        for (size_t r = 0; !sample.cause && r < WORKLOAD_BUFFERS; r++) {
            if (sample.address - counts->buffers[r].start >= counts->buffers[r].size)
                continue;
            struct buffer_counts *seen = &counts->seen[r];
            seen->samples++;
            seen->stores += sample.op == OP_STORE;
            seen->weight += (double)sample.period;
            seen->by_shift[sample.page_shift % ARRAY_SIZE(seen->by_shift)]++;
        }
    }
    return NULL;
}

static struct error *record_job(struct capture *capture, struct workload *workload,
                                struct selftest_counts *counts)
{
    int command_errno = 0;
    struct capture_result result;
    TRY(capture_begin(capture, &command_errno));
    TRY(capture_stream(capture, &counts->sink));
    struct error *error = workload_run(workload);
    return error_first(error, capture_finish(capture, &result));
}

static struct error *sample_workload(const struct source *source, struct workload *workload,
                                     struct selftest_counts *counts)
{
    *counts = (struct selftest_counts){
        .sink = {.columns = SAMPLE_BIT(SAMPLE_ADDRESS) | SAMPLE_BIT(SAMPLE_CAUSE) |
                            SAMPLE_BIT(SAMPLE_OP) | SAMPLE_BIT(SAMPLE_PERIOD) |
                            SAMPLE_BIT(SAMPLE_PAGE_SHIFT),
                 .fact = ignore_fact,
                 .samples = count_samples}};
    for (size_t i = 0; i < WORKLOAD_BUFFERS; i++)
        counts->buffers[i] = workload->buffers[i];
    struct capture_options options = {.sampling.source = source};
    // On a busy machine the timer would go over to bursts, which are too few for so short a job.
    if (source->meaning == MEANING_CPU_TIME)
        options.sampling.frequency = TIMER_FREQUENCY;
    VECTOR_PUSH(&options.target.pids, workload->pid);
    struct capture *capture = NULL;
    struct error *error = capture_create(&options, &capture);
    if (!error) {
        error = record_job(capture, workload, counts);
        capture_destroy(capture);
    }
    VECTOR_FREE(&options.target.pids);
    return error;
}

struct judgement {
    bool passed;
    const char *text;
};

static struct judgement judge_faults(struct table *table, const struct workload_buffer *buffer,
                                     const struct buffer_counts *seen)
{
    uint64_t slack = buffer->faults / 100 + STRAY_FAULTS;
    return (struct judgement){
        seen->samples <= buffer->faults && seen->samples + slack >= buffer->faults,
        table_printf(table, "%s faults, expected %s", format_count(seen->samples).text,
                     format_count(buffer->faults).text)};
}

// The timer's shares are of time; the hardware's are of accesses.
static struct judgement judge_share(struct table *table, const struct workload *workload,
                                    const struct selftest_counts *counts, size_t index,
                                    bool by_time)
{
    double truths[WORKLOAD_BUFFERS];
    double all_truth = 0;
    double all_weight = 0;
    uint64_t samples = 0;
    for (size_t i = 0; i < WORKLOAD_BUFFERS; i++) {
        truths[i] = (double)(by_time ? workload->buffers[i].cpu_time : workload->buffers[i].reads);
        all_truth += truths[i];
        all_weight += counts->seen[i].weight;
        samples += counts->seen[i].samples;
    }
    if (samples < FEWEST_SAMPLES)
        return (struct judgement){false, table_printf(table, "only %s samples had its addresses",
                                                      format_count(samples).text)};
    const struct buffer_counts *seen = &counts->seen[index];
    if (seen->stores > seen->samples / 20)
        return (struct judgement){false, "its loads were reported as stores"};
    double expected = truths[index] / all_truth;
    double share = seen->weight / all_weight;
    // The timer ticks evenly through long turns. Hardware picks at random: four standard errors.
    double tolerance =
        by_time ? 0.03 : 0.02 + 4 * sqrt(expected * (1 - expected) / (double)samples);
    return (struct judgement){
        fabs(share - expected) <= tolerance,
        table_printf(table, "%.1f%% of %s samples, expected %.1f%% within %.1f", 100 * share,
                     format_count(samples).text, 100 * expected, 100 * tolerance)};
}

static struct judgement judge_page_size(struct table *table, const struct workload_buffer *buffer,
                                        const struct buffer_counts *seen)
{
    if (!buffer->page_size || !seen->samples)
        return (struct judgement){true, "page size not checked"};
    uint64_t right = seen->by_shift[log2_u64(buffer->page_size)];
    uint64_t unknown = seen->by_shift[0];
    struct short_text size = format_size(buffer->page_size);
    if (right + unknown == seen->samples && unknown <= seen->samples / 10)
        return (struct judgement){true, table_printf(table, "%s pages, as expected", size.text)};
    return (struct judgement){
        false, table_printf(table, "expected %s pages, but %s samples had another size and %s none",
                            size.text, format_count(seen->samples - right - unknown).text,
                            format_count(unknown).text)};
}

static bool judge_buffer(struct table *table, const struct source *source,
                         const struct workload *workload, const struct selftest_counts *counts,
                         size_t index)
{
    const struct workload_buffer *buffer = &workload->buffers[index];
    struct judgement amount =
        source->meaning == MEANING_FAULT
            ? judge_faults(table, buffer, &counts->seen[index])
            : judge_share(table, workload, counts, index, source->meaning == MEANING_CPU_TIME);
    struct judgement size = judge_page_size(table, buffer, &counts->seen[index]);
    bool passed = amount.passed && size.passed;
    doctor_add(table, table_printf(table, "selftest/%s/%s", source->name, buffer->name),
               passed ? FINDING_PASSED : FINDING_FAILED,
               table_printf(table, "%s; %s", amount.text, size.text), NULL);
    return passed;
}

bool doctor_selftest(struct table *table, const struct source *source)
{
    struct workload workload;
    struct selftest_counts counts;
    AUTO_ERROR struct error *error = workload_init(
        &workload, source->meaning == MEANING_FAULT ? JOB_FIRST_TOUCHES : JOB_RANDOM_READS);
    if (!error)
        error = sample_workload(source, &workload, &counts);
    workload_deinit(&workload);
    if (error) {
        doctor_add(table, table_printf(table, "selftest/%s", source->name), FINDING_FAILED,
                   error->message, error->hint);
        return false;
    }
    bool passed = true;
    for (size_t i = 0; i < WORKLOAD_BUFFERS; i++)
        passed &= judge_buffer(table, source, &workload, &counts, i);
    return passed;
}
