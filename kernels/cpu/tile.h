/* The sums of a tile, which stay in registers, and what the kernels that have one share. Every
 * count that these functions take must be a constant. */
#ifndef ALIGN_KERNELS_CPU_TILE_H
#define ALIGN_KERNELS_CPU_TILE_H

#include "kernels/cpu/vec.h"

enum {
    MAX_TILE_VECS = 8,
    CLOSE_BYTES = 768,
};

struct sums {
    vec at[MAX_TILE_ROWS][MAX_TILE_VECS];
};

struct dots {
    int_vec at[MAX_TILE_ROWS][MAX_TILE_VECS];
};

/* Calls FUNCTION with N, which is at most LIMIT, as a constant before the other arguments. */
#define WITH_CONSTANT(n, limit, function, ...)                                                     \
    switch (n) {                                                                                   \
        CONSTANT_CASE(1, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(2, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(3, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(4, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(5, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(6, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(7, limit, function, __VA_ARGS__)                                             \
        CONSTANT_CASE(8, limit, function, __VA_ARGS__)                                             \
    default:                                                                                       \
        break;                                                                                     \
    }

#define CONSTANT_CASE(n, limit, function, ...)                                                     \
    case n:                                                                                        \
        if ((n) <= (limit))                                                                        \
            function(n, __VA_ARGS__);                                                              \
        break;

/* A tile of few rows gets wider: a multiply-add must wait for the one before it in its chain, so
 * only many chains keep the units busy. USUAL is the width of a tile with all its rows. */
VEC_FN int tile_vecs(int n_rows, int usual, int widest)
{
    return n_rows <= 2 ? widest : usual;
}

VEC_FN void sums_clear(struct sums *sums, int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            sums->at[r][v] = vec_splat(0);
    }
}

VEC_FN void sums_load(struct sums *sums, const float *from, size_t stride, int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            sums->at[r][v] = vec_load(from + r * stride + v * LANES);
    }
}

VEC_FN void sums_store(float *to, size_t stride, const struct sums *sums, int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            vec_store(to + r * stride + v * LANES, sums->at[r][v]);
    }
}

VEC_FN void sums_add(vec *row, const float *from, int n_vecs)
{
    UNROLLED
    for (int v = 0; v < n_vecs; v++)
        row[v] += vec_load(from + v * LANES);
}

/* Where each row of a tile's factors starts. */
struct factors {
    const char *row[MAX_TILE_ROWS];
};

/* The empty assembly hides that the rows are evenly spaced. The compiler then keeps a pointer for
 * each and one index for all, where it would run out of registers on offsets between them. */
VEC_FN struct factors factors_at(const void *first, size_t stride_bytes, int n_rows)
{
    struct factors factors;

    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        const char *row = (const char *)first + r * stride_bytes;

        __asm__("" : "+r"(row));
        factors.row[r] = row;
    }
    return factors;
}

VEC_FN struct factors factors_of(const struct tile *tile, int n_rows)
{
    struct factors factors;

    UNROLLED
    for (int r = 0; r < n_rows; r++)
        factors.row[r] = tile->in + tile->in_rows[r] * tile->in_stride_bytes;
    return factors;
}

VEC_FN void factors_skip(struct factors *factors, size_t n_bytes, int n_rows)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++)
        factors->row[r] += n_bytes;
}

/* One link of every chain: each row takes its factor number K times the vectors Y. */
VEC_FN void sums_link(struct sums *sums, const struct factors *factors, size_t k, const vec *y,
                      int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        vec factor = vec_splat(((const float *)factors->row[r])[k]);

        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            sums->at[r][v] = vec_fma(factor, y[v], sums->at[r][v]);
    }
}

VEC_FN int_vec splat_word(const void *from)
{
    int32_t word;

    memcpy(&word, from, sizeof word);
    return (int_vec){0} + word;
}

VEC_FN void dots_clear(struct dots *dots, int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            dots->at[r][v] = (int_vec){0};
    }
}

/* As sums_link, for pair number I of each row's 16-bit integers. */
VEC_FN void dots_link_pairs(struct dots *dots, const struct factors *factors, size_t i,
                            const int_vec *pairs, int n_rows, int n_vecs)
{
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        int_vec pair = splat_word(factors->row[r] + 4 * i);

        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            dots->at[r][v] = short_dot(dots->at[r][v], pairs[v], pair);
    }
}

/* Spreads a tile's prefetches over its loops, one for each line of weights that they read. */
struct pacer {
    const char *next;
    size_t step_bytes;
};

VEC_FN struct pacer pacer_start(const struct tile *tile)
{
    return (struct pacer){tile->ahead, tile->ahead_step_bytes};
}

/* One row waits for its own weights, and hints for the next strip would only get in their way. */
VEC_FN void pacer_step(struct pacer *pacer, int n_lines, int n_rows)
{
    if (n_rows == 1)
        return;
    UNROLLED
    for (int i = 0; i < n_lines; i++)
        prefetch(pacer->next, i * LINE_BYTES);
    pacer->next += n_lines * pacer->step_bytes;
}

/* For one row that is about to read N_BYTES at WEIGHTS: asks for as many, a few lines on. */
VEC_FN void prefetch_close(const char *weights, size_t n_bytes)
{
    UNROLLED
    for (size_t i = 0; i < n_bytes; i += LINE_BYTES)
        __builtin_prefetch(weights + CLOSE_BYTES + i);
}

/* These two are for the outputs of a strip from FIRST on. */
VEC_FN void tile_start(struct sums *sums, const struct tile *tile, int first, int n_rows,
                       int n_vecs)
{
    if (tile->sums)
        sums_load(sums, tile->sums + first, tile->sums_stride, n_rows, n_vecs);
    else
        sums_clear(sums, n_rows, n_vecs);
}

VEC_FN void tile_finish(const struct tile *tile, struct sums *sums, int first, int n_rows,
                        int n_vecs)
{
    const float *bias = tile->bias;
    bool accumulate = tile->accumulate;
    float *out[MAX_TILE_ROWS];

    UNROLLED
    for (int r = 0; r < n_rows; r++)
        out[r] = tile->out + tile->out_rows[r] * tile->out_stride + first;
    UNROLLED
    for (int r = 0; r < n_rows; r++) {
        if (bias)
            sums_add(sums->at[r], bias + first, n_vecs);
        if (accumulate)
            sums_add(sums->at[r], out[r], n_vecs);
        UNROLLED
        for (int v = 0; v < n_vecs; v++)
            vec_store(out[r] + v * LANES, sums->at[r][v]);
    }
}

#endif
