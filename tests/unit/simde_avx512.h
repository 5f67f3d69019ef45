/* Included before each AVX-512 or VNNI kernel, this has SIMDe supply the intrinsics from AVX2. */
#ifndef ALIGN_TESTS_UNIT_SIMDE_AVX512_H
#define ALIGN_TESTS_UNIT_SIMDE_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe 0.7 lacks the two conversions. */
static inline simde__m512 halves_widen(__m256i halves)
{
    __m256 parts[2] = {_mm256_cvtph_ps(_mm256_extractf128_si256(halves, 0)),
                       _mm256_cvtph_ps(_mm256_extractf128_si256(halves, 1))};

    return simde_mm512_loadu_ps(parts);
}

static inline __m256i halves_round(simde__m512 x)
{
    float parts[16];

    simde_mm512_storeu_ps(parts, x);
    return _mm256_set_m128i(_mm256_cvtps_ph(_mm256_loadu_ps(parts + 8), _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(_mm256_loadu_ps(parts), _MM_FROUND_TO_NEAREST_INT));
}

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtph_ps(halves) halves_widen(halves)
#define _mm512_cvtps_ph(x, rounding) halves_round(x)

/* Its aliases for these two are faulty. */
#undef _mm512_madd_epi16
#undef _mm512_maddubs_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16

/* It has the instructions of AVX-VNNI under their other names. */
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

#endif
