#include "bench/work.h"

#include <stdlib.h>
#include <sys/param.h>

#include "bench/dice.h"

enum {
    DEFAULT_CONTEXT_LENGTH = 1024
};

void work_take(struct work *work, struct checked_request *checked)
{
    work->requests = array_grow(work->requests, &work->capacity, work->n_requests + 1,
                                sizeof(struct checked_request *));
    work->requests[work->n_requests++] = checked;
    work->n_samples += (size_t)checked->n_samples;
}

static int open_source(struct request_source **out, const struct request_options *options,
                       const struct job *job, struct error *err)
{
    const struct runtime *runtime = job->runtime;
    struct request_options own = *options;

    own.chat.template_folder = runtime->folders.template;
    return request_source_open(out, &own, runtime->tokenizer, runtime->folders.tokenizer, err);
}

static int add_prompts(struct work *work, const struct request_options *options,
                       const struct job *job, struct error *err)
{
    struct request_source *source;
    struct request *request;
    int result;

    if (open_source(&source, options, job, err) < 0)
        return -1;
    while ((result = request_source_next(&request, source, err)) > 0)
        work_take(work, check_request(request, job));
    request_source_close(source);
    return result;
}

/* One prompt of a task. */
struct variant {
    struct request_source *source;
    const struct job *job;
    enum task task;
    int number;
};

/* It takes the path of any other prompt, so the chat template counts in its length. */
static int make_request(struct request **out, const struct variant *variant, int n_lines,
                        struct error *err)
{
    struct buffer text = {0};

    task_write(&text, variant->task, variant->number, n_lines);

    struct prompt_source prompt = {.text = text.data};
    struct prompt_input input = {.sources = &prompt, .n_sources = 1};
    int result = request_source_restart(variant->source, &input, err);

    if (result == 0)
        result = request_source_next(out, variant->source, err);
    buffer_free(&text);
    return result > 0 ? 0 : -1;
}

/* Replaces *BEST with the prompt of the most lines that stays within MAX_TOKENS. */
static int grow_request(struct request **best, const struct variant *variant, int max_tokens,
                        struct error *err)
{
    int fits = 0;
    int too_many = max_tokens; /* a line has a token at the least */

    while (fits + 1 < too_many) {
        int n_lines = MIN(2 * fits + 1, fits + (too_many - fits) / 2);
        struct request *request;

        if (make_request(&request, variant, n_lines, err) < 0)
            return -1;
        if (request->code || request->ids.count > (size_t)max_tokens) {
            too_many = n_lines;
            request_free(request);
        } else {
            fits = n_lines;
            request_free(*best);
            *best = request;
        }
    }
    return 0;
}

static int fill_context(struct request **request, const struct variant *variant, int asked,
                        struct error *err)
{
    const struct params *params = &variant->job->params;
    int room = params->max_seq_len - params->max_new_tokens;

    if (asked == 0)
        return grow_request(request, variant, MIN(DEFAULT_CONTEXT_LENGTH, room), err);
    if (asked >= params->max_seq_len)
        return error_set(err, STATUS_USAGE,
                         "no token can follow %d in a context of %d; lower --context-length", asked,
                         params->max_seq_len);
    if ((*request)->ids.count > (size_t)asked)
        return error_set(err, STATUS_USAGE,
                         "the %s task takes %zu tokens at the least; raise --context-length",
                         task_names[variant->task], (*request)->ids.count);
    return grow_request(request, variant, asked, err);
}

static int add_variant(struct work *work, const struct variant *variant, int context_length,
                       struct error *err)
{
    struct request *request;

    if (make_request(&request, variant, 0, err) < 0)
        return -1;
    if (task_fills(variant->task) && fill_context(&request, variant, context_length, err) < 0) {
        request_free(request);
        return -1;
    }
    free(request->file);
    request->file = xasprintf("<%s>", task_names[variant->task]);
    request->line = (uint64_t)variant->number + 1;
    request->index = work->n_requests;
    work_take(work, check_request(request, variant->job));
    return 0;
}

static int add_tasks(struct work *work, const struct work_options *options, const struct job *job,
                     struct error *err)
{
    uint64_t limit = options->request.input.limit ? options->request.input.limit : UINT64_MAX;
    struct request_source *source = NULL;
    int result = open_source(&source, &options->request, job, err);

    for (enum task task = 0; result == 0 && task < N_TASKS && work->n_requests < limit; task++) {
        struct variant variant = {source, job, task};

        if (!options->tasks[task])
            continue;
        buffer_printf(&work->name, "%s%s", work->name.length ? "," : "", task_names[task]);
        for (; result == 0 && variant.number < options->batch && work->n_requests < limit;
             variant.number++)
            result = add_variant(work, &variant, options->context_length, err);
    }
    request_source_close(source);
    return result;
}

static int add_exact(struct work *work, const struct work_options *options, const struct job *job,
                     struct error *err)
{
    const struct runtime *runtime = job->runtime;
    const struct params *params = &job->params;
    size_t n_ids =
        size_min(tokenizer_size(runtime->tokenizer), (size_t)runtime->models[0]->plan.n_vocab);
    struct dice dice = {0};

    if (options->prompt_length > params->max_seq_len - params->max_new_tokens)
        return error_set(err, STATUS_USAGE,
                         "%d + %d tokens do not fit in a context of %d; lower --prompt-length or "
                         "--decode-steps",
                         options->prompt_length, params->max_new_tokens, params->max_seq_len);
    buffer_printf(&work->name, "%d x (%d + %d)", options->batch, options->prompt_length,
                  params->max_new_tokens);
    for (size_t i = 0; i < (size_t)options->batch; i++) {
        struct request *request = request_new("<random>", i + 1);

        request->index = i;
        request->input = xstrdup("null");
        /* Prompts that differ in their first token have no prefix to share. */
        token_list_push(&request->ids, (int32_t)((n_ids / 2 + i) % n_ids));
        while (request->ids.count < (size_t)options->prompt_length)
            token_list_push(&request->ids, (int32_t)dice_roll(&dice, n_ids));
        work_take(work, check_request(request, job));
    }
    return 0;
}

int work_fill(struct work *work, const struct work_options *options, const struct job *job,
              struct error *err)
{
    if (options->kind == WORK_PROMPTS)
        return add_prompts(work, &options->request, job, err);
    return options->kind == WORK_TASKS ? add_tasks(work, options, job, err)
                                       : add_exact(work, options, job, err);
}

const char *work_name(const struct work *work)
{
    return work->name.length ? work->name.data : "prompts";
}

void work_release(struct work *work)
{
    for (size_t i = 0; i < work->n_requests; i++)
        checked_release(work->requests[i]);
    free(work->requests);
    buffer_free(&work->name);
}
