/* What the exact kernels share: finding a thread's columns, lane sums and ranks. */
#ifndef ALIGN_KERNELS_CUDA_ROWS_H
#define ALIGN_KERNELS_CUDA_ROWS_H

#include "kernels/cuda/device.h"
#include "kernels/cuda/exact_args.h"

DEVICE_FN int own_lane()
{
    return (int)threadIdx.x % WARP;
}

DEVICE_FN int own_warp()
{
    return (int)threadIdx.x / WARP;
}

DEVICE_FN int count_warps()
{
    return (int)blockDim.x / WARP;
}

/* Counts N of the TOTAL things that the blocks of a kernel write. The caller who completes them
 * gets true, and leaves *COUNTER at 0 for the next kernel. With a barrier before this call and one
 * after it, that caller's whole block can read what the others wrote. */
DEVICE_FN bool arrive(int32_t *counter, int n, int total)
{
    __threadfence();
    if (atomicAdd(counter, n) + n < total)
        return false;
    *counter = 0;
    __threadfence();
    return true;
}

/* The first of this thread's four columns under columns_launch. It may lie past the pitch. */
DEVICE_FN int own_column()
{
    return 4 * (int)(blockIdx.y * blockDim.x + threadIdx.x);
}

DEVICE_FN void unpack4(float out[4], float4 values)
{
    out[0] = values.x;
    out[1] = values.y;
    out[2] = values.z;
    out[3] = values.w;
}

DEVICE_FN float4 pack4(const float x[4])
{
    return make_float4(x[0], x[1], x[2], x[3]);
}

/* Widens N = 2, 4 or 8 values that lie together in at most 16 bytes, aligned to their size. */
template <int FORMAT, int N> DEVICE_FN void widen_run(float out[N], const void *from)
{
    constexpr int N_WORDS = FORMAT == FORMAT_F32 ? N : N / 2;
    uint32_t words[4];

    if constexpr (N_WORDS == 4) {
        uint4 loaded = *(const uint4 *)from;

        words[0] = loaded.x, words[1] = loaded.y, words[2] = loaded.z, words[3] = loaded.w;
    } else if constexpr (N_WORDS == 2) {
        uint2 loaded = *(const uint2 *)from;

        words[0] = loaded.x, words[1] = loaded.y;
    } else {
        words[0] = *(const uint32_t *)from;
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        if constexpr (FORMAT == FORMAT_F32)
            out[i] = exact_from_bits(words[i]);
        else if constexpr (FORMAT == FORMAT_F16)
            out[i] = widen_f16((uint16_t)(words[i / 2] >> (i % 2 * 16)));
        else
            out[i] = exact_from_bits(i % 2 ? words[i / 2] & 0xffff0000U : words[i / 2] << 16);
    }
}

/* exact_fold_lanes over each half of a warp. Addition commutes, so every lane gets lane 0's bits.
 */
DEVICE_FN float fold_lanes(float sum)
{
    for (int distance = EXACT_LANES / 2; distance > 0; distance /= 2)
        sum += __shfl_xor_sync(ALL_LANES, sum, distance);
    return sum;
}

/* A whole warp calls each of these two, and every lane gets the result. */
DEVICE_FN float lane_sum(const float *x, int n)
{
    float sum = 0.0F;

#pragma unroll 8
    for (int i = own_lane() % EXACT_LANES; i < n; i += EXACT_LANES)
        sum += x[i];
    return fold_lanes(sum);
}

/* Of the squares of X less MEAN. */
DEVICE_FN float lane_squares(const float *x, int n, float mean)
{
    float sum = 0.0F;

#pragma unroll 16
    for (int i = own_lane() % EXACT_LANES; i < n; i += EXACT_LANES)
        sum = fmaf(x[i] - mean, x[i] - mean, sum);
    return fold_lanes(sum);
}

/* Floats other than NaN as integers in the same order. Both zeros become one. */
DEVICE_FN uint32_t to_ordered(float x)
{
    uint32_t bits = exact_bits(x + 0.0F);

    return bits >> 31 ? ~bits : bits | 0x80000000U;
}

DEVICE_FN float from_ordered(uint32_t ordered)
{
    return exact_from_bits(ordered >> 31 ? ordered & 0x7fffffffU : ~ordered);
}

struct candidate {
    float value;
    int32_t id;
};

/* The larger rank has the larger value, or else the lower id. */
DEVICE_FN uint64_t candidate_rank(struct candidate candidate)
{
    return (uint64_t)to_ordered(candidate.value) << 32 | ~(uint32_t)candidate.id;
}

DEVICE_FN struct candidate candidate_of(uint64_t rank)
{
    return {from_ordered((uint32_t)(rank >> 32)), (int32_t) ~(uint32_t)rank};
}

/* The sum of OWN over the lanes up to this one. */
template <class Integer> DEVICE_FN Integer warp_sum_through(Integer own)
{
    for (int distance = 1; distance < WARP; distance *= 2) {
        Integer earlier = __shfl_up_sync(ALL_LANES, own, distance);

        own += own_lane() >= distance ? earlier : 0;
    }
    return own;
}

DEVICE_FN uint64_t warp_largest(uint64_t rank)
{
    uint32_t high = __reduce_max_sync(ALL_LANES, (uint32_t)(rank >> 32));

    return (uint64_t)high << 32 |
           __reduce_max_sync(ALL_LANES, rank >> 32 == high ? (uint32_t)rank : 0U);
}

#endif
