/* Rotary positions: what a config asks for, and the frequencies that follow from it. */
#ifndef ALIGN_MODEL_ROPE_H
#define ALIGN_MODEL_ROPE_H

#include <stdbool.h>

enum rope_kind {
    ROPE_DEFAULT,
    ROPE_LINEAR,
    ROPE_LLAMA3,
    ROPE_YARN,
    ROPE_DYNAMIC, /* the default within the trained context, which is all that we run */
    ROPE_PROPORTIONAL,
    ROPE_LONG,
};

enum {
    ROPE_MAX_PAIRS = 512
};

struct rope {
    enum rope_kind kind;
    int n_rotary; /* of a head's dimensions; even, and 0 for none */
    double theta, factor;
    double original_context; /* llama3, yarn and longrope */

    /* llama3 and yarn: a pair that turns fewer than slow_turns times over the original context is
     * slowed by `factor`, one that turns more than fast_turns times is kept, and the others are
     * blended. */
    double slow_turns, fast_turns;

    bool truncate; /* yarn: the blend starts and ends at whole pairs */
    double scale;  /* of cosine and sine */
    double share;  /* proportional: of the pairs, those that turn at all */

    /* longrope: each pair is slowed by one of its factors, as `is_long` says. */
    float short_factors[ROPE_MAX_PAIRS], long_factors[ROPE_MAX_PAIRS];
    bool is_long;
};

/* Fills OUT[n_rotary / 2], rounding to float at each step where transformers does. The bits are
 * the same on every host: nothing here calls a libm function that may round otherwise. */
void rope_frequencies(float *out, const struct rope *rope);

/* 1 + STRENGTH ln(FACTOR) / 10, from which yarn makes its `scale`; 1 for a FACTOR up to 1. */
double rope_yarn_scale(double factor, double strength);

/* The `scale` of longrope; 1 for a FACTOR up to 1. */
double rope_long_scale(double factor, double original_context);

#endif
