#include "cpu/placement.h"

#include <numa.h>
#include <numaif.h>
#include <stdint.h>

#include "cpu/region.h"

void placement_read_host(struct placement *placement)
{
    cpu_set_t allowed;
    int policy = MPOL_DEFAULT;

    placement->n_nodes = 0;
    if (get_mempolicy(&policy, NULL, 0, NULL, 0) < 0 || policy != MPOL_DEFAULT ||
        numa_max_node() == 0 || numa_max_node() >= PLACEMENT_MAX_NODES ||
        sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    placement->n_nodes = numa_max_node() + 1;
    for (int id = 0; id < placement->n_nodes; id++)
        placement->nodes[id] = (struct placement_node){id};
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        int id = CPU_ISSET(cpu, &allowed) ? numa_node_of_cpu(cpu) : -1;

        if (id >= 0)
            CPU_SET(cpu, &placement->nodes[id].cpus);
    }
}

void placement_divide(struct placement *placement, int n_threads)
{
    int n_cpus = 0, n_before = 0, n_kept = 0, next_thread = 0;

    for (int i = 0; i < placement->n_nodes; i++)
        n_cpus += CPU_COUNT(&placement->nodes[i].cpus);
    for (int i = 0; i < placement->n_nodes && n_cpus > 0; i++) {
        struct placement_node node = placement->nodes[i];

        n_before += CPU_COUNT(&node.cpus);
        node.first_thread = next_thread;
        next_thread = (n_before * n_threads + n_cpus / 2) / n_cpus;
        node.n_threads = next_thread - node.first_thread;
        if (node.n_threads > 0)
            placement->nodes[n_kept++] = node;
    }
    placement->n_threads = n_threads;

    /* With so few threads, the system is the better judge of where there is room. */
    placement->n_nodes = n_threads >= 2 * n_kept && n_kept > 1 ? n_kept : 0;
}

void placement_bind(const struct placement *placement, pthread_t handle, int thread)
{
    for (int i = 0; i < placement->n_nodes; i++) {
        const struct placement_node *node = &placement->nodes[i];

        if (thread >= node->first_thread && thread < node->first_thread + node->n_threads)
            pthread_setaffinity_np(handle, sizeof node->cpus, &node->cpus);
    }
}

static void set_policy(char *start, size_t n_bytes, int policy, unsigned long nodes)
{
    mbind(start, n_bytes, policy, &nodes, PLACEMENT_MAX_NODES + 1, 0);
}

void placement_interleave(const struct placement *placement, char *data, size_t n_bytes)
{
    unsigned long nodes = 0;

    for (int i = 0; i < placement->n_nodes; i++)
        nodes |= 1UL << placement->nodes[i].id;
    if (nodes)
        set_policy(data, n_bytes, MPOL_INTERLEAVE, nodes);
}

char *placement_start(const struct placement *placement, int node, char *data, size_t n_bytes)
{
    int thread =
        node == placement->n_nodes ? placement->n_threads : placement->nodes[node].first_thread;
    char *start = data + n_bytes * (size_t)thread / (size_t)placement->n_threads;

    start += HUGE_PAGE_BYTES / 2;
    return start - (uintptr_t)start % HUGE_PAGE_BYTES;
}

/* A node that is full is only preferred, and spills onto the others. */
void placement_share_out(const struct placement *placement, char *data, size_t n_bytes)
{
    for (int i = 0; i < placement->n_nodes; i++) {
        char *start = placement_start(placement, i, data, n_bytes);
        char *end = placement_start(placement, i + 1, data, n_bytes);

        if (start < end)
            set_policy(start, (size_t)(end - start), MPOL_PREFERRED, 1UL << placement->nodes[i].id);
    }
}
