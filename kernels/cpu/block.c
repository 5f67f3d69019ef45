/* The products of kernels/block.h: rounding, and the tile with integers of 16 bits.
 *
 * An integer needs only 13 bits, so a step takes no memory of its own. The first four weights of a
 * block are moved up by two bits, and the eight bits below them hold the step's exponent. */
#include "kernels/cpu/tile.h"
#include "kernels/cpu/vec_block.h"

enum {
    HEAD_DEPTH = 4,
    HEAD_SHIFT = 2,
    BLOCK_BYTES = BLOCK_DEPTH / 2 * SLICE_BYTES,
};

/* Of activations. */
struct block {
    float step;
    int16_t values[BLOCK_DEPTH];
};

VEC_FN float round_block(int16_t out[BLOCK_DEPTH], const float *x, int n)
{
    return n < BLOCK_DEPTH ? shorts_round_run(out, x, n, BLOCK_BF16_DIGITS)
                           : shorts_round_run(out, x, BLOCK_DEPTH, BLOCK_BF16_DIGITS);
}

static void round_row(void *out, const float *in, int n)
{
    struct block *block = out;

    for (int k = 0; k < n; k += BLOCK_DEPTH, block++)
        block->step = round_block(block->values, in + k, n - k);
}

/* The slices of the block at the start of N values. */
VEC_FN size_t count_slices(size_t n)
{
    return strip_slices(STRIP_BLOCK, n < BLOCK_DEPTH ? n : BLOCK_DEPTH);
}

static void pack(char *blocks, int output, const float *in, int n)
{
    static const int places[HEAD_DEPTH] = {23, 27, 25, 29}; /* as steps_of gathers them */

    blocks += 4 * output;
    for (int k = 0; k < n; k += BLOCK_DEPTH, blocks += BLOCK_BYTES) {
        int16_t values[BLOCK_DEPTH];
        uint32_t step = exact_bits(round_block(values, in + k, n - k));

        for (int i = 0; i < HEAD_DEPTH; i++)
            values[i] = (int16_t)(values[i] * (1 << HEAD_SHIFT) + (int)(step >> places[i] & 3));
#pragma GCC unroll 8
        for (size_t i = 0; i < count_slices(n - k); i++)
            memcpy(blocks + i * SLICE_BYTES, values + 2 * i, 4);
    }
}

/* Those of a vector of outputs, from the first two of its SLICES. */
VEC_FN vec steps_of(const char *slices)
{
    bit_vec bits = ((bit_vec)vec_load(slices) & 0x30003U) |
                   ((bit_vec)vec_load(slices + SLICE_BYTES) & 0x30003U) << HEAD_SHIFT;

    return (vec)((bits << 23 | bits << 11) & 0x7f800000U);
}

static void unpack(float *out, const char *blocks, int output, int n)
{
    for (int start = 0; start < n; start += BLOCK_DEPTH, blocks += BLOCK_BYTES) {
        float step = steps_of(blocks + output / LANES * VEC_BYTES)[output % LANES];

        for (int k = 0; k < BLOCK_DEPTH && start + k < n; k++) {
            int value = ((const int16_t *)(blocks + k / 2 * SLICE_BYTES))[2 * output + k % 2];

            out[start + k] = (float)(k < HEAD_DEPTH ? value >> HEAD_SHIFT : value) * step;
        }
    }
}

/* Adds the two values of k in slice I of a block. */
VEC_FN void link_slice(struct dots *dots, const struct factors *values, const char *slices,
                       size_t i, int shift, int n_rows, int n_vecs)
{
    int_vec weights[MAX_TILE_VECS];

    UNROLLED
    for (int v = 0; v < n_vecs; v++)
        weights[v] =
            (int_vec)((short_vec)vec_load(slices + i * SLICE_BYTES + v * VEC_BYTES) >> shift);
    dots_link_pairs(dots, values, i, weights, n_rows, n_vecs);
}

/* As block_fold. The VALUES of each row follow their step. */
VEC_FN void fold_block(struct sums *sums, const struct dots *dots, const struct factors *values,
                       const char *slices, int n_rows, int n_vecs)
{
    UNROLLED
    for (int v = 0; v < n_vecs; v++) {
        vec steps = steps_of(slices + v * VEC_BYTES);

        UNROLLED
        for (int r = 0; r < n_rows; r++)
            sums->at[r][v] = vec_fma(__builtin_convertvector(dots->at[r][v], vec),
                                     steps * ((const float *)values->row[r])[-1], sums->at[r][v]);
    }
}

/* Adds a block of N_SLICES to the sums of each of N_STRIPS. */
VEC_FN void add_block(struct sums *sums, struct pacer *pacer, const struct factors *values,
                      const char *const *slices, size_t n_slices, int n_strips, int n_rows,
                      int n_vecs)
{
    struct dots dots[MAX_STREAMS];

    UNROLLED
    for (int t = 0; t < n_strips; t++) {
        dots_clear(&dots[t], n_rows, n_vecs);
        link_slice(&dots[t], values, slices[t], 0, HEAD_SHIFT, n_rows, n_vecs);
        link_slice(&dots[t], values, slices[t], 1, HEAD_SHIFT, n_rows, n_vecs);
    }
    pacer_step(pacer, 2 * n_vecs / LINE_VECS, n_rows);
    for (size_t i = 2; i < n_slices; i += 2) {
        pacer_step(pacer, 2 * n_vecs / LINE_VECS, n_rows);
        UNROLLED
        for (int t = 0; t < n_strips; t++) {
            if (n_rows == 1)
                prefetch_close(slices[t] + i * SLICE_BYTES, 2 * SLICE_BYTES);
            link_slice(&dots[t], values, slices[t], i, 0, n_rows, n_vecs);
            link_slice(&dots[t], values, slices[t], i + 1, 0, n_rows, n_vecs);
        }
    }
    UNROLLED
    for (int t = 0; t < n_strips; t++)
        fold_block(&sums[t], &dots[t], values, slices[t], n_rows, n_vecs);
}

/* The outputs from FIRST on, of each tile. */
VEC_FN void multiply_columns(struct pacer *pacer, const struct tile *tiles, int first, int n_tiles,
                             int n_rows, int n_vecs)
{
    struct factors values = factors_of(tiles, n_rows);
    struct sums sums[MAX_STREAMS];
    const char *slices[MAX_STREAMS];

    factors_skip(&values, offsetof(struct block, values), n_rows);
    UNROLLED
    for (int t = 0; t < n_tiles; t++) {
        tile_start(&sums[t], &tiles[t], first, n_rows, n_vecs);
        slices[t] = tiles[t].weights + 4 * first;
    }
    for (int n_left = tiles->depth; n_left > 0; n_left -= BLOCK_DEPTH) {
        add_block(sums, pacer, &values, slices, count_slices(n_left), n_tiles, n_rows, n_vecs);
        factors_skip(&values, sizeof(struct block), n_rows);
        UNROLLED
        for (int t = 0; t < n_tiles; t++)
            slices[t] += BLOCK_BYTES;
    }
    UNROLLED
    for (int t = 0; t < n_tiles; t++)
        tile_finish(&tiles[t], &sums[t], first, n_rows, n_vecs);
}

VEC_FN void multiply_rows(int n_rows, const struct tile *tile)
{
    int n_vecs = tile_vecs(n_rows, TILE_VECS, STRIP_VECS);
    struct pacer pacer = pacer_start(tile);

    for (int first = 0; first < tile->n_outputs; first += n_vecs * LANES)
        multiply_columns(&pacer, tile, first, 1, n_rows, n_vecs);
}

static void multiply(const struct tile *tile)
{
    WITH_CONSTANT(tile->n_rows, TILE_ROWS, multiply_rows, tile)
}

VEC_FN void stream_strips(int n_tiles, const struct tile *tiles)
{
    multiply_columns(NULL, tiles, 0, n_tiles, 1, STRIP_VECS);
}

static void stream(const struct tile *tiles, int n_tiles)
{
    WITH_CONSTANT(n_tiles, MAX_STREAMS, stream_strips, tiles)
}

const struct quant_kernels OF_UNIT(block) = {
    .matmul = {multiply, stream, TILE_ROWS, FREE_ROWS},
    .group_depth = BLOCK_DEPTH,
    .group_bytes = sizeof(struct block),
    .quantize = round_row,
    .pack = pack,
    .unpack = unpack,
};
