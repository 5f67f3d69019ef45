#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "runtime/guard.h"
#include "tests/unit/unit.h"

static void put(const char *path, const char *text)
{
    char *folder = path_parent(path);

    assert_int_equal(file_make_folders(folder, NULL), 0);
    assert_int_equal(file_replace(path, text, strlen(text), NULL), 0);
    free(folder);
}

static void the_tightest_version_2_group_limits_memory_and_cpus(void **state)
{
    assert_int_equal(chdir(*state), 0);
    assert_true(host_available_memory_under(".") == UINT64_MAX);
    put("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:    8000 kB\n");
    put("proc/self/cgroup", "0::/job/step\n");
    put("sys/fs/cgroup/job/step/memory.max", "max\n");
    put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    assert_int_equal(host_available_memory_under("."), 8000 * 1024);
    assert_int_equal(host_cpu_quota_under("."), INT_MAX);

    put("sys/fs/cgroup/job/memory.max", "5000\n");
    put("sys/fs/cgroup/job/memory.current", "4000\n");
    put("sys/fs/cgroup/job/memory.stat", "file 900\ninactive_file 300\nactive_file 200\n");
    put("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
    assert_int_equal(host_available_memory_under("."), 5000 - 4000 + 300 + 200);
    assert_int_equal(host_cpu_quota_under("."), 3);

    put("sys/fs/cgroup/job/memory.current", "7000\n");
    assert_int_equal(host_available_memory_under("."), 0);
}

static void a_version_1_container_sees_its_limits_at_the_top(void **state)
{
    assert_int_equal(chdir(*state), 0);
    put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
    put("sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n");
    put("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(host_available_memory_under("."), 1300);
    assert_int_equal(host_cpu_quota_under("."), INT_MAX);
    put("sys/fs/cgroup/cpu/docker/1f/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/docker/1f/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(host_cpu_quota_under("."), 1);
}

/* Some room stays for threads: less than 1 GiB, and 8 MiB for each CPU. */
static void assert_room_just_below(uint64_t n_gib)
{
    uint64_t for_threads = (n_gib << 30) - host_available_memory_under(".");

    assert_in_range(for_threads, 1, (1024 + 8 * (uint64_t)host_n_cpus()) << 20);
}

static void limits_on_what_is_mapped_count_too(void **state)
{
    assert_int_equal(chdir(*state), 0);
    put("proc/meminfo", "CommitLimit:  41943040 kB\nCommitted_AS:  10485760 kB\n");
    put("proc/sys/vm/overcommit_memory", "0\n");
    put("proc/self/status", "VmSize:\t 4194304 kB\nVmData:\t 2097152 kB\n");
    put("proc/self/limits", "Max data size  unlimited  unlimited  bytes\n"
                            "Max address space  unlimited  unlimited  bytes\n");
    assert_true(host_available_memory_under(".") == UINT64_MAX);
    put("proc/self/limits", "Max address space  68719476736  unlimited  bytes\n");
    assert_room_just_below(64 - 4);
    put("proc/self/limits", "Max data size  68719476736  unlimited  bytes\n");
    assert_room_just_below(64 - 2);
    put("proc/sys/vm/overcommit_memory", "2\n");
    assert_room_just_below(40 - 10);
}

TEST(the_count_of_cpus_follows_the_affinity)
{
    cpu_set_t all, one = {0};

    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(host_n_cpus(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

static void keep_message(void *buffer, const char *message)
{
    buffer_append_string(buffer, message);
}

static void a_shortage_is_a_refusal_or_a_warning(void **state)
{
    struct buffer warnings = {0};
    struct guard_options options = {.on_warning = keep_message, .context = &warnings};
    const uint64_t too_much = (uint64_t)1 << 60;
    struct error err;

    assert_int_equal(chdir(*state), 0);
    assert_int_equal(guard_check_memory(&options, 1, &err), 0);
    assert_int_equal(guard_check_disk(&options, "out", 0, &err), 0);
    assert_int_equal(guard_check_disk(&options, "/dev/null", too_much, &err), 0);
    assert_int_equal(guard_check_memory(&options, too_much, &err), -1);
    assert_contains(err.message, "too little memory: 1.0 EiB needed");
    assert_int_equal(guard_check_disk(&options, "out", too_much, &err), -1);
    assert_int_equal(err.status, STATUS_TRY_LATER);
    assert_int_equal(warnings.length, 0);
    options.lenient_host_check = true;
    assert_int_equal(guard_check_disk(&options, "out", too_much, &err), 0);
    assert_contains(buffer_string(&warnings), "too little disk space in .");
    assert_int_equal(mkdir("scratch", 0700) | symlink("scratch/out", "link"), 0);
    assert_int_equal(guard_check_disk(&options, "link", too_much, &err), 0);
    assert_contains(buffer_string(&warnings), "/scratch");
    buffer_free(&warnings);
}

static void an_output_must_resolve_inside_the_out_root(void **state)
{
    static const char *const links[][2] = {
        {"alias", "root"},     {"root/away", "../rootless"}, {"root/dangling", "../new"},
        {"root/loop", "loop"}, {"into", "root/out"},         {"root/x.partial", "/x"},
    };
    static const char *const inside[] = {"root/out", "alias/./new/out", "root/away/../root/o", "-"};
    static const char *const outside[] = {
        "rootless/out",  "root/../out", "root/away/out", "root/away/../out", "root/new/../../out",
        "root/dangling", "root/loop",   "into",          "root/x",
    };
    const struct guard_options options = {.out_root = "alias/"};
    struct error err;

    assert_int_equal(chdir(*state), 0);
    assert_int_equal(mkdir("root", 0700) | mkdir("rootless", 0700), 0);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        assert_int_equal(symlink(links[i][1], links[i][0]), 0);
    for (size_t i = 0; i < ARRAY_SIZE(inside); i++)
        assert_int_equal(guard_check_out_root(&options, inside[i], &err), 0);
    for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
        assert_int_equal(guard_check_out_root(&options, outside[i], &err), -1);
        assert_int_equal(err.status, STATUS_USAGE);
    }
    assert_int_equal(guard_check_out_root(&(struct guard_options){.out_root = "/"}, "o", &err), 0);
}

/* A flock belongs to an open file, so each of these acts as a process of its own would. */
static struct lock *take(const char *job_name, const char *checkpoint, int n_shards,
                         struct error *err)
{
    const struct guard_options options = {.lock_file = "lock", .job_name = job_name};
    const struct guard_job job = {checkpoint, (uint64_t)1 << 30, n_shards};
    struct lock *lock;

    guard_take_lock(&lock, &options, &job, err);
    return lock;
}

static void only_the_processes_of_one_job_share_the_lock(void **state)
{
    struct error err;

    assert_int_equal(chdir(*state), 0);

    struct lock *first = take(NULL, "model", 4, &err);
    struct lock *second = take(NULL, "./model/", 4, &err);

    assert_true(first && second);
    lock_close(first);
    assert_null(take(NULL, "other", 4, &err));
    assert_null(take(NULL, "model", 1, &err));
    assert_contains(err.message, "held by the shards of a run on /");
    lock_close(second);

    first = take(NULL, "model", 1, &err);
    assert_non_null(first);
    assert_null(take(NULL, "model", 1, &err));
    assert_int_equal(err.status, STATUS_TRY_LATER);
    lock_close(first);

    first = take("nightly", "model", 1, &err);
    second = take("nightly", "other", 1, &err);
    assert_true(first && second);
    lock_close(first);
    lock_close(second);
}

static void a_stale_key_lets_no_one_past_a_trainer(void **state)
{
    struct error err;

    assert_int_equal(chdir(*state), 0);
    lock_close(take("nightly", "model", 1, &err));

    int trainer = open("lock", O_RDONLY);

    assert_int_equal(flock(trainer, LOCK_EX | LOCK_NB), 0);
    assert_null(take("nightly", "model", 1, &err));
    assert_null(strstr(err.message, "nightly"));
    close(trainer);
}

static void a_turnstile_that_is_a_link_is_not_written_through(void **state)
{
    struct error err;

    assert_int_equal(chdir(*state), 0);
    put("precious", "data");
    assert_int_equal(symlink("precious", "lock.turnstile"), 0);
    assert_null(take("nightly", "model", 1, &err));
    assert_int_equal(unlink("lock.turnstile") | link("precious", "lock.turnstile"), 0);
    assert_null(take("nightly", "model", 1, &err));
    assert_contains(err.message, "not a plain file");
}

enum {
    N_RACERS = 8,
    N_ROUNDS = 200,
};

struct race {
    pthread_barrier_t barrier;
    atomic_int n_started;
    atomic_int n_inside[N_ROUNDS][2]; /* [round][job] */
};

static void *run_race(void *argument)
{
    struct race *race = argument;
    int job = race->n_started++ % 2;

    for (int round = 0; round < N_ROUNDS; round++) {
        struct lock *lock = take(job ? "one" : "other", "model", 4, NULL);

        race->n_inside[round][job] += lock != NULL;
        pthread_barrier_wait(&race->barrier);
        lock_close(lock);
        pthread_barrier_wait(&race->barrier);
    }
    return NULL;
}

static void of_two_jobs_starting_at_once_one_gets_in_whole(void **state)
{
    static struct race race;
    pthread_t threads[N_RACERS];

    assert_int_equal(chdir(*state), 0);
    pthread_barrier_init(&race.barrier, NULL, N_RACERS);
    for (int i = 0; i < N_RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_race, &race), 0);
    for (int i = 0; i < N_RACERS; i++)
        pthread_join(threads[i], NULL);
    for (int round = 0; round < N_ROUNDS; round++) {
        assert_int_equal(race.n_inside[round][0] + race.n_inside[round][1], N_RACERS / 2);
        assert_int_equal(race.n_inside[round][0] * race.n_inside[round][1], 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_folder(the_tightest_version_2_group_limits_memory_and_cpus),
        unit_test_in_folder(a_version_1_container_sees_its_limits_at_the_top),
        unit_test_in_folder(limits_on_what_is_mapped_count_too),
        cmocka_unit_test(the_count_of_cpus_follows_the_affinity),
        unit_test_in_folder(a_shortage_is_a_refusal_or_a_warning),
        unit_test_in_folder(an_output_must_resolve_inside_the_out_root),
        unit_test_in_folder(only_the_processes_of_one_job_share_the_lock),
        unit_test_in_folder(a_stale_key_lets_no_one_past_a_trainer),
        unit_test_in_folder(a_turnstile_that_is_a_link_is_not_written_through),
        unit_test_in_folder(of_two_jobs_starting_at_once_one_gets_in_whole),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
