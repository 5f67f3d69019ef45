/* The host twin of kernels/cuda/ptx.h. The fragment layouts are those of the PTX ISA manual, where
 * lane l is thread l % 4 of group l / 4. */
#ifndef ALIGN_TESTS_STANDIN_PTX_TWIN_H
#define ALIGN_TESTS_STANDIN_PTX_TWIN_H

#include "kernels/math.h"
#include "tests/standin/builtins.h"
#include "tests/standin/tensor_core.h"

/* The one number that a declaration can hand to describe_kernel is its alignment, so the bound on
 * a block's threads travels as that, rounded up to a power of two. */
#define KERNEL(threads, blocks)                                                                    \
    static __attribute__((aligned(1 << (32 - __builtin_clz((threads)-1))))) void
#define DEVICE_FN static inline
#define OUTLINED_FN static
#define __grid_constant__

namespace standin
{

template <class Request> Request &request_of(void *const requests[], unsigned lane)
{
    if (!requests[lane])
        violation("lane %u is missing from an instruction that needs the whole warp", lane);
    return *static_cast<Request *>(requests[lane]);
}

struct MatrixLoad {
    uint32_t *out;
    const uint16_t *row;
};

template <bool transposed> void load_for_warp(void *const requests[])
{
    uint16_t rows[WARP_LANES][8];

    for (unsigned lane = 0; lane < WARP_LANES; lane++) {
        const uint16_t *row = request_of<MatrixLoad>(requests, lane).row;

        if (uintptr_t(row) % sizeof rows[0] != 0 || !grid_is_shared(row, sizeof rows[0]))
            violation("ldmatrix: lane %u names no aligned row of shared memory", lane);
        memcpy(rows[lane], row, sizeof rows[0]);
    }
    for (unsigned lane = 0; lane < WARP_LANES; lane++) {
        for (unsigned i = 0; i < 4; i++) {
            const auto *matrix = rows + 8 * i;
            unsigned group = lane / 4, pair = 2 * (lane % 4);
            uint32_t low = transposed ? matrix[pair][group] : matrix[group][pair];
            uint32_t high = transposed ? matrix[pair + 1][group] : matrix[group][pair + 1];

            request_of<MatrixLoad>(requests, lane).out[i] = low | high << 16;
        }
    }
}

template <class Sum> struct Mma {
    Sum *sum;
    const uint32_t *a;
    uint32_t b[2];
};

template <Half FORMAT> void add_halves(float sum[16][8], float a[16][16], float b[16][8])
{
    tensor_core_multiply(sum[0], a[0], b[0], 16, 8, 16, FORMAT);
}

/* Much of a test's time is spent here, and there is nothing for a sanitizer to find. */
__attribute__((no_sanitize("address", "undefined"))) inline void
add_integers(int32_t sum[16][8], int32_t a[32][16], int32_t b[32][8])
{
    typedef int32_t Row __attribute__((vector_size(sizeof sum[0]), aligned(sizeof(int32_t))));

    for (unsigned k = 0; k < 32; k++)
#pragma GCC unroll 16
        for (unsigned m = 0; m < 16; m++)
            *(Row *)sum[m] += a[k][m] * *(const Row *)b[k];
}

inline int32_t widen_int8(int8_t x)
{
    return x;
}

/* m16n8k16 and m16n8k32 share one layout, but for the elements that a register holds. */
template <class Sum, class Element, Sum widen(Element), auto add_product>
void multiply_for_warp(void *const requests[])
{
    constexpr unsigned PACKED = 4 / sizeof(Element), DEPTH = 8 * PACKED;
    Sum a[DEPTH][16], b[DEPTH][8], sum[16][8];

    for (unsigned lane = 0; lane < WARP_LANES; lane++) {
        const auto own = request_of<Mma<Sum>>(requests, lane);
        unsigned group = lane / 4, thread = lane % 4;

#pragma GCC unroll 4
        for (unsigned r = 0; r < 4; r++) {
            sum[group + 8 * (r / 2)][2 * thread + r % 2] = own.sum[r];
#pragma GCC unroll 4
            for (unsigned i = 0; i < PACKED; i++) {
                unsigned k = DEPTH / 2 * (r / 2) + PACKED * thread + i;

                a[k][group + 8 * (r % 2)] = widen(Element(own.a[r] >> (32 / PACKED * i)));
                b[k][group] = widen(Element(own.b[r / 2] >> (32 / PACKED * i)));
            }
        }
    }
    add_product(sum, a, b);
    for (unsigned lane = 0; lane < WARP_LANES; lane++)
        for (unsigned r = 0; r < 4; r++)
            static_cast<Mma<Sum> *>(requests[lane])->sum[r] =
                sum[lane / 4 + 8 * (r / 2)][2 * (lane % 4) + r % 2];
}

template <class Sum, class Element, Sum widen(Element), auto add_product>
void multiply(Mma<Sum> request)
{
    grid_meet_warp(~0U, multiply_for_warp<Sum, Element, widen, add_product>, &request);
}

} // namespace standin

DEVICE_FN char *dynamic_shared()
{
    return standin::grid_shared();
}

/* The next kernel starts only when this one has ended. */
DEVICE_FN void release_next_kernel()
{
}

DEVICE_FN void await_earlier_kernels()
{
    standin::grid_await_earlier();
}

DEVICE_FN void copy_async(void *to, const void *from, bool wanted)
{
    standin::grid_copy_async(to, from, wanted);
}

DEVICE_FN void copy_commit()
{
    standin::grid_commit_copies();
}

template <int PENDING> DEVICE_FN void copy_wait()
{
    standin::grid_wait_copies(PENDING);
}

DEVICE_FN void load_matrices(uint32_t out[4], const void *row)
{
    standin::MatrixLoad request = {out, static_cast<const uint16_t *>(row)};

    standin::grid_meet_warp(~0U, standin::load_for_warp<false>, &request);
}

DEVICE_FN void load_matrices_transposed(uint32_t out[4], const void *row)
{
    standin::MatrixLoad request = {out, static_cast<const uint16_t *>(row)};

    standin::grid_meet_warp(~0U, standin::load_for_warp<true>, &request);
}

DEVICE_FN void mma_f16(float sum[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    standin::multiply<float, uint16_t, exact_from_f16, standin::add_halves<standin::Half::F16>>(
        {sum, a, {b0, b1}});
}

DEVICE_FN void mma_bf16(float sum[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    standin::multiply<float, uint16_t, exact_from_bf16, standin::add_halves<standin::Half::BF16>>(
        {sum, a, {b0, b1}});
}

DEVICE_FN void mma_int8(int32_t out[4], const uint32_t a[4], uint32_t b0, uint32_t b1,
                        int32_t start)
{
    out[0] = out[1] = out[2] = out[3] = start;
    standin::multiply<int32_t, int8_t, standin::widen_int8, standin::add_integers>(
        {out, a, {b0, b1}});
}

DEVICE_FN uint32_t pack_f16(float low, float high)
{
    return exact_to_f16(low) | uint32_t{exact_to_f16(high)} << 16;
}

DEVICE_FN uint32_t pack_bf16(float low, float high)
{
    return exact_to_bf16(low) | uint32_t{exact_to_bf16(high)} << 16;
}

DEVICE_FN float widen_f16(uint16_t half)
{
    return exact_from_f16(half);
}

DEVICE_FN float approximate_exp2(float x)
{
    return x < -126 ? 0 : exp2f(x);
}

/* As coarse as the manual allows. */
DEVICE_FN float approximate_tanh(float x)
{
    return exact_from_f16(exact_to_f16(tanhf(x)));
}

#endif
