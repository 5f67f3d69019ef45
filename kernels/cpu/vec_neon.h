/* AArch64's Advanced SIMD, and for int_dot its dot products: 32 registers of 4 lanes. See vec.h. */
#ifndef ALIGN_KERNELS_CPU_VEC_NEON_H
#define ALIGN_KERNELS_CPU_VEC_NEON_H

#include <arm_neon.h>

#define SET_NAME "neon"
#define OF_SET(name) name##_neon
#define INT8_STYLE INT8_SIGNED

enum {
    STRIP_VECS = 8,
    TILE_ROWS = 5,
    TILE_VECS = 4,
    QUANT_ROWS = 3,
    QUANT_VECS = 4,
    FREE_ROWS = 2,
    QUANT_FREE_ROWS = 2,
    ATTEND_ROWS = 5,
    ATTEND_VECS = 4,
};

VEC_FN vec vec_splat(float x)
{
    return vdupq_n_f32(x);
}

VEC_FN vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

VEC_FN vec vec_max(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

VEC_FN vec vec_if_less(vec a, vec b, vec yes, vec no)
{
    return vbslq_f32(vcltq_f32(a, b), yes, no);
}

VEC_FN bool vec_any_less(vec a, vec b)
{
    return vmaxvq_u32(vcltq_f32(a, b)) != 0;
}

VEC_FN vec vec_load_f16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

VEC_FN void vec_store_f16(void *to, vec x)
{
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

VEC_FN wide_vec wide_multiply(wide_vec a, wide_vec b)
{
    return (wide_vec)vmull_u32(vmovn_u64((uint64x2_t)a), vmovn_u64((uint64x2_t)b));
}

VEC_FN int_vec int_dot(int_vec sum, int_vec weights, int_vec values, int_vec signs)
{
    (void)signs;
    return (int_vec)vdotq_s32((int32x4_t)sum, (int8x16_t)weights, (int8x16_t)values);
}

/* The rows of a tile share the sorting of PAIRS into firsts and seconds. */
VEC_FN int_vec short_dot(int_vec sum, int_vec pairs, int_vec pair)
{
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    int16x8_t sorted = (int16x8_t)vqtbl1q_u8((uint8x16_t)pairs, order);
    int32x4_t firsts = vmlal_laneq_s16((int32x4_t)sum, vget_low_s16(sorted), (int16x8_t)pair, 0);

    return (int_vec)vmlal_high_laneq_s16(firsts, sorted, (int16x8_t)pair, 1);
}

#endif
