/* Threads and weights on made-up NUMA nodes. */
#include "cpu/placement.h"

#include <numaif.h>
#include <stdatomic.h>

#include "cpu/pool.h"
#include "cpu/region.h"
#include "tests/unit/unit.h"

/* Node i has the id i and the next COUNTS[i] CPUs. */
static struct placement made_up(const int *counts, int n_nodes, int n_threads)
{
    struct placement placement = {.n_nodes = n_nodes};

    for (int i = 0, cpu = 0; i < n_nodes; i++) {
        placement.nodes[i].id = i;
        for (int j = 0; j < counts[i]; j++, cpu++)
            CPU_SET(cpu, &placement.nodes[i].cpus);
    }
    placement_divide(&placement, n_threads);
    return placement;
}

TEST(nodes_get_threads_in_proportion_to_the_cpus_that_may_be_used)
{
    struct placement placement = made_up((int[]){48, 0, 16, 32}, 4, 12);

    assert_int_equal(placement.n_nodes, 3);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(placement.nodes[i].id, ((int[]){0, 2, 3})[i]);
        assert_int_equal(placement.nodes[i].first_thread, ((int[]){0, 6, 8})[i]);
        assert_int_equal(placement.nodes[i].n_threads, ((int[]){6, 2, 4})[i]);
    }
    assert_int_equal(made_up((int[]){0, 64}, 2, 64).n_nodes, 0);
    assert_int_equal(made_up((int[]){8, 8}, 2, 2).n_nodes, 0);
}

TEST(a_nodes_share_of_a_matrix_is_that_of_its_threads_in_whole_huge_pages)
{
    struct placement placement = made_up((int[]){24, 8}, 2, 8);
    struct region region;
    const size_t page = HUGE_PAGE_BYTES;

    assert_int_equal(region_open(&region, 42 * page, "a test", NULL), 0);
    for (int i = 0; i <= 2; i++)
        assert_ptr_equal(placement_start(&placement, i, region.bytes + page + 64, 40 * page),
                         region.bytes + ((size_t[]){1, 31, 41})[i] * page);
    region_close(&region);
}

static int policy_at(char *address)
{
    int policy = -1;

    get_mempolicy(&policy, NULL, 0, address, MPOL_F_ADDR);
    return policy;
}

/* Both made-up nodes stand for node 0, which every host has. */
TEST(the_system_is_told_where_the_memory_belongs)
{
    struct placement placement = made_up((int[]){1, 1}, 2, 4);
    struct region region;
    const size_t page = HUGE_PAGE_BYTES;

    placement.nodes[1].id = 0;
    assert_int_equal(region_open(&region, 8 * page, "a test", NULL), 0);
    if (policy_at(region.bytes) != MPOL_DEFAULT) {
        region_close(&region);
        skip();
    }
    placement_interleave(&placement, region.bytes, 8 * page);
    placement_share_out(&placement, region.bytes + 2 * page, 4 * page);
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(policy_at(region.bytes + i * page),
                         i >= 2 && i < 6 ? MPOL_PREFERRED : MPOL_INTERLEAVE);
    region_close(&region);
}

static atomic_int n_arrived;
static cpu_set_t seen[4];

/* No thread leaves before all have come, so each runs one task. */
static void note_affinity(const void *job, int task, int thread)
{
    (void)job, (void)task;
    sched_getaffinity(0, sizeof *seen, &seen[thread]);
    for (n_arrived++; n_arrived < 4;)
        sched_yield();
}

/* One node has the first CPU that may be used, and the other the last. */
TEST(workers_stay_on_their_nodes_and_the_caller_stays_free)
{
    struct placement placement = {.n_nodes = 2};
    struct pool *pool;
    cpu_set_t allowed;
    int first = -1, last = -1;

    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        last = CPU_ISSET(cpu, &allowed) ? cpu : last;
        first = first < 0 ? last : first;
    }
    CPU_SET(first, &placement.nodes[0].cpus);
    CPU_SET(last, &placement.nodes[1].cpus);
    assert_int_equal(pool_open(&pool, 4, NULL), 0);
    placement_divide(&placement, 4);
    pool_place(pool, &placement);
    pool_run(pool, 4, note_affinity, NULL);
    pool_close(pool);
    assert_true(CPU_EQUAL(&seen[0], &allowed));
    for (int thread = 1; thread < 4; thread++)
        assert_true(CPU_EQUAL(&seen[thread], &placement.nodes[thread / 2].cpus));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_get_threads_in_proportion_to_the_cpus_that_may_be_used),
        cmocka_unit_test(a_nodes_share_of_a_matrix_is_that_of_its_threads_in_whole_huge_pages),
        cmocka_unit_test(the_system_is_told_where_the_memory_belongs),
        cmocka_unit_test(workers_stay_on_their_nodes_and_the_caller_stays_free),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
