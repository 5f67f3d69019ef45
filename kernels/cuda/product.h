/* What the products on CUDA cores and on tensor cores share: finding a block's rows and weights,
 * and widening packed weights. */
#ifndef ALIGN_KERNELS_CUDA_PRODUCT_H
#define ALIGN_KERNELS_CUDA_PRODUCT_H

#include "kernels/cuda/epilogue.h"
#include "kernels/cuda/product_args.h"

/* A block takes rows from first_row on, up to its own size or to end_row. Output 0 has the weights
 * in row first_weight. */
struct product_part {
    int first_row, end_row, first_weight;
};

DEVICE_FN struct product_part product_find_part(const struct product_args &a, int block_rows)
{
    if (!a.tiles)
        return {(int)blockIdx.x * block_rows, *a.n_rows, 0};

    struct expert_tile tile = a.tiles[blockIdx.x];

    return {tile.first_row, tile.end_row, tile.expert * a.out.width};
}

/* The last statement of a kernel whose blocks take BLOCK_ROWS rows and BLOCK_OUTPUTS outputs. */
DEVICE_FN void product_end(const struct product_args &a, int block_rows, int block_outputs)
{
    int row = (int)blockIdx.x * block_rows, output = (int)blockIdx.y * block_outputs;

    if (a.epilogue.kind != EPILOGUE_NONE && row < *a.n_rows)
        product_epilogue(a.epilogue, {row, min(row + block_rows, *a.n_rows)},
                         {output, output + block_outputs});
}

enum {
    PIECE_CODES = 16 /* a block of inputs is a multiple of this, so they share a scale */
};

/* As it lies in memory, so that nothing waits for the loads until it is widened. */
struct packed_piece {
    uint4 codes;
    uint32_t scale, zero, step;
};

/* Outside the matrix the scale is 0. */
DEVICE_FN struct packed_piece piece_load(const struct product_args &a, int row, int k)
{
    const struct gpu_packing &packing = a.packing;
    struct packed_piece piece = {{0, 0, 0, 0}, 0, packing.usual_zero};

    if (row >= a.weights.height || k >= a.weights.width)
        return piece;

    size_t at = ((size_t)row * a.weights.pitch + k) / PIECE_CODES;
    size_t block = (size_t)row * packing.n_blocks + (uint32_t)k / (uint32_t)packing.block;

    if (packing.bits == 8) {
        piece.codes = ((const uint4 *)a.weights.values)[at];
    } else {
        uint2 codes = ((const uint2 *)a.weights.values)[at];

        piece.codes.x = codes.x, piece.codes.y = codes.y;
    }
    piece.scale = packing.scale_format == FORMAT_F32 ? ((const uint32_t *)packing.scales)[block]
                                                     : ((const uint16_t *)packing.scales)[block];
    if (packing.zeros)
        piece.zero = packing.zeros[block];
    if (packing.steps)
        piece.step = packing.steps[(size_t)row * packing.n_steps + k / BLOCK_DEPTH];
    return piece;
}

DEVICE_FN float piece_scale(const struct packed_piece &piece, int format)
{
    if (format == FORMAT_F16)
        return widen_f16((uint16_t)piece.scale);
    return exact_from_bits(format == FORMAT_BF16 ? piece.scale << 16 : piece.scale);
}

/* Writes the weights as f32, as bf16, or rounded to their step. */
template <int FORMAT>
DEVICE_FN void piece_widen(char *to, const struct packed_piece &piece,
                           const struct gpu_packing &packing)
{
    bool bytes = packing.bits == 8;
    uint4 codes = piece.codes;
    uint32_t quads[4] = {codes.x, bytes ? codes.y : codes.x >> 16, bytes ? codes.z : codes.y,
                         bytes ? codes.w : codes.y >> 16};
    float scale = piece_scale(piece, packing.scale_format);
    float zero = (float)piece.zero;

#pragma unroll
    for (int quad = 0; quad < 4; quad++) {
        float w[4];

#pragma unroll
        for (int i = 0; i < 4; i++) {
            int32_t on_top = (int32_t)(quads[quad] << (32 - packing.bits * (i + 1)));
            uint32_t half = (uint32_t)(on_top >> (16 + packing.shift)) & packing.mask;

            w[i] = fmaf(widen_f16((uint16_t)half), packing.unit, -zero) * scale;
            if constexpr (FORMAT == FORMAT_BLOCK)
                w[i] = block_to_step(w[i], exact_from_bits(piece.step << 16));
        }
        if constexpr (FORMAT == FORMAT_F32)
            ((float4 *)to)[quad] = pack4(w);
        else
            ((uint2 *)to)[quad] = make_uint2(pack_bf16(w[0], w[1]), pack_bf16(w[2], w[3]));
    }
}

/* A thread's share of the next tile of LINES outputs by DEPTH inputs. It waits in registers while
 * the block multiplies the tile before it. All THREADS of the block take part. */
template <int FORMAT, int LINES, int DEPTH, int LINE_BYTES, int THREADS> struct unpacker {
    static constexpr int ACROSS = DEPTH / PIECE_CODES, DOWN = THREADS / ACROSS;
    static constexpr int PIECE_BYTES = PIECE_CODES * (FORMAT == FORMAT_F32 ? 4 : 2);

    struct packed_piece pieces[(LINES + DOWN - 1) / DOWN];

    DEVICE_FN void load(unpacker *own, const struct product_args &a, int first_weight, int slice)
    {
        int line = (int)threadIdx.x / ACROSS;
        int k = slice * DEPTH + (int)threadIdx.x % ACROSS * PIECE_CODES;

#pragma unroll
        for (int i = 0; i * DOWN < LINES; i++)
            if (LINES % DOWN == 0 || line + i * DOWN < LINES)
                own->pieces[i] = piece_load(a, first_weight + line + i * DOWN, k);
    }

    /* Writes SLICE, the one that was loaded last, to TILE in shared memory, and loads the next. */
    DEVICE_FN void advance(char *tile, unpacker *own, const struct product_args &a,
                           int first_weight, int slice)
    {
        int line = (int)threadIdx.x / ACROSS;
        char *to = tile + line * LINE_BYTES + threadIdx.x % ACROSS * PIECE_BYTES;

#pragma unroll
        for (int i = 0; i * DOWN < LINES; i++)
            if (LINES % DOWN == 0 || line + i * DOWN < LINES)
                piece_widen<FORMAT>(to + i * DOWN * LINE_BYTES, own->pieces[i], a.packing);
        load(own, a, first_weight, slice + 1);
    }
};

#endif
