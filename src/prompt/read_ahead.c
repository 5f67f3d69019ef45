#include "prompt/read_ahead.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Counted in the records' text; parsed and tokenized, they take several times that. */
enum {
    MAX_READY = 2048,
    MAX_READY_BYTES = 2 << 20
};

struct read_ahead {
    struct request_source *source;
    struct sharding shard;
    struct prompts_digest prompts;
    int cancel_fd;
    pthread_t thread;
    bool started;

    pthread_mutex_t mutex; /* over all that follows */
    pthread_cond_t changed;
    struct request *ready[MAX_READY]; /* a ring */
    uint64_t n_put, n_taken;
    size_t ready_bytes;
    double fraction; /* of the input that has been read; negative if unknown */
    bool ended, failed, closing;
    struct error err;
};

static bool is_full(const struct read_ahead *ahead)
{
    return ahead->n_put - ahead->n_taken == MAX_READY || ahead->ready_bytes >= MAX_READY_BYTES;
}

/* Takes REQUEST. False once the ahead is being closed. */
static bool put(struct read_ahead *ahead, struct request *request)
{
    bool wanted = sharding_holds(ahead->shard, request->index);

    pthread_mutex_lock(&ahead->mutex);
    while (wanted && is_full(ahead) && !ahead->closing)
        pthread_cond_wait(&ahead->changed, &ahead->mutex);

    bool open = !ahead->closing;

    if (wanted && open) {
        ahead->ready[ahead->n_put++ % MAX_READY] = request;
        ahead->ready_bytes += strlen(request->input);
        ahead->fraction = request_source_fraction(ahead->source);
        pthread_cond_broadcast(&ahead->changed);
        request = NULL;
    }
    pthread_mutex_unlock(&ahead->mutex);
    request_free(request);
    return open;
}

static void *read_all(void *argument)
{
    struct read_ahead *ahead = argument;
    struct request *request;
    int result;

    while ((result = request_source_next(&request, ahead->source, &ahead->err)) > 0) {
        prompts_digest_add(&ahead->prompts, request->index, request->ids.ids, request->ids.count,
                           request->input);
        if (!put(ahead, request))
            break;
    }
    pthread_mutex_lock(&ahead->mutex);
    ahead->ended = true;
    ahead->failed = result < 0;
    pthread_cond_broadcast(&ahead->changed);
    pthread_mutex_unlock(&ahead->mutex);
    return NULL;
}

/* Signals are for the thread that runs the engine. */
static int start_thread(struct read_ahead *ahead, struct error *err)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    sigdelset(&all, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &all, &before);

    int failure = pthread_create(&ahead->thread, NULL, read_all, ahead);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    ahead->started = failure == 0;
    if (failure)
        return error_set(err, STATUS_TRY_LATER, "cannot start a thread: %s", strerror(failure));
    return 0;
}

int read_ahead_open(struct read_ahead **out, const struct request_options *options,
                    const struct tokenizer *tokenizer, const char *folder, struct sharding shard,
                    struct error *err)
{
    struct read_ahead *ahead = xcalloc(1, sizeof *ahead);
    struct request_options cancellable = *options;
    pthread_condattr_t monotonic;
    int result = 0;

    ahead->shard = shard;
    ahead->cancel_fd = eventfd(0, EFD_CLOEXEC);
    pthread_mutex_init(&ahead->mutex, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&ahead->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    cancellable.input.cancel_fd = &ahead->cancel_fd;
    if (ahead->cancel_fd < 0)
        result = error_errno(err, STATUS_TRY_LATER, "cannot make an event descriptor");
    if (result < 0 ||
        request_source_open(&ahead->source, &cancellable, tokenizer, folder, err) < 0 ||
        start_thread(ahead, err) < 0) {
        read_ahead_close(ahead);
        return -1;
    }
    *out = ahead;
    return 0;
}

void read_ahead_close(struct read_ahead *ahead)
{
    if (!ahead)
        return;
    if (ahead->started) {
        pthread_mutex_lock(&ahead->mutex);
        ahead->closing = true;
        pthread_cond_broadcast(&ahead->changed);
        pthread_mutex_unlock(&ahead->mutex);
        eventfd_write(ahead->cancel_fd, 1);
        pthread_join(ahead->thread, NULL);
    }
    while (ahead->n_taken < ahead->n_put)
        request_free(ahead->ready[ahead->n_taken++ % MAX_READY]);
    request_source_close(ahead->source);
    prompts_digest_free(&ahead->prompts);
    if (ahead->cancel_fd >= 0)
        close(ahead->cancel_fd);
    pthread_cond_destroy(&ahead->changed);
    pthread_mutex_destroy(&ahead->mutex);
    free(ahead);
}

int read_ahead_wait(struct read_ahead *ahead, size_t n_requests, double seconds, struct error *err)
{
    const uint64_t billion = 1000000000;
    uint64_t end = clock_nanoseconds() + (uint64_t)(seconds * 1e9);
    struct timespec deadline = {(time_t)(end / billion), (long)(end % billion)};

    pthread_mutex_lock(&ahead->mutex);
    while (ahead->n_put - ahead->n_taken < n_requests && !ahead->ended && !is_full(ahead) &&
           pthread_cond_timedwait(&ahead->changed, &ahead->mutex, &deadline) == 0)
        continue;

    bool failed = ahead->failed && ahead->n_taken == ahead->n_put;

    pthread_mutex_unlock(&ahead->mutex);
    if (failed)
        *err = ahead->err;
    return failed ? -1 : 0;
}

struct request *read_ahead_take(struct read_ahead *ahead)
{
    struct request *request = NULL;

    pthread_mutex_lock(&ahead->mutex);
    if (ahead->n_taken < ahead->n_put) {
        request = ahead->ready[ahead->n_taken++ % MAX_READY];
        ahead->ready_bytes -= strlen(request->input);
        pthread_cond_broadcast(&ahead->changed);
    }
    pthread_mutex_unlock(&ahead->mutex);
    return request;
}

bool read_ahead_is_drained(struct read_ahead *ahead)
{
    pthread_mutex_lock(&ahead->mutex);

    bool drained = ahead->ended && ahead->n_taken == ahead->n_put;

    pthread_mutex_unlock(&ahead->mutex);
    return drained;
}

uint64_t read_ahead_expected(struct read_ahead *ahead)
{
    uint64_t expected = 0;

    pthread_mutex_lock(&ahead->mutex);
    if (ahead->ended)
        expected = ahead->n_put;
    else if (ahead->fraction > 0)
        expected = (uint64_t)((double)ahead->n_put / ahead->fraction + 0.5);
    pthread_mutex_unlock(&ahead->mutex);
    return expected;
}

void read_ahead_summarize(struct summary *summary, const struct read_ahead *ahead)
{
    summary->n_prompts = ahead->prompts.n_prompts;
    prompts_digest_hex(summary->prompts_sha256, &ahead->prompts);
}
