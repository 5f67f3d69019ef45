/* What the host and the kernels share: layouts in device memory, and how a kernel is launched.
 *
 * Kernel NAME takes one struct of arguments by value. Every pointer in one is a device address,
 * which the host never follows. Arguments and launches depend only on the plan and on a step's
 * bounds; the true counts lie in device memory, so one recording serves every step within them. */
#ifndef ALIGN_KERNELS_CUDA_ARGS_H
#define ALIGN_KERNELS_CUDA_ARGS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __CUDACC__
#define SHARED_FN static __host__ __device__ __forceinline__
#else
#define SHARED_FN static inline
#endif

#define ALL_LANES 0xffffffffU

enum {
    WARP = 32,
    PAGE_SLOTS = 16,          /* PAGE_TOKENS */
    PITCH_STEP = 64,          /* matrices and activations are padded to this many elements */
    HEAD_PITCH_STEP = 8,      /* and a cached head to this many */
    TILE_PAD_BYTES = 16,      /* after a line in shared memory, to spread ldmatrix over all banks */
    MAX_SHARED_BYTES = 101376 /* of one block on sm_86 */
};

SHARED_FN int ceil_div(int n, int step)
{
    return (n + step - 1) / step;
}

SHARED_FN int padded(int n, int step)
{
    return ceil_div(n, step) * step;
}

/* Blocks are one-dimensional and hold whole warps. */
struct launch {
    int blocks[3];
    int threads;
    int shared_bytes; /* dynamic */
};

enum format {
    FORMAT_F32,
    FORMAT_F16,
    FORMAT_BF16,
    FORMAT_BLOCK, /* bf16 that is rounded as kernels/block.h says */
    FORMAT_INT8,
    FORMAT_PACKED,      /* the codes of a quantized checkpoint; see struct gpu_packing */
    FORMAT_PACKED_BLOCK /* of a product's shape only: packed weights and an operand in blocks */
};

/* Of one element, in any format but the packed one. */
SHARED_FN int format_bytes(int format)
{
    if (format == FORMAT_INT8)
        return 1;
    return format == FORMAT_F32 ? 4 : 2;
}

/* A matrix of weights, or activations with a row for each token or pick. The pitch is the width
 * padded to PITCH_STEP. Whatever writes a row leaves zeros in its padding, or leaves the padding
 * alone; weights also have rows of zeros up to a multiple of PITCH_STEP. A plan's buffer is f32,
 * and rows past the step's count hold anything. */
struct gpu_matrix {
    void *values;     /* [row][pitch], aligned to 256 bytes */
    uint16_t *scales; /* int8 only: bf16 [pitch / QUANT_GROUP][height] */
    int32_t format;
    int32_t width, pitch;
    int32_t height; /* rows that exist, a multiple of PITCH_STEP */
};

/* The counts of the running step. */
struct step_counts {
    int32_t n_rows, n_spans, n_picks, n_tiles;
};

/* Where a sequence's two page tables start in the step's list of pages. */
struct step_tables {
    int32_t full, windowed;
};

struct step_row {
    int32_t token; /* an id by the time that the plan's first operation runs */
    int32_t position;
    struct step_tables tables;
    int32_t first_partial, n_partials; /* of attention */
};

/* As struct span. */
struct step_span {
    int32_t first_row, n_rows, position;
    int32_t state_in, state_out, n_settled;
};

/* As struct pick, with its sampling. */
struct step_pick {
    uint64_t seed, index;
    int32_t row;
    float temperature, top_p, min_p;
    float repetition_penalty, presence_penalty, frequency_penalty;
    float top_n_sigma, tail_free, typical_p, mirostat_tau, mirostat_eta, mu;
    int32_t top_k, mirostat, follows;
    uint32_t sample, step;
    int32_t first_adjustment, n_adjustments;
    int32_t mask; /* in words from the step's first adjustment, or -1 for none */
    int32_t want_logprob, processed_logprobs, target;
    int32_t first_top, n_top; /* in the step's list of top entries */
};

/* As struct adjustment. */
struct step_adjustment {
    int32_t id, n_output;
    float bias;
};

enum {
    STEP_BAN = -1
};

/* As struct pick_result. */
struct step_result {
    int32_t id;
    float logprob, mu;
};

/* An id with its log-probability, as in a top list. */
struct step_token {
    int32_t id;
    float logprob;
};

/* One layer's keys and values. Slots that were never stored hold anything; a stored head has zeros
 * from head_dim to head_pitch. */
struct cache {
    void *pages;    /* [page][kv_head][keys, values][PAGE_SLOTS][head_pitch] */
    int32_t format; /* f16 or f32 */
    int32_t n_kv_heads, head_dim, head_pitch;
    int32_t window;    /* 0 for none */
    int32_t has_steps; /* under `block`: a struct page_steps follows each KV head's values */
};

struct page_steps {
    float keys[PAGE_SLOTS], values[PAGE_SLOTS];
};

SHARED_FN int first_visible_key(int position, int window)
{
    return window > 0 && position >= window ? position - window + 1 : 0;
}

/* Looks POSITION up in the step's list of PAGES. It must be one that the step can see. */
SHARED_FN int cache_page(const struct cache *cache, const int32_t *pages, struct step_tables tables,
                         int position)
{
    return pages[(cache->window > 0 ? tables.windowed : tables.full) + position / PAGE_SLOTS];
}

/* In elements. The value lies PAGE_SLOTS * head_pitch after its key. */
SHARED_FN size_t cache_key_offset(const struct cache *cache, int page, int kv_head, int slot)
{
    int head = 2 * PAGE_SLOTS * cache->head_pitch +
               cache->has_steps * (int)(sizeof(struct page_steps) / sizeof(uint16_t));

    return ((size_t)page * cache->n_kv_heads + kv_head) * head + (size_t)slot * cache->head_pitch;
}

SHARED_FN struct page_steps *cache_steps(const struct cache *cache, int page, int kv_head)
{
    return (struct page_steps *)((uint16_t *)cache->pages +
                                 cache_key_offset(cache, page, kv_head, 2 * PAGE_SLOTS));
}

/* The cosine and sine of one pair at one row's position. */
struct rotation {
    float cosine, sine;
};

#endif
