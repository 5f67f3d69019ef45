/* Strips of codes. Every code becomes an f16 by shifts and masks, as in kernels/codes.h, which
 * the processor then widens. */
#include "kernels/codes.h"
#include "kernels/cpu/tile.h"

typedef uint16_t half_bits __attribute__((vector_size(VEC_BYTES / 2)));
typedef int16_t signed_halves __attribute__((vector_size(VEC_BYTES / 2)));

enum {
    HALF_SLICE_BYTES = SLICE_BYTES / 2,
    WHOLE_BITS = 0x6400, /* the f16 1024, whose last bit counts ones */
};

/* Of one block. */
struct scaling {
    vec scales[STRIP_VECS];
    vec offsets[STRIP_VECS]; /* 1024 + the zero point */
};

VEC_FN half_bits load_halves(const char *half_slice, int v)
{
    half_bits halves;

    memcpy(&halves, half_slice + v * sizeof halves, sizeof halves);
    return halves;
}

VEC_FN vec load_scales(const char *head, int v, enum strip_format format)
{
    if (format == STRIP_F32)
        return vec_load(head + v * VEC_BYTES);
    if (format == STRIP_F16)
        return vec_load_f16(head + v * VEC_BYTES / 2);
    return (vec)(__builtin_convertvector(load_halves(head, v), bit_vec) << 16);
}

VEC_FN struct scaling load_scaling(const char *head, const struct coding *coding,
                                   enum strip_format format)
{
    const char *zeros = head + (coding_head_halves(coding) - 1) * HALF_SLICE_BYTES;
    struct scaling scaling;

    UNROLLED
    for (int v = 0; v < STRIP_VECS; v++) {
        half_bits zero = (half_bits){0} + (uint16_t)(format == STRIP_U8 ? 128 : 8);

        if (coding->has_zeros)
            zero = load_halves(zeros, v);
        zero |= WHOLE_BITS;
        scaling.scales[v] = load_scales(head, v, coding->scales);
        scaling.offsets[v] = vec_load_f16(&zero);
    }
    return scaling;
}

/* Vector V of the weights whose codes are number I of each half. */
VEC_FN vec widen_codes(const char *half_slice, int v, int i, const struct scaling *scaling,
                       enum strip_format format)
{
    int n_bits = 16 / strip_codes_per_half(format);
    half_bits halves = load_halves(half_slice, v);
    signed_halves on_top = (signed_halves)(halves << (16 - n_bits - i * n_bits));

    if (format == STRIP_E4M3) {
        halves = (half_bits)(on_top >> 1) & code_half_of_e4m3(0xff);
        return vec_load_f16(&halves) * CODE_E4M3_FACTOR * scaling->scales[v];
    }
    if (format == STRIP_E2M1) {
        halves = (half_bits)(on_top >> 3) & code_half_of_e2m1(0xf);
        return vec_load_f16(&halves) * CODE_E2M1_FACTOR * scaling->scales[v];
    }
    halves = (halves >> (i * n_bits) & (uint16_t)((1 << n_bits) - 1)) | WHOLE_BITS;
    return (vec_load_f16(&halves) - scaling->offsets[v]) * scaling->scales[v];
}

/* The part of a strip from depth K, for as long as one scaling holds and up to END at most. */
struct run {
    size_t head_bytes, codes_bytes; /* where its block and its first codes lie */
    int depth;
};

static inline struct run run_at(const struct coding *coding, int k, int end)
{
    int into = k % coding->block;
    size_t head = coding_halves(coding, k - into);
    size_t codes = head + coding_head_halves(coding) + into / strip_codes_per_half(coding->format);

    return (struct run){head * HALF_SLICE_BYTES, codes * HALF_SLICE_BYTES,
                        coding->block - into < end - k ? coding->block - into : end - k};
}

VEC_FN void widen_strip(float *out, const char *strip, const struct coding *coding, int k, int end,
                        enum strip_format format)
{
    int n_codes = strip_codes_per_half(format);

    for (struct run run; k < end; k += run.depth) {
        run = run_at(coding, k, end);

        struct scaling scaling = load_scaling(strip + run.head_bytes, coding, format);
        const char *codes = strip + run.codes_bytes;

        for (int j = 0; j < run.depth; j += n_codes, codes += HALF_SLICE_BYTES) {
            UNROLLED
            for (int i = 0; i < n_codes; i++, out += STRIP_OUTPUTS) {
                UNROLLED
                for (int v = 0; v < STRIP_VECS; v++)
                    vec_store(out + v * LANES, widen_codes(codes, v, i, &scaling, format));
            }
        }
    }
}

VEC_FN void link_codes(struct sums *sums, const struct factors *in, size_t k, const char *codes,
                       int i, const struct scaling *scaling, enum strip_format format)
{
    vec weights[MAX_TILE_VECS];

    UNROLLED
    for (int v = 0; v < STRIP_VECS; v++)
        weights[v] = widen_codes(codes, v, i, scaling, format);
    sums_link(sums, in, k + i, weights, 1, STRIP_VECS);
}

/* Goes on with the CHAINS of one row, over RUN of a strip, which starts at depth K. */
VEC_FN void link_run(float *chains, const struct factors *in, size_t k, const char *strip,
                     struct run run, const struct coding *coding, enum strip_format format)
{
    size_t n_codes = strip_codes_per_half(format);
    size_t end = k + run.depth;
    struct scaling scaling = load_scaling(strip + run.head_bytes, coding, format);
    const char *codes = strip + run.codes_bytes;
    struct sums sums;

    sums_load(&sums, chains, 0, 1, STRIP_VECS);
    for (; k + n_codes <= end; k += n_codes, codes += HALF_SLICE_BYTES) {
        prefetch_close(codes, HALF_SLICE_BYTES);
        UNROLLED
        for (int i = 0; i < (int)n_codes; i++)
            link_codes(&sums, in, k, codes, i, &scaling, format);
    }
    for (int i = 0; k + i < end; i++)
        link_codes(&sums, in, k, codes, i, &scaling, format);
    sums_store(chains, 0, &sums, 1, STRIP_VECS);
}

VEC_FN void stream_strips(const struct tile *tiles, int n_tiles, const struct coding *coding,
                          enum strip_format format)
{
    _Alignas(LINE_BYTES) float chains[MAX_STREAMS][STRIP_OUTPUTS] = {0};
    struct factors in = factors_of(tiles, 1);
    struct sums sums;
    int k = 0;

    for (struct run run; k < tiles->depth; k += run.depth) {
        run = run_at(coding, k, k + PAIR_DEPTH < tiles->depth ? k + PAIR_DEPTH : tiles->depth);
        for (int t = 0; t < n_tiles; t++)
            link_run(chains[t], &in, k, tiles[t].weights, run, coding, format);
    }
    for (int t = 0; t < n_tiles; t++) {
        sums_load(&sums, chains[t], 0, 1, STRIP_VECS);
        tile_finish(&tiles[t], &sums, 0, 1, STRIP_VECS);
    }
}

/* Calls FUNCTION with FORMAT as a constant after the other arguments. */
#define WITH_FORMAT(format, function, ...)                                                         \
    if ((format) == STRIP_E4M3)                                                                    \
        function(__VA_ARGS__, STRIP_E4M3);                                                         \
    else if ((format) == STRIP_E2M1)                                                               \
        function(__VA_ARGS__, STRIP_E2M1);                                                         \
    else if ((format) == STRIP_U8)                                                                 \
        function(__VA_ARGS__, STRIP_U8);                                                           \
    else                                                                                           \
        function(__VA_ARGS__, STRIP_U4)

static void widen(float *out, const char *strip, const struct coding *coding, int k, int end)
{
    WITH_FORMAT(coding->format, widen_strip, out, strip, coding, k, end);
}

static void stream(const struct tile *tiles, int n_tiles, const struct coding *coding)
{
    WITH_FORMAT(coding->format, stream_strips, tiles, n_tiles, coding);
}

const struct code_kernels OF_SET(codes) = {widen, stream};
