#include "model/crew.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/alloc.h"

enum {
    MAX_THREADS = 16
};

struct crew {
    crew_task *run;
    void *job;
    size_t n_tasks;
    struct error *err; /* for the first thread that fails */
    atomic_size_t next;
    atomic_bool failed;
};

static void *work(void *argument)
{
    struct crew *crew = argument;
    struct error err;

    for (size_t i = crew->next++; i < crew->n_tasks && !crew->failed; i = crew->next++)
        if (crew->run(crew->job, i, &err) < 0 && !atomic_exchange(&crew->failed, true))
            error_format(crew->err, err.status, "%s", err.message);
    return NULL;
}

/* The share of a thread that cannot be started falls to the others. */
int crew_run(crew_task *run, void *job, size_t n_tasks, int n_threads, struct error *err)
{
    struct crew crew = {run, job, n_tasks, err};
    pthread_t threads[MAX_THREADS];
    size_t n_wanted = size_min(size_min((size_t)n_threads, MAX_THREADS), n_tasks);
    size_t n_started = 0;

    while (n_started + 1 < n_wanted && pthread_create(&threads[n_started], NULL, work, &crew) == 0)
        n_started++;
    work(&crew);
    for (size_t i = 0; i < n_started; i++)
        pthread_join(threads[i], NULL);
    return crew.failed ? -1 : 0;
}
