/* The CPU's kernels, as one table for each instruction set. Every table gives the same bits.
 *
 * Kernels run on one thread, allocate nothing and cannot fail. Strides count elements unless their
 * name says bytes. A row called padded may be read and written up to a multiple of LINE_FLOATS,
 * and its padding holds anything. */
#ifndef ALIGN_KERNELS_CPU_KERNELS_H
#define ALIGN_KERNELS_CPU_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/block.h"
#include "kernels/quant.h"

enum {
    LINE_BYTES = 64,
    LINE_FLOATS = 16,
    BLOCK_SLOTS = 16, /* tokens in a block of keys and values */
    CHUNK_BLOCKS = EXACT_ATTEND_CHUNK / BLOCK_SLOTS,
    MAX_TILE_ROWS = 8,
    CODE_TILE_ROWS = 2,
    MAX_STREAMS = 3,
    PAIR_DEPTH = 2 * QUANT_GROUP,
};

/* A matrix is packed in strips of a set's strip_outputs. Outputs are the vector lanes, so each
 * keeps its own chain over k; and a product reads a strip from end to end, which is what a
 * processor's prefetcher follows best. A strip is a run of slices, of four bytes for each output.
 */
enum strip_format {
    STRIP_F32,   /* a slice for each k */
    STRIP_F16,   /* for each two: [2][output] */
    STRIP_BF16,  /* for each two: [output][2], so that a shift widens one and a mask the other */
    STRIP_INT8,  /* for each PAIR_DEPTH: bf16 scales [output][2], then 16 slices [output][4] */
    STRIP_BLOCK, /* for each two: 16-bit integers [output][2], with their steps in spare bits */

    /* See struct coding. */
    STRIP_E4M3,
    STRIP_E2M1,
    STRIP_U8,
    STRIP_U4,
};

/* A strip of codes is a run of half slices, of 16 bits for each output. Each block of k has a head
 * and then its codes, two or four to a half, the lowest k in the lowest bits. A head is the scales,
 * [output] in their own format, and then any zero points, as f16. */
struct coding {
    enum strip_format format, scales;
    int block; /* a multiple of 4 */
    bool has_zeros;
};

/* A few rows times one strip, over a range of k that starts at a multiple of strip_unit. */
struct tile {
    int n_rows, depth;
    int n_outputs;  /* any later ones of the strip may be left out */
    const char *in; /* floats, or quantized groups */
    size_t in_stride_bytes;
    const int32_t *in_rows, *out_rows; /* [n_rows]: which rows of `in` and `out` they are */
    const char *weights;
    const float *sums; /* the chains so far, or NULL to start them */
    size_t sums_stride;
    float *out;
    size_t out_stride;
    const float *bias; /* or NULL */
    bool accumulate;

    /* For each line of weights that it reads, a tile prefetches one near `ahead`, which then moves
     * on by a step. So the tiles that share some weights can share the fetching of the next. */
    const char *ahead;
    size_t ahead_step_bytes;
};

struct matmul_kernels {
    void (*multiply)(const struct tile *tile);

    /* The same single row and range of k, times up to MAX_STREAMS strips. One row only waits for
     * memory, and a core reads several streams faster than one. */
    void (*stream)(const struct tile *tiles, int n_tiles);
    int tile_rows;
    int free_rows; /* up to about this many, reading the weights takes longer than using them */
};

/* For STRIP_INT8 or STRIP_BLOCK, whose inputs are integers too. */
struct quant_kernels {
    struct matmul_kernels matmul;
    int group_depth;
    size_t group_bytes;

    /* Quantizes a row of N activations, to group_bytes for each group_depth. */
    void (*quantize)(void *out, const float *in, int n);

    /* Quantizes N weights of OUTPUT into a strip, from where a tile may start; and reads them. */
    void (*pack)(char *strip, int output, const float *in, int n);
    void (*unpack)(float *out, const char *strip, int output, int n);
};

struct code_kernels {
    /* Fills OUT as a STRIP_F32 with the weights from K, a multiple of 4, up to END. */
    void (*widen)(float *out, const char *strip, const struct coding *coding, int k, int end);

    /* Up to CODE_TILE_ROWS rows times a whole strip. It does its own prefetching. */
    void (*multiply)(const struct tile *tile, const struct coding *coding);
};

/* The orders are those of src/plan/plan.h. No row here needs padding, and OUT may be an input. */
struct row_kernels {
    /* BIAS may be NULL. */
    void (*norm)(float *out, const float *in, const float *weight, const float *bias, int n,
                 float epsilon, bool centred);
    void (*silu_times)(float *out, const float *gate, const float *up, int n);
    void (*sigmoid_times)(float *out, const float *gate, const float *up, int n);
    void (*clamped_times)(float *out, const float *gate, const float *up, int n, float slope,
                          float limit);

    /* UP may be NULL. */
    void (*gelu_times)(float *out, const float *gate, const float *up, int n, bool erf);

    /* IN * SCALAR, then + ADDEND unless that is NULL; and the same with a factor for each value,
     * where FACTORS may be NULL too. */
    void (*scale)(float *out, const float *in, float scalar, const float *addend, int n);
    void (*times)(float *out, const float *in, const float *factors, const float *addend, int n);
    void (*soft_cap)(float *out, const float *in, float cap, int n);

    /* The chain of N_ROWS WEIGHTS and as many ROWS, then + ADDEND unless that is NULL. */
    void (*combine)(float *out, const float *weights, const float *rows, size_t stride, int n_rows,
                    const float *addend, int n);

    /* A rotation is N_PAIRS cosines, then as many sines. */
    void (*rotation)(float *out, int32_t position, const float *frequencies, int n_pairs,
                     float scale);
    void (*rotate)(float *head, const float *rotation, int n_pairs);
};

/* One head's keys and values for BLOCK_SLOTS positions are a block: keys [dim][slot], then values
 * [slot][dim]. Up to LINE_BYTES past a block are read, to no effect.
 *
 * Rounded as kernels/block.h says, it is 16-bit keys [dim / 2][slot][2], the bf16 steps
 * [slot][key, value], then values [slot / 2][dim][2]. */
struct block_format {
    int dim;
    bool half; /* 16 bits, or else f32 */
    bool rounded;
};

/* What attention has summed for one query: a padded row of `dim` outputs after this head. */
struct partial {
    float maximum, denominator;
    _Alignas(LINE_BYTES) float outputs[];
};

/* The slots of a chunk that a query sees, from `first` up to `end`. It may be none. */
struct visible {
    int first, end;
};

/* A few queries against one chunk. Neither end of `visible` falls from a query to the next. */
struct attend_tile {
    struct block_format format;
    float scale, cap; /* a cap of 0 is none */
    int n_queries;
    const float *queries; /* [query][query_floats], as `prepare` leaves them */
    const struct visible *visible;
    const char *const *blocks; /* [CHUNK_BLOCKS], of which only those with a visible slot count */
    const char *const *ahead;  /* [n_ahead] blocks whose keys are wanted next */
    int n_ahead;
    bool cold;      /* the values are unlikely to be in the cache yet */
    char *partials; /* one for each query, partial_bytes apart */
    size_t partial_bytes;
};

/* For blocks that are rounded, or for those that are not. */
struct chunk_kernels {
    void (*store)(char *block, struct block_format format, int slot, const float *key,
                  const float *value);
    void (*prepare)(float *out, const float *query, int dim);
    int tile_queries;

    /* A query that sees nothing gets a partial of no meaning. */
    void (*attend)(const struct attend_tile *tile);
};

struct attention_kernels {
    struct chunk_kernels chunk;
    void (*fold)(struct partial *running, const struct partial *chunk, int dim);
    void (*finish)(float *out, const struct partial *running, int dim);
};

/* One token of one value head. A state is key_dim * value_dim floats in an order of the set's own;
 * the two may be one. */
struct delta_step {
    int key_dim, value_dim;
    const float *state_in;
    float *state_out;
    const float *query, *key, *value;
    float beta, decay;
    bool cold; /* state_in is unlikely to be in the cache yet, and so is the state after it */
    float *out;
};

struct recurrence_kernels {
    /* INPUTS[tap] and TAPS + tap * TAP_STRIDE are rows of N channels. */
    void (*convolve)(float *out, const float *const *inputs, const float *taps, size_t tap_stride,
                     int n_taps, int n);

    /* OUT is IN at unit length, then times FACTOR. */
    void (*unit)(float *out, const float *in, int n, float factor);
    void (*delta)(const struct delta_step *step);
};

/* A draw among the tempered logits Z, of which only those above `floor` take part. */
struct draw {
    const float *z;
    int n;
    float floor, min_p;
    uint32_t stream[4], step;
};

enum {
    ADJUSTED_IDS = 64
};

/* The arguments of sample_adjust, for so many ids. */
struct adjusted {
    float repetition, presence, frequency;
    float x[ADJUSTED_IDS], bias[ADJUSTED_IDS], n_output[ADJUSTED_IDS];
};

/* The terms are those of kernels/sample.h. Rows are padded. */
struct logit_kernels {
    bool (*finite)(const float *x, int n);
    int (*best)(const float *x, int n); /* the first of the largest; X holds no NaN */
    int (*next_above)(const float *x, int from, int n, float floor); /* or N */
    void (*adjust)(struct adjusted *some);                           /* each x but -INFINITY */
    float (*partition)(const float *x, int n, float maximum);
    float (*sum)(const float *z, int n, int term, float mean); /* of an enum sample_term */
    void (*temper)(float *z, const float *x, int n, float maximum, float temperature);

    /* The sample_mass of each z, and the sum of those whose z is above FLOOR. */
    void (*masses)(uint32_t *out, const float *z, int n);
    uint64_t (*mass_above)(const uint32_t *masses, const float *z, int n, float floor);

    /* Puts -INFINITY for each z that is not above FLOOR, or that min-p drops. */
    void (*filter)(float *z, int n, float floor, float min_p);

    /* The winner, under min-p. One z that takes part must be 0. */
    int (*draw)(const struct draw *draw);
};

/* Both return a value that depends on all their work, so that none of it can be left out. */
struct ceiling_kernels {
    int flops_per_round;
    float (*multiply_add)(long n_rounds, float x);
    uint32_t (*read)(const char *data, size_t stream_bytes, int n_streams);
};

struct cpu_kernels {
    const char *name;
    int strip_outputs;                   /* a multiple of LINE_FLOATS */
    const struct matmul_kernels *matmul; /* [STRIP_INT8], by format */
    const struct quant_kernels *quant, *block;
    const struct code_kernels *codes;
    const struct row_kernels *rows;
    const struct attention_kernels *attention;
    const struct chunk_kernels *block_attention;
    const struct recurrence_kernels *recurrence;
    const struct logit_kernels *logits;
    const struct ceiling_kernels *ceilings;
};

/* A build has the first, and those of its architecture. With VNNI, only the integers differ. */
extern const struct cpu_kernels kernels_generic, kernels_avx2, kernels_avx512, kernels_neon;
extern const struct cpu_kernels kernels_avx2_vnni, kernels_avx512_vnni;

/* NULL for a format whose inputs are floats. */
static inline const struct quant_kernels *strip_quant(const struct cpu_kernels *kernels,
                                                      enum strip_format format)
{
    if (format == STRIP_BLOCK)
        return kernels->block;
    return format == STRIP_INT8 ? kernels->quant : NULL;
}

static inline int strip_unit(enum strip_format format)
{
    return format == STRIP_BLOCK ? (int)BLOCK_DEPTH : (int)PAIR_DEPTH;
}

/* The slices of a strip without codes up to depth K, its whole depth or where a tile may start. */
static inline size_t strip_slices(enum strip_format format, size_t k)
{
    if (format == STRIP_INT8)
        return (k + PAIR_DEPTH - 1) / PAIR_DEPTH * (1 + PAIR_DEPTH / 4);
    if (format == STRIP_BLOCK)
        return (k + 3) / 4 * 2;
    return format == STRIP_F32 ? k : (k + 1) / 2;
}

static inline bool strip_has_codes(enum strip_format format)
{
    return format > STRIP_BLOCK;
}

static inline int strip_codes_per_half(enum strip_format format)
{
    return format == STRIP_E4M3 || format == STRIP_U8 ? 2 : 4;
}

static inline size_t coding_head_halves(const struct coding *coding)
{
    return (coding->scales == STRIP_F32 ? 2 : 1) + coding->has_zeros;
}

/* The half slices of a strip up to depth K. */
static inline size_t coding_halves(const struct coding *coding, unsigned k)
{
    unsigned n_blocks = (k + coding->block - 1) / coding->block;
    unsigned n_codes = strip_codes_per_half(coding->format);

    return n_blocks * coding_head_halves(coding) + (k + n_codes - 1) / n_codes;
}

static inline size_t block_value_bytes(struct block_format format)
{
    return (size_t)format.dim * BLOCK_SLOTS * (format.half ? 2 : 4);
}

/* All that comes before the values. */
static inline size_t block_key_bytes(struct block_format format)
{
    return format.rounded ? (size_t)((format.dim + 1) / 2 + 1) * LINE_BYTES
                          : block_value_bytes(format);
}

/* Where a slot starts among rounded values. */
static inline size_t block_value_index(struct block_format format, size_t slot)
{
    return slot / 2 * 2 * format.dim + slot % 2;
}

static inline size_t query_floats(struct block_format format)
{
    return format.rounded ? (format.dim + 1) / 2 + 1 : format.dim;
}

#endif
