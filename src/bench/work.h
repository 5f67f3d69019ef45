/* What a benchmark runs, tokenized and checked once so that no attempt pays for it. */
#ifndef ALIGN_BENCH_WORK_H
#define ALIGN_BENCH_WORK_H

#include "bench/task.h"
#include "job/check.h"

enum work_kind {
    WORK_PROMPTS,
    WORK_TASKS,
    WORK_EXACT, /* random ids */
};

struct work_options {
    enum work_kind kind;
    struct request_options request; /* for tasks, all but its sources */
    bool tasks[N_TASKS];
    int context_length; /* of the tasks that fill one; 0 for the default */
    int prompt_length;  /* of exact work, whose job fixes the number of new tokens */
    int batch;          /* exact prompts, or variants of each task */
};

/* Start one as `= {0}`. */
struct work {
    struct checked_request **requests; /* bad ones too */
    size_t n_requests, capacity;
    size_t n_samples; /* of the good ones */
    struct buffer name;
};

/* JOB must outlive the work. Fails as request_source_next does, and with status 64 for a
 * length that the model has no room for. */
int work_fill(struct work *work, const struct work_options *options, const struct job *job,
              struct error *err);

/* Takes over a hold on CHECKED. */
void work_take(struct work *work, struct checked_request *checked);

/* "prompts", "code,story" or "32 x (128 + 128)". */
const char *work_name(const struct work *work);

void work_release(struct work *work);

#endif
