#include "cpu/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

enum {
    /* Waking a sleeper takes tens of microseconds, longer than the gap between two jobs. A worker
     * soon offers its core to others while it waits, since nothing waits for it in turn. */
    WORKER_SPIN_NS = 10000,
    WORKER_YIELD_NS = 250000,
    CALLER_SPIN_NS = 100000,
    WARM_LINES = 8, /* between two looks for work */
    WARM_LINE_BYTES = 64,
    SEPARATE = 128, /* bytes that keep two cores' writes out of each other's way */
};

/* A number that threads wait on, at first by spinning and then asleep. */
struct signal {
    _Alignas(SEPARATE) atomic_uint value;
    atomic_int n_sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

struct worker {
    /* The tasks left in this thread's run: the first in the low half, the end in the high. */
    _Alignas(SEPARATE) _Atomic uint64_t run;
    _Atomic(const char *) announced;
    struct pool *pool;
    pthread_t thread;

    /* The thread's own: the announcement that it is warming up, and how far it has come. */
    _Alignas(SEPARATE) const char *warming;
    size_t warm_bytes;
};

struct pool {
    struct signal n_jobs, n_unfinished;
    int n_threads, n_started;
    atomic_bool closing;
    struct worker *workers; /* the first is the caller */
    struct placement placement;

    /* Read only by a thread that holds a task, for until that ends no other job can start. */
    pool_task *function;
    const void *job;
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void signal_init(struct signal *signal)
{
    pthread_mutex_init(&signal->mutex, NULL);
    pthread_cond_init(&signal->changed, NULL);
}

static void signal_destroy(struct signal *signal)
{
    pthread_mutex_destroy(&signal->mutex);
    pthread_cond_destroy(&signal->changed);
}

/* Call after changing the value. */
static void signal_wake(struct signal *signal)
{
    if (atomic_load(&signal->n_sleepers) == 0)
        return;
    pthread_mutex_lock(&signal->mutex);
    pthread_mutex_unlock(&signal->mutex);
    pthread_cond_broadcast(&signal->changed);
}

/* One round of spinning. Loads, unlike prefetch hints, also get the hardware's prefetcher going. */
static void pass_time(struct worker *worker)
{
    const char *announced = atomic_load_explicit(&worker->announced, memory_order_acquire);

    if (announced != worker->warming) {
        worker->warming = announced;
        worker->warm_bytes = 0;
    }
    if (!announced || worker->warm_bytes >= POOL_WARM_BYTES) {
        relax();
        return;
    }
    for (int i = 0; i < WARM_LINES; i++, worker->warm_bytes += WARM_LINE_BYTES)
        (void)*(const volatile char *)(announced + worker->warm_bytes);
}

/* Waits until whether the value is VALUE equals WANTED. */
static void signal_await(struct worker *worker, struct signal *signal, unsigned value, bool wanted,
                         uint64_t spin_ns, uint64_t awake_ns)
{
    uint64_t start = 0;

    for (unsigned round = 1; (atomic_load(&signal->value) == value) != wanted; round++) {
        pass_time(worker);
        if (round % 16 != 0)
            continue;

        uint64_t now = clock_nanoseconds();

        start = start ? start : now;
        if (now - start >= awake_ns) {
            pthread_mutex_lock(&signal->mutex);
            atomic_fetch_add(&signal->n_sleepers, 1);
            while ((atomic_load(&signal->value) == value) != wanted)
                pthread_cond_wait(&signal->changed, &signal->mutex);
            atomic_fetch_sub(&signal->n_sleepers, 1);
            pthread_mutex_unlock(&signal->mutex);
            return;
        }
        if (now - start >= spin_ns)
            sched_yield();
    }
}

/* The owner of a run takes its first task and others its last. Returns -1 if it is empty. */
static int take_task(struct worker *worker, bool own)
{
    uint64_t run = atomic_load_explicit(&worker->run, memory_order_relaxed);

    while ((uint32_t)run < run >> 32) {
        uint64_t rest = own ? run + 1 : run - ((uint64_t)1 << 32);

        if (atomic_compare_exchange_weak(&worker->run, &run, rest))
            return (int)(own ? (uint32_t)run : rest >> 32);
    }
    return -1;
}

static void run_tasks(struct pool *pool, int thread)
{
    for (int i = 0; i < pool->n_threads; i++) {
        struct worker *worker = &pool->workers[(thread + i) % pool->n_threads];
        unsigned n_done = 0;

        for (int task; (task = take_task(worker, i == 0)) >= 0; n_done++)
            pool->function(pool->job, task, thread);
        if (n_done > 0 && atomic_fetch_sub(&pool->n_unfinished.value, n_done) == n_done)
            signal_wake(&pool->n_unfinished);
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;

    for (;;) {
        unsigned n_jobs = atomic_load(&pool->n_jobs.value);

        if (atomic_load(&pool->closing))
            return NULL;
        run_tasks(pool, (int)(worker - pool->workers));
        signal_await(worker, &pool->n_jobs, n_jobs, false, WORKER_SPIN_NS, WORKER_YIELD_NS);
    }
}

/* A thread inherits the signal mask, so none can arrive before it is blocked. */
static int start_workers(struct pool *pool)
{
    sigset_t all;
    sigset_t before;
    int failure = 0;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (!failure && pool->n_started < pool->n_threads) {
        struct worker *worker = &pool->workers[pool->n_started];

        worker->pool = pool;
        failure = pthread_create(&worker->thread, NULL, work, worker);
        pool->n_started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

int pool_open(struct pool **out, int n_threads, struct error *err)
{
    struct pool *pool = xaligned_calloc(SEPARATE, 1, sizeof *pool);

    signal_init(&pool->n_jobs);
    signal_init(&pool->n_unfinished);
    pool->n_threads = n_threads;
    pool->n_started = 1;
    pool->workers = xaligned_calloc(SEPARATE, n_threads, sizeof *pool->workers);

    int failure = start_workers(pool);

    if (failure) {
        pool_close(pool);
        errno = failure;
        error_format_errno(err, STATUS_TRY_LATER, "cannot start %d threads", n_threads);
        return error_append(err, "; ask for fewer with --threads");
    }
    *out = pool;
    return 0;
}

void pool_place(struct pool *pool, const struct placement *placement)
{
    pool->placement = *placement;
    for (int i = 1; i < pool->n_threads; i++)
        placement_bind(placement, pool->workers[i].thread, i);
}

const struct placement *pool_placement(const struct pool *pool)
{
    return &pool->placement;
}

void pool_run(struct pool *pool, int n_tasks, pool_task *function, const void *job)
{
    uint64_t n_runs = size_min(n_tasks, pool->n_threads);

    if (n_runs <= 1) {
        for (int task = 0; task < n_tasks; task++)
            function(job, task, 0);
        return;
    }
    pool->function = function;
    pool->job = job;
    atomic_store_explicit(&pool->n_unfinished.value, n_tasks, memory_order_relaxed);
    for (uint64_t i = 0; i < n_runs; i++) {
        uint64_t run = i * n_tasks / n_runs | (i + 1) * n_tasks / n_runs << 32;

        atomic_store_explicit(&pool->workers[i].run, run, memory_order_release);
    }
    atomic_fetch_add(&pool->n_jobs.value, 1);
    signal_wake(&pool->n_jobs);
    run_tasks(pool, 0);
    signal_await(pool->workers, &pool->n_unfinished, 0, true, CALLER_SPIN_NS, CALLER_SPIN_NS);
}

void pool_announce(struct pool *pool, const char *data, int n_parts, size_t part_bytes)
{
    for (int i = 0; i < pool->n_threads; i++)
        atomic_store_explicit(&pool->workers[i].announced,
                              data + (size_t)i * n_parts / pool->n_threads * part_bytes,
                              memory_order_release);
}

void pool_close(struct pool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    atomic_fetch_add(&pool->n_jobs.value, 1);
    signal_wake(&pool->n_jobs);
    for (int i = 1; i < pool->n_started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    signal_destroy(&pool->n_jobs);
    signal_destroy(&pool->n_unfinished);
    free(pool->workers);
    free(pool);
}
