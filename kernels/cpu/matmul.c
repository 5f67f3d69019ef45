/* The tile of a matrix product with f32, f16 or bf16 weights, which widen in registers. */
#include "kernels/cpu/tile.h"

/* Vector V of a strip, at the first or the SECOND of the two values of k that start at SLICE. */
VEC_FN vec load_weights(const char *slice, int v, bool second, enum strip_format format)
{
    if (format == STRIP_BF16)
        return vec_from_bf16(vec_load(slice + v * VEC_BYTES), second);
    if (format == STRIP_F16)
        return vec_load_f16(slice + (second * SLICE_BYTES + v * VEC_BYTES) / 2);
    return vec_load(slice + second * SLICE_BYTES + v * VEC_BYTES);
}

VEC_FN void link_weights(struct sums *sums, const struct factors *in, size_t k, const char *slice,
                         bool second, int n_rows, int n_vecs, enum strip_format format)
{
    vec weights[MAX_TILE_VECS];

    UNROLLED
    for (int v = 0; v < n_vecs; v++)
        weights[v] = load_weights(slice, v, second, format);
    sums_link(sums, in, k + second, weights, n_rows, n_vecs);
}

VEC_FN void multiply_rows(int n_rows, const struct tile *tile, enum strip_format format)
{
    int n_vecs = tile_vecs(n_rows, TILE_VECS, STRIP_VECS);
    int n_slices = (int)strip_slices(format, 2);
    size_t even_depth = tile->depth & ~1;
    struct factors in = factors_of(tile, n_rows);
    struct pacer pacer = pacer_start(tile);

    for (int first = 0; first < tile->n_outputs; first += n_vecs * LANES) {
        const char *slice = tile->weights + first * (format == STRIP_F16 ? 2 : 4);
        struct sums sums;

        tile_start(&sums, tile, first, n_rows, n_vecs);
        for (size_t k = 0; k < even_depth; k += 2, slice += n_slices * SLICE_BYTES) {
            pacer_step(&pacer, n_slices * n_vecs / LINE_VECS, n_rows);
            link_weights(&sums, &in, k, slice, false, n_rows, n_vecs, format);
            link_weights(&sums, &in, k, slice, true, n_rows, n_vecs, format);
        }
        if (tile->depth & 1)
            link_weights(&sums, &in, even_depth, slice, false, n_rows, n_vecs, format);
        tile_finish(tile, &sums, first, n_rows, n_vecs);
    }
}

VEC_FN void stream_strips(int n_tiles, const struct tile *tiles, enum strip_format format)
{
    size_t depth = tiles->depth;
    struct factors in = factors_of(tiles, 1);
    struct sums sums[MAX_STREAMS];

    UNROLLED
    for (int t = 0; t < n_tiles; t++)
        tile_start(&sums[t], &tiles[t], 0, 1, STRIP_VECS);
    for (size_t k = 0, at = 0; k < depth; k += 2, at += strip_slices(format, 2) * SLICE_BYTES) {
        UNROLLED
        for (int t = 0; t < n_tiles; t++) {
            prefetch_close(tiles[t].weights + at, strip_slices(format, 2) * SLICE_BYTES);
            link_weights(&sums[t], &in, k, tiles[t].weights + at, false, 1, STRIP_VECS, format);
            if (k + 1 < depth)
                link_weights(&sums[t], &in, k, tiles[t].weights + at, true, 1, STRIP_VECS, format);
        }
    }
    UNROLLED
    for (int t = 0; t < n_tiles; t++)
        tile_finish(&tiles[t], &sums[t], 0, 1, STRIP_VECS);
}

#define DEFINE_KERNELS(name, format)                                                               \
    static void multiply_##name(const struct tile *tile)                                           \
    {                                                                                              \
        WITH_CONSTANT(tile->n_rows, TILE_ROWS, multiply_rows, tile, format)                        \
    }                                                                                              \
    static void stream_##name(const struct tile *tiles, int n_tiles)                               \
    {                                                                                              \
        WITH_CONSTANT(n_tiles, MAX_STREAMS, stream_strips, tiles, format)                          \
    }

DEFINE_KERNELS(f32, STRIP_F32)
DEFINE_KERNELS(f16, STRIP_F16)
DEFINE_KERNELS(bf16, STRIP_BF16)

const struct matmul_kernels OF_SET(matmul)[STRIP_INT8] = {
    [STRIP_F32] = {multiply_f32, stream_f32, TILE_ROWS, FREE_ROWS},
    [STRIP_F16] = {multiply_f16, stream_f16, TILE_ROWS, FREE_ROWS},
    [STRIP_BF16] = {multiply_bf16, stream_bf16, TILE_ROWS, FREE_ROWS},
};
