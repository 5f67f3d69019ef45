/* AVX2 with FMA and F16C, and perhaps AVX-VNNI: 16 registers of 8 lanes. See vec.h. */
#ifndef ALIGN_KERNELS_CPU_VEC_AVX2_H
#define ALIGN_KERNELS_CPU_VEC_AVX2_H

#include <immintrin.h>

#define SET_NAME "avx2"
#define OF_SET(name) name##_avx2
#define WITH_VNNI(name) name##_avx2_vnni

enum {
    STRIP_VECS = 4,
    TILE_ROWS = 6,
    TILE_VECS = 2,
    QUANT_ROWS = 3,
    QUANT_VECS = 4,
    FREE_ROWS = 4,
    QUANT_FREE_ROWS = 2,
    ATTEND_ROWS = 6,
    ATTEND_VECS = 2,
};

VEC_FN vec vec_splat(float x)
{
    return _mm256_set1_ps(x);
}

VEC_FN vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

VEC_FN vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

VEC_FN vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}

VEC_FN bool vec_any_less(vec a, vec b)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ)) != 0;
}

VEC_FN vec vec_load_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

VEC_FN void vec_store_f16(void *to, vec x)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

VEC_FN wide_vec wide_multiply(wide_vec a, wide_vec b)
{
    return (wide_vec)_mm256_mul_epu32((__m256i)a, (__m256i)b);
}

#ifdef KERNELS_VNNI
#define INT8_STYLE INT8_OFFSET_WEIGHTS

VEC_FN int_vec int_dot(int_vec sum, int_vec weights, int_vec values, int_vec signs)
{
    (void)signs;
    return (int_vec)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)weights, (__m256i)values);
}

VEC_FN int_vec short_dot(int_vec sum, int_vec pairs, int_vec pair)
{
    return (int_vec)_mm256_dpwssd_avx_epi32((__m256i)sum, (__m256i)pairs, (__m256i)pair);
}
#else
#define INT8_STYLE INT8_SIGNS_APART

/* Flipping a weight's bits negates it, less one, on a unit that is not busy multiplying. No
 * magnitude passes 127, so a pair of products cannot saturate. */
VEC_FN int_vec int_dot(int_vec sum, int_vec weights, int_vec values, int_vec signs)
{
    __m256i pairs = _mm256_maddubs_epi16((__m256i)values, (__m256i)(weights ^ signs));

    return sum + (int_vec)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

/* A tile needs all 16 registers, and GCC spills some unless each sum stays in its own. */
VEC_FN int_vec short_dot(int_vec sum, int_vec pairs, int_vec pair)
{
    int_vec products = (int_vec)_mm256_madd_epi16((__m256i)pairs, (__m256i)pair);

    __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
    return sum;
}
#endif

#endif
