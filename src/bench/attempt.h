/* One timed pass of a work through a new engine, whose cache is empty.
 *
 * A sequence's clock starts when a slot is free for it, as if each slot had a client that sends its
 * next prompt on getting an answer. So its times do not grow with the length of the input. */
#ifndef ALIGN_BENCH_ATTEMPT_H
#define ALIGN_BENCH_ATTEMPT_H

#include "bench/work.h"

/* A step is prefill if any sequence in it has had no token yet, and decode otherwise. */
enum phase_kind {
    PHASE_PREFILL,
    PHASE_DECODE,
    N_PHASES
};

struct phase {
    double seconds;
    double flops, bytes; /* that the steps need, draft models aside */
    uint64_t n_steps, n_rows, n_tokens;
    double op_seconds[N_OP_KINDS];
};

/* One sample or continuation. Times are seconds from the attempt's start. */
struct attempt_sequence {
    const struct checked_request *checked;
    int64_t sample;
    double start, first_token, end;
    size_t n_tokens;
    struct buffer row; /* as align-generate writes it */
    struct buffer text;
    char *message; /* if the row is an error row */
};

struct attempt {
    double seconds;
    struct phase phases[N_PHASES];
    struct engine_stats stats;
    struct attempt_sequence *sequences; /* in input order */
    size_t n_sequences;
    double *step_seconds; /* of the decode steps */
    size_t n_steps, step_capacity;
};

/* Runs the first N_SEQUENCES results of WORK, on the loaded runtime of its job. Release *OUT
 * after a failure too. */
int attempt_run(struct attempt *out, const struct work *work, size_t n_sequences,
                const struct engine_config *config, struct error *err);

/* The first sequence that both have and whose rows differ, or NULL. */
const struct attempt_sequence *attempt_difference(const struct attempt *attempt,
                                                  const struct attempt *other);

void attempt_release(struct attempt *attempt);

#endif
