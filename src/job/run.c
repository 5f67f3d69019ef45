#include "job/run.h"

#include <stdlib.h>
#include <string.h>

#include "job/result.h"

/* How far the engine may get ahead of a long sequence whose row is due first. */
enum {
    WINDOW_PER_SLOT = 16,
    WINDOW_MIN = 256,
    WINDOW_MAX_BYTES = 64 << 20
};

#define IDLE_SECONDS 0.1

/* A row to be written. */
struct entry {
    struct order *order;
    bool last;             /* of its order, which it then owns */
    struct result *result; /* NULL if the row is in `line` already */
    struct buffer line;
    size_t n_streamed;
};

struct state {
    const struct run *run;
    struct engine *engine;
    int n_slots;

    struct entry *window; /* a ring */
    size_t capacity, first, count;
    size_t n_bytes; /* of the inputs and finished lines in it */

    struct order *order; /* that has results still to enter the window */
    int64_t next_sample;
    bool stuck; /* nothing more can start, for the reason in `err` */
    struct error err;
    struct run_progress progress;
};

static struct entry *entry_at(const struct state *state, size_t i)
{
    return &state->window[(state->first + i) % state->capacity];
}

static size_t entry_bytes(const struct entry *entry)
{
    return entry->line.length + (entry->last ? strlen(entry->order->request->input) : 0);
}

static void drop_first(struct state *state)
{
    const struct run_observer *observer = &state->run->observer;
    struct entry *entry = entry_at(state, 0);

    state->n_bytes -= entry_bytes(entry);
    result_free(entry->result);
    buffer_free(&entry->line);
    if (entry->last && observer->take_order)
        observer->take_order(observer->keeper, entry->order);
    else if (entry->last)
        order_free(entry->order);
    state->first = (state->first + 1) % state->capacity;
    state->count--;
}

/* The order's next row: an error, one that an earlier run finished, or work to do. */
static int add_entry(struct state *state, struct error *err)
{
    struct order *order = state->order;
    const char *code = order->request->code;
    int64_t sample = code ? ROW_NO_SAMPLE : state->next_sample++;
    struct row_head head = order_head(order, sample, state->run->shard);
    struct entry *entry = entry_at(state, state->count++);
    int found = 1;

    *entry = (struct entry){.order = order, .last = code || sample + 1 == order->n_results};
    if (entry->last)
        state->order = NULL;
    if (code)
        row_write_error(&entry->line, &head, code);
    else
        found = resume_take(&entry->line, state->run->resume, &head, err);
    if (found == 0)
        entry->result = result_new(order, sample);
    state->n_bytes += entry_bytes(entry);
    return found < 0 ? -1 : 0;
}

static bool has_order(struct state *state)
{
    if (state->order)
        return true;

    struct request *request = read_ahead_take(state->run->ahead);

    state->next_sample = 0;
    state->order = request ? order_take(request, state->run->settings) : NULL;
    return request != NULL;
}

/* Keeps a slot's worth of sequences waiting, and one more to show what prefix comes next. */
static int feed(struct state *state, struct error *err)
{
    while (!state->stuck && engine_n_waiting(state->engine) <= state->n_slots) {
        struct result *newest = state->count ? entry_at(state, state->count - 1)->result : NULL;

        if (newest && result_has_more(newest))
            state->stuck = result_submit(newest, state->engine, &state->err) < 0;
        else if (state->count == state->capacity || state->n_bytes >= WINDOW_MAX_BYTES ||
                 !has_order(state))
            break;
        else if (add_entry(state, err) < 0)
            return -1;
    }
    return 0;
}

static void stream_text(const struct run_observer *observer, struct entry *entry)
{
    size_t length;
    const char *text = result_text(&length, entry->result);
    bool done = result_is_done(entry->result);

    if (length > entry->n_streamed || done)
        observer->on_text(observer->context, text + entry->n_streamed, length - entry->n_streamed,
                          done);
    entry->n_streamed = length;
}

static int write_first(struct state *state, struct error *err)
{
    const struct run *run = state->run;
    struct entry *entry = entry_at(state, 0);
    const char *message =
        entry->result ? result_message(entry->result) : entry->order->request->message;
    struct buffer fresh = {0};
    const struct buffer *line = entry->result ? &fresh : &entry->line;

    if (message && run->observer.on_error_row)
        run->observer.on_error_row(run->observer.context, message);
    if (entry->result)
        result_write(&fresh, entry->result, run->shard);

    int result = result_writer_put(run->writer, line->data, line->length, err);

    state->progress.n_records += entry->last;
    state->progress.n_skipped += entry->last && !entry->result;
    buffer_free(&fresh);
    drop_first(state);
    return result;
}

static int write_ready(struct state *state, struct error *err)
{
    const struct run *run = state->run;

    while (state->count > 0) {
        struct entry *entry = entry_at(state, 0);

        if (entry->result && run->observer.on_text && run->settings->mode == REQUEST_GENERATE)
            stream_text(&run->observer, entry);
        if (entry->result && !result_is_done(entry->result))
            break;
        if (write_first(state, err) < 0)
            return -1;
    }
    return 0;
}

static bool report_progress(struct state *state)
{
    const struct run_observer *observer = &state->run->observer;

    state->progress.n_expected = read_ahead_expected(state->run->ahead);
    return !observer->on_progress || observer->on_progress(observer->context, &state->progress);
}

static int loop(struct state *state, struct error *err)
{
    struct read_ahead *ahead = state->run->ahead;

    while (report_progress(state)) {
        if (feed(state, err) < 0 ||
            (!engine_is_idle(state->engine) && engine_step(state->engine, err) < 0) ||
            write_ready(state, err) < 0)
            return -1;
        if (!engine_is_idle(state->engine))
            continue;
        if (state->stuck) {
            *err = state->err;
            return -1;
        }
        if (state->count > 0 || state->order)
            continue;

        /* Asked first, so that a failure at the very end is seen by the wait. */
        bool drained = read_ahead_is_drained(ahead);

        if (read_ahead_wait(ahead, 1, IDLE_SECONDS, err) < 0)
            return -1;
        if (drained)
            return 1;
    }
    return 0;
}

int run_all(struct engine_stats *out, const struct run *run, struct error *err)
{
    const struct runtime *runtime = run->settings->runtime;
    struct state state = {
        .run = run,
        .engine = engine_new(&runtime->loaded[0], &runtime->engine, result_listener),
        .n_slots = runtime->engine.n_slots,
        .capacity = size_max(WINDOW_MIN, (size_t)runtime->engine.n_slots * WINDOW_PER_SLOT),
    };

    state.window = xcalloc(state.capacity, sizeof *state.window);
    state.progress.stats = engine_stats(state.engine);

    int result = loop(&state, err);

    *out = *engine_stats(state.engine);
    engine_free(state.engine);
    while (state.count > 0)
        drop_first(&state);
    order_free(state.order);
    free(state.window);
    return result;
}
