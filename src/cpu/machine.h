/* What the parts of the CPU backend share, and the operations that they add. */
#ifndef ALIGN_CPU_MACHINE_H
#define ALIGN_CPU_MACHINE_H

#include "base/alloc.h"
#include "cpu/cache.h"
#include "cpu/weights.h"
#include "plan/backend.h"

/* Padded rows of activations. */
struct rows {
    float *values;
    size_t stride;
    int width, n_slots;
    bool per_pick;
};

/* Where a row of the running step belongs. */
struct place {
    int32_t position;
    const struct span *span;
};

struct machine {
    struct backend backend;
    struct backend_options options;
    const struct cpu_kernels *kernels;
    struct pool *pool;
    int n_threads;

    const struct plan *plan;
    struct backend_limits limits;
    bool *fused; /* [op], as cpu/fuse.h has it; one more, which is false, follows the last */
    struct weights weights;
    struct attached *attached; /* a list of overlays */
    struct page_pool pages[2]; /* without a window, and with */
    struct cache *caches;      /* as in the plan */
    struct region states;      /* [slot], info.state_bytes each */

    /* What follows points into this region. Scratch keeps nothing from one operation to the next,
     * and a thread's own nothing from one task to the next. */
    struct region work;
    struct rows *buffers; /* as in the plan */
    char *shared_scratch, *thread_scratch;
    size_t thread_scratch_bytes;
    struct place *places;        /* [row] */
    int32_t *counting;           /* 0, 1, 2 ..., for each row or pick */
    float **rotations;           /* as in the plan, each [row][n_rotary] */
    struct pick_result *results; /* [pick] */
    struct top_logprob *tops;    /* [pick][max_top] */

    const struct batch *batch; /* while a step runs */
};

/* Sets up the work region, once the plan, the limits and the weights are there. */
int step_prepare(struct machine *machine, struct error *err);

/* Leaves a result for each pick. */
void step_run(struct machine *machine, const struct batch *batch);

/* What an operation needs at the machine's limits, in bytes. */
struct scratch_need {
    size_t shared, thread;
};

/* Each runs one operation over the step's rows, on all threads. */
void run_embed(const struct machine *machine, const struct op *op);
void run_norm(const struct machine *machine, const struct op *op);
void run_activate(const struct machine *machine, const struct op *op);
void run_mix(const struct machine *machine, const struct op *op);
void run_route(const struct machine *machine, const struct op *op);
void run_combine(const struct machine *machine, const struct op *op);
void run_gather(const struct machine *machine, const struct op *op);
void run_store(const struct machine *machine, const struct op *op);
void run_matmul(const struct machine *machine, const struct op *op);
void run_attend(const struct machine *machine, const struct op *op);
void run_attend_reference(const struct machine *machine, const struct op *op);
void run_convolve(const struct machine *machine, const struct op *op);
void run_recur(const struct machine *machine, const struct op *op);
void run_pick(const struct machine *machine, const struct op *op);

struct scratch_need need_of_embed(const struct machine *machine, const struct op *op);
struct scratch_need need_of_matmul(const struct machine *machine, const struct op *op);
struct scratch_need need_of_attend(const struct machine *machine, const struct op *op);
struct scratch_need need_of_convolve(const struct machine *machine, const struct op *op);
struct scratch_need need_of_recur(const struct machine *machine, const struct op *op);
struct scratch_need need_of_route(const struct machine *machine, const struct op *op);
struct scratch_need need_of_pick(const struct machine *machine, const struct op *op);

/* Fills `rotations` from `places`. */
void run_rotations(const struct machine *machine);

/* UP is NULL unless ACTIVATION is gated. OUT may be an input. */
void activate_values(float *out, const float *gate, const float *up, int n,
                     const struct machine *machine, const struct op_activate *activation);

/* Calls FUNCTION for each of N_ROWS rows, on as many threads as rows of WIDTH floats are worth. */
typedef void row_function(const struct machine *machine, const struct op *op, int row, int thread);
void for_each_row(const struct machine *machine, const struct op *op, int n_rows, size_t width,
                  row_function *function);

static inline float *row_of(const struct machine *machine, int buffer, int row)
{
    return machine->buffers[buffer].values + row * machine->buffers[buffer].stride;
}

/* How many rows the running step has in BUFFER. */
static inline int n_rows_in(const struct machine *machine, int buffer)
{
    const struct rows *rows = &machine->buffers[buffer];

    return rows->n_slots * (rows->per_pick ? machine->batch->n_picks : machine->batch->n_rows);
}

static inline size_t max_rows_in(const struct machine *machine, int buffer)
{
    const struct plan_buffer *rows = &machine->plan->buffers[buffer];

    return (size_t)rows->n_slots *
           (rows->per_pick ? machine->limits.max_picks : machine->limits.max_rows);
}

/* Takes whole lines from MEMORY, after the *USED bytes. If that is NULL, it only counts them. */
static inline void *carve(char *memory, size_t *used, size_t count, size_t size)
{
    size_t start = *used;

    *used += size_round_up(count * size, LINE_BYTES);
    return memory ? memory + start : NULL;
}

/* Aligned to a line. */
static inline void *scratch_of(const struct machine *machine, int thread)
{
    return machine->thread_scratch + thread * machine->thread_scratch_bytes;
}

static inline const struct chunk_kernels *chunk_kernels_of(const struct machine *machine,
                                                           const struct cache *cache)
{
    return cache->format.rounded ? machine->kernels->block_attention
                                 : &machine->kernels->attention->chunk;
}

/* Where the gates start in a row of an attention layer's `in`. */
static inline size_t first_gate(const struct op_attention *attention, const struct cache *cache)
{
    return (size_t)(attention->n_heads + (attention->borrows ? 0 : 2 * cache->n_kv_heads)) *
           cache->format.dim;
}

/* The start of part I when N things are cut into N_PARTS that differ by one at most. */
static inline int even_cut(int n, int n_parts, int i)
{
    return (int)((int64_t)n * i / n_parts);
}

#endif
