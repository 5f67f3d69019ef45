/* Strips of codes, which widen in two passes over a short run of k. Shifts and masks first make an
 * f16 of each code, as in kernels/codes.h, that is its value over a power of two. The processor
 * then widens those as it loads them, which takes fewer instructions than doing all in registers.
 */
#include "kernels/codes.h"
#include "kernels/cpu/tile.h"

enum {
    HALF_SLICE_BYTES = SLICE_BYTES / 2,
    HALF_SLICE_VECS = (STRIP_VECS + 1) / 2, /* the last may run over */
    RUN_DEPTH = 64,
    AHEAD_BYTES = 32 * HALF_SLICE_BYTES,
};

#define INTEGER_FACTOR 0x1p24F /* the bits of a small integer are a subnormal f16 */
#define FOLDING_LIMIT 0x1p100F /* a smaller scale times any factor is finite */

struct halves {
    half_vec at[RUN_DEPTH][HALF_SLICE_VECS];
};

/* With h the f16 of a code, a weight is fma(h, factors, offsets), then * scales unless folded. */
struct scaling {
    vec factors[STRIP_VECS], offsets[STRIP_VECS], scales[STRIP_VECS];
};

/* Of code number I in each lane. */
VEC_FN half_vec half_of_code(half_vec codes, int i, enum strip_format format)
{
    int n_bits = 16 / strip_codes_per_half(format);
    short_vec on_top = (short_vec)(codes << (16 - n_bits - i * n_bits));

    if (format == STRIP_E4M3)
        return (half_vec)(on_top >> 1) & code_half_of_e4m3(0xff);
    if (format == STRIP_E2M1)
        return (half_vec)(on_top >> 3) & code_half_of_e2m1(0xf);
    codes >>= i * n_bits;
    return (i + 1) * n_bits == 16 ? codes : codes & (uint16_t)((1 << n_bits) - 1);
}

VEC_FN void spread_as(struct halves *out, const char *codes, int depth, enum strip_format format)
{
    int n_codes = strip_codes_per_half(format);

    for (int k = 0; k < depth; k += n_codes, codes += HALF_SLICE_BYTES) {
        half_vec loaded[HALF_SLICE_VECS];

        UNROLLED
        for (int v = 0; v < HALF_SLICE_VECS; v++)
            loaded[v] = (half_vec)vec_load(codes + v * VEC_BYTES);
        UNROLLED
        for (int i = 0; i < n_codes * HALF_SLICE_VECS; i++)
            out->at[k + i / HALF_SLICE_VECS][i % HALF_SLICE_VECS] =
                half_of_code(loaded[i % HALF_SLICE_VECS], i / HALF_SLICE_VECS, format);
    }
}

VEC_FN void spread(struct halves *out, const char *codes, int depth, enum strip_format format)
{
    if (format == STRIP_E4M3)
        spread_as(out, codes, depth, STRIP_E4M3);
    else if (format == STRIP_E2M1)
        spread_as(out, codes, depth, STRIP_E2M1);
    else if (format == STRIP_U8)
        spread_as(out, codes, depth, STRIP_U8);
    else
        spread_as(out, codes, depth, STRIP_U4);
}

/* Vector V of one value for each output. */
VEC_FN vec load_outputs(const char *values, int v, enum strip_format format)
{
    if (format == STRIP_F32)
        return vec_load(values + v * VEC_BYTES);
    values += v * VEC_BYTES / 2;
    return format == STRIP_F16 ? vec_load_f16(values) : vec_load_bf16(values);
}

/* Returns whether it has folded the scales into the rest, which saves a multiplication. It does so
 * only where that is exact, so that a weight is still rounded once: a zero point has 8 bits, which
 * leaves no room for the 24 of an f32 scale. */
VEC_FN bool load_scaling(struct scaling *out, const char *head, const struct coding *coding)
{
    static const float factors[] = {[STRIP_E4M3] = CODE_E4M3_FACTOR,
                                    [STRIP_E2M1] = CODE_E2M1_FACTOR,
                                    [STRIP_U8] = INTEGER_FACTOR,
                                    [STRIP_U4] = INTEGER_FACTOR};
    static const float usual_zeros[] = {[STRIP_U8] = 128, [STRIP_U4] = 8};
    const char *zeros = head + (coding_head_halves(coding) - 1) * HALF_SLICE_BYTES;
    bool folds = !coding->has_zeros || coding->scales != STRIP_F32;

    UNROLLED
    for (int v = 0; v < STRIP_VECS; v++) {
        out->scales[v] = load_outputs(head, v, coding->scales);
        out->factors[v] = vec_splat(factors[coding->format]);
        out->offsets[v] = -(coding->has_zeros ? load_outputs(zeros, v, STRIP_F16)
                                              : vec_splat(usual_zeros[coding->format]));
        folds &= !vec_any_less(vec_splat(FOLDING_LIMIT), vec_abs(out->scales[v]));
    }
    if (!folds)
        return false;
    UNROLLED
    for (int v = 0; v < STRIP_VECS; v++) {
        out->factors[v] *= out->scales[v];
        out->offsets[v] *= out->scales[v];
    }
    return true;
}

VEC_FN vec weights_of(const struct halves *halves, int k, int v, const struct scaling *scaling,
                      bool folded)
{
    vec h = load_outputs((const char *)halves->at[k], v, STRIP_F16);
    vec weights = vec_fma(h, scaling->factors[v], scaling->offsets[v]);

    return folded ? weights : weights * scaling->scales[v];
}

/* Where a kernel stands in a strip. */
struct cursor {
    const struct coding *coding;
    const char *head, *codes;
    int k, block_end, end;
    size_t step_bytes; /* for each k */
};

VEC_FN int lesser(int a, int b)
{
    return a < b ? a : b;
}

VEC_FN struct cursor cursor_at(const char *strip, const struct coding *coding, int k, int end)
{
    int into = k % coding->block;
    size_t step_bytes = HALF_SLICE_BYTES / strip_codes_per_half(coding->format);
    const char *head = strip + coding_halves(coding, k - into) * HALF_SLICE_BYTES;
    const char *codes = head + coding_head_halves(coding) * HALF_SLICE_BYTES + into * step_bytes;

    return (struct cursor){coding, head,      codes, k, lesser(k - into + coding->block, end),
                           end,    step_bytes};
}

/* Spreads the next run of the block, moves past it, and returns its depth. */
VEC_FN int take_run(struct halves *out, struct cursor *cursor)
{
    int depth = lesser(cursor->block_end - cursor->k, RUN_DEPTH);

    spread(out, cursor->codes, depth, cursor->coding->format);
    cursor->k += depth;
    cursor->codes += depth * cursor->step_bytes;
    return depth;
}

VEC_FN void next_block(struct cursor *cursor)
{
    cursor->head = cursor->codes;
    cursor->codes += coding_head_halves(cursor->coding) * HALF_SLICE_BYTES;
    cursor->block_end = lesser(cursor->k + cursor->coding->block, cursor->end);
}

/* Returns where the weights of the next block go. */
VEC_FN float *widen_block(float *out, struct cursor *cursor, const struct scaling *scaling,
                          bool folded)
{
    struct halves halves;

    while (cursor->k < cursor->block_end) {
        int depth = take_run(&halves, cursor);

        for (int k = 0; k < depth; k++, out += STRIP_OUTPUTS) {
            UNROLLED
            for (int v = 0; v < STRIP_VECS; v++)
                vec_store(out + v * LANES, weights_of(&halves, k, v, scaling, folded));
        }
    }
    return out;
}

static void widen(float *out, const char *strip, const struct coding *coding, int k, int end)
{
    struct scaling scaling;

    for (struct cursor cursor = cursor_at(strip, coding, k, end); cursor.k < end;
         next_block(&cursor)) {
        if (load_scaling(&scaling, cursor.head, coding))
            out = widen_block(out, &cursor, &scaling, true);
        else
            out = widen_block(out, &cursor, &scaling, false);
    }
}

/* Goes on with the chains, and meanwhile fetches the codes further on. */
VEC_FN void link_block(struct sums *sums, const struct factors *in, struct cursor *cursor,
                       const struct scaling *scaling, bool folded, int n_rows)
{
    struct halves halves;

    while (cursor->k < cursor->block_end) {
        const char *ahead = cursor->codes + AHEAD_BYTES;
        size_t first = cursor->k;
        int depth = take_run(&halves, cursor);

        for (int k = 0; k < depth; k++, ahead += cursor->step_bytes) {
            vec weights[MAX_TILE_VECS];

            __builtin_prefetch(ahead);
            UNROLLED
            for (int v = 0; v < STRIP_VECS; v++)
                weights[v] = weights_of(&halves, k, v, scaling, folded);
            sums_link(sums, in, first + k, weights, n_rows, STRIP_VECS);
        }
        __builtin_prefetch(ahead);
    }
}

VEC_FN void multiply_rows(int n_rows, const struct tile *tile, const struct coding *coding)
{
    struct cursor cursor = cursor_at(tile->weights, coding, 0, tile->depth);
    struct factors in = factors_of(tile, n_rows);
    struct scaling scaling;
    struct sums sums;

    sums_clear(&sums, n_rows, STRIP_VECS);
    for (; cursor.k < cursor.end; next_block(&cursor)) {
        if (load_scaling(&scaling, cursor.head, coding))
            link_block(&sums, &in, &cursor, &scaling, true, n_rows);
        else
            link_block(&sums, &in, &cursor, &scaling, false, n_rows);
    }
    tile_finish(tile, &sums, 0, n_rows, STRIP_VECS);
}

static void multiply(const struct tile *tile, const struct coding *coding)
{
    WITH_CONSTANT(tile->n_rows, CODE_TILE_ROWS, multiply_rows, tile, coding)
}

const struct code_kernels OF_SET(codes) = {widen, multiply};
