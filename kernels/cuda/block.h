/* The rounding of kernels/block.h, by a warp that holds a block in its registers. */
#ifndef ALIGN_KERNELS_CUDA_BLOCK_H
#define ALIGN_KERNELS_CUDA_BLOCK_H

#include <float.h>

#include "kernels/cuda/ptx.h"

#include "kernels/block.h"
#include "kernels/cuda/args.h"

static_assert(BLOCK_DEPTH == 4 * WARP, "a lane holds four values of a block");

/* exact_fold_lanes, where thread t of four neighbours holds the lanes 4 t to 4 t + 3. */
DEVICE_FN float fold_lanes_of_four(float lanes[4])
{
#pragma unroll
    for (int i = 0; i < 4; i++) {
        lanes[i] += __shfl_xor_sync(ALL_LANES, lanes[i], 2);
        lanes[i] += __shfl_xor_sync(ALL_LANES, lanes[i], 1);
    }
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

/* The lane sum of a block's squares. */
DEVICE_FN float block_squares_in_order(const float x[4])
{
    int group = (int)threadIdx.x % WARP / 4;
    float lanes[4] = {};

#pragma unroll
    for (int i = 0; i < 4; i++) {
#pragma unroll 1
        for (int from = 0; from < WARP / 4; from++) {
            float value = __shfl_xor_sync(ALL_LANES, x[i], 4 * (group ^ from));

            lanes[i] = fmaf(value, value, lanes[i]);
        }
    }
    return fold_lanes_of_four(lanes);
}

/* That order is a long wait. No square is rounded more than 12 times in it, or 9 in a tree, so the
 * two sums are within 2^-19 of each other: the tree decides, unless it ends that near a limit. */
DEVICE_FN float block_step_across_lanes(const float x[4])
{
    float squares = fmaf(x[0], x[0], fmaf(x[1], x[1], fmaf(x[2], x[2], x[3] * x[3])));

    for (int distance = 1; distance < WARP; distance *= 2)
        squares += __shfl_xor_sync(ALL_LANES, squares, distance);

    float step = block_step(squares * (1.0F - 0x1p-18F));

    if (step == block_step(squares * (1.0F + 0x1p-18F)))
        return step;
    return block_step(block_squares_in_order(x));
}

/* 1 / STEP, without the cost of a division. */
DEVICE_FN float block_inverse(float step)
{
    return step < INFINITY ? exact_from_bits(0x7f000000U - exact_bits(step)) : 0.0F;
}

/* X, such that rounding it to bf16 gives its integer of kernels/block.h times STEP. From 256 steps
 * on, every bf16 is a multiple of the step. */
DEVICE_FN float block_to_step(float x, float step)
{
    float rounder = EXACT_ROUNDER * step;

    return fabsf(x) < (1 << BLOCK_BF16_DIGITS) * step ? (x + rounder) - rounder : x;
}

/* Does that to this lane's four values of a block. */
DEVICE_FN void block_round_across_lanes(float x[4])
{
    float step = block_step_across_lanes(x);

#pragma unroll
    for (int i = 0; i < 4; i++)
        x[i] = block_to_step(x[i], step);
}

#endif
