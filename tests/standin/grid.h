/* Runs a kernel: one block at a time, with a fiber for each thread. A thread runs until it must
 * meet others, and a warp until it needs the rest of its block, so that threads are as far out of
 * step as CUDA permits and a missing barrier reads poison or stale values. */
#ifndef ALIGN_TESTS_STANDIN_GRID_H
#define ALIGN_TESTS_STANDIN_GRID_H

#include <vector>

#include "tests/standin/standin.h"

struct dim3 {
    unsigned x, y, z;
};

/* Of the thread that is running. */
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace standin
{

struct Kernel {
    const char *name;
    void (*run)(const void *argument);
    std::vector<size_t> (*pointer_words)(); /* of its argument */
    size_t argument_bytes, max_threads;
    size_t max_dynamic_bytes = DEFAULT_SHARED_BYTES;
    unsigned n_launches = 0;
};

/* The kernels of the module that this library was built with; a null name ends them. */
extern const Kernel kernels[];

struct Shape {
    dim3 grid, block;
    size_t dynamic_bytes;
    bool overlaps; /* may start before the kernels ahead of it have ended */
};

void grid_run(Kernel *kernel, const Shape &shape, const void *argument);

/* Where the running thread is, to begin a message; empty outside a kernel. */
void grid_describe(char *out, size_t size);

/* The rest is for kernels. */

unsigned grid_lane();

/* Does a warp-wide operation. REQUESTS is null for the lanes that take no part. */
using WarpOperation = void (*)(void *const requests[WARP_LANES]);

/* Returns when the lanes of MASK that have not exited have all come with the same MASK and
 * OPERATION, and it has run once on their requests. */
void grid_meet_warp(unsigned mask, WarpOperation operation, void *request);

/* Returns when the threads that have not exited have all come from the same source LINE. */
void grid_meet_block(int line);

/* A thread of an overlapping launch that ends without this would let later kernels overtake. */
void grid_await_earlier();

/* Poisoned anew for each block. */
char *grid_shared();
bool grid_is_shared(const void *address, size_t bytes);

/* Adds to what STANDIN_TRACE says that the kernel has read. */
void grid_count_read(size_t bytes);

/* Poisons 16 bytes at TO at once, and fills them only when their group is waited for. */
void grid_copy_async(void *to, const void *from, bool wanted);
void grid_commit_copies();
void grid_wait_copies(unsigned n_groups_left);

} // namespace standin

#endif
