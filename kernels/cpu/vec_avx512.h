/* AVX-512 F, BW, DQ and VL, and perhaps VNNI: 32 registers of 16 lanes. See vec.h. */
#ifndef ALIGN_KERNELS_CPU_VEC_AVX512_H
#define ALIGN_KERNELS_CPU_VEC_AVX512_H

#ifndef SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#endif

#define SET_NAME "avx512"
#define OF_SET(name) name##_avx512
#define WITH_VNNI(name) name##_avx512_vnni

enum {
    STRIP_VECS = 3,
    TILE_ROWS = 8,
    TILE_VECS = 3,
    QUANT_ROWS = 4,
    QUANT_VECS = 3,
    FREE_ROWS = 4,
    QUANT_FREE_ROWS = 4,
    ATTEND_ROWS = 6,
    ATTEND_VECS = 4,
};

VEC_FN vec vec_splat(float x)
{
    return _mm512_set1_ps(x);
}

VEC_FN vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

VEC_FN vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

VEC_FN vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes);
}

VEC_FN bool vec_any_less(vec a, vec b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ) != 0;
}

VEC_FN vec vec_load_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

VEC_FN void vec_store_f16(void *to, vec x)
{
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

VEC_FN wide_vec wide_multiply(wide_vec a, wide_vec b)
{
    return (wide_vec)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

#ifdef KERNELS_VNNI
#define INT8_STYLE INT8_OFFSET_WEIGHTS

VEC_FN int_vec int_dot(int_vec sum, int_vec weights, int_vec values, int_vec signs)
{
    (void)signs;
    return (int_vec)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, (__m512i)values);
}

VEC_FN int_vec short_dot(int_vec sum, int_vec pairs, int_vec pair)
{
    return (int_vec)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)pairs, (__m512i)pair);
}
#else
#define INT8_STYLE INT8_SIGNS_APART

/* Both are as in vec_avx2.h. */
VEC_FN int_vec int_dot(int_vec sum, int_vec weights, int_vec values, int_vec signs)
{
    __m512i pairs = _mm512_maddubs_epi16((__m512i)values, (__m512i)(weights ^ signs));

    return sum + (int_vec)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

VEC_FN int_vec short_dot(int_vec sum, int_vec pairs, int_vec pair)
{
    int_vec products = (int_vec)_mm512_madd_epi16((__m512i)pairs, (__m512i)pair);

#ifdef __AVX512F__
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(products));
    return sum;
#else
    return sum + products; /* SIMDe has no such registers */
#endif
}
#endif

#endif
