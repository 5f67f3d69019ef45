/* What the parts of the scalar reference share. */
#ifndef ALIGN_TESTS_UNIT_SCALAR_RUN_H
#define ALIGN_TESTS_UNIT_SCALAR_RUN_H

#include <stdlib.h>

#include "base/alloc.h"
#include "kernels/math.h"
#include "plan/backend.h"

struct run {
    const struct plan *plan;
    const struct backend_options *options;
    const int32_t *tokens;
    int n;
    float **buffers; /* [buffer][row][width] */
    float *
        *caches; /* [cache][token][keys | values][kv_head][head_dim + 1]: each ends in its step */
};

static inline int width_of(const struct run *run, int buffer)
{
    return run->plan->buffers[buffer].width;
}

static inline int n_rows_of(const struct run *run, int buffer)
{
    return run->n * run->plan->buffers[buffer].n_slots;
}

static inline float *row_of(const struct run *run, int buffer, int row)
{
    return run->buffers[buffer] + (size_t)row * width_of(run, buffer);
}

static inline const float *vector_of(const struct run *run, int index)
{
    return index == PLAN_NONE ? NULL : run->plan->vectors[index].values;
}

static inline float chain(const float *x, const float *y, size_t y_stride, int n)
{
    float sum = 0;

    for (int i = 0; i < n; i++)
        sum = fmaf(x[i], y[i * y_stride], sum);
    return sum;
}

static inline float lane_sum(const float *x, int n, bool squares)
{
    float lanes[EXACT_LANES] = {0};

    for (int i = 0; i < n; i++) {
        float *lane = &lanes[i % EXACT_LANES];

        *lane = squares ? fmaf(x[i], x[i], *lane) : *lane + x[i];
    }
    return exact_fold_lanes(lanes);
}

static inline void scale_by_norm(float *x, const float *weight, int n, float epsilon)
{
    float factor = exact_norm_factor(lane_sum(x, n, true), n, epsilon);

    for (int i = 0; i < n; i++)
        x[i] = x[i] * factor * weight[i];
}

/* Each of these runs over all the rows. */
void scalar_multiply(const struct run *run, const struct op *op);
void scalar_recur(const struct run *run, const struct op *op);

/* And each of these over one row of `out`, or of `in` if there is none. */
void scalar_embed(const struct run *run, const struct op *op, int row);
void scalar_route(const struct run *run, const struct op *op, int row);
void scalar_combine(const struct run *run, const struct op *op, int row);
void scalar_store(const struct run *run, const struct op *op, int row);
void scalar_attend(const struct run *run, const struct op *op, int row);
void scalar_convolve(const struct run *run, const struct op *op, int row);

#endif
