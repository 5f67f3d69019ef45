/* All the inline PTX. A host build first includes its twin, tests/standin/ptx_twin.h, which also
 * stands in for CUDA's built-ins. */
#ifndef ALIGN_KERNELS_CUDA_PTX_H
#define ALIGN_KERNELS_CUDA_PTX_H

#ifdef __CUDACC__

#include <stdint.h>

/* KERNEL(most threads in a block, least blocks on a multiprocessor) name(const struct x_args a) */
#define KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#define DEVICE_FN static __device__ __forceinline__

/* A function with registers of its own. It can point into an argument that is __grid_constant__. */
#define OUTLINED_FN static __device__ __noinline__

/* The launch's shared_bytes, aligned to 128. */
DEVICE_FN char *dynamic_shared()
{
    extern __shared__ __align__(128) char dynamic_bytes[];

    return dynamic_bytes;
}

/* From sm_90 on, a kernel may start while the kernels before it still run. This lets the next one
 * start. */
DEVICE_FN void release_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Every thread calls this before it returns, writes, or reads anything that a kernel writes. */
DEVICE_FN void await_earlier_kernels()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

DEVICE_FN uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* Starts to copy 16 aligned bytes to shared memory; unless WANTED, zeros, and FROM is not read. */
DEVICE_FN void copy_async(void *to, const void *from, bool wanted)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(wanted ? 16 : 0)
                 : "memory");
}

/* Closes this thread's group of copies, which may be empty. */
DEVICE_FN void copy_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits until at most the newest PENDING of this thread's groups are unfinished. */
template <int PENDING> DEVICE_FN void copy_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

/* A whole warp loads four 8x8 matrices of 16-bit values from shared memory. Lane 8i + r names row
 * r of matrix i; lane l gets in OUT[i] the elements [l / 4][2 (l % 4)] and the next. */
DEVICE_FN void load_matrices(uint32_t out[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* Likewise, but lane l gets [2 (l % 4)][l / 4] and the element below it. */
DEVICE_FN void load_matrices_transposed(uint32_t out[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
}

/* A whole warp adds A[16][16] times B[16][8] to SUM[16][8], in the fragments of mma.m16n8k16. */
DEVICE_FN void mma_f16(float sum[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

DEVICE_FN void mma_bf16(float sum[4], const uint32_t a[4], uint32_t b0, uint32_t b1)
{
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* OUT[16][8] = START + A[16][32] times B[32][8], in the fragments of mma.m16n8k32. */
DEVICE_FN void mma_int8(int32_t out[4], const uint32_t a[4], uint32_t b0, uint32_t b1,
                        int32_t start)
{
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%10, %10, %10, %10};"
        : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1), "r"(start));
}

/* Two values, each to nearest with ties to even; LOW goes to the low half. */
DEVICE_FN uint32_t pack_f16(float low, float high)
{
    uint32_t pair;

    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE_FN uint32_t pack_bf16(float low, float high)
{
    uint32_t pair;

    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

DEVICE_FN float widen_f16(uint16_t half)
{
    float x;

    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(half));
    return x;
}

/* An estimate, so never for `exact`; but 1 at 0, and 0 at -INFINITY. */
DEVICE_FN float approximate_exp2(float x)
{
    float y;

    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

/* Likewise never for `exact`: good to 11 bits. */
DEVICE_FN float approximate_tanh(float x)
{
    float y;

    asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

#endif
#endif
