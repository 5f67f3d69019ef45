#include "cmd/opt_prompt.h"

#include "base/utf8.h"
#include "cmd/cli.h"
#include "cmd/opt_output.h"
#include "prompt/text_input.h"

enum {
    OPTION_PROMPTS = 0x100,
    OPTION_INPUT_FORMAT,
    OPTION_ENCODING,
    OPTION_FIELD,
    OPTION_LIMIT,
    OPTION_NO_SPECIAL_TOKENS,
    OPTION_CHAT,
    OPTION_SYSTEM,
    OPTION_CHAT_TEMPLATE,
    OPTION_TEMPLATE_VAR,
    OPTION_CONTINUE,
    OPTION_SCORE,
    OPTION_SCORE_ROLLING,
};

static const struct argp_option table[] = {
    {.doc = "Prompts:", .group = HELP_PROMPTS},
    {"prompts", OPTION_PROMPTS, "FILE", 0,
     "Read records from FILE, as an operand does; - is stdin"},
    {"prompt", 'p', "TEXT", 0, "Take TEXT as one prompt; repeatable"},
    {"input-format", OPTION_INPUT_FORMAT, "json|jsonl|txt|csv|tsv", 0,
     "How to read the files (default: by name, else by content)"},
    {"encoding", OPTION_ENCODING, "NAME", 0,
     "The encoding of files without a byte order mark (default: UTF-8)"},
    {"field", OPTION_FIELD, "NAME", 0, "The field of a record that holds its prompt"},
    {"limit", OPTION_LIMIT, "N", 0, "Keep the first N records"},
    {"no-special-tokens", OPTION_NO_SPECIAL_TOKENS, NULL, 0,
     "Do not put the tokenizer's BOS or EOS around a plain prompt"},
    {.doc = "Chat:", .group = HELP_CHAT},
    {"chat", OPTION_CHAT, NULL, 0, "Send a plain prompt through the template as one user message"},
    {"system", OPTION_SYSTEM, "TEXT", 0, "The system message, for conversations that have none"},
    {"chat-template", OPTION_CHAT_TEMPLATE, "FILE", 0, "Use this template, not the checkpoint's"},
    {"template-var", OPTION_TEMPLATE_VAR, "KEY=JSON", 0,
     "Give the template a variable; repeatable"},
    {"continue-final-message", OPTION_CONTINUE, NULL, 0,
     "Go on with the last message, and add no generation prompt"},
    {.doc = "Scoring:", .group = HELP_SCORING},
    {"score", OPTION_SCORE, NULL, 0,
     "Score each record's continuation, choices or continuation_ids"},
    {"score-rolling", OPTION_SCORE_ROLLING, NULL, 0, "Score each whole text, in windows"},
    {0},
};

static void add_source(struct opt_prompt *options, const char *path, const char *text)
{
    struct prompt_input *input = &options->request.input;

    options->sources =
        xreallocarray(options->sources, input->n_sources + 1, sizeof *input->sources);
    options->sources[input->n_sources++] = (struct prompt_source){path, text};
    input->sources = options->sources;
}

static void add_variable(struct opt_prompt *options, const char *assignment)
{
    struct chat_options *chat = &options->request.chat;
    struct error err;

    if (chat_check_variable(assignment, &err) < 0)
        cli_usage_error("%s", err.message);
    options->variables =
        xreallocarray(options->variables, chat->n_variables + 1, sizeof *chat->variables);
    options->variables[chat->n_variables++] = assignment;
    chat->variables = options->variables;
}

static void set_mode(struct request_options *request, enum request_mode mode)
{
    if (request->mode != REQUEST_GENERATE && request->mode != mode)
        cli_usage_error("--score and --score-rolling exclude each other");
    request->mode = mode;
}

static enum prompt_format parse_format(const char *name)
{
    static const char *const names[] = {"json", "jsonl", "txt", "csv", "tsv", NULL};
    static const enum prompt_format formats[] = {PROMPT_FORMAT_JSON, PROMPT_FORMAT_JSONL,
                                                 PROMPT_FORMAT_TXT, PROMPT_FORMAT_CSV,
                                                 PROMPT_FORMAT_TSV};

    return formats[cli_choice("--input-format", name, names)];
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct opt_prompt *options = state->input;
    struct request_options *request = &options->request;

    switch (key) {
    case ARGP_KEY_INIT:
        request->warn = cli_on_warning;
        break;
    case ARGP_KEY_ARG:
    case OPTION_PROMPTS:
        add_source(options, argument, NULL);
        break;
    case 'p':
        add_source(options, NULL, argument);
        break;
    case OPTION_INPUT_FORMAT:
        request->input.format = parse_format(argument);
        break;
    case OPTION_ENCODING:
        if (!text_knows_encoding(argument))
            cli_usage_error("--encoding: '%s' is unknown; iconv -l lists the names, such as "
                            "WINDOWS-1252, LATIN1 and UTF-16LE",
                            argument);
        request->input.encoding = argument;
        break;
    case OPTION_FIELD:
        request->field = request->input.field = argument;
        break;
    case OPTION_LIMIT:
        request->input.limit = (uint64_t)cli_integer("--limit", argument, 1, INT64_MAX);
        break;
    case OPTION_NO_SPECIAL_TOKENS:
        request->no_special_tokens = true;
        break;
    case OPTION_CHAT:
        request->use_chat = true;
        break;
    case OPTION_SYSTEM:
        if (!utf8_is_valid(argument, strlen(argument)))
            cli_usage_error("--system: the text is not UTF-8");
        request->chat.system = argument;
        break;
    case OPTION_CHAT_TEMPLATE:
        request->chat.template_path = argument;
        break;
    case OPTION_TEMPLATE_VAR:
        add_variable(options, argument);
        break;
    case OPTION_CONTINUE:
        request->chat.continue_final_message = true;
        break;
    case OPTION_SCORE:
        set_mode(request, REQUEST_SCORE);
        break;
    case OPTION_SCORE_ROLLING:
        set_mode(request, REQUEST_ROLLING);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp opt_prompt_argp = {table, parse};

void opt_prompt_spare(const struct opt_prompt *options, const char *out)
{
    const struct prompt_input *input = &options->request.input;

    for (size_t i = 0; i < input->n_sources; i++)
        opt_output_spare(out, input->sources[i].path);
    if (input->n_sources == 0)
        opt_output_spare(out, "-");
    opt_output_spare(out, options->request.chat.template_path);
}

void opt_prompt_free(struct opt_prompt *options)
{
    free(options->sources);
    free(options->variables);
}
