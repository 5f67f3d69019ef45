/* Which NUMA node each thread runs on, and which holds the weights that it reads. The pool gives
 * each thread the same share of every matrix from step to step, so that share can lie on its node.
 *
 * All of it is advice to the system, whose refusal changes nothing but the speed. */
#ifndef ALIGN_CPU_PLACEMENT_H
#define ALIGN_CPU_PLACEMENT_H

#include <pthread.h>
#include <sched.h>
#include <stddef.h>

enum {
    PLACEMENT_MAX_NODES = 64
};

struct placement_node {
    int id;
    cpu_set_t cpus; /* those of it that the process may use */
    int first_thread, n_threads;
};

/* With fewer than two nodes, nothing is placed. */
struct placement {
    int n_threads, n_nodes;
    struct placement_node nodes[PLACEMENT_MAX_NODES];
};

/* Fills in this host's nodes: none if the user has set a memory policy, as numactl does. */
void placement_read_host(struct placement *placement);

/* Gives each node consecutive threads, in proportion to its CPUs, and drops those that get none. */
void placement_divide(struct placement *placement, int n_threads);

/* Keeps HANDLE, which is thread number THREAD, on its node. */
void placement_bind(const struct placement *placement, pthread_t handle, int thread);

/* These two are for memory that has not been touched yet. The first is for what any thread may
 * read, and takes a whole region; the second for a matrix, which the threads share out in order. */
void placement_interleave(const struct placement *placement, char *data, size_t n_bytes);
void placement_share_out(const struct placement *placement, char *data, size_t n_bytes);

/* Where the share of NODE starts in such a matrix: on the nearest huge page, so as to split none.
 * NODE may be n_nodes, for the end. */
char *placement_start(const struct placement *placement, int node, char *data, size_t n_bytes);

#endif
