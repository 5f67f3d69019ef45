/* One run of the gates, from its options to its rows and records. */
#ifndef ALIGN_VERIFY_VERIFICATION_H
#define ALIGN_VERIFY_VERIFICATION_H

#include "job/params.h"
#include "prompt/request.h"
#include "runtime/runtime.h"
#include "stream/output.h"
#include "verify/gate.h"

/* What the gates and replay have in common. Notes go to the guard options' on_note. */
struct verify_context {
    struct runtime_options runtime;
    struct request_options request;
    struct output *output;
    void (*on_problem)(const char *message);
};

struct verification_options {
    bool chosen[N_GATES];
    bool record, strict_special_tokens;
    const char *reference; /* or NULL */
    struct reference_limits limits;
    struct params flags; /* of the job that the gates stand for */
};

/* Returns the exit status 0, 1 for a gate that failed or 2 for a bad prompt; or -1. */
int verification_run(const struct verify_context *context,
                     const struct verification_options *options, struct error *err);

#endif
