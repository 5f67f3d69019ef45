/* The CUDA backend. A build without nvcc has these functions too, and they say so. */
#ifndef ALIGN_CUDA_CUDA_H
#define ALIGN_CUDA_CUDA_H

#include "base/alloc.h"
#include "plan/backend.h"

/* False when there is no GPU to try: a build without CUDA, no driver, or no visible device. A GPU
 * that is there but cannot be used counts as present, and cuda_open says what is wrong with it. */
bool cuda_is_present(void);

/* True in a build without CUDA on a host that has an NVIDIA driver, whose user may expect a GPU. */
bool cuda_is_left_out(void);

/* Opens GPU options->device. Fails as unavailable, with the reason, wherever it cannot run. */
int cuda_open(struct backend **out, const struct backend_options *options, struct error *err);

/* All that is free now on the GPU of an open BACKEND. */
int cuda_all_free_bytes(size_t *out, struct backend *backend, struct error *err);

/* What pages may take of that. The rest is left for recordings, a step's block, kernels that
 * cuBLASLt loads late, and measuring. */
static inline size_t cuda_usable_bytes(size_t free_bytes)
{
    return free_bytes - size_min(free_bytes / 4, (size_t)1280 << 20);
}

#endif
