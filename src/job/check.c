#include "job/check.h"

#include <stdlib.h>

#include "format/json_writer.h"

int check_read_params(struct params *layer, struct arena *arena, const struct json *record,
                      struct error *err)
{
    if (!json_is(record, JSON_OBJECT))
        return 0;
    if (params_set_json(layer, arena, "max_new_tokens", json_get(record, "max_tokens"), IN_RECORD,
                        err) < 0)
        return error_prefix(err, "max_tokens");
    if (params_set_object(layer, arena, json_get(record, "params"), IN_RECORD, err) < 0)
        return error_prefix(err, "params");
    return 0;
}

/* A record that asks for the generation config gets it over the flags, as with any other of its
 * params: the job does not say which of its values were flags, so it cannot go below them. */
static int resolve_params(struct checked_request *checked, struct error *err)
{
    struct params *params = &checked->params;
    struct params layer = {0};

    *params = checked->job->params;
    if (check_read_params(&layer, &checked->arena, checked->request->record, err) < 0)
        return -1;
    if (checked->params.mode != REQUEST_GENERATE)
        params_keep_for_scoring(&layer);
    if (params_has(&layer, "generation_config") &&
        layer.generation_config != params->generation_config) {
        if (!layer.generation_config)
            return error_set(err, STATUS_DATA,
                             "params: generation_config cannot be turned off for one record; set "
                             "the options themselves");
        if (job_apply_generation_config(params, &checked->arena, checked->job, err) < 0)
            return -1;
    }
    checked->own_seed = params_has(&layer, "seed");
    if (params_has(&layer, "reasoning") && !layer.reasoning)
        params->max_reasoning_tokens = NO_BUDGET;
    params_overlay(params, &layer);
    return job_check_params(params, checked->job, STATUS_DATA, err);
}

static void add_stop_ids(struct id_list *all, const struct id_list *more)
{
    for (size_t i = 0; i < more->count; i++) {
        size_t at = 0;

        while (at < all->count && all->ids[at] != more->ids[i])
            at++;
        if (at == all->count)
            all->ids[all->count++] = more->ids[i];
    }
}

static int gather_stop_ids(struct checked_request *checked, struct error *err)
{
    const struct params *params = &checked->params;
    const struct id_list *eos = &params->eos_token_ids;
    struct id_list *all = &checked->stop_ids;

    all->ids =
        arena_array(&checked->arena, eos->count + params->stop_token_id.count, sizeof(int32_t));
    if (!params->ignore_eos)
        add_stop_ids(all, eos);
    add_stop_ids(all, &params->stop_token_id);
    if (params->min_tokens > 0 && all->count == (size_t)job_model(checked->job)->plan.n_vocab)
        return error_set(err, STATUS_DATA, "every id stops, so min_tokens leaves none to pick");
    return 0;
}

bool checked_stops_at(const struct checked_request *checked, int32_t id)
{
    for (size_t i = 0; i < checked->stop_ids.count; i++)
        if (checked->stop_ids.ids[i] == id)
            return true;
    return false;
}

static bool reads_markers(const struct params *params)
{
    return params_split_reasoning(params) || params->parse_tool_calls;
}

/* A prompt that no template rendered here has the markers of the checkpoint's. */
static int prepare_reply(struct checked_request *checked, struct error *err)
{
    const struct params *params = &checked->params;
    struct constraints *constraints = checked->job->constraints;

    if (constraints_hold(&checked->constraint, constraints, params, err) < 0)
        return -1;
    if (reads_markers(params))
        checked->markers = checked->request->opens_turn
                               ? checked->request->markers
                               : constraints_markers(constraints, &checked->job->runtime->folders);
    if (params->max_reasoning_tokens != NO_BUDGET || (params->reasoning && checked->constraint))
        checked->spelling = constraints_spelling(constraints);
    return 0;
}

static int check_ids(const struct token_list *list, int n_vocab, struct error *err)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->ids[i] >= n_vocab)
            return error_set(err, STATUS_DATA,
                             "token id %d is not among the model's %d; use the checkpoint's own "
                             "tokenizer",
                             list->ids[i], n_vocab);
    return 0;
}

static int check_all_ids(const struct checked_request *checked, struct error *err)
{
    const struct request *request = checked->request;
    int n_vocab = job_model(checked->job)->plan.n_vocab;

    for (size_t i = 0; i < request->n_continuations; i++)
        if (check_ids(&request->continuations[i], n_vocab, err) < 0)
            return -1;
    return check_ids(&request->context, n_vocab, err) < 0 ? -1
                                                          : check_ids(&request->ids, n_vocab, err);
}

/* The most ids of the prompt that may stay. When scoring, the last token is predicted and never
 * read, so it may lie just past the context, as in lm-evaluation-harness. */
static int64_t room_for_prompt(const struct checked_request *checked, int64_t sample,
                               size_t n_prompt)
{
    const struct params *params = &checked->params;
    int64_t room = (int64_t)params->max_seq_len - params->max_new_tokens;

    if (checked->params.mode == REQUEST_ROLLING)
        return (int64_t)n_prompt;
    if (checked->params.mode == REQUEST_CLASSIFY)
        return params->max_seq_len;
    if (checked->params.mode == REQUEST_SCORE)
        return params->max_seq_len + 1 - (int64_t)checked->request->continuations[sample].count;
    /* Where no cut could leave room for all the new tokens, a prompt that fits is left whole. */
    if (params->truncate == TRUNCATE_NONE || (room < 2 && n_prompt < (size_t)params->max_seq_len))
        return params->max_seq_len - 1;
    return room;
}

static const struct token_list *whole_prompt(const struct checked_request *checked, int64_t sample)
{
    if (checked->params.mode == REQUEST_CLASSIFY)
        return &checked->request->continuations[sample];
    return job_generates(checked->job) ? &checked->request->ids : &checked->request->context;
}

static int refuse_length(const struct params *params, size_t n_tokens, struct error *err)
{
    bool scoring = params->mode != REQUEST_GENERATE;

    if (params->mode == REQUEST_CLASSIFY)
        error_format(err, STATUS_DATA, "a sequence of %zu tokens does not fit", n_tokens);
    else
        error_format(err, STATUS_DATA, "a prompt of %zu tokens leaves no room for %s", n_tokens,
                     scoring ? "its continuation" : "the new tokens");
    return error_append(err, " in a context of %d; %s", params->max_seq_len,
                        params->truncate == TRUNCATE_NONE ? "shorten it, or give --truncate left"
                        : scoring                         ? "shorten the continuation"
                                                          : "lower --max-new-tokens");
}

int checked_prompt(struct token_list *out, const struct checked_request *checked, int64_t sample,
                   struct error *err)
{
    const struct token_list *whole = whole_prompt(checked, sample);
    int64_t room = room_for_prompt(checked, sample, whole->count);
    size_t n_bos = whole->ids[0] == checked->job->bos;
    size_t n_kept = whole->count;

    if (room < (int64_t)whole->count) {
        if (checked->params.truncate == TRUNCATE_NONE || room <= (int64_t)n_bos)
            return refuse_length(&checked->params, whole->count, err);
        n_kept = (size_t)room;
    }
    *out = (struct token_list){0};
    if (n_bos)
        token_list_push(out, whole->ids[0]);
    token_list_extend(out, whole, whole->count - (n_kept - n_bos));
    return 0;
}

/* All completions have one prompt, so it fails the record and not each of them. */
static int check_length(struct checked_request *checked, struct error *err)
{
    bool generates = job_generates(checked->job);
    size_t n_prompts = generates ? 1 : checked->request->n_continuations;

    for (size_t i = 0; i < n_prompts; i++) {
        struct token_list prompt = {0};

        if (checked_prompt(&prompt, checked, (int64_t)i, err) == 0)
            checked->is_truncated |= prompt.count < whole_prompt(checked, (int64_t)i)->count;
        else if (generates)
            return -1;
        token_list_free(&prompt);
    }
    return 0;
}

static void write_ids(struct buffer *text, const struct token_list *list)
{
    json_write_int32_array(text, list->ids, list->count);
}

void checked_digest(char out[DIGEST_HEX_SIZE], const struct checked_request *checked,
                    const struct params *params)
{
    const struct request *request = checked->request;
    struct buffer text = {0};

    json_begin_array(&text);
    write_ids(&text, &request->ids);
    write_ids(&text, &request->context);
    for (size_t i = 0; i < request->n_continuations; i++)
        write_ids(&text, &request->continuations[i]);
    json_begin_object(&text);
    params_write(&text, params, IN_RECORD);
    json_member_bool(&text, "own_seed", checked->own_seed);
    if (params->truncate != TRUNCATE_NONE)
        json_member_int(&text, "bos", checked->job->bos);
    if (reads_markers(params))
        markers_write(&text, &checked->markers);
    if (params->parse_tool_calls && json_get(request->record, "tools"))
        json_write_member(&text, json_get(request->record, "tools"));
    if (params->echo)
        json_member_string_n(&text, "prompt", request->prompt.data, request->prompt.length);
    json_end_object(&text);
    json_end_array(&text);
    digest_hex_of(out, DIGEST_XXH3, text.data, text.length);
    buffer_free(&text);
}

struct checked_request *check_request(struct request *request, const struct job *job)
{
    struct checked_request *checked = xcalloc(1, sizeof *checked);
    const char *code = NULL;
    struct error err;

    checked->job = job;
    checked->request = request;
    checked->n_holders = 1;
    if (request->code)
        return checked;
    if (resolve_params(checked, &err) < 0 || gather_stop_ids(checked, &err) < 0 ||
        prepare_reply(checked, &err) < 0)
        code = "bad_params";
    else if (check_all_ids(checked, &err) < 0)
        code = "token_out_of_range";
    else if (check_length(checked, &err) < 0)
        code = "prompt_too_long";
    if (code) {
        request_fail(request, code, "%s", err.message);
        return checked;
    }
    checked->n_samples = job->params.mode == REQUEST_GENERATE ? checked->params.samples
                                                              : (int64_t)request->n_continuations;
    checked_digest(checked->digest, checked, &checked->params);
    return checked;
}

struct checked_request *checked_hold(struct checked_request *checked)
{
    checked->n_holders++;
    return checked;
}

void checked_release(struct checked_request *checked)
{
    if (!checked || --checked->n_holders > 0)
        return;
    constraint_release(checked->constraint);
    request_free(checked->request);
    arena_free(&checked->arena);
    free(checked);
}
