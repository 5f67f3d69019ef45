/* The CUDA backend. A build without nvcc has these functions too, and they say so. */
#ifndef ALIGN_CUDA_CUDA_H
#define ALIGN_CUDA_CUDA_H

#include "plan/backend.h"

/* False when there is no GPU to try: a build without CUDA, no driver, or no visible device. A GPU
 * that is there but cannot be used counts as present, and cuda_open says what is wrong with it. */
bool cuda_is_present(void);

/* True in a build without CUDA on a host that has an NVIDIA driver, whose user may expect a GPU. */
bool cuda_is_left_out(void);

/* Opens GPU options->device. Fails as unavailable, with the reason, wherever it cannot run. */
int cuda_open(struct backend **out, const struct backend_options *options, struct error *err);

#endif
