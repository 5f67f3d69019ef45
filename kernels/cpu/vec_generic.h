/* Any processor, in the compiler's portable vectors of 4 lanes. See vec.h. */
#ifndef ALIGN_KERNELS_CPU_VEC_GENERIC_H
#define ALIGN_KERNELS_CPU_VEC_GENERIC_H

#define SET_NAME "generic"
#define OF_SET(name) name##_generic
#define INT8_STYLE INT8_SIGNED

enum {
    STRIP_VECS = 4,
    TILE_ROWS = 2,
    TILE_VECS = 4,
    QUANT_ROWS = 2,
    QUANT_VECS = 4,
    FREE_ROWS = 1,
    QUANT_FREE_ROWS = 1,
    ATTEND_ROWS = 2,
    ATTEND_VECS = 4,
};

VEC_FN vec vec_splat(float x)
{
    return (vec){x, x, x, x};
}

VEC_FN bool mask_any(int_vec mask)
{
    return (((wide_vec)mask)[0] | ((wide_vec)mask)[1]) != 0;
}

static inline vec vec_fma_by_lane(vec a, vec b, vec c)
{
    return (vec){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]),
                 fmaf(a[3], b[3], c[3])};
}

#if defined(FP_FAST_FMAF) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
VEC_FN vec vec_fma(vec a, vec b, vec c)
{
    return vec_fma_by_lane(a, b, c);
}
#else
typedef double double_vec __attribute__((vector_size(2 * VEC_BYTES)));

/* Without the instruction, fmaf is a slow call. The product is exact in double, and rounding the
 * sum twice goes wrong only if the first rounding lands halfway between two floats. For a normal
 * float that shows in the low 29 bits; such lanes and the tiny ones are left to fmaf. */
static inline vec vec_fma(vec a, vec b, vec c)
{
    union {
        double_vec whole;
        bit_vec words[2];
    } sum = {__builtin_convertvector(a, double_vec) * __builtin_convertvector(b, double_vec) +
             __builtin_convertvector(c, double_vec)};
    vec rounded = __builtin_convertvector(sum.whole, vec);
    bit_vec low = {sum.words[0][0], sum.words[0][2], sum.words[1][0], sum.words[1][2]};
    int_vec magnitude = (int_vec)rounded & 0x7fffffff;
    bit_vec high = {sum.words[0][1], sum.words[0][3], sum.words[1][1], sum.words[1][3]};
    int_vec tiny = (magnitude <= 0x00800000) & ~(high << 1 == 0);

    if (__builtin_expect(mask_any((low << 3 == 0x80000000U) | tiny), 0))
        return vec_fma_by_lane(a, b, c);
    return rounded;
}
#endif

VEC_FN vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    int_vec less = a < b;

    return (vec)((less & (int_vec)yes) | (~less & (int_vec)no));
}

VEC_FN vec vec_max(vec a, vec b)
{
    return vec_if_less(a, b, b, a);
}

VEC_FN bool vec_any_less(vec a, vec b)
{
    return mask_any(a < b);
}

static inline vec vec_load_f16(const void *from)
{
    const uint16_t *halves = from;

    return (vec){exact_from_f16(halves[0]), exact_from_f16(halves[1]), exact_from_f16(halves[2]),
                 exact_from_f16(halves[3])};
}

static inline void vec_store_f16(void *to, vec x)
{
    for (int i = 0; i < LANES; i++)
        ((uint16_t *)to)[i] = exact_to_f16(x[i]);
}

VEC_FN wide_vec wide_multiply(wide_vec a, wide_vec b)
{
    return (a & 0xffffffffU) * (b & 0xffffffffU);
}

/* Two products fit in 16 bits, which is the widest multiplication that every processor has. */
VEC_FN int_vec int_dot(int_vec sum, int_vec weights, int_vec values, int_vec signs)
{
    (void)signs;

    short_vec even_weights = (short_vec)((half_vec)weights << 8) >> 8;
    short_vec even_values = (short_vec)((half_vec)values << 8) >> 8;
    short_vec odd = ((short_vec)weights >> 8) * ((short_vec)values >> 8);
    int_vec pairs = (int_vec)(even_weights * even_values + odd);

    return sum + ((int_vec)((bit_vec)pairs << 16) >> 16) + (pairs >> 16);
}

/* Not every processor multiplies words, and floats hold these products and their sum exactly. */
VEC_FN int_vec short_dot(int_vec sum, int_vec pairs, int_vec pair)
{
    vec low = __builtin_convertvector((int_vec)((bit_vec)pairs << 16) >> 16, vec) *
              __builtin_convertvector((int_vec)((bit_vec)pair << 16) >> 16, vec);
    vec high = __builtin_convertvector(pairs >> 16, vec) * __builtin_convertvector(pair >> 16, vec);

    return sum + __builtin_convertvector(low + high, int_vec);
}

#endif
