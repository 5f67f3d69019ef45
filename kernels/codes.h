/* The values of the codes of a quantized matrix; see src/plan/matrix.h.
 *
 * The bits of a small float, moved under the sign of an f16, stand for its value over a power of
 * two. That holds for its subnormal values too, so a device's own conversion can widen it. */
#ifndef ALIGN_KERNELS_CODES_H
#define ALIGN_KERNELS_CODES_H

#include "kernels/math.h"

#define CODE_E4M3_FACTOR 0x1p8F
#define CODE_E2M1_FACTOR 0x1p14F

EXACT_FN uint16_t code_half_of_e4m3(uint32_t code)
{
    return (uint16_t)((code & 0x80U) << 8 | (code & 0x7fU) << 7);
}

EXACT_FN uint16_t code_half_of_e2m1(uint32_t code)
{
    return (uint16_t)((code & 8U) << 12 | (code & 7U) << 9);
}

/* These two ignore the bits above the code. */
EXACT_FN float code_from_e4m3(uint32_t code)
{
    return exact_from_f16(code_half_of_e4m3(code)) * CODE_E4M3_FACTOR;
}

EXACT_FN float code_from_e2m1(uint32_t code)
{
    return exact_from_f16(code_half_of_e2m1(code)) * CODE_E2M1_FACTOR;
}

#endif
