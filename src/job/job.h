/* A job: all that decides the rows besides the records, and the receipt that says so. */
#ifndef ALIGN_JOB_JOB_H
#define ALIGN_JOB_JOB_H

#include "job/constraint.h"
#include "runtime/runtime.h"

/* Start one as `= {0}`. */
struct job {
    const struct runtime *runtime;
    struct params params; /* the defaults, the generation config if asked for, and the flags */
    int n_top;            /* the K of --logprobs, or the whole vocabulary if that is less */
    int32_t bos;          /* or TOKEN_NONE */
    struct constraints *constraints;

    struct arena arena;
    char digest[DIGEST_HEX_SIZE]; /* set by job_receipt */
};

/* Needs an open runtime, loaded or not. It and the lists of FLAGS must outlive the job. */
int job_init(struct job *job, const struct params *flags, const struct runtime *runtime,
             struct error *err);
void job_release(struct job *job);

static inline const struct model *job_model(const struct job *job)
{
    return job->runtime->models[0];
}

static inline bool job_generates(const struct job *job)
{
    return job->params.mode == REQUEST_GENERATE;
}

/* The flags that would give RECEIPT's job again. Lists go into ARENA. */
int job_read_flags(struct params *out, struct arena *arena, const struct receipt *receipt,
                   struct error *err);

/* Lays the checkpoint's generation config over PARAMS. Fails with status 65. */
int job_apply_generation_config(struct params *params, struct arena *arena, const struct job *job,
                                struct error *err);

/* Fails with STATUS unless PARAMS stay inside the model's context and vocabulary. */
int job_check_params(const struct params *params, const struct job *job, int status,
                     struct error *err);

/* Needs a loaded or previewed runtime. The receipt's strings last as long as the job. */
void job_receipt(struct receipt *out, struct job *job, struct sharding shard);

#endif
