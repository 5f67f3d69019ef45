/* kernels/quant.h for vectors: quantizing, and the tile of a product with int8 weights. */
#include "kernels/quant.h"
#include "kernels/cpu/tile.h"

enum {
    GROUP_SLICES = QUANT_GROUP / 4,
    PAIR_BYTES = (1 + 2 * GROUP_SLICES) * SLICE_BYTES,
    WEIGHT_OFFSET = INT8_STYLE == INT8_OFFSET_WEIGHTS ? 128 : 0,
};

/* Of activations. */
struct group {
    float scale;
    int32_t start; /* of the dot product */
    int8_t bytes[INT8_STYLE == INT8_SIGNS_APART ? 2 * QUANT_GROUP : QUANT_GROUP]; /* then signs */
};

/* As quant_group, for the group at the start of N values. Here and below, loops of constant
 * bounds are left for the compiler to make vectors of. */
VEC_FN uint16_t round_group(int32_t out[QUANT_GROUP], const float *x, int n)
{
    float last[QUANT_GROUP];
    int32_t largest = 0;

    if (n < QUANT_GROUP) {
        memset(last, 0, sizeof last);
        x = memcpy(last, x, (size_t)n * sizeof *x);
    }
    for (int i = 0; i < QUANT_GROUP; i++) {
        int32_t magnitude = (int32_t)quant_magnitude(x[i]);

        largest = magnitude > largest ? magnitude : largest;
    }

    uint16_t scale = quant_scale((uint32_t)largest);
    float inverse = quant_inverse(scale);

    UNROLLED
    for (int i = 0; i < QUANT_GROUP; i += LANES) {
        vec rounded = vec_fma(vec_load(x + i), vec_splat(inverse), vec_splat(EXACT_ROUNDER));
        bit_vec integers = (bit_vec)rounded - exact_bits(EXACT_ROUNDER);

        vec_store(out + i, inverse > 0.0F ? (vec)integers : vec_splat(0));
    }
    return scale;
}

static void quantize(void *out, const float *in, int n)
{
    struct group *group = out;

    for (int k = 0; k < n; k += QUANT_GROUP, group++) {
        int32_t values[QUANT_GROUP];
        int32_t start = 0;

        group->scale = exact_from_bf16(round_group(values, in + k, n - k));
        for (int i = 0; i < QUANT_GROUP; i++) {
            int32_t sign = INT8_STYLE == INT8_SIGNS_APART && values[i] < 0 ? -1 : 0;

            group->bytes[sizeof group->bytes - QUANT_GROUP + i] = (int8_t)sign;
            group->bytes[i] = (int8_t)((values[i] ^ sign) - sign);
            start -= (values[i] & sign) + WEIGHT_OFFSET * values[i];
        }
        group->start = start;
    }
}

/* Where the scale and the first four weights of the group at K lie, for a strip's first output. */
VEC_FN size_t scale_offset(size_t k)
{
    return k / PAIR_DEPTH * PAIR_BYTES + k / QUANT_GROUP % 2 * sizeof(uint16_t);
}

VEC_FN size_t weights_offset(size_t k)
{
    return k / PAIR_DEPTH * PAIR_BYTES + (1 + k / QUANT_GROUP % 2 * GROUP_SLICES) * SLICE_BYTES;
}

static void pack(char *pairs, int output, const float *in, int n)
{
    pairs += 4 * output;
    for (int k = 0; k < n; k += QUANT_GROUP) {
        int32_t values[QUANT_GROUP];
        uint8_t bytes[QUANT_GROUP];
        uint16_t scale = round_group(values, in + k, n - k);

        memcpy(pairs + scale_offset(k), &scale, sizeof scale);
        for (int i = 0; i < QUANT_GROUP; i++)
            bytes[i] = (uint8_t)(values[i] + WEIGHT_OFFSET);
        UNROLLED
        for (int i = 0; i < GROUP_SLICES; i++)
            memcpy(pairs + weights_offset(k) + i * SLICE_BYTES, bytes + 4 * i, 4);
    }
}

static void unpack(float *out, const char *pairs, int output, int n)
{
    pairs += 4 * output;
    for (size_t k = 0; k < (size_t)n; k++) {
        char byte = pairs[weights_offset(k) + k % QUANT_GROUP / 4 * SLICE_BYTES + k % 4];
        uint16_t scale;

        memcpy(&scale, pairs + scale_offset(k), sizeof scale);
        out[k] = (float)(int8_t)(byte ^ WEIGHT_OFFSET) * exact_from_bf16(scale);
    }
}

VEC_FN const struct group *group_of(const struct factors *in, size_t k, int row)
{
    return (const struct group *)in->row[row] + k / QUANT_GROUP;
}

VEC_FN void dots_start(struct dots *dots, const struct factors *in, size_t k, int n_rows,
                       int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        int32_t start = group_of(in, k, r)->start;

        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            dots->at[r][v] = (int_vec){0} + start;
    }
}

/* Adds the four values of k in slice I of a group. */
VEC_FN void dots_link(struct dots *dots, const struct factors *in, size_t k, const char *slices,
                      size_t i, int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        const struct group *group = group_of(in, k, r);
        int_vec values = splat_word(group->bytes + 4 * i);
        int_vec signs = splat_word(group->bytes + sizeof group->bytes - QUANT_GROUP + 4 * i);

        UNROLLED
        for (int v = 0; v < n_vecs; v++) {
            int_vec weights = (int_vec)vec_load(slices + i * SLICE_BYTES + v * VEC_BYTES);

            dots->at[r][v] = int_dot(dots->at[r][v], weights, values, signs);
        }
    }
}

/* As quant_fold, for the group at K, in the pair whose scales are at PAIR. */
VEC_FN void dots_fold(struct sums *sums, const struct dots *dots, const struct factors *in,
                      size_t k, const char *pair, int n_rows, int n_vecs)
{
    UNROLLED
    for (int v = 0; v < n_vecs; v++) {
        vec scales =
            (vec)((bit_vec)vec_load(pair + v * VEC_BYTES) >> (k / QUANT_GROUP % 2 * 16) << 16);

        UNROLLED
        for (int r = 0; r < n_rows; r++)
            sums->at[r][v] = vec_fma(__builtin_convertvector(dots->at[r][v], vec),
                                     scales * group_of(in, k, r)->scale, sums->at[r][v]);
    }
}

/* Adds the group at K to the sums of the outputs from FIRST on. */
VEC_FN void add_group(struct sums *sums, struct pacer *pacer, const struct tile *tile,
                      const struct factors *in, int first, size_t k, int n_rows)
{
    const char *weights = tile->weights + 4 * first;
    const char *slices = weights + weights_offset(k);
    struct dots dots;

    dots_start(&dots, in, k, n_rows, QUANT_VECS);
#pragma GCC unroll 1
    for (size_t i = 0; i < GROUP_SLICES; i++) {
        if (n_rows == 1)
            prefetch_close(slices + i * SLICE_BYTES, QUANT_VECS * VEC_BYTES);
        pacer_step(pacer, QUANT_VECS / LINE_VECS, n_rows);
        dots_link(&dots, in, k, slices, i, n_rows, QUANT_VECS);
    }
    dots_fold(sums, &dots, in, k, weights + k / PAIR_DEPTH * PAIR_BYTES, n_rows, QUANT_VECS);
}

VEC_FN void multiply_tiles(int n_rows, const struct tile *tiles, int n_tiles)
{
    size_t depth = tiles->depth;
    struct factors in = factors_of(tiles, n_rows);
    struct pacer pacer = pacer_start(tiles);

    for (int first = 0; first < STRIP_OUTPUTS; first += QUANT_VECS * LANES) {
        struct sums sums[MAX_STREAMS];

        UNROLLED
        for (int t = 0; t < n_tiles; t++)
            tile_start(&sums[t], &tiles[t], first, n_rows, QUANT_VECS);
        for (size_t k = 0; k < depth; k += QUANT_GROUP) {
            UNROLLED
            for (int t = 0; t < n_tiles; t++)
                add_group(&sums[t], &pacer, &tiles[t], &in, first, k, n_rows);
        }
        UNROLLED
        for (int t = 0; t < n_tiles; t++)
            tile_finish(&tiles[t], &sums[t], first, n_rows, QUANT_VECS);
    }
}

static void multiply(const struct tile *tile)
{
    WITH_CONSTANT(tile->n_rows, QUANT_ROWS, multiply_tiles, tile, 1)
}

VEC_FN void stream_strips(int n_tiles, const struct tile *tiles)
{
    multiply_tiles(1, tiles, n_tiles);
}

static void stream(const struct tile *tiles, int n_tiles)
{
    WITH_CONSTANT(n_tiles, MAX_STREAMS, stream_strips, tiles)
}

const struct quant_kernels OF_UNIT(quant) = {
    .matmul = {multiply, stream, QUANT_ROWS, QUANT_FREE_ROWS},
    .group_depth = QUANT_GROUP,
    .group_bytes = sizeof(struct group),
    .quantize = quantize,
    .pack = pack,
    .unpack = unpack,
};
