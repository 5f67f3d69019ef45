/* Threads that share out numbered tasks.
 *
 * Each thread starts on its own run of the numbers, so that it meets the same data from one job to
 * the next, and then takes what others have left. A job ends when its tasks have ended: a worker
 * that the system has put aside holds up nobody, unless it is inside a task. */
#ifndef ALIGN_CPU_POOL_H
#define ALIGN_CPU_POOL_H

#include <stddef.h>

#include "base/error.h"
#include "cpu/placement.h"

struct pool;

/* THREAD is below the pool's count, and no two tasks run with the same at once. */
typedef void pool_task(const void *job, int task, int thread);

/* N_THREADS counts the caller of pool_run. */
int pool_open(struct pool **out, int n_threads, struct error *err);

/* Keeps the workers on the nodes of PLACEMENT, which the pool then remembers. The caller stays
 * free, since the threads that it starts later would inherit its CPUs. */
void pool_place(struct pool *pool, const struct placement *placement);
const struct placement *pool_placement(const struct pool *pool);

/* Runs tasks 0 to N_TASKS - 1. One thread at a time may call it, and never from a task. */
void pool_run(struct pool *pool, int n_tasks, pool_task *function, const void *job);

enum {
    POOL_WARM_BYTES = 256 << 10
};

/* Says that a later job will read these N_PARTS in order. A thread that has to wait then brings the
 * start of its run into its cache. DATA, and POOL_WARM_BYTES after it, must stay readable and
 * unchanged until pool_close. */
void pool_announce(struct pool *pool, const char *data, int n_parts, size_t part_bytes);

void pool_close(struct pool *pool);

#endif
