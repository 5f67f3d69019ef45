/* One GPU: its primary context, one stream, the kernels, and memory. Work runs on the stream, in
 * order, and may still be running when a call returns. */
#ifndef ALIGN_CUDA_GPU_H
#define ALIGN_CUDA_GPU_H

#include "cuda/library.h"
#include "kernels/cuda/list.h"

#define KERNEL_NUMBER(name, args) KERNEL_##name,

enum kernel {
    ALL_KERNELS(KERNEL_NUMBER) N_KERNELS
};

#define MEBIBYTE ((size_t)1 << 20)

struct gpu {
    char name[96];
    int n_multiprocessors;
    bool overlaps_kernels; /* a kernel may start before the last has ended */
    CUdevice device;
    CUcontext context;
    CUstream stream;
    CUmodule module;
    CUfunction kernels[N_KERNELS];
    CUevent timer[2];
    void **blocks; /* device memory, which gpu_close frees */
    size_t n_blocks, blocks_capacity;
};

/* GPU is zeroed. Call gpu_close even after a failure. */
int gpu_open(struct gpu *gpu, int ordinal, struct error *err);
void gpu_close(struct gpu *gpu);

/* Makes it the calling thread's GPU, as all that follows requires. */
int gpu_enter(const struct gpu *gpu, struct error *err);

int gpu_free_bytes(size_t *out, struct error *err);

/* Device memory for WHAT, or NULL. Only one thread at a time may allocate or free. */
void *gpu_alloc(struct gpu *gpu, size_t bytes, const char *what, struct error *err);
void *gpu_alloc_zeros(struct gpu *gpu, size_t bytes, const char *what, struct error *err);

/* Waits for the stream first. Accepts NULL. */
void gpu_free(struct gpu *gpu, void *block);

/* Pinned host memory, or NULL: the only kind that may be copied to or from, by any card. */
void *gpu_alloc_pinned(size_t bytes, struct error *err);
void gpu_free_pinned(void *block);

int gpu_upload(const struct gpu *gpu, void *to, const void *from, size_t bytes, struct error *err);
int gpu_download(const struct gpu *gpu, void *to, const void *from, size_t bytes,
                 struct error *err);
int gpu_zero(const struct gpu *gpu, void *block, size_t bytes, struct error *err);

/* ARGS is the kernel's struct, and is copied. */
int gpu_launch(const struct gpu *gpu, enum kernel kernel, struct launch launch, void *args,
               struct error *err);

int gpu_wait(const struct gpu *gpu, struct error *err);

/* Times the work that is queued between the two calls, and waits for it. */
int gpu_start_timer(const struct gpu *gpu, struct error *err);
int gpu_stop_timer(double *seconds, const struct gpu *gpu, struct error *err);

/* Accepts NULL. */
void gpu_destroy_event(CUevent event);

#endif
