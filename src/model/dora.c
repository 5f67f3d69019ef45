#include "model/dora.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/host.h"
#include "model/crew.h"

enum {
    LANES = 16,
    TASK_ROWS = 64
};

struct norming {
    struct matrix_part weight, up;
    size_t n_in, rank;
    float *down;  /* [rank][n_in], and LANES more */
    float *gains; /* the magnitudes, at first */
};

static int read_floats(float *out, struct matrix_part part, size_t n_in, size_t first,
                       size_t n_rows, struct error *err)
{
    struct matrix matrix = matrix_of((int)n_in, &part, 1);

    matrix.dtype = DTYPE_F32;
    return matrix_read(out, &matrix, (int)first, (int)n_rows, err);
}

/* Reads up to LANES values past the ends of rows, so that the inner loop has a fixed length. */
static float adapted_norm(const struct norming *norming, const float *weights, const float *up)
{
    double sum = 0;

    for (size_t k = 0; k < norming->n_in; k += LANES) {
        float adapted[LANES];

        memcpy(adapted, weights + k, sizeof adapted);
        for (size_t j = 0; j < norming->rank; j++) {
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                adapted[i] += up[j] * norming->down[j * norming->n_in + k + i];
        }
        for (size_t i = 0; i < size_min(LANES, norming->n_in - k); i++)
            sum += (double)adapted[i] * adapted[i];
    }
    return (float)sqrt(sum);
}

static int norm_rows(void *job, size_t task, struct error *err)
{
    const struct norming *norming = job;
    size_t first = task * TASK_ROWS;
    size_t n_rows = size_min(TASK_ROWS, (size_t)norming->weight.n_out - first);
    float *weights = xcalloc(n_rows * norming->n_in + LANES, sizeof *weights);
    float *up = xcalloc(n_rows * norming->rank, sizeof *up);
    bool failed = read_floats(weights, norming->weight, norming->n_in, first, n_rows, err) < 0 ||
                  read_floats(up, norming->up, norming->rank, first, n_rows, err) < 0;

    for (size_t i = 0; i < n_rows && !failed; i++)
        norming->gains[first + i] /=
            adapted_norm(norming, weights + i * norming->n_in, up + i * norming->rank);
    free(weights);
    free(up);
    return failed ? -1 : 0;
}

int dora_gains(float *out, struct matrix_part weight, int n_in, const struct lora *lora,
               struct error *err)
{
    size_t n_out = (size_t)weight.n_out;

    if (!lora->has_magnitude) {
        for (size_t i = 0; i < n_out; i++)
            out[i] = 1;
        return 0;
    }

    struct norming norming = {weight, lora->up, (size_t)n_in, (size_t)lora->rank, .gains = out};

    norming.down = xcalloc(norming.rank * norming.n_in + LANES, sizeof(float));

    bool failed =
        read_floats(out, lora->magnitude, 1, 0, n_out, err) < 0 ||
        read_floats(norming.down, lora->down, norming.n_in, 0, norming.rank, err) < 0 ||
        crew_run(norm_rows, &norming, size_ceil_div(n_out, TASK_ROWS), host_n_cpus(), err) < 0;

    free(norming.down);
    return failed ? -1 : 0;
}
