#include "serve/call.h"

#include <sys/param.h>

enum {
    MAX_STOP_STRINGS = 256,
    MAX_STOP_BYTES = 64 << 10,
    MAX_STOP_IDS = 4096,
    MAX_PARAMS_BYTES = 16 << 20, /* over the prompts, each of which gets a copy */
    DEFAULT_TEXT_TOKENS = 16     /* OpenAI's max_tokens for /v1/completions */
};

static int refuse_request(const struct request *request, struct refusal *why)
{
    return refuse(why, HTTP_BAD_REQUEST, request->code, "%s", refusal_cause(request->message));
}

struct request *call_make_request(const struct body *body, size_t number,
                                  const struct request_maker *maker, struct refusal *why)
{
    struct buffer record = {0};

    body_write_record(&record, body, number);

    struct request *request = request_make(maker, &record, body->frame);

    buffer_free(&record);
    if (!request->code)
        return request;
    refuse_request(request, why);
    request_free(request);
    return NULL;
}

void call_decode(struct buffer *out, const struct tokenizer *tokenizer,
                 const struct token_list *ids)
{
    struct detokenizer *stream = detokenizer_new(tokenizer, NULL, 0, true);

    detokenizer_finish(out, stream, ids->ids, ids->count);
    detokenizer_free(stream);
}

/* Every sample pays for these at each token, on the engine's thread. */
static int check_stops(const struct params *layer, struct refusal *why)
{
    size_t n_bytes = 0;

    for (size_t i = 0; i < layer->stop.count; i++)
        n_bytes += layer->stop.items[i].length;
    if (layer->stop.count > MAX_STOP_STRINGS || n_bytes > MAX_STOP_BYTES)
        return refuse_field(why, "stop", "takes at most %d strings, of %d bytes in all",
                            MAX_STOP_STRINGS, MAX_STOP_BYTES);
    if (layer->stop_token_id.count > MAX_STOP_IDS)
        return refuse_field(why, "stop_token_ids", "takes at most %d ids", MAX_STOP_IDS);
    return 0;
}

static int check_limits(const struct call *call, const struct call_rules *rules,
                        struct refusal *why)
{
    const struct body *body = &call->body;

    if (body->n_prompts * call->n_samples > (size_t)rules->max_samples)
        return refuse_field(why, call->n_samples > 1 ? "n" : "prompt",
                            "a request may ask for %d completions at most (--max-samples)",
                            rules->max_samples);
    if (body->layer.logprobs > rules->max_logprobs)
        return refuse_field(why, body->api == API_CHAT ? "top_logprobs" : "logprobs",
                            "may be %d at most (--max-logprobs)", rules->max_logprobs);
    if (body->n_prompts > 1 && body->n_prompts * body->params.length > MAX_PARAMS_BYTES)
        return refuse_field(why, "prompt", "with options this large, send fewer prompts at once");
    return check_stops(&body->layer, why);
}

/* A record cannot say these things, so the call has jobs of its own. They borrow all that the
 * server's job points to. */
static void derive_jobs(struct call *call, const struct job *job)
{
    const struct params *layer = &call->body.layer;
    struct params *params = &call->job.params;

    call->job = *job;
    if (call->body.api == API_TEXT)
        params->max_new_tokens = DEFAULT_TEXT_TOKENS;
    if (params_has(layer, "logprobs"))
        params->logprobs = layer->logprobs;
    if (params_has(layer, "logprobs_mode"))
        params->logprobs_mode = layer->logprobs_mode;
    call->job.n_top = MAX(0, MIN(params->logprobs, job_model(job)->plan.n_vocab));

    call->scoring_job = call->job;
    call->scoring_job.params = params_defaults(params->max_seq_len);
    call->scoring_job.params.mode = REQUEST_SCORE;
}

/* Takes REQUEST. Clients know a prompt that is too long by this code and these words. */
static int set_task(struct task *task, struct request *request, const struct job *job,
                    struct refusal *why)
{
    size_t n_tokens = request->ids.count;

    task->checked = check_request(request, job);
    task->n_left = task->checked->n_samples;
    task->call->n_left++;
    if (request->code && strcmp(request->code, "prompt_too_long") == 0)
        return refuse(why, HTTP_BAD_REQUEST, "context_length_exceeded",
                      "a prompt of %zu tokens leaves no room for an answer; the maximum context "
                      "length is %d tokens",
                      n_tokens, job->params.max_seq_len);
    return request->code ? refuse_request(request, why) : 0;
}

/* All of IDS but the first, which follows nothing. */
static struct request *request_to_score(const struct token_list *ids)
{
    struct request *request = request_new("request", 1);

    token_list_extend(&request->ids, ids, 0);
    token_list_push(&request->context, ids->ids[0]);
    request->continuations = xcalloc(1, sizeof *request->continuations);
    request->n_continuations = 1;
    token_list_extend(request->continuations, ids, 1);
    return request;
}

static int prepare_echo(struct call *call, struct call_prompt *prompt, struct refusal *why)
{
    struct choice *samples = prompt->generating->choices;

    if (prompt->text.length == 0)
        call_decode(&prompt->text, call->job.runtime->tokenizer, &prompt->ids);
    for (size_t i = 0; i < call->n_samples && !call->body.generates; i++)
        samples[i].news = (struct piece){.is_last = true, .finish = FINISH_LENGTH};
    if (call->job.params.logprobs == NO_LOGPROBS || prompt->ids.count == 1)
        return 0;
    prompt->scoring->choices->news.is_last = false;
    return set_task(prompt->scoring, request_to_score(&prompt->ids), &call->scoring_job, why);
}

/* Takes REQUEST. */
static int prepare_generating(struct call *call, struct call_prompt *prompt,
                              struct request *request, struct refusal *why)
{
    struct error err;

    call->job.params.reasoning = request->opens_turn && request->markers.is_stated;
    if (set_task(prompt->generating, request, &call->job, why) < 0)
        return -1;

    const struct checked_request *checked = prompt->generating->checked;

    prompt->seed = checked->params.seed;
    prompt->is_greedy = checked->params.temperature == 0;
    if (!checked->is_truncated)
        return 0;
    token_list_free(&prompt->ids);
    buffer_free(&prompt->text);
    return checked_prompt(&prompt->ids, checked, 0, &err);
}

static int prepare_prompt(struct call *call, size_t number, const struct request_maker *maker,
                          struct refusal *why)
{
    struct call_prompt *prompt = &call->prompts[number];
    struct choice *choices = call->choices + number * (1 + call->n_samples);
    struct request *request = call_make_request(&call->body, number, maker, why);

    if (!request)
        return -1;
    prompt->scoring = &call->tasks[2 * number];
    prompt->generating = prompt->scoring + 1;
    *prompt->scoring = (struct task){call, .choices = choices};
    *prompt->generating = (struct task){call, .choices = choices + 1};
    choices[0].news.is_last = true;
    prompt->is_greedy = true;
    token_list_extend(&prompt->ids, &request->ids, 0);
    if (call->body.echo)
        buffer_append(&prompt->text, buffer_string(&request->prompt), request->prompt.length);
    if (!call->body.generates)
        request_free(request);
    else if (prepare_generating(call, prompt, request, why) < 0)
        return -1;
    return call->body.echo ? prepare_echo(call, prompt, why) : 0;
}

int call_open(struct call **out, enum api api, struct json *root, const struct call_rules *rules,
              struct refusal *why)
{
    struct call *call = *out = xcalloc(1, sizeof *call);
    const struct body *body = &call->body;

    call->root = root;
    call->created = time(NULL);
    pthread_cond_init(&call->changed, NULL);
    if (body_read(&call->body, api, root, why) < 0)
        return -1;
    call->n_samples = (size_t)MAX(1, body->layer.samples);
    if (check_limits(call, rules, why) < 0)
        return -1;
    derive_jobs(call, rules->job);
    call->prompts = xcalloc(body->n_prompts, sizeof *call->prompts);
    call->n_tasks = 2 * body->n_prompts;
    call->tasks = xcalloc(call->n_tasks, sizeof *call->tasks);
    call->n_choices = body->n_prompts * (1 + call->n_samples);
    call->choices = xcalloc(call->n_choices, sizeof *call->choices);
    for (size_t i = 0; i < body->n_prompts; i++)
        if (prepare_prompt(call, i, rules->maker, why) < 0)
            return -1;
    return 0;
}

static void take_news(struct choice *choice)
{
    choice->taken = choice->news;
    choice->news = (struct piece){0};
}

void call_take_news(struct call *call)
{
    for (size_t i = 0; i < call->body.n_prompts; i++) {
        struct choice *scores = call->prompts[i].scoring->choices;

        if (scores->news.is_last)
            take_news(scores);
        for (size_t j = 0; scores->taken.is_last && j < call->n_samples; j++)
            take_news(&call->prompts[i].generating->choices[j]);
    }
    call->has_news = false;
}

void call_close(struct call *call)
{
    if (!call)
        return;
    for (size_t i = 0; i < call->n_tasks; i++)
        checked_release(call->tasks[i].checked);
    for (size_t i = 0; call->prompts && i < call->body.n_prompts; i++) {
        token_list_free(&call->prompts[i].ids);
        buffer_free(&call->prompts[i].text);
    }
    for (size_t i = 0; i < call->n_choices; i++) {
        piece_free(&call->choices[i].news);
        piece_free(&call->choices[i].taken);
    }
    free(call->choices);
    free(call->tasks);
    free(call->prompts);
    body_release(&call->body);
    json_free(call->root);
    pthread_cond_destroy(&call->changed);
    free(call);
}
