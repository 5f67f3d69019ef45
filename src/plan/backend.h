/* What runs a plan. A backend's own open function makes one; then
 *
 *     load, reserve, reserve_window, { submit, wait }..., close
 *
 * all from one thread. No device pointer crosses these calls. After a failure only close is safe.
 * A process may have several open at once: a model, its draft models, a start-up comparison. */
#ifndef ALIGN_PLAN_BACKEND_H
#define ALIGN_PLAN_BACKEND_H

#include "plan/batch.h"
#include "plan/overlay.h"
#include "plan/plan.h"

enum numerics {
    NUMERICS_EXACT,
    NUMERICS_TENSOR,
    NUMERICS_BLOCK
};

enum {
    BACKEND_MAX_CARDS = 16
};

struct backend_options {
    int device;          /* the GPU's ordinal */
    int n_cards;         /* above 1, those of the pipeline that it is a card of */
    int n_threads;       /* 0 follows the CPU affinity and quota */
    const char *kernels; /* the instruction set by name, or NULL for the best */
    enum numerics numerics;
    enum dtype kv_dtype; /* f16 or f32 */
    bool int8;
    bool reference_attention; /* the plain kernel, which has the same bits under `exact` */
    bool profile;             /* keep op_seconds, at some cost in speed */
};

static inline enum weight_form backend_weight_form(const struct backend_options *options)
{
    if (options->int8)
        return WEIGHTS_INT8;
    return options->numerics == NUMERICS_BLOCK ? WEIGHTS_BLOCK : WEIGHTS_STORED;
}

/* Whether kernels/block.h applies. What it does not apply to is as under `exact`. */
static inline bool backend_rounds_matrix(const struct backend_options *options,
                                         const struct matrix *matrix)
{
    return matrix_form(matrix, backend_weight_form(options)) == WEIGHTS_BLOCK;
}

static inline bool backend_rounds_attention(const struct backend_options *options)
{
    return options->numerics == NUMERICS_BLOCK && options->kv_dtype == DTYPE_F16;
}

/* No batch goes past these. */
struct backend_limits {
    int max_rows, max_spans, max_picks;
    int max_top;       /* of a pick's n_top */
    int max_positions; /* of a sequence */
};

/* What really runs. Set by open, except where it says load. */
struct backend_info {
    char device[128]; /* "cpu", or "cuda:0 (NVIDIA ...)" */
    char kind[128];   /* without the ordinal: what a gate record holds for */
    char kernels[32];
    char numerics[160]; /* "exact-1", "block-1", or "tensor-1" with all that its bits depend on */
    char fallback[112]; /* load: empty, or which slower kernels had to be used, and why */
    const char *attention;
    int n_threads;
    bool host_memory; /* weights and pages take the host's memory, pages only once they are used */
    bool has_graphs;
    int n_cards;         /* load: above 1 for a pipeline, which runs that many steps side by side */
    int max_in_flight;   /* load: the steps that may have been submitted and not waited for */
    int head_step_bytes; /* what a page holds beside the key and value of one token and head */
    int free_rows;       /* load: up to this many rows, a step takes little longer than one row */
    int window;          /* load: the widest of any layer, or 0 if no layer has one */
    size_t page_bytes;   /* load: one page, over the layers without a window, so perhaps 0 */
    size_t window_page_bytes; /* load: the same over the layers with one */
    size_t state_bytes;       /* load: one state slot, over all layers */
    size_t work_bytes;        /* load: activations and scratch at the limits */
};

/* Measured, with all the backend's threads. */
struct backend_ceilings {
    double flops_per_s; /* of the unit that the numerics use for matrix products */
    double bytes_per_s; /* reading memory */
};

struct backend {
    const struct backend_ops *ops;
    struct backend_info info;
    double op_seconds[N_OP_KINDS]; /* summed over the steps, under `profile` */
};

struct backend_ops {
    /* Copies the weights. The plan outlives the backend; its files need not outlive this call. */
    int (*load)(struct backend *backend, const struct plan *plan,
                const struct backend_limits *limits, struct error *err);

    /* The memory that is left for reserve, with a margin taken off. */
    int (*free_bytes)(size_t *out, struct backend *backend, struct error *err);

    /* Makes pages 0 to N_PAGES - 1 and N_STATES state slots, with any content. Called once. */
    int (*reserve)(struct backend *backend, int n_pages, int n_states, struct error *err);

    /* Starts a step; steps run in order. The batch is borrowed only for the call. */
    int (*submit)(struct backend *backend, const struct batch *batch, struct error *err);

    /* Ends the oldest step. *OUT has a result for each pick, until the next submit or wait. */
    int (*wait)(const struct pick_result **out, struct backend *backend, struct error *err);

    /* Takes a second or two. Any time after open, with no step in flight. */
    int (*measure)(struct backend_ceilings *out, struct backend *backend, struct error *err);

    void (*close)(struct backend *backend);

    /* Makes the pages of the layers with a window. Called after reserve, if info.window is set. */
    int (*reserve_window)(struct backend *backend, int n_pages, struct error *err);

    /* Makes it take the rows that enter its plan from BEFORE, a backend of its own kind whose plan
     * they leave. Each step is then submitted to BEFORE first. NULL in one that is not a card. */
    void (*follow)(struct backend *backend, const struct backend *before);

    /* Copies an overlay for the sites of the loaded plan; steps may be in flight. It must last
     * until it is detached, or the backend closed. If memory is short, the backend is left as it
     * was. */
    int (*attach)(struct backend *backend, const struct overlay *overlay, struct error *err);
    void (*detach)(struct backend *backend, const struct overlay *overlay);
};

/* Sets the window, and the bytes of the pages and of a state, as load will. */
static inline void backend_size_cache(struct backend_info *info, const struct plan *plan,
                                      enum dtype kv_dtype)
{
    info->window = plan_window(plan);
    info->page_bytes = PAGE_TOKENS * plan_pool_token_bytes(plan, false, kv_dtype);
    info->window_page_bytes = PAGE_TOKENS * plan_pool_token_bytes(plan, true, kv_dtype);
    for (int i = 0; i < plan->n_caches; i++) {
        size_t *bytes = plan->caches[i].window > 0 ? &info->window_page_bytes : &info->page_bytes;

        *bytes += (size_t)(PAGE_TOKENS * plan->caches[i].n_kv_heads * info->head_step_bytes);
    }
    info->state_bytes = plan_state_bytes(plan);
}

static inline void backend_close(struct backend *backend)
{
    if (backend)
        backend->ops->close(backend);
}

#endif
