#include "job/sample.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "job/completion.h"

/* One sequence of the engine. */
struct sample_part {
    struct sample *sample;
    struct rolling_window window; /* in `ids` */
    uint64_t guide_state;         /* at the end of the prompt */
    size_t n_heard;
};

static void fail(struct sample *sample, const char *code, const char *what)
{
    const struct request *request = sample->checked->request;

    if (sample->code)
        return;
    sample->code = code;
    sample->message = xasprintf("%s:%" PRIu64 ": sample %" PRId64 ": %s", request->file,
                                request->line, sample->number, what);
}

static void reserve_tokens(struct sample *sample, size_t n_tokens)
{
    size_t n_top = (size_t)sample->checked->job->n_top;

    if (n_tokens <= sample->capacity)
        return;
    ARRAY_GROW(sample->tokens, sample->capacity, n_tokens);
    sample->logprobs = xreallocarray(sample->logprobs, sample->capacity, sizeof(float));
    sample->top_ids = xreallocarray(sample->top_ids, sample->capacity, n_top * sizeof(int32_t));
    sample->top_logprobs =
        xreallocarray(sample->top_logprobs, sample->capacity, n_top * sizeof(float));
}

static void add_part(struct sample *sample, size_t *capacity, struct rolling_window window)
{
    ARRAY_GROW(sample->parts, *capacity, sample->n_parts + 1);
    sample->parts[sample->n_parts++] = (struct sample_part){.sample = sample, .window = window};
}

/* As transformers pools: the last token that is not padding, else the first. */
static size_t pooled_length(const struct sample *sample)
{
    size_t length = sample->n_prompt;

    while (length > 1 && sample->ids.ids[length - 1] == job_model(sample->checked->job)->pad_id)
        length--;
    return length;
}

static void plan_parts(struct sample *sample)
{
    const struct params *params = &sample->checked->params;
    struct rolling_window window = {0, sample->n_prompt};
    size_t capacity = 0;

    if (params->mode == REQUEST_GENERATE) {
        window.end = size_min(sample->n_prompt + (size_t)params->max_new_tokens,
                              (size_t)params->max_seq_len);
        add_part(sample, &capacity, window);
        return;
    }
    if (params->mode == REQUEST_CLASSIFY) {
        window.scored = pooled_length(sample);
        window.end = window.scored + 1;
        add_part(sample, &capacity, window);
        return;
    }

    const struct token_list *scored = &sample->checked->request->continuations[sample->number];

    token_list_extend(&sample->ids, scored, 0);
    window.end = sample->ids.count;
    if (params->mode == REQUEST_SCORE)
        add_part(sample, &capacity, window);
    else
        while (
            rolling_window_at(&window, sample->n_parts, scored->count, (size_t)params->max_seq_len))
            add_part(sample, &capacity, window);
}

static void on_end(void *owner, enum engine_end end)
{
    struct sample *sample = ((struct sample_part *)owner)->sample;

    sample->n_ended++;
    if (sample->completion)
        completion_end(sample->completion);
    if (end == ENGINE_END_INVALID)
        fail(sample, "invalid_logits",
             "the logits are not finite (NaN or infinite); check the weights, or try --kv-dtype "
             "f32");
    if (sample->completion && completion_verdict(sample->completion) == GUIDE_STUCK)
        fail(sample, "no_token_fits",
             "the constraint needs text that no token spells, or only one that stops; change it");
}

/* Of a completion that needs no engine. */
static void end_at_once(struct sample *sample)
{
    sample->n_submitted++;
    on_end(&sample->parts[0], ENGINE_END_STOPPED);
}

struct sample *sample_new(struct checked_request *checked, int64_t number)
{
    struct sample *sample = xmalloc(sizeof *sample);
    struct error err;

    *sample = (struct sample){checked_hold(checked), number, .is_greedy = true};
    if (checked->request->code) {
        sample->code = checked->request->code;
        sample->message = xstrdup(checked->request->message);
    } else if (checked_prompt(&sample->ids, checked, number, &err) < 0) {
        fail(sample, "prompt_too_long", err.message);
    } else {
        sample->n_prompt = sample->ids.count;
        if (job_generates(checked->job))
            sample->completion = completion_new(checked, &sample->ids, number);
        plan_parts(sample);
        if (sample->completion)
            sample->parts[0].guide_state = completion_guide_state(sample->completion);
        if (sample->completion && completion_verdict(sample->completion) != GUIDE_GOES_ON)
            end_at_once(sample);
    }
    return sample;
}

void sample_free(struct sample *sample)
{
    if (!sample)
        return;
    completion_free(sample->completion);
    token_list_free(&sample->ids);
    token_list_free(&sample->answers);
    free(sample->parts);
    free(sample->tokens);
    free(sample->top_ids);
    free(sample->logprobs);
    free(sample->top_logprobs);
    free(sample->logits);
    free(sample->message);
    checked_release(sample->checked);
    free(sample);
}

void sample_claim(struct sample *sample, const struct token_list *claim)
{
    struct rolling_window *window = &sample->parts[0].window;

    /* One pick past the claim shows a row that was cut short. Any id will do for it. */
    token_list_extend(&sample->ids, claim, 0);
    token_list_push(&sample->ids, 0);
    window->end = size_min(window->end, sample->ids.count);
}

static struct sampling sampling_of(const struct sample *sample)
{
    const struct checked_request *checked = sample->checked;
    const struct params *params = &checked->params;
    bool penalizes = params->penalty_last_n != 0;

    return (struct sampling){
        .temperature = params->temperature,
        .top_k = params->top_k,
        .top_p = params->top_p,
        .min_p = params->min_p,
        .repetition_penalty = penalizes ? params->repetition_penalty : 1,
        .presence_penalty = penalizes ? params->presence_penalty : 0,
        .frequency_penalty = penalizes ? params->frequency_penalty : 0,
        .seed = params->seed,
        .index = checked->own_seed ? params->seed : checked->request->index,
        .sample = (uint32_t)sample->number,
        .top_n_sigma = params->top_n_sigma,
        .tail_free = params->tail_free < 1 ? params->tail_free : 0,
        .typical_p = params->typical_p < 1 ? params->typical_p : 0,
        .mirostat = params->temperature > 0 ? params->mirostat : 0,
        .mirostat_tau = params->mirostat_tau,
        .mirostat_eta = params->mirostat_eta,
    };
}

static void add_answers(struct engine_request *request, struct sample *sample)
{
    const struct job *job = sample->checked->job;
    struct row_head head = sample_head(sample, (struct sharding){0, 1});

    draft_streams_find(&sample->answers, &job->runtime->draft_streams, &head,
                       job->runtime->tokenizer, job_model(job)->plan.n_vocab);
    request->answers = sample->answers.ids;
    request->n_answer_tokens = (int)sample->answers.count;
}

int sample_submit(struct sample *sample, struct engine *engine, struct error *err)
{
    static const int32_t any_label[] = {0};
    const struct checked_request *checked = sample->checked;
    struct sample_part *part = &sample->parts[sample->n_submitted];
    struct rolling_window window = part->window;
    struct engine_request request = {
        .prompt = sample->ids.ids + window.begin,
        .n_prompt = (int)(window.scored - window.begin),
        .n_given = sample->completion ? (int)(window.scored - sample->n_prompt) : 0,
        .forced = sample->ids.count > window.scored ? sample->ids.ids + window.scored : NULL,
        .n_new = (int)(window.end - window.scored),
        .overlay = checked->overlay,
        .sampling = sampling_of(sample),
        .guide = guide_of(checked),
        .guide_state = part->guide_state,
        .banned = checked->stop_ids.ids,
        .n_banned = (int)checked->stop_ids.count,
        .n_banned_steps = checked->params.min_tokens,
        .biases = checked->params.logit_bias.items,
        .n_biases = (int)checked->params.logit_bias.count,
        .penalty_window = checked->params.penalty_last_n > 0 ? checked->params.penalty_last_n : 0,
        .want_logprob = !sample->completion || checked->params.logprobs != NO_LOGPROBS,
        .processed_logprobs = checked->params.logprobs_mode == LOGPROBS_PROCESSED,
        .n_top = checked->job->n_top,
    };

    if (sample->completion && !request.forced)
        add_answers(&request, sample);

    /* A classifier's one pick is there for its logits. It is forced, as nothing is generated. */
    if (checked->params.mode == REQUEST_CLASSIFY) {
        request.forced = any_label;
        request.want_logits = true;
        request.want_logprob = false;
    }
    if (engine_add(engine, &request, part, err) < 0)
        return error_prefix(err, "%s:%" PRIu64, checked->request->file, checked->request->line);
    sample->n_submitted++;
    return 0;
}

void sample_cancel(struct sample *sample, struct engine *engine)
{
    for (size_t i = 0; i < sample->n_submitted; i++)
        engine_cancel(engine, &sample->parts[i]);
}

static size_t n_labels_of(const struct sample *sample)
{
    return (size_t)job_model(sample->checked->job)->shape.n_labels;
}

static bool on_token(void *owner, const struct engine_token *token)
{
    struct sample_part *part = owner;
    struct sample *sample = part->sample;
    size_t n_top = (size_t)sample->checked->job->n_top;
    size_t at = part->window.scored - sample->n_prompt + part->n_heard++;

    if (sample->checked->params.mode == REQUEST_CLASSIFY) {
        sample->logits = xmemdup(token->logits, n_labels_of(sample) * sizeof(float));
        sample->n_tokens = sample->n_prompt;
        return true;
    }
    reserve_tokens(sample, at + 1);
    sample->n_tokens++;
    sample->tokens[at] = sample->completion ? token->picked : token->id;
    sample->logprobs[at] = token->logprob;
    for (size_t i = 0; i < n_top; i++) {
        sample->top_ids[at * n_top + i] = token->top[i].id;
        sample->top_logprobs[at * n_top + i] = token->top[i].logprob;
    }
    sample->is_greedy &= token->picked == token->id;
    if (!sample->completion)
        return true;
    return completion_push(sample->completion, token->picked) && token->picked == token->id;
}

const struct engine_listener sample_listener = {on_token, on_end};

void sample_continue(struct sample *sample, const struct row_tokens *earlier)
{
    struct rolling_window *window = &sample->parts[0].window;
    size_t n_top = earlier->n_top;
    bool goes_on = true;

    while (goes_on && sample->n_tokens < earlier->count) {
        int32_t id = earlier->ids[sample->n_tokens++];

        token_list_push(&sample->ids, id);
        window->scored++;
        goes_on = completion_push(sample->completion, id) && window->scored < window->end;
    }
    reserve_tokens(sample, sample->n_tokens);
    memcpy(sample->tokens, earlier->ids, sample->n_tokens * sizeof(int32_t));
    memcpy(sample->logprobs, earlier->logprobs, sample->n_tokens * sizeof(float));
    memcpy(sample->top_ids, earlier->top_ids, sample->n_tokens * n_top * sizeof(int32_t));
    memcpy(sample->top_logprobs, earlier->top_logprobs, sample->n_tokens * n_top * sizeof(float));
    if (!goes_on)
        end_at_once(sample);
}

const char *sample_text(size_t *length, const struct sample *sample)
{
    *length = 0;
    return sample->completion ? completion_text(length, sample->completion) : "";
}

const char *sample_reasoning(size_t *length, const struct sample *sample)
{
    *length = 0;
    return sample->completion ? completion_reasoning(length, sample->completion) : NULL;
}

struct row_head sample_head(const struct sample *sample, struct sharding shard)
{
    const struct checked_request *checked = sample->checked;

    return (struct row_head){checked->request->index, sample->number, shard, checked->digest,
                             checked->request->input};
}

void sample_write(struct buffer *line, const struct sample *sample, struct sharding shard)
{
    const struct job *job = sample->checked->job;
    const struct buffer *text = &sample->checked->request->prompt;
    struct row_head head = sample_head(sample, shard);
    struct row_prompt prompt = {text->data, text->length, sample->ids.ids, sample->n_prompt};
    struct row_tokens tokens = {
        .count = sample->n_tokens,
        .ids = sample->tokens,
        .with_logprobs = !sample->completion || job->params.logprobs != NO_LOGPROBS,
        .logprobs = sample->logprobs,
        .n_top = (size_t)job->n_top,
        .top_ids = sample->top_ids,
        .top_logprobs = sample->top_logprobs,
        .is_filtered = job->params.logprobs_mode == LOGPROBS_PROCESSED,
    };
    const struct row_prompt *echo = job->params.echo ? &prompt : NULL;

    if (sample->code) {
        row_write_error(line, &head, sample->code);
    } else if (sample->logits) {
        row_write_classification(
            line, &head,
            &(struct classification_row){sample->logits, n_labels_of(sample), prompt.n_ids, echo});
    } else if (sample->completion) {
        struct completion_row row = {
            .n_prompt_tokens = prompt.n_ids, .tokens = tokens, .echo = echo};

        completion_describe(&row, sample->completion);
        row_write_completion(line, &head, &row);
    } else {
        struct score_row row = {0, sample->is_greedy, prompt.n_ids, tokens, echo};

        for (size_t i = 0; i < tokens.count; i++)
            row.logprob += tokens.logprobs[i];
        row_write_score(line, &head, &row);
    }
}
