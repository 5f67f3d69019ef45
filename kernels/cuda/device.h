/* What every kernel includes: how to begin, and how to read and write a matrix. */
#ifndef ALIGN_KERNELS_CUDA_DEVICE_H
#define ALIGN_KERNELS_CUDA_DEVICE_H

#include "kernels/cuda/ptx.h"

#include "kernels/cuda/args.h"
#include "kernels/cuda/block.h"
#include "kernels/quant.h"

/* The first statement of a kernel that has nothing to fetch ahead. */
DEVICE_FN void kernel_begin()
{
    release_next_kernel();
    await_earlier_kernels();
}

DEVICE_FN float *matrix_row(const struct gpu_matrix &matrix, int row)
{
    return (float *)matrix.values + (size_t)row * matrix.pitch;
}

/* One element of a matrix of any format. */
DEVICE_FN float matrix_get(const struct gpu_matrix &matrix, int row, int column)
{
    size_t at = (size_t)row * matrix.pitch + column;

    if (matrix.format == FORMAT_F32)
        return ((const float *)matrix.values)[at];
    if (matrix.format == FORMAT_F16)
        return widen_f16(((const uint16_t *)matrix.values)[at]);
    if (matrix.format == FORMAT_BF16 || matrix.format == FORMAT_BLOCK)
        return exact_from_bf16(((const uint16_t *)matrix.values)[at]);
    return (float)((const int8_t *)matrix.values)[at] *
           exact_from_bf16(matrix.scales[(size_t)(column / QUANT_GROUP) * matrix.height + row]);
}

/* Eight neighbouring lanes hold one group. Returns this lane's four integers. */
DEVICE_FN uint32_t quantize_across_lanes(uint16_t *scale, const float x[4])
{
    uint32_t largest = 0;
    uint32_t packed = 0;

    for (int i = 0; i < 4; i++)
        largest = max(largest, quant_magnitude(x[i]));
    for (int distance = 1; distance < QUANT_GROUP / 4; distance *= 2)
        largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, distance));
    *scale = quant_scale(largest);

    float inverse = quant_inverse(*scale);

    for (int i = 0; i < 4; i++)
        packed |= (uint32_t)(uint8_t)quant_round(x[i], inverse) << (8 * i);
    return packed;
}

/* Writes four columns in any format but f16: zeros past the width, nothing past the pitch.
 * Whole warps call this together, lane l with the COLUMN that lies 4 l past a multiple of 128. */
DEVICE_FN void matrix_put4(const struct gpu_matrix &matrix, int row, int column, float4 values)
{
    size_t at = (size_t)row * matrix.pitch + column;
    bool inside = column < matrix.pitch;
    float x[4] = {values.x, values.y, values.z, values.w};

    for (int i = 0; i < 4; i++)
        x[i] = column + i < matrix.width ? x[i] : 0.0F;
    if (matrix.format == FORMAT_BLOCK)
        block_round_across_lanes(x);
    if (matrix.format == FORMAT_INT8) {
        uint16_t scale;
        uint32_t packed = quantize_across_lanes(&scale, x);

        if (inside)
            ((uint32_t *)matrix.values)[at / 4] = packed;
        if (inside && column % QUANT_GROUP == 0)
            matrix.scales[(size_t)(column / QUANT_GROUP) * matrix.height + row] = scale;
    } else if (inside && matrix.format != FORMAT_F32) {
        ((uint2 *)matrix.values)[at / 4] = make_uint2(pack_bf16(x[0], x[1]), pack_bf16(x[2], x[3]));
    } else if (inside) {
        ((float4 *)matrix.values)[at / 4] = make_float4(x[0], x[1], x[2], x[3]);
    }
}

#endif
