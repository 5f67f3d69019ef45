/* The vectors that every kernel is written in. The build compiles each kernel once for each
 * instruction set, with KERNELS_AVX2, KERNELS_AVX512, KERNELS_NEON or none of them defined. It
 * compiles the kernels that multiply integers once more with KERNELS_VNNI, where a set may have it.
 *
 * The types are the compiler's own vectors, so +, *, &, >> and the like work lane by lane, and a
 * cast keeps the bits. A vec_*.h adds what has no operator:
 *
 *   vec_splat, vec_fma, vec_max    the last gives anything for a NaN
 *   vec_if_less(a, b, yes, no)     a < b ? yes : no
 *   vec_any_less(a, b)             whether a < b in some lane
 *   vec_load_f16, vec_store_f16    rounding to nearest, ties to even
 *   wide_multiply(a, b)            the whole product of the low 32 bits of each
 *   int_dot                        adds to each lane four products of bytes, in the INT8_STYLE
 *   short_dot                      adds to each lane two products of 16 bits
 *
 * and the tiles that fit its registers: TILE_ROWS by TILE_VECS sums in a matrix product, and
 * likewise QUANT_ROWS by QUANT_VECS, and ATTEND_ROWS by ATTEND_VECS. A strip is STRIP_VECS wide.
 * FREE_ROWS and QUANT_FREE_ROWS go into the table. */
#ifndef ALIGN_KERNELS_CPU_VEC_H
#define ALIGN_KERNELS_CPU_VEC_H

#include "kernels/cpu/kernels.h"

/* Tiles are written as loops over arrays, which become registers only once their bounds are
 * constants and the loops are unrolled. */
#define VEC_FN static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

#if defined(KERNELS_AVX512)
#define VEC_BYTES 64
#elif defined(KERNELS_AVX2)
#define VEC_BYTES 32
#else
#define VEC_BYTES 16
#endif

typedef float vec __attribute__((vector_size(VEC_BYTES)));
typedef int32_t int_vec __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t bit_vec __attribute__((vector_size(VEC_BYTES)));
typedef int16_t short_vec __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t half_vec __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t wide_vec __attribute__((vector_size(VEC_BYTES)));

enum {
    LANES = VEC_BYTES / 4,
    LINE_VECS = LINE_FLOATS / LANES, /* also those of a lane sum, and of a row of a block's keys */
};

/* An instruction that multiplies bytes may want one side unsigned. What that adds to a group's
 * sum depends on the activations alone, so the sum starts from its negative. */
enum int8_style {
    INT8_SIGNED,
    INT8_OFFSET_WEIGHTS, /* weights have 128 added */
    INT8_SIGNS_APART,    /* values are magnitudes, and signs all ones where they were negative */
};

#if defined(KERNELS_AVX512)
#include "kernels/cpu/vec_avx512.h"
#elif defined(KERNELS_AVX2)
#include "kernels/cpu/vec_avx2.h"
#elif defined(KERNELS_NEON)
#include "kernels/cpu/vec_neon.h"
#else
#include "kernels/cpu/vec_generic.h"
#endif

enum {
    STRIP_OUTPUTS = STRIP_VECS * LANES,
    SLICE_BYTES = STRIP_VECS * VEC_BYTES
};

#ifdef KERNELS_VNNI
#define OF_UNIT(name) WITH_VNNI(name)
#else
#define OF_UNIT(name) OF_SET(name)
#endif

/* What each source file adds to its set's table. */
extern const struct matmul_kernels OF_SET(matmul)[STRIP_INT8];
extern const struct quant_kernels OF_UNIT(quant), OF_UNIT(block);
extern const struct code_kernels OF_SET(codes);
extern const struct row_kernels OF_SET(rows);
extern const struct attention_kernels OF_SET(attention);
extern const struct chunk_kernels OF_UNIT(block_attention);
extern const struct recurrence_kernels OF_SET(recurrence);
extern const struct logit_kernels OF_SET(logits);
extern const struct ceiling_kernels OF_SET(ceilings);

/* Nothing needs to be aligned. */
VEC_FN vec vec_load(const void *from)
{
    vec x;

    memcpy(&x, from, sizeof x);
    return x;
}

VEC_FN void vec_store(void *to, vec x)
{
    memcpy(to, &x, sizeof x);
}

/* The first N lanes, where N may pass LANES; the others are 0. */
VEC_FN vec vec_load_first(const float *from, int n)
{
    if (__builtin_expect(n >= LANES, 1))
        return vec_load(from);

    float lanes[LANES] = {0};

    for (int i = 0; i < n; i++)
        lanes[i] = from[i];
    return vec_load(lanes);
}

VEC_FN void vec_store_first(float *to, vec x, int n)
{
    if (__builtin_expect(n >= LANES, 1)) {
        vec_store(to, x);
        return;
    }

    float lanes[LANES];

    vec_store(lanes, x);
    for (int i = 0; i < n; i++)
        to[i] = lanes[i];
}

VEC_FN vec vec_abs(vec x)
{
    return (vec)((bit_vec)x & 0x7fffffffU);
}

VEC_FN vec vec_lane_numbers(void)
{
    static const float numbers[LINE_FLOATS] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};

    return vec_load(numbers);
}

/* X in the lanes from FIRST up to END, and OTHER in the rest. */
VEC_FN vec vec_within(vec x, int first, int end, float other)
{
    if (__builtin_expect(first <= 0 && end >= LANES, 1))
        return x;
    x = vec_if_less(vec_lane_numbers(), vec_splat((float)first), vec_splat(other), x);
    return vec_if_less(vec_lane_numbers(), vec_splat((float)end), x, vec_splat(other));
}

/* Widens half HIGH of each word from bf16. */
VEC_FN vec vec_from_bf16(vec words, bool high)
{
    return (vec)(high ? (bit_vec)words & 0xffff0000U : (bit_vec)words << 16);
}

VEC_FN vec vec_load_bf16(const void *from)
{
    uint16_t halves __attribute__((vector_size(VEC_BYTES / 2)));

    memcpy(&halves, from, sizeof halves);
    return vec_from_bf16((vec) __builtin_convertvector(halves, bit_vec), false);
}

/* The address may lie anywhere, mapped or not. */
VEC_FN void prefetch(const char *base, size_t offset)
{
    __builtin_prefetch(base + offset, 0, 2);
}

#endif
