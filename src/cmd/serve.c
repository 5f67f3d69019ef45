/* align-serve: a checkpoint behind OpenAI's HTTP interface. */
#include <signal.h>
#include <stdio.h>

#include "cmd/cli.h"
#include "cmd/flags.h"
#include "cmd/opt_params.h"
#include "cmd/opt_prompt.h"
#include "cmd/opt_runtime.h"
#include "format/json_writer.h"
#include "serve/http.h"

enum {
    DEFAULT_MAX_BODY = 8 << 20,
    LARGEST_MAX_BODY = 1 << 30,
    HELP_LIMITS = HELP_COMMAND + 1,
    HELP_REQUESTS,
};

struct options {
    struct http_options http;
    struct server_options server;
    struct opt_runtime runtime;
    const char **variables;
};

static void limit_body(void *values, const char *text)
{
    uint64_t size = cli_size("--max-body", text);

    if (size == 0 || size > LARGEST_MAX_BODY)
        cli_usage_error("--max-body takes a size from 1 to 1G, not '%s'", text);
    ((struct options *)values)->http.max_body = size;
}

static void add_variable(void *values, const char *assignment)
{
    struct options *options = values;

    opt_prompt_add_variable(&options->server.chat, &options->variables, assignment);
}

#define HTTP(member) FIELD(options, http.member)
#define SERVER(member) FIELD(options, server.member)

static const struct option_row table[] = {
    {.help = "Serving:", .group = HELP_COMMAND},
    {"host", OPTION_TEXT, HTTP(access.host), "HOST", "Listen on this address (default: 127.0.0.1)"},
    {"port", OPTION_COUNT, HTTP(port), "N", "Listen on this port, or with 0 on a free one",
     .standard = 8000, .max = UINT16_MAX},
    {"no_api_key", OPTION_SWITCH, HTTP(no_api_key), NULL,
     "Let other machines in although ALIGN_API_KEY is not set"},
    {"model_name", OPTION_TEXT, SERVER(model_name), "NAME",
     "What requests call the model (default: the argument of -c)"},
    {"model_root", OPTION_TEXT, SERVER(model_root), "DIR",
     "Let requests load adapters and weights from under DIR"},

    {.help = "Limits:", .group = HELP_LIMITS},
    {"max_body", OPTION_ACTION, NO_FIELD, "SIZE", "The largest body of a request (default: 8M)",
     .act = limit_body},
    {"max_samples", OPTION_COUNT, SERVER(max_samples), "N", "The most completions in one request",
     .standard = 256, .min = 1, .max = 1 << 16},
    {"max_logprobs", OPTION_COUNT, SERVER(max_logprobs), "K", "The most alternatives for a token",
     .standard = 20, .max = 1 << 20},
    {"max_queue", OPTION_COUNT, SERVER(max_queue), "N", "The most requests that run or wait",
     .standard = 2048, .min = 1, .max = 1 << 16},
    {"idle_timeout", OPTION_COUNT, HTTP(idle_seconds), "SECONDS",
     "Close a connection that neither sends nor reads for so long", .standard = 120, .min = 1,
     .max = 86400},

    /* Those without a field or an action are options of align-generate. */
    {.help = "For all requests:", .group = HELP_REQUESTS},
    {"max_seq_len", OPTION_ACTION, NO_FIELD, "N",
     "Limit prompt plus output (default: the model's context)"},
    {"seed", OPTION_ACTION, NO_FIELD, "N", "Vary the samples of requests without a seed"},
    {"stop_token_id", OPTION_ACTION, NO_FIELD, "ID", "Stop at this token too; repeatable"},
    {"generation_config", OPTION_ACTION, NO_FIELD, NULL,
     "Take the defaults of sampling from the checkpoint"},
    {"logprobs_mode", OPTION_ACTION, NO_FIELD, "raw|processed",
     "Log-probabilities before or after temperature and filters"},
    {"chat_template", OPTION_TEXT, SERVER(chat.template_path), "FILE",
     "Use this template, not the checkpoint's"},
    {"template_var", OPTION_ACTION, NO_FIELD, "KEY=JSON",
     "Give the template a variable; repeatable", .act = add_variable},
    {0},
};

FLAGS_FROM(flags, table, ARRAY_SIZE(table));

static void finish(struct options *options)
{
    struct access *access = &options->http.access;

    access->key = cli_getenv("ALIGN_API_KEY");
    access->host = access->host ? access->host : "127.0.0.1";
    if (access->key && options->http.no_api_key)
        cli_usage_error("--no-api-key contradicts ALIGN_API_KEY; drop one of them");
    options->server.runtime = options->runtime.runtime;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;
    const struct option_row *row = flags_find(table, key);

    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->runtime;
    if (key == ARGP_KEY_END)
        finish(options);
    if (!row || row->kind != OPTION_ACTION || row->act)
        return flags_parse(table, options, key, argument);
    opt_params_set(&options->server.flags, row->name, argument);
    return 0;
}

static const struct argp_child children[] = {{&opt_runtime_argp}, {0}};

static const struct argp argp = {
    flags,
    parse,
    NULL,
    "Serve a checkpoint over HTTP, with OpenAI's routes.\v"
    "When it is ready it prints one JSON line with its url and receipt.  A greedy or seeded "
    "request "
    "gets the tokens that align-generate gives, under any load.  With ALIGN_API_KEY set, requests "
    "need that bearer key.  See align-serve(1).",
    children,
};

static atomic_int stop_signal;

/* The next one kills at once. */
static void on_signal(int number)
{
    stop_signal = number;
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
}

/* The receipt, with one more key. */
static int announce(const struct server *server, const char *url, struct error *err)
{
    struct buffer text = {0};

    receipt_banner(&text, &server->receipt);
    if (!cli_is_quiet())
        fputs(text.data, stderr);
    cli_note("serving the model '%s' at %s/v1", server->name, url);
    buffer_clear(&text);
    receipt_write(&text, &server->receipt);
    buffer_truncate(&text, text.length - strlen("}\n"));
    json_member_string(&text, "url", url);
    json_member_string(&text, "model", server->name);
    printf("%s}\n", text.data);
    buffer_free(&text);
    return fflush(stdout) == 0 ? 0 : error_errno(err, STATUS_IO, "standard output");
}

static int serve(struct http *http, struct server *server, const struct options *options,
                 struct error *err)
{
    if (http_listen(http, &options->http, err) < 0 ||
        server_open(server, &options->server, err) < 0)
        return -1;
    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    signal(SIGPIPE, SIG_IGN);
    if (announce(server, http->url, err) < 0 || http_start(http, server, err) < 0)
        return -1;
    return desk_run(server->desk, &stop_signal, err);
}

int main(int argc, char **argv)
{
    struct options options = {.http.max_body = DEFAULT_MAX_BODY};
    struct http http = {0};
    struct server server = {0};
    struct error err;

    cli_parse(&argp, argc, argv, &options);

    int status = serve(&http, &server, &options, &err) < 0 ? cli_report(&err) : STATUS_OK;

    http_close(&http);
    server_close(&server);
    free(options.variables);
    return status;
}
