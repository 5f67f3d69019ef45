/* The desk as the threads of the connections use it. */
#include "serve/desk_internal.h"

#include <stdio.h>

#include "base/clock.h"
#include "serve/repeats.h"

enum {
    MAX_KNOWN_REQUESTS = 750000,
    NAP_NANOSECONDS = 250000000,
    SECOND = 1000000000,
};

struct desk *desk_new(struct runtime *first, int max_calls)
{
    struct desk *desk = xmalloc(sizeof *desk);

    *desk = (struct desk){
        .first = first,
        .runtime = first,
        .repeats = repeats_new(MAX_KNOWN_REQUESTS),
        .max_calls = max_calls,
        .waiting_end = &desk->waiting,
    };
    pthread_mutex_init(&desk->lock, NULL);
    pthread_cond_init(&desk->work, NULL);
    pthread_cond_init(&desk->calm, NULL);
    return desk;
}

void desk_free(struct desk *desk)
{
    if (!desk)
        return;
    desk_retire_adapters(desk);
    desk_sweep_adapters(desk, desk->successor);
    desk_sweep_adapters(desk, desk->runtime);
    runtime_close(desk->successor);
    if (desk->runtime != desk->first)
        runtime_close(desk->runtime);
    repeats_free(desk->repeats);
    pthread_cond_destroy(&desk->calm);
    pthread_cond_destroy(&desk->work);
    pthread_mutex_destroy(&desk->lock);
    free(desk);
}

void desk_nap(struct desk *desk, pthread_cond_t *condition)
{
    uint64_t end = clock_nanoseconds() + NAP_NANOSECONDS;
    struct timespec time = {(time_t)(end / SECOND), (long)(end % SECOND)};

    pthread_cond_clockwait(condition, &desk->lock, CLOCK_MONOTONIC, &time);
}

void desk_end_call(struct desk *desk, struct call *call)
{
    bool waits = call->state == CALL_WAITING;
    struct call **link = waits ? &desk->waiting : &desk->running;

    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    if (waits && !call->next)
        desk->waiting_end = link;
    --*(waits ? &desk->figures.n_waiting : &desk->figures.n_running);
    desk->figures.n_dropped += call->failure.error.status != 0;
    if (call->adapter)
        call->adapter->n_calls--;
    call->state = CALL_OVER;
    pthread_cond_signal(&call->changed);
    if (!desk->running)
        pthread_cond_broadcast(&desk->calm);
}

static int refuse_closing(struct refusal *why)
{
    return refuse(why, HTTP_UNAVAILABLE, "shutting_down", "the server is shutting down");
}

int desk_enter(struct desk *desk, struct refusal *why)
{
    int result = 0;

    pthread_mutex_lock(&desk->lock);
    if (desk->is_closing)
        result = refuse_closing(why);
    else if (desk->n_calls == desk->max_calls)
        result = refuse(why, HTTP_TOO_MANY, "queue_full",
                        "%d requests are running or waiting (--max-queue); try again later",
                        desk->max_calls);
    else
        desk->n_calls++;
    pthread_mutex_unlock(&desk->lock);
    return result;
}

static void abort_call(struct desk *desk, struct call *call)
{
    refuse(&call->failure, HTTP_UNAVAILABLE, "aborted", "the request was aborted by /pause");
    desk->has_failures = true;
    pthread_cond_signal(&desk->work);
}

void desk_leave(struct desk *desk, struct call *call)
{
    pthread_mutex_lock(&desk->lock);
    if (call && (call->state == CALL_WAITING || call->state == CALL_RUNNING))
        abort_call(desk, call);
    if (call && call->state == CALL_WAITING)
        desk_end_call(desk, call);
    while (call && call->state == CALL_RUNNING)
        pthread_cond_wait(&call->changed, &desk->lock);
    if (--desk->n_calls == 0 && desk->is_closing)
        pthread_cond_signal(&desk->work);
    pthread_mutex_unlock(&desk->lock);
    call_close(call);
}

static void give_seeds(struct desk *desk, struct call *call)
{
    for (size_t i = 0; i < call->body.n_prompts; i++) {
        struct call_prompt *prompt = &call->prompts[i];
        struct checked_request *checked = prompt->generating->checked;

        if (prompt->is_greedy || checked->own_seed)
            continue;
        prompt->seed = repeats_next_seed(desk->repeats, call->model, checked->digest);
        checked->params.seed = prompt->seed;
        checked->own_seed = true;
    }
}

int desk_submit(struct desk *desk, struct call *call, bool is_adapted, struct refusal *why)
{
    pthread_mutex_lock(&desk->lock);

    int result = desk->is_broken ? refuse_closing(why)
                 : is_adapted    ? desk_hold_adapter(desk, call, why)
                                 : 0;

    if (result == 0) {
        give_seeds(desk, call);
        call->state = CALL_WAITING;
        *desk->waiting_end = call;
        desk->waiting_end = &call->next;
        desk->figures.n_waiting++;
        pthread_cond_signal(&desk->work);
    }
    pthread_mutex_unlock(&desk->lock);
    return result;
}

bool desk_wait(struct desk *desk, struct call *call)
{
    pthread_mutex_lock(&desk->lock);
    if (!call->has_news && call->state != CALL_OVER)
        desk_nap(desk, &call->changed);

    bool is_over = call->state == CALL_OVER;

    if (is_over ? !call->failure.error.status : call->has_news)
        call_take_news(call);
    pthread_mutex_unlock(&desk->lock);
    return is_over;
}

void desk_pause(struct desk *desk, enum pause pause)
{
    pthread_mutex_lock(&desk->lock);
    if (!desk->is_closing)
        desk->figures.pause = pause;
    for (struct call *call = desk->running; call && pause == PAUSE_ABORT; call = call->next)
        abort_call(desk, call);
    pthread_cond_signal(&desk->work);
    pthread_cond_broadcast(&desk->calm);
    while (desk->figures.pause != PAUSE_NONE && desk->running &&
           !(desk->is_frozen && desk->figures.pause == PAUSE_KEEP))
        pthread_cond_wait(&desk->calm, &desk->lock);
    pthread_mutex_unlock(&desk->lock);
}

const struct runtime *desk_runtime(struct desk *desk)
{
    pthread_mutex_lock(&desk->lock);

    const struct runtime *runtime = desk_newest(desk);

    pthread_mutex_unlock(&desk->lock);
    return runtime;
}

void desk_replace(struct desk *desk, struct runtime *runtime)
{
    pthread_mutex_lock(&desk->lock);

    struct runtime *unused = desk->successor;

    desk_retire_adapters(desk);
    desk_sweep_adapters(desk, unused);
    desk->successor = runtime;
    desk->figures.n_updates++;
    pthread_cond_signal(&desk->work);
    pthread_mutex_unlock(&desk->lock);
    runtime_close(unused);
}

struct desk_figures desk_figures(struct desk *desk)
{
    pthread_mutex_lock(&desk->lock);

    struct desk_figures figures = desk->figures;

    pthread_mutex_unlock(&desk->lock);
    return figures;
}

void desk_name_weights(char out[CALL_FINGERPRINT_SIZE], const struct desk *desk,
                       const struct served_adapter *adapter)
{
    const struct runtime *runtime = desk_newest(desk);

    snprintf(out, CALL_FINGERPRINT_SIZE, "%s/%s",
             adapter ? adapter->loaded->fingerprint.whole : runtime->fingerprint.whole,
             runtime->numerics);
}

void desk_fingerprint(char out[CALL_FINGERPRINT_SIZE], struct desk *desk, const char *adapter)
{
    pthread_mutex_lock(&desk->lock);
    desk_name_weights(out, desk, adapter ? desk_find_adapter(desk, adapter) : NULL);
    pthread_mutex_unlock(&desk->lock);
}
