#include "cmd/opt_prompt.h"

#include "base/utf8.h"
#include "cmd/cli.h"
#include "cmd/flags.h"
#include "cmd/opt_output.h"
#include "prompt/text_input.h"

static void add_source(struct opt_prompt *options, const char *path, const char *text)
{
    struct prompt_input *input = &options->request.input;

    options->sources =
        xreallocarray(options->sources, input->n_sources + 1, sizeof *input->sources);
    options->sources[input->n_sources++] = (struct prompt_source){path, text};
    input->sources = options->sources;
}

static void add_file(void *options, const char *path)
{
    add_source(options, path, NULL);
}

static void add_prompt(void *options, const char *text)
{
    add_source(options, NULL, text);
}

static void set_format(void *options, const char *name)
{
    static const char *const names[] = {"json", "jsonl", "txt", "csv", "tsv", NULL};
    static const enum prompt_format formats[] = {PROMPT_FORMAT_JSON, PROMPT_FORMAT_JSONL,
                                                 PROMPT_FORMAT_TXT, PROMPT_FORMAT_CSV,
                                                 PROMPT_FORMAT_TSV};

    ((struct opt_prompt *)options)->request.input.format =
        formats[cli_choice("--input-format", name, names)];
}

/* The name of a field and a system message may be empty. */
static void set_field(void *options, const char *name)
{
    struct request_options *request = &((struct opt_prompt *)options)->request;

    request->field = request->input.field = name;
}

static void set_system(void *options, const char *text)
{
    if (!utf8_is_valid(text, strlen(text)))
        cli_usage_error("--system: the text is not UTF-8");
    ((struct opt_prompt *)options)->request.chat.system = text;
}

void opt_prompt_add_variable(struct chat_options *chat, const char ***list, const char *assignment)
{
    struct error err;

    if (chat_check_variable(assignment, &err) < 0)
        cli_usage_error("%s", err.message);
    chat->variables = *list = xreallocarray(*list, chat->n_variables + 1, sizeof **list);
    (*list)[chat->n_variables++] = assignment;
}

static void add_variable(void *values, const char *assignment)
{
    struct opt_prompt *options = values;

    opt_prompt_add_variable(&options->request.chat, &options->variables, assignment);
}

#define REQUEST(member) FIELD(opt_prompt, request.member)

static const struct option_row table[] = {
    {.help = "Prompts:", .group = HELP_PROMPTS},
    {"prompts", OPTION_ACTION, NO_FIELD, "FILE",
     "Read records from FILE, as an operand does; - is stdin", .act = add_file},
    {"prompt", OPTION_ACTION, NO_FIELD, "TEXT", "Take TEXT as one prompt; repeatable",
     .act = add_prompt, .letter = 'p'},
    {"input_format", OPTION_ACTION, NO_FIELD, "json|jsonl|txt|csv|tsv",
     "How to read the files (default: by name, else by content)", .act = set_format},
    {"encoding", OPTION_TEXT, REQUEST(input.encoding), "NAME",
     "The encoding of files without a byte order mark (default: UTF-8)"},
    {"field", OPTION_ACTION, NO_FIELD, "NAME", "The field of a record that holds its prompt",
     .act = set_field},
    {"limit", OPTION_COUNT, REQUEST(input.limit), "N", "Keep the first N records", .min = 1,
     .max = 0x1p63},
    {"drop_answer", OPTION_SWITCH, REQUEST(drop_answer), NULL,
     "Remove the reference answer that ends a conversation, or Alpaca's text"},
    {"no_special_tokens", OPTION_SWITCH, REQUEST(no_special_tokens), NULL,
     "Do not put the tokenizer's BOS or EOS around a plain prompt"},
    {.help = "Chat:", .group = HELP_CHAT},
    {"chat", OPTION_SWITCH, REQUEST(use_chat), NULL,
     "Send a plain prompt through the template as one user message"},
    {"system", OPTION_ACTION, NO_FIELD, "TEXT",
     "The system message, for conversations that have none", .act = set_system},
    {"chat_template", OPTION_TEXT, REQUEST(chat.template_path), "FILE",
     "Use this template, not the checkpoint's"},
    {"template_var", OPTION_ACTION, NO_FIELD, "KEY=JSON",
     "Give the template a variable; repeatable", .act = add_variable},
    {"continue_final_message", OPTION_SWITCH, REQUEST(chat.continue_final_message), NULL,
     "Go on with the last message, and add no generation prompt"},
    {.help = "Scoring:", .group = HELP_SCORING},
    {"score", OPTION_SWITCH, FIELD(opt_prompt, score), NULL,
     "Score each record's continuation, choices, completion, chosen and rejected, or last "
     "assistant turn"},
    {"score_rolling", OPTION_SWITCH, FIELD(opt_prompt, score_rolling), NULL,
     "Score each whole text, in windows"},
    {"classify", OPTION_SWITCH, FIELD(opt_prompt, classify), NULL,
     "Give each whole text, or each completion of a result stream, to a reward model or "
     "classifier"},
    {"add_eos", OPTION_SWITCH, REQUEST(add_eos), NULL,
     "End each plain answer with EOS, as TRL's trainers do"},
    {0},
};

FLAGS_FROM(flags, table, ARRAY_SIZE(table));

static void finish(struct opt_prompt *options)
{
    struct request_options *request = &options->request;

    if (options->score + options->score_rolling + options->classify > 1)
        cli_usage_error("--score, --score-rolling and --classify exclude each other");
    request->mode = options->score           ? REQUEST_SCORE
                    : options->score_rolling ? REQUEST_ROLLING
                    : options->classify      ? REQUEST_CLASSIFY
                                             : REQUEST_GENERATE;
    if (request->add_eos && !options->score && !options->classify)
        cli_usage_error("--add-eos needs --score or --classify");
    if (request->drop_answer && request->chat.continue_final_message)
        cli_usage_error("--drop-answer and --continue-final-message exclude each other");
    if (request->input.encoding && !text_knows_encoding(request->input.encoding))
        cli_usage_error("--encoding: '%s' is unknown; iconv -l lists the names, such as "
                        "WINDOWS-1252, LATIN1 and UTF-16LE",
                        request->input.encoding);
}

/* argp ends its children before their parents, so a command sees the mode. */
static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct opt_prompt *options = state->input;

    if (key == ARGP_KEY_ARG) {
        add_file(options, argument);
        return 0;
    }
    if (key == ARGP_KEY_INIT)
        options->request.warn = cli_on_warning;
    if (key == ARGP_KEY_END)
        finish(options);
    return flags_parse(table, options, key, argument);
}

const struct argp opt_prompt_argp = {flags, parse};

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
