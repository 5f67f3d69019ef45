/* Packed weights stay packed under `block`, and each product rounds them as it widens them. This
 * finds their steps, once. A thread takes a block, and a piece is one round of its lane sum. */
#include "kernels/cuda/block_args.h"
#include "kernels/cuda/product.h"

static_assert((int)PIECE_CODES == (int)EXACT_LANES, "a piece has a weight for each lane");

KERNEL(ROW_THREADS, 1) find_steps(const struct product_args a)
{
    kernel_begin();

    size_t index = (size_t)blockIdx.x * ROW_THREADS + threadIdx.x;
    size_t row = index / a.packing.n_steps;
    int first = (int)(index % a.packing.n_steps) * BLOCK_DEPTH;
    float lanes[EXACT_LANES] = {};

    if (row >= (size_t)a.weights.height)
        return;
#pragma unroll 1
    for (int k = first; k < first + BLOCK_DEPTH; k += PIECE_CODES) {
        float4 weights[PIECE_CODES / 4];

        piece_widen<FORMAT_F32>((char *)weights, piece_load(a, (int)row, k), a.packing);
#pragma unroll
        for (int i = 0; i < PIECE_CODES; i++) {
            float w = k + i < a.weights.width ? ((const float *)weights)[i] : 0.0F;

            lanes[i] = fmaf(w, w, lanes[i]);
        }
    }
    a.packing.steps[index] = exact_to_bf16(block_step(exact_fold_lanes(lanes)));
}
