#include "cpu/weights.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/alloc.h"

enum {
    TASK_BYTES = 4 << 20, /* of a task, so that threads seldom fault on the same huge page */
};

/* Some strips of one expert of a matrix. */
struct piece {
    int matrix, expert, first_strip, n_strips;
};

struct loading {
    const struct plan *plan;
    const struct weights *weights;
    struct piece *pieces;
    atomic_bool *failed;
    struct error *err; /* written by the first task that fails */
};

static int load_piece(const struct loading *loading, const struct piece *piece, struct error *err)
{
    return strips_fill(&loading->weights->matrices[piece->matrix],
                       &loading->plan->matrices[piece->matrix], loading->weights->kernels,
                       piece->expert, piece->first_strip, piece->n_strips, err);
}

static void load_task(const void *job, int task, int thread)
{
    const struct loading *loading = job;
    struct error err;

    (void)thread;
    if (atomic_load(loading->failed) || load_piece(loading, &loading->pieces[task], &err) == 0)
        return;
    if (!atomic_exchange(loading->failed, true) && loading->err)
        *loading->err = err;
}

/* Returns their count. */
static int list_pieces(struct piece **out, const struct weights *weights)
{
    size_t capacity = 0;
    int n = 0;

    for (int i = 0; i < weights->n_matrices; i++) {
        const struct packed *packed = &weights->matrices[i];
        int step =
            (int)size_round_up(size_ceil_div(TASK_BYTES, packed->strip_bytes), packed_unit(packed));

        for (int expert = 0; expert < packed->n_experts; expert++) {
            for (int first = 0; first < packed->n_strips; first += step) {
                ARRAY_GROW(*out, capacity, n + 1);
                (*out)[n++] =
                    (struct piece){i, expert, first, (int)size_min(step, packed->n_strips - first)};
            }
        }
    }
    return n;
}

static size_t bytes_of(const struct packed *packed)
{
    return size_round_up(packed_index(packed, packed->n_experts, 0) * packed->strip_bytes,
                         LINE_BYTES);
}

/* Any thread may meet any part of an expert, so those stay interleaved. */
static int place_matrices(struct weights *weights, const struct placement *placement,
                          struct error *err)
{
    size_t n_bytes = POOL_WARM_BYTES;

    for (int i = 0; i < weights->n_matrices; i++)
        n_bytes += bytes_of(&weights->matrices[i]);
    if (region_open(&weights->region, n_bytes, "the weights", err) < 0)
        return -1;

    char *next = weights->region.bytes;

    placement_interleave(placement, next, n_bytes);
    for (int i = 0; i < weights->n_matrices; i++) {
        if (weights->matrices[i].n_experts == 1)
            placement_share_out(placement, next, bytes_of(&weights->matrices[i]));
        weights->matrices[i].strips = next;
        next += bytes_of(&weights->matrices[i]);
    }
    return 0;
}

static void copy_vectors(struct weights *weights, const struct plan *plan)
{
    weights->n_vectors = plan->n_vectors;
    weights->vectors = xcalloc(plan->n_vectors, sizeof *weights->vectors);
    for (int i = 0; i < plan->n_vectors; i++) {
        size_t n = plan->vectors[i].n;

        weights->vectors[i] =
            xaligned_calloc(LINE_BYTES, n + weights->kernels->strip_outputs, sizeof(float));
        memcpy(weights->vectors[i], plan->vectors[i].values, n * sizeof(float));
    }
}

int weights_load(struct weights *out, const struct plan *plan, const struct cpu_kernels *kernels,
                 const struct backend_options *options, const struct matrix_use *uses,
                 struct pool *pool, struct error *err)
{
    atomic_bool failed = false;
    struct loading loading = {plan, out, NULL, &failed, err};

    out->kernels = kernels;
    copy_vectors(out, plan);
    out->n_matrices = plan->n_matrices;
    out->matrices = xcalloc(plan->n_matrices, sizeof *out->matrices);
    for (int i = 0; i < plan->n_matrices; i++)
        out->matrices[i] =
            strips_lay_out(&plan->matrices[i], uses[i], kernels->strip_outputs, options);
    if (place_matrices(out, pool_placement(pool), err) < 0)
        return -1;

    int n_pieces = list_pieces(&loading.pieces, out);

    pool_run(pool, n_pieces, load_task, &loading);
    free(loading.pieces);
    return failed ? -1 : 0;
}

void weights_release(struct weights *weights)
{
    for (int i = 0; i < weights->n_vectors; i++)
        free(weights->vectors[i]);
    for (int i = 0; i < weights->n_matrices; i++)
        free(weights->matrices[i].ranges);
    free(weights->vectors);
    free(weights->matrices);
    region_close(&weights->region);
}
