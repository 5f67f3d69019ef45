#include "serve/server.h"

#include <sys/param.h>

#include "base/file.h"
#include "job/advice.h"
#include "serve/routes.h"

static int find_root(struct server *server, struct error *err)
{
    const char *root = server->options->model_root;

    if (!root)
        return 0;
    if (!file_is_folder(root))
        return error_set(err, STATUS_NO_INPUT, "--model-root: %s is no folder", root);
    server->root = realpath(root, NULL);
    return server->root ? 0 : error_errno(err, STATUS_NO_INPUT, "--model-root: %s", root);
}

/* OpenAI's defaults lie below the checkpoint's own, and the flags over both. */
static int init_job(struct server *server, struct error *err)
{
    const struct params *flags = &server->options->flags;
    struct job *job = &server->job;

    if (server->runtime->models[0]->shape.n_labels > 0)
        return error_set(err, STATUS_DATA,
                         "%s: is a classifier or a reward model, which no route serves; use "
                         "align-generate --classify",
                         server->name);
    if (job_init(job, flags, server->runtime, err) < 0)
        return -1;
    if (!flags->generation_config)
        job->params.temperature = 1;
    if (!params_has(&job->params, "max_new_tokens"))
        job->params.max_new_tokens = job->params.max_seq_len;
    return 0;
}

static int open_text(struct server *server, struct error *err)
{
    const struct runtime *runtime = server->runtime;
    struct chat_options chat = server->options->chat;

    chat.template_folder = runtime->folders.template;
    if (request_maker_open(&server->maker, &chat, runtime->tokenizer, runtime->folders.tokenizer,
                           err) < 0)
        return -1;
    tokenizer_info_write(&server->tokenizer_info, runtime->folders.tokenizer, &chat);
    return 0;
}

/* The runner ends at a sequence that the memory cannot hold, so no request may ask for one. */
static void fit_context(struct server *server)
{
    const struct guard_options *guard = &server->options->runtime.guard;
    int32_t longest = engine_room(&server->runtime->loaded[0]) + 1;

    if (longest >= server->job.params.max_seq_len)
        return;
    server->job.params.max_seq_len = longest;

    char *message = xasprintf("the KV memory limits the context to %d tokens", longest);

    guard->on_warning(guard->context, message);
    free(message);
}

/* Warns now of what would spoil every chat, such as a turn that ends with no EOS. */
static void advise(const struct server *server)
{
    const struct guard_options *guard = &server->options->runtime.guard;
    struct advice advice = {guard->on_warning, guard->context};
    struct buffer record = {0};

    buffer_append_string(&record, "{\"messages\":[{\"role\":\"user\",\"content\":\"Hello\"}]}");

    struct checked_request *checked =
        check_request(request_make(server->maker, &record, TOKENIZER_BARE), &server->job);

    advice_on_request(&advice, checked);
    checked_release(checked);
    buffer_free(&record);
}

int server_load_runtime(const struct server *server, struct runtime *runtime, struct error *err)
{
    int max_top = MIN(server->options->max_logprobs, runtime->models[0]->plan.n_vocab);

    return runtime_load(runtime, server->planned_length, max_top, err);
}

int server_open(struct server *server, const struct server_options *options, struct error *err)
{
    struct runtime_options runtime = options->runtime;

    server->options = options;
    server->name = options->model_name ? options->model_name : runtime.checkpoint;
    server->created = time(NULL);
    pthread_mutex_init(&server->loading, NULL);
    pthread_mutex_init(&server->reading, NULL);
    runtime.has_successors = runtime.takes_adapters = options->model_root != NULL;
    if (find_root(server, err) < 0 || runtime_open(&server->runtime, &runtime, err) < 0 ||
        init_job(server, err) < 0 || open_text(server, err) < 0)
        return -1;
    server->planned_length = server->job.params.max_seq_len;
    if (server_load_runtime(server, server->runtime, err) < 0)
        return -1;
    fit_context(server);
    advise(server);
    job_receipt(&server->receipt, &server->job, (struct sharding){0, 1});
    server->desk = desk_new(server->runtime, options->max_queue);
    return 0;
}

void server_close(struct server *server)
{
    desk_free(server->desk);
    buffer_free(&server->tokenizer_info);
    request_maker_close(server->maker);
    job_release(&server->job);
    runtime_close(server->runtime);
    free(server->root);
}
