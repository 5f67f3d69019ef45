#include "tests/unit/fake_backend.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "tests/unit/unit.h"

enum {
    MAX_POSITIONS = 2048,
    RING = BACKEND_MAX_CARDS
};

struct fake {
    struct backend backend;
    struct fake_options options;
    struct backend_limits limits;
    int32_t *slots;         /* [page][PAGE_TOKENS]: the token that was stored */
    uint64_t *states;       /* [n_states] */
    uint64_t *window_slots; /* [page][PAGE_TOKENS]: a hash of the sequence up to that position */
    int n_touched, n_window_touched;
    struct pick_result *results[RING];
    int n_results[RING];
    int n_submitted, n_waited;
    int turn;            /* in which the first card could start a step */
    int end_turns[RING]; /* in which the steps in flight come out of the last card */
};

/* What a pick depends on. */
struct view {
    uint64_t keys, state, adjustments;
    float mu;
    int32_t last;
    bool poisoned;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value ^ (hash >> 31)) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ (hash >> 29);
}

static void see(struct view *view, int32_t token)
{
    view->keys = mix(view->keys, (uint64_t)token);
    view->last = token;
    view->poisoned |= token == FAKE_POISON;
}

/* Three times in four the last token alone decides, which is what drafts can foresee. */
static struct pick_result decide(const struct view *view, uint32_t step, uint32_t sample,
                                 bool forgetful)
{
    uint64_t hash = mix(mix(mix(mix(view->keys, view->state), view->adjustments), step),
                        sample + (uint64_t)view->mu);
    uint64_t choice = forgetful || hash % 4 ? (uint64_t)view->last * 5 + 3 : hash >> 8;

    return (struct pick_result){
        .token = view->poisoned ? TOKEN_INVALID : (int32_t)(choice % FAKE_POISON),
        .logprob = (float)(hash >> 40),
        .mu = (float)(hash >> 48),
    };
}

static uint64_t hash_adjustment(struct adjustment adjustment)
{
    return mix(mix(mix(0, (uint64_t)adjustment.id), (uint64_t)adjustment.n_output),
               adjustment.n_output == ADJUSTMENT_BAN ? 0 : (uint64_t)adjustment.bias);
}

/* Of what the request does to ID after the N TOKENS. */
static uint64_t hash_id(int32_t id, const int32_t *tokens, int n,
                        const struct engine_request *request)
{
    struct adjustment adjustment = {id, ADJUSTMENT_UNSEEN};
    int n_asked = request->n_prompt - request->n_given;
    int first = request->sampling.repetition_penalty != 1  ? 0
                : request->sampling.frequency_penalty != 0 ? n_asked
                                                           : n;

    for (int i = first; i < n; i++)
        if (tokens[i] == id && (request->penalty_window == 0 || n - i <= request->penalty_window))
            adjustment.n_output = MAX(adjustment.n_output, 0) + (i >= n_asked);
    for (int i = 0; i < request->n_banned && n - n_asked < request->n_banned_steps; i++)
        adjustment.n_output = request->banned[i] == id ? ADJUSTMENT_BAN : adjustment.n_output;
    for (int i = 0; i < request->n_biases; i++)
        adjustment.bias += request->biases[i].id == id ? request->biases[i].bias : 0;
    return adjustment.n_output == ADJUSTMENT_UNSEEN && adjustment.bias == 0
               ? 0
               : hash_adjustment(adjustment);
}

struct pick_result fake_expect(const int32_t *tokens, int n, const struct engine_request *request,
                               bool recurrent, float mu)
{
    struct view view = {.mu = request->sampling.mirostat > 0 ? mu : 0};
    const struct engine_guide *guide = &request->guide;
    int n_asked = request->n_prompt - request->n_given;
    uint64_t state = request->guide_state;
    uint32_t mask[(FAKE_VOCAB + 31) / 32];

    for (int i = 0; i < n; i++)
        see(&view, tokens[i]);
    view.state = recurrent ? view.keys : 0;
    for (int32_t id = 0; id < FAKE_VOCAB; id++)
        view.adjustments += hash_id(id, tokens, n, request);
    for (int i = n_asked; guide->advance && i < n; i++)
        state = guide->advance(guide->context, state, tokens[i]);
    if (guide->allow && guide->allow(mask, guide->context, state))
        view.adjustments += mask[0];
    return decide(&view, (uint32_t)(n - n_asked), request->sampling.sample, false);
}

static int32_t *slot_of(struct fake *fake, const struct span *span, int position)
{
    int32_t page = span->pages[position / PAGE_TOKENS];

    assert_in_range(page, 0, fake->options.n_pages - 1);
    fake->n_touched = MAX(fake->n_touched, page + 1);
    return &fake->slots[page * PAGE_TOKENS + position % PAGE_TOKENS];
}

static uint64_t *window_slot_of(struct fake *fake, const struct span *span, int position)
{
    int32_t page = span->window_pages[position / PAGE_TOKENS];

    assert_in_range(page, 0, fake->options.n_window_pages - 1);
    fake->n_window_touched = MAX(fake->n_window_touched, page + 1);
    return &fake->window_slots[page * PAGE_TOKENS + position % PAGE_TOKENS];
}

/* Stores the span's rows in the layer with a window, or checks all the keys that they see there. */
static void visit_window(struct fake *fake, const struct span *span, bool store)
{
    struct view view = {0};

    for (int position = 0; position < span->position + span->n_rows; position++) {
        see(&view, *slot_of(fake, span, position));
        if (store && position >= span->position)
            *window_slot_of(fake, span, position) = view.keys;
        if (!store && position > span->position - fake->options.window)
            assert_int_equal(*window_slot_of(fake, span, position), view.keys);
    }
}

static int32_t resolve(const struct fake *fake, int32_t token)
{
    int last = (fake->n_submitted + RING - 1) % RING;

    if (token >= 0)
        return token;
    assert_true(fake->options.n_cards <= 1);
    assert_int_equal(fake->n_submitted - fake->n_waited, 1);
    assert_in_range(TOKEN_FROM_PICK(token), 0, fake->n_results[last] - 1);
    return MAX(fake->results[last][TOKEN_FROM_PICK(token)].token, 0);
}

static void check_batch(const struct fake *fake, const struct batch *batch)
{
    int n_rows = 0;

    assert_in_range(batch->n_rows, 1, fake->limits.max_rows);
    assert_in_range(batch->n_spans, 1, fake->limits.max_spans);
    assert_in_range(batch->n_picks, 0, fake->limits.max_picks);
    assert_in_range(fake->n_submitted - fake->n_waited, 0, fake->backend.info.max_in_flight - 1);
    for (const struct span *span = batch->spans; span < batch->spans + batch->n_spans; span++) {
        assert_int_equal(span->first_row, n_rows);
        assert_in_range(span->n_settled, 1, span->n_rows);
        n_rows += span->n_rows;
        for (int i = 0; i < batch->n_spans && fake->options.n_states > 0; i++)
            assert_true(&batch->spans[i] == span || (batch->spans[i].state_in != span->state_out &&
                                                     batch->spans[i].state_out != span->state_out));
    }
    assert_int_equal(n_rows, batch->n_rows);
}

/* Returns the first pick that belongs to a later span. */
static int run_span(struct fake *fake, const struct batch *batch, const struct span *span,
                    int n_picked, struct pick_result *results)
{
    bool recurrent = fake->options.n_states > 0;
    struct view view = {0};

    for (int position = 0; position < span->position; position++)
        see(&view, *slot_of(fake, span, position));
    if (recurrent && span->state_in != STATE_NONE)
        view.state = fake->states[span->state_in];
    for (int i = 0; i < span->n_rows; i++) {
        see(&view, *slot_of(fake, span, span->position + i));
        view.state = recurrent ? mix(view.state, (uint64_t)view.last) : 0;
        if (recurrent && i + 1 == span->n_settled)
            fake->states[span->state_out] = view.state;
        if (n_picked == batch->n_picks || batch->picks[n_picked].row != span->first_row + i)
            continue;

        const struct pick *pick = &batch->picks[n_picked];

        view.adjustments = pick->mask ? pick->mask[0] : 0;
        for (int j = 0; j < pick->n_adjustments; j++)
            view.adjustments += hash_adjustment(batch->adjustments[pick->first_adjustment + j]);
        if (pick->sampling.mirostat > 0)
            view.mu = pick->follows ? results[n_picked - 1].mu : pick->mu;
        results[n_picked++] =
            decide(&view, pick->step, pick->sampling.sample, fake->options.forgetful);
    }
    return n_picked;
}

static int fake_submit(struct backend *backend, const struct batch *batch, struct error *err)
{
    struct fake *fake = (struct fake *)backend;
    int n_picked = 0;

    (void)err;
    check_batch(fake, batch);
    for (const struct span *span = batch->spans; span < batch->spans + batch->n_spans; span++)
        for (int i = 0; i < span->n_rows; i++)
            *slot_of(fake, span, span->position + i) =
                resolve(fake, batch->tokens[span->first_row + i]);
    for (int pass = 0; pass < 2 && fake->options.window > 0; pass++)
        for (int i = 0; i < batch->n_spans; i++)
            visit_window(fake, &batch->spans[i], pass == 0);
    for (int i = 0; i < batch->n_spans; i++)
        n_picked = run_span(fake, batch, &batch->spans[i], n_picked,
                            fake->results[fake->n_submitted % RING]);
    assert_int_equal(n_picked, batch->n_picks);
    fake->end_turns[fake->n_submitted % RING] = fake->turn++ + fake->options.n_cards;
    fake->n_results[fake->n_submitted++ % RING] = n_picked;
    return 0;
}

static int fake_wait(const struct pick_result **out, struct backend *backend, struct error *err)
{
    struct fake *fake = (struct fake *)backend;

    (void)err;
    assert_true(fake->n_waited < fake->n_submitted);
    fake->turn = MAX(fake->turn, fake->end_turns[fake->n_waited % RING]);
    *out = fake->results[fake->n_waited++ % RING];
    return 0;
}

static void fake_close(struct backend *backend)
{
    struct fake *fake = (struct fake *)backend;

    assert_int_equal(fake->n_waited, fake->n_submitted);
    free(fake->slots);
    free(fake->window_slots);
    free(fake->states);
    for (int i = 0; i < RING; i++)
        free(fake->results[i]);
    free(fake);
}

void fake_open(struct engine_model *model, const struct engine_config *config,
               const struct fake_options *options)
{
    static const struct backend_ops ops = {
        .submit = fake_submit, .wait = fake_wait, .close = fake_close};
    struct fake *fake = xcalloc(1, sizeof *fake);

    fake->backend.ops = &ops;
    fake->backend.info.max_in_flight =
        options->n_cards > 1 ? options->n_cards : options->max_in_flight;
    fake->backend.info.n_cards = options->n_cards;
    fake->backend.info.free_rows = options->free_rows;
    fake->backend.info.page_bytes = 1;
    fake->backend.info.window = options->window;
    fake->backend.info.window_page_bytes = options->window > 0 ? FAKE_WINDOW_PAGE_BYTES : 0;
    fake->options = *options;
    fake->limits = engine_limits(config, MAX_POSITIONS, 0);
    fake->slots = xcalloc((size_t)options->n_pages * PAGE_TOKENS, sizeof *fake->slots);
    fake->window_slots = xcalloc((size_t)options->n_window_pages * PAGE_TOKENS, sizeof(uint64_t));
    fake->states = xcalloc((size_t)options->n_states, sizeof *fake->states);
    for (int i = 0; i < RING; i++)
        fake->results[i] = xcalloc((size_t)fake->limits.max_picks, sizeof *fake->results[i]);
    *model = (struct engine_model){
        .backend = &fake->backend,
        .n_vocab = FAKE_VOCAB,
        .limits = fake->limits,
        .n_pages = options->n_pages,
        .n_window_pages = options->n_window_pages,
        .n_states = options->n_states,
        .n_idle_pages = options->n_idle_pages,
        /* So few that no step is timed, and no draft depends on how busy the host is. */
        .cost = {.token_flops = 1e7, .read_bytes = options->forgetful ? 1e8 : 1e9},
    };
}

int fake_idle_turns(const struct engine_model *model)
{
    const struct fake *fake = (const struct fake *)model->backend;
    int last_start = fake->end_turns[(fake->n_submitted + RING - 1) % RING] - fake->options.n_cards;

    return last_start + 1 - fake->n_submitted;
}

int fake_pages_touched(const struct engine_model *model)
{
    return ((const struct fake *)model->backend)->n_touched;
}

int fake_window_pages_touched(const struct engine_model *model)
{
    return ((const struct fake *)model->backend)->n_window_touched;
}
