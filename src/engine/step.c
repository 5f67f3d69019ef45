#include "engine/step.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

void step_init(struct step *step, const struct engine_model *model)
{
    const struct backend_limits *limits = &model->limits;

    *step = (struct step){
        .model = model,
        .tokens = xcalloc((size_t)limits->max_rows, sizeof *step->tokens),
        .spans = xcalloc((size_t)limits->max_spans, sizeof *step->spans),
        .entries = xcalloc((size_t)limits->max_spans, sizeof *step->entries),
        .picks = xcalloc((size_t)limits->max_picks, sizeof *step->picks),
    };
    step_clear(step);
}

void step_release(struct step *step)
{
    free(step->tokens);
    free(step->spans);
    free(step->entries);
    free(step->picks);
    free(step->adjustments);
    free(step->logits);
    free(step->masks);
}

void step_clear(struct step *step)
{
    step->batch = (struct batch){.tokens = step->tokens,
                                 .spans = step->spans,
                                 .picks = step->picks,
                                 .mask_words = (step->model->n_vocab + 31) / 32};
}

struct step_entry *step_add_span(struct step *step, struct sequence *sequence, struct span span)
{
    struct batch *batch = &step->batch;

    assert(batch->n_spans < step->model->limits.max_spans);
    assert(batch->n_rows + span.n_rows <= step->model->limits.max_rows);
    span.first_row = batch->n_rows;
    memcpy(step->tokens + span.first_row, sequence->tokens + span.position,
           (size_t)span.n_rows * sizeof *step->tokens);
    batch->n_rows += span.n_rows;
    step->spans[batch->n_spans] = span;
    step->entries[batch->n_spans] =
        (struct step_entry){.sequence = sequence, .first_pick = batch->n_picks};
    return &step->entries[batch->n_spans++];
}

static struct adjustment *more_adjustments(struct step *step, int count)
{
    struct batch *batch = &step->batch;

    batch->n_adjustments += count;
    ARRAY_GROW(step->adjustments, step->adjustments_capacity, (size_t)batch->n_adjustments);
    batch->adjustments = step->adjustments;
    return step->adjustments + batch->n_adjustments - count;
}

/* A draft model may have fewer rows of padding than the model has. */
static void drop_unknown_ids(struct step *step, int first)
{
    int end = first;

    for (int i = first; i < step->batch.n_adjustments; i++)
        if (step->adjustments[i].id < step->model->n_vocab)
            step->adjustments[end++] = step->adjustments[i];
    step->batch.n_adjustments = end;
}

static void add_adjustments(struct step *step, struct pick *pick, struct sequence *sequence,
                            int position)
{
    const struct engine_request *request = &sequence->request;
    int first = step->batch.n_adjustments;

    if (!sequence->tally && (sampling_has_penalties(&request->sampling) || request->n_biases > 0))
        sequence->tally = tally_new(request, sequence->n_vocab);

    struct tally *tally = sequence->tally;

    if (tally)
        tally_move(tally, position + 1);
    if (tally && tally->n_listed > 0)
        memcpy(more_adjustments(step, tally->n_listed), tally->list,
               (size_t)tally->n_listed * sizeof *tally->list);
    for (int i = 0; i < request->n_banned && (int)pick->step < request->n_banned_steps; i++) {
        int place = tally ? tally->place_of[request->banned[i]] - 1 : -1;

        *(place < 0 ? more_adjustments(step, 1) : &step->adjustments[first + place]) =
            (struct adjustment){request->banned[i], ADJUSTMENT_BAN};
    }
    if (tally) /* since a draft may be overwritten */
        tally_move(tally, MIN(position + 1, sequence_n_final(sequence)));
    if (step->model->n_vocab < sequence->n_vocab)
        drop_unknown_ids(step, first);
    pick->first_adjustment = first;
    pick->n_adjustments = step->batch.n_adjustments - first;
}

/* A draft model may have more or fewer rows of padding than the model that the mask is for. */
static const uint32_t *mask_for(struct step *step, struct sequence *sequence, int position)
{
    size_t n_words = size_ceil_div((size_t)MAX(sequence->n_vocab, step->model->n_vocab), 32);

    if (!step->masks)
        step->masks = xcalloc((size_t)step->model->limits.max_picks, n_words * sizeof(uint32_t));

    uint32_t *mask = step->masks + (size_t)step->batch.n_picks * n_words;

    if (!sequence_allow(mask, sequence, position + 1))
        return NULL;
    for (int id = step->model->n_vocab; id < sequence->n_vocab; id++)
        if (mask[id / 32] >> id % 32 & 1)
            return NULL;
    return mask;
}

static float *logits_for(struct step *step, int pick)
{
    const struct engine_model *model = step->model;
    size_t width = (size_t)(model->n_labels > 0 ? model->n_labels : model->n_vocab);

    if (!step->logits)
        step->logits = xcalloc((size_t)model->limits.max_picks * width, sizeof(float));
    return step->logits + (size_t)pick * width;
}

void step_add_pick(struct step *step, struct sequence *sequence, int position, bool report)
{
    const struct engine_request *request = &sequence->request;
    struct batch *batch = &step->batch;
    const struct span *span = &step->spans[batch->n_spans - 1];
    struct pick *pick = &step->picks[batch->n_picks];

    assert(batch->n_picks < step->model->limits.max_picks);
    *pick = (struct pick){
        .row = span->first_row + position - span->position,
        .sampling = request->sampling,
        .step = (uint32_t)(position + 1 - request->n_prompt),
        .mask = request->guide.allow ? mask_for(step, sequence, position) : NULL,
        .mu = sequence->mu,
        .follows = request->sampling.mirostat > 0 && step->entries[batch->n_spans - 1].n_picks > 0,
        .target = request->forced ? sequence->tokens[position + 1] : TARGET_PICKED,
    };
    if (report) {
        pick->want_logprob = request->want_logprob;
        pick->processed_logprobs = request->processed_logprobs;
        pick->n_top = request->n_top;
        pick->logits = request->want_logits ? logits_for(step, batch->n_picks) : NULL;
    }
    add_adjustments(step, pick, sequence, position);
    step->entries[batch->n_spans - 1].n_picks++;
    batch->n_picks++;
}
