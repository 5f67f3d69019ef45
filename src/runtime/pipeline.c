#include "runtime/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "cuda/cuda.h"
#include "plan/slice.h"
#include "runtime/cut.h"

/* The first backend.info.n_cards are in use. */
struct pipeline {
    struct backend backend;
    struct backend_options options;
    struct backend *cards[BACKEND_MAX_CARDS];
    struct plan slices[BACKEND_MAX_CARDS];
};

static struct backend *card_of(struct backend *backend, int index)
{
    return ((struct pipeline *)backend)->cards[index];
}

static int blame(const struct backend *card, struct error *err)
{
    return error_prefix(err, "%s", card->info.device);
}

int pipeline_survey(size_t *out, struct backend *backend, int n_cards, struct error *err)
{
    for (int i = 0; i < n_cards; i++)
        if (cuda_all_free_bytes(&out[i], pipeline_card(backend, i), err) < 0)
            return -1;
    return 0;
}

static void add_loaded(struct backend_info *sum, const struct backend_info *card)
{
    sum->free_rows = card->free_rows;
    if (*card->fallback)
        memcpy(sum->fallback, card->fallback, sizeof sum->fallback);
    sum->window = MAX(sum->window, card->window);
    sum->page_bytes += card->page_bytes;
    sum->window_page_bytes += card->window_page_bytes;
    sum->state_bytes += card->state_bytes;
    sum->work_bytes += card->work_bytes;
}

static int pipeline_load(struct backend *backend, const struct plan *plan,
                         const struct backend_limits *limits, struct error *err)
{
    struct pipeline *pipeline = (struct pipeline *)backend;
    struct cut_demand demand = {plan, &pipeline->options, *limits,
                                MIN(limits->max_positions, CUT_TYPICAL_TOKENS),
                                pipeline->options.n_cards};

    if (pipeline_survey(demand.free_bytes, backend, demand.n_cards, err) < 0)
        return -1;

    struct cut cut = cut_balance(&demand);

    backend->info.n_cards = backend->info.max_in_flight = cut.n_slices;
    for (int i = 0; i < cut.n_slices; i++) {
        struct backend *card = pipeline->cards[i];

        slice_make(&pipeline->slices[i], plan, cut.starts[i], cut.starts[i + 1]);
        if (i > 0)
            card->ops->follow(card, pipeline->cards[i - 1]);
        if (card->ops->load(card, &pipeline->slices[i], limits, err) < 0)
            return blame(card, err);
        add_loaded(&backend->info, &card->info);
    }
    return 0;
}

static int pipeline_free_bytes(size_t *out, struct backend *backend, struct error *err)
{
    size_t bytes[BACKEND_MAX_CARDS];

    if (pipeline_survey(bytes, backend, backend->info.n_cards, err) < 0)
        return -1;
    *out = 0;
    for (int i = 0; i < backend->info.n_cards; i++)
        *out += cuda_usable_bytes(bytes[i]);
    return 0;
}

static int pipeline_reserve(struct backend *backend, int n_pages, int n_states, struct error *err)
{
    for (int i = 0; i < backend->info.n_cards; i++) {
        struct backend *card = card_of(backend, i);

        if (card->ops->reserve(card, n_pages, n_states, err) < 0)
            return blame(card, err);
    }
    return 0;
}

static int pipeline_reserve_window(struct backend *backend, int n_pages, struct error *err)
{
    for (int i = 0; i < backend->info.n_cards; i++) {
        struct backend *card = card_of(backend, i);

        if (card->info.window > 0 && card->ops->reserve_window(card, n_pages, err) < 0)
            return blame(card, err);
    }
    return 0;
}

/* All cards get the step at once, and each holds it until the rows of the one before arrive. */
static int pipeline_submit(struct backend *backend, const struct batch *batch, struct error *err)
{
    struct batch without_picks = *batch;

    without_picks.n_picks = without_picks.n_adjustments = 0;
    without_picks.leaving = NULL;
    for (int i = 0; i < backend->info.n_cards; i++) {
        struct backend *card = card_of(backend, i);

        if (card->ops->submit(card, i + 1 < backend->info.n_cards ? &without_picks : batch, err) <
            0)
            return blame(card, err);
    }
    return 0;
}

/* The last card first: once it has ended the step, so have the others. */
static int pipeline_wait(const struct pick_result **out, struct backend *backend, struct error *err)
{
    const struct pick_result *none;

    memset(backend->op_seconds, 0, sizeof backend->op_seconds);
    for (int i = backend->info.n_cards - 1; i >= 0; i--) {
        struct backend *card = card_of(backend, i);

        if (card->ops->wait(i + 1 < backend->info.n_cards ? &none : out, card, err) < 0)
            return blame(card, err);
        for (int kind = 0; kind < N_OP_KINDS; kind++)
            backend->op_seconds[kind] += card->op_seconds[kind];
    }
    /* The copies between cards lie outside these operations' marks. */
    backend->op_seconds[OP_ENTER] = backend->op_seconds[OP_LEAVE] = 0;
    return 0;
}

static int pipeline_measure(struct backend_ceilings *out, struct backend *backend,
                            struct error *err)
{
    *out = (struct backend_ceilings){0};
    for (int i = 0; i < backend->info.n_cards; i++) {
        struct backend *card = card_of(backend, i);
        struct backend_ceilings ceilings;

        if (card->ops->measure(&ceilings, card, err) < 0)
            return blame(card, err);
        out->flops_per_s += ceilings.flops_per_s;
        out->bytes_per_s += ceilings.bytes_per_s;
    }
    return 0;
}

static void detach_first(struct backend *backend, int n_cards, const struct overlay *overlay)
{
    for (int i = 0; i < n_cards; i++)
        card_of(backend, i)->ops->detach(card_of(backend, i), overlay);
}

/* Each card gets all of it. */
static int pipeline_attach(struct backend *backend, const struct overlay *overlay,
                           struct error *err)
{
    for (int i = 0; i < backend->info.n_cards; i++) {
        struct backend *card = card_of(backend, i);

        if (card->ops->attach(card, overlay, err) < 0) {
            detach_first(backend, i, overlay);
            return blame(card, err);
        }
    }
    return 0;
}

static void pipeline_detach(struct backend *backend, const struct overlay *overlay)
{
    detach_first(backend, backend->info.n_cards, overlay);
}

/* From the last, since a card may still be reading the rows of the one before. */
static void pipeline_close(struct backend *backend)
{
    struct pipeline *pipeline = (struct pipeline *)backend;

    for (int i = pipeline->options.n_cards - 1; i >= 0; i--) {
        backend_close(pipeline->cards[i]);
        slice_release(&pipeline->slices[i]);
    }
    free(pipeline);
}

static const struct backend_ops pipeline_ops = {
    .load = pipeline_load,
    .free_bytes = pipeline_free_bytes,
    .reserve = pipeline_reserve,
    .reserve_window = pipeline_reserve_window,
    .submit = pipeline_submit,
    .wait = pipeline_wait,
    .measure = pipeline_measure,
    .close = pipeline_close,
    .attach = pipeline_attach,
    .detach = pipeline_detach,
};

struct backend *pipeline_card(struct backend *backend, int index)
{
    return backend->ops == &pipeline_ops ? card_of(backend, index) : backend;
}

static int open_card(struct pipeline *pipeline, int index, int ordinal, struct error *err)
{
    struct backend_options options = pipeline->options;

    options.device = ordinal;
    if (cuda_open(&pipeline->cards[index], &options, err) < 0)
        return -1;

    const struct backend_info *first = &pipeline->cards[0]->info;
    const struct backend_info *info = &pipeline->cards[index]->info;

    if (strcmp(first->numerics, info->numerics) != 0)
        return error_set(err, STATUS_UNAVAILABLE,
                         "tensor numerics depend on the model of card, and %s is not like %s; use "
                         "cards of one model, or --numerics exact",
                         info->device, first->device);
    return 0;
}

static bool is_first_of_its_kind(const struct pipeline *pipeline, int index)
{
    for (int i = 0; i < index; i++)
        if (strcmp(pipeline->cards[i]->info.kind, pipeline->cards[index]->info.kind) == 0)
            return false;
    return true;
}

/* Cards of one model have one card's kind, so its gates hold for any number of them. */
static void describe(struct pipeline *pipeline, const int *ordinals)
{
    struct backend_info *info = &pipeline->backend.info;
    struct buffer numbers = {0};
    struct buffer names = {0};

    *info = pipeline->cards[0]->info;
    info->n_cards = info->max_in_flight = pipeline->options.n_cards;
    for (int i = 0; i < info->n_cards; i++) {
        buffer_printf(&numbers, "%s%d", i > 0 ? "," : "", ordinals[i]);
        if (is_first_of_its_kind(pipeline, i))
            buffer_printf(&names, "%s", pipeline->cards[i]->info.kind + strlen("cuda"));
    }
    snprintf(info->device, sizeof info->device, "cuda:%s%s", numbers.data, names.data);
    snprintf(info->kind, sizeof info->kind, "cuda%s", names.data);
    buffer_free(&numbers);
    buffer_free(&names);
}

int pipeline_open(struct backend **out, const struct backend_options *options, const int *ordinals,
                  struct error *err)
{
    struct pipeline *pipeline = xcalloc(1, sizeof *pipeline);

    pipeline->backend.ops = &pipeline_ops;
    pipeline->options = *options;
    for (int i = 0; i < options->n_cards; i++) {
        if (open_card(pipeline, i, ordinals[i], err) < 0) {
            pipeline_close(&pipeline->backend);
            return -1;
        }
    }
    describe(pipeline, ordinals);
    *out = &pipeline->backend;
    return 0;
}
