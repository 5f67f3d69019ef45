/* The desk as the runner's client. */
#include "job/runner.h"
#include "serve/desk_internal.h"

/* The time of one version of the weights. */
struct shift {
    struct desk *desk;
    const atomic_int *stop;
    struct task *task; /* whose samples are beginning */
    struct desk_figures before;
};

static void notice_stop(const struct shift *shift)
{
    struct desk *desk = shift->desk;

    if (!*shift->stop || desk->is_closing)
        return;
    desk->is_closing = true;
    desk->figures.pause = PAUSE_NONE;
    pthread_cond_broadcast(&desk->calm);
}

static void begin_call(struct desk *desk)
{
    struct call *call = desk->waiting;

    desk->waiting = call->next;
    if (!desk->waiting)
        desk->waiting_end = &desk->waiting;
    call->next = desk->running;
    desk->running = call;
    desk->figures.n_waiting--;
    desk->figures.n_running++;
    call->state = CALL_RUNNING;
    call->number = desk->figures.n_begun++;
    desk_name_weights(call->fingerprint, desk, call->adapter);
    for (size_t i = 0; i < call->n_tasks && call->adapter; i++)
        if (call->tasks[i].checked)
            call->tasks[i].checked->overlay = call->adapter->loaded->overlay.id;
    if (call->n_left == 0)
        desk_end_call(desk, call);
}

static struct task *next_task_of(struct call *call)
{
    while (call && call->n_fed < call->n_tasks)
        if (call->tasks[call->n_fed++].checked)
            return &call->tasks[call->n_fed - 1];
    return NULL;
}

static enum feed find_task(struct shift *shift)
{
    struct desk *desk = shift->desk;

    if (desk->running && desk->figures.pause == PAUSE_KEEP)
        return FEED_LATER;
    while (!(shift->task = next_task_of(desk->running))) {
        if (desk->successor || (desk->is_closing && desk->n_calls == 0))
            return FEED_ENDED;
        if (!desk->waiting || desk->figures.pause != PAUSE_NONE)
            return FEED_LATER;
        begin_call(desk);
    }
    return FEED_READY;
}

static enum feed next_request(struct checked_request **out, void *context, bool is_idle,
                              struct error *err)
{
    struct shift *shift = context;
    struct desk *desk = shift->desk;

    (void)err;
    pthread_mutex_lock(&desk->lock);

    enum feed feed = find_task(shift);

    if (feed == FEED_LATER && is_idle && !desk->running && !desk->newcomer) {
        desk_nap(desk, &desk->work);
        feed = find_task(shift);
    }
    if (feed == FEED_READY)
        *out = shift->task->checked;
    pthread_mutex_unlock(&desk->lock);
    return feed;
}

static int on_begin(void *context, struct sample *sample, struct error *err)
{
    (void)err;
    sample->tag = ((struct shift *)context)->task;
    return 1;
}

/* The runner has taken over the tasks that it was fed. RUNNER is NULL once it has ended. */
static void drop_call(struct desk *desk, struct call *call, struct runner *runner)
{
    for (size_t i = 0; i < call->n_fed; i++) {
        if (runner && call->tasks[i].checked)
            runner_cancel(runner, call->tasks[i].checked);
        call->tasks[i].checked = NULL;
    }
    desk_end_call(desk, call);
}

static void drop_failed(struct desk *desk, struct runner *runner)
{
    for (struct call *call = desk->running, *next; call && desk->has_failures; call = next) {
        next = call->next;
        if (call->failure.error.status)
            drop_call(desk, call, runner);
    }
    desk->has_failures = false;
}

static void pass_on(const struct sample *sample)
{
    struct task *task = sample->tag;
    struct call *call = task->call;

    if (choice_update(&task->choices[sample->number], sample) && call->body.stream) {
        call->has_news = true;
        pthread_cond_signal(&call->changed);
    }
}

static void count_tokens(const struct shift *shift, const struct engine_stats *stats)
{
    struct desk_figures *figures = &shift->desk->figures;

    figures->prompt_tokens = shift->before.prompt_tokens + stats->prompt_tokens;
    figures->shared_prompt_tokens =
        shift->before.shared_prompt_tokens + stats->shared_prompt_tokens;
    figures->generated_tokens = shift->before.generated_tokens + stats->generated_tokens;
}

static bool on_step(void *context, struct runner *runner)
{
    struct shift *shift = context;
    struct desk *desk = shift->desk;

    pthread_mutex_lock(&desk->lock);
    count_tokens(shift, engine_stats(runner->engine));
    for (size_t i = 0; i < runner->n_samples; i++) {
        const struct sample *sample = runner->samples[i];
        const struct body *body = &((struct task *)sample->tag)->call->body;

        /* A forced call is only known to be one at its end. */
        if (body->stream && !body->forces_call && !sample_is_done(sample))
            pass_on(sample);
    }
    for (;;) {
        notice_stop(shift);
        drop_failed(desk, runner);
        desk_tend_adapters(desk);
        desk->is_frozen = desk->running && desk->figures.pause == PAUSE_KEEP;
        if (!desk->is_frozen)
            break;
        pthread_cond_broadcast(&desk->calm);
        desk_nap(desk, &desk->work);
    }
    pthread_mutex_unlock(&desk->lock);
    return true;
}

static int on_done(void *context, struct sample *sample, struct error *err)
{
    struct desk *desk = ((struct shift *)context)->desk;
    struct task *task = sample->tag;
    struct call *call = task->call;

    (void)err;
    pthread_mutex_lock(&desk->lock);
    if (sample->code) {
        refuse(&call->failure, HTTP_FAILED, sample->code, "%s", refusal_cause(sample->message));
        desk->has_failures = true;
    } else {
        pass_on(sample);
    }
    if (--task->n_left == 0) {
        task->checked = NULL;
        if (--call->n_left == 0)
            desk_end_call(desk, call);
    }
    pthread_mutex_unlock(&desk->lock);
    return 0;
}

static void fail_all(struct desk *desk, const struct error *err)
{
    pthread_mutex_lock(&desk->lock);
    desk->is_closing = desk->is_broken = true;
    pthread_cond_broadcast(&desk->calm);
    while (desk->running || desk->waiting) {
        struct call *call = desk->running ? desk->running : desk->waiting;

        refuse(&call->failure, HTTP_FAILED, "engine_failed", "%s", err->message);
        drop_call(desk, call, NULL);
    }
    while (desk->n_calls > 0)
        desk_nap(desk, &desk->work);
    pthread_mutex_unlock(&desk->lock);
}

/* Returns false if there is no successor, so that the runner ended because the desk closes. */
static bool change_weights(struct desk *desk)
{
    struct runtime *old = NULL;

    pthread_mutex_lock(&desk->lock);
    if (desk->successor) {
        old = desk->runtime;
        desk_sweep_adapters(desk, old);
        desk->runtime = desk->successor;
        desk->successor = NULL;
    }
    pthread_mutex_unlock(&desk->lock);
    if (old == desk->first)
        runtime_unload(old);
    else
        runtime_close(old);
    return old != NULL;
}

int desk_run(struct desk *desk, const atomic_int *stop, struct error *err)
{
    do {
        struct shift shift = {desk, stop, .before = desk_figures(desk)};
        const struct runner_client client = {&shift, next_request, on_begin, on_step, on_done};
        struct engine_stats stats;

        if (runner_run(&stats, desk->runtime, &desk->runtime->engine, &client, err) < 0) {
            fail_all(desk, err);
            return -1;
        }
    } while (change_weights(desk));
    return 0;
}
