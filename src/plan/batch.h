/* One step: spans of new tokens, and the rows to pick a token from. Prefill, decoding, checking a
 * draft and scoring differ only in how long a span is and how many of its rows are picked from. */
#ifndef ALIGN_PLAN_BATCH_H
#define ALIGN_PLAN_BATCH_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PAGE_TOKENS = 16
};

#define PAGE_NONE (-1)
#define STATE_NONE (-1)

/* Consecutive tokens of one sequence; spans take the batch's rows in order. Position p lives in
 * slot p % PAGE_TOKENS of entry p / PAGE_TOKENS of a page table. A span may read full pages that
 * another span of the same step writes, so a layer stores all its rows before it attends. */
struct span {
    int32_t first_row, n_rows;
    int32_t position;     /* of the first row */
    const int32_t *pages; /* for the layers without a window; covers position + n_rows */

    /* The same for the layers with a window, whose pages come from a pool of their own; NULL if
     * there are none. Entries before page_first_seen(position, the widest window) are PAGE_NONE
     * or another sequence's, and their pages must not be read, even to be masked. */
    const int32_t *window_pages;

    /* Recurrent layers start from slot state_in, or from zeros for STATE_NONE, and leave in slot
     * state_out the state after n_settled rows, 1 <= n_settled <= n_rows. Later rows are a draft,
     * which leaves no trace. The two slots may be one. No other span of the step touches
     * state_out, but several may read one state_in. */
    int32_t state_in, state_out, n_settled;

    uint64_t overlay; /* the id of one that is attached, or 0 */
};

/* The first entry of a page table that has a key which POSITION sees through WINDOW, 0 for none. */
static inline int page_first_seen(int position, int window)
{
    return window > 0 && position >= window ? (position - window + 1) / PAGE_TOKENS : 0;
}

/* As kernels/sample.h applies it. */
struct sampling {
    float temperature; /* 0 is greedy */
    int32_t top_k;     /* 0 is off */
    float top_p;       /* 1 is off */
    float min_p;       /* 0 is off */
    float repetition_penalty, presence_penalty, frequency_penalty;
    uint64_t seed, index; /* with `sample`, the arguments of noise_stream_of */
    uint32_t sample;
    float top_n_sigma, tail_free, typical_p; /* 0 is off */
    int32_t mirostat;                        /* its version, or 0, as it must be when greedy */
    float mirostat_tau, mirostat_eta;
};

#define SAMPLING_GREEDY ((struct sampling){.top_p = 1, .repetition_penalty = 1})

static inline bool sampling_has_penalties(const struct sampling *sampling)
{
    return sampling->repetition_penalty != 1 || sampling->presence_penalty != 0 ||
           sampling->frequency_penalty != 0;
}

struct logit_bias {
    int32_t id;
    float bias;
};

#define ADJUSTMENT_BAN (-1)
#define ADJUSTMENT_UNSEEN (-2) /* only biased */

/* An id to bias and penalize, with its count in the output, or to ban. No id is listed twice, and
 * at least one id stays unbanned. */
struct adjustment {
    int32_t id, n_output;
    float bias;
};

#define TARGET_PICKED (-1)

struct pick {
    int32_t row; /* ascending over the picks */
    struct sampling sampling;
    uint32_t step;                           /* tokens generated so far */
    int32_t first_adjustment, n_adjustments; /* in the batch's list */
    const uint32_t *mask; /* NULL, or the batch's mask_words; an id whose bit is 0 is banned */
    float mu;             /* mirostat's state */
    bool follows;         /* or it takes that from the result of the pick before it */
    bool want_logprob;
    bool processed_logprobs; /* `logprob` and `top` after adjustments, temperature and filters */
    int32_t target;          /* the id whose log-probability is wanted, or TARGET_PICKED */
    int32_t n_top;           /* at most the width of the logits; needs want_logprob */
    float *logits; /* NULL, or room for the raw row, filled once the step has been waited for */
};

/* A token that is not known yet: the one that pick I of the step submitted just before picks.
 * Only a backend that runs two steps at once meets these. An invalid pick counts as id 0. */
#define TOKEN_FROM_PICK(i) (-1 - (i))

struct batch {
    int n_rows, n_spans, n_picks, n_adjustments; /* a step has a row, but may have no pick */
    const int32_t *tokens;                       /* [n_rows] */
    const struct span *spans;
    const struct pick *picks;
    const struct adjustment *adjustments;
    bool no_graph;  /* launch each kernel, where the backend would replay a recording */
    int mask_words; /* id i is bit i % 32 of word i / 32 */

    /* Hidden states, [n_rows][width], or NULL: for the OP_ENTER of an MTP head, and from the
     * OP_LEAVE of a whole plan. The second is filled once the step has been waited for. */
    const float *entering;
    float *leaving;
};

struct top_logprob {
    int32_t id;
    float logprob;
};

#define TOKEN_INVALID (-1)

struct pick_result {
    int32_t token;                 /* TOKEN_INVALID if the logits were not finite */
    float logprob;                 /* if wanted */
    const struct top_logprob *top; /* [n_top] */
    float mu;                      /* mirostat's state after this token */
};

#endif
