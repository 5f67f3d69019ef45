/* align-tokenize: prompts to request rows, and token ids back to text. */
#include <inttypes.h>

#include "cmd/cli.h"
#include "cmd/decode.h"
#include "cmd/flags.h"
#include "cmd/length_stats.h"
#include "cmd/opt_checkpoint.h"
#include "cmd/opt_output.h"
#include "cmd/opt_prompt.h"
#include "stream/output.h"

struct options {
    struct opt_checkpoint checkpoint;
    struct opt_prompt prompt;
    const char *out;
    bool records;
    bool decode;
    bool keep_special_tokens;
    bool stats;
    bool allow_errors;
};

struct run {
    const struct options *options;
    struct text_folders folders;
    struct tokenizer *tokenizer;
    struct output *output;
    struct buffer line;
    uint64_t n_errors;
};

static const struct option_row table[] = {
    {.help = "Instead of requests:", .group = HELP_COMMAND},
    {"records", OPTION_SWITCH, FIELD(options, records), NULL,
     "Print the records themselves as JSON Lines; needs no checkpoint"},
    {"decode", OPTION_SWITCH, FIELD(options, decode), NULL,
     "Add text to the records that hold token_ids"},
    {"keep_special_tokens", OPTION_SWITCH, FIELD(options, keep_special_tokens), NULL,
     "With --decode, show special tokens in the text"},
    {"stats", OPTION_SWITCH, FIELD(options, stats), NULL,
     "Print counts and the distribution of lengths, not requests"},
    {"allow_errors", OPTION_SWITCH, FIELD(options, allow_errors), NULL,
     "Exit with 0 even if some rows are error rows", .group = HELP_OUTPUT},
    {0},
};

FLAGS_FROM(flags, table, ARRAY_SIZE(table));

static void check_options(const struct options *options)
{
    const struct request_options *request = &options->prompt.request;
    const struct chat_options *chat = &request->chat;
    bool encodes = options->stats || request->mode != REQUEST_GENERATE ||
                   request->no_special_tokens || request->drop_answer || request->use_chat ||
                   chat->system || chat->template_path || chat->n_variables ||
                   chat->continue_final_message;

    if (options->records && (options->decode || encodes))
        cli_usage_error("--records does not go with --decode, --stats, --no-special-tokens or the "
                        "chat and scoring options");
    if (options->decode && (encodes || request->field))
        cli_usage_error("--decode does not go with --stats, --field, --no-special-tokens or the "
                        "chat and scoring options");
    if (options->keep_special_tokens && !options->decode)
        cli_usage_error("--keep-special-tokens needs --decode");
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &options->checkpoint;
        state->child_inputs[1] = &options->out;
        state->child_inputs[2] = &options->prompt;
    }
    if (key == ARGP_KEY_END) {
        check_options(options);
        opt_prompt_spare(&options->prompt, options->out);
    }
    return flags_parse(table, options, key, argument);
}

static const struct argp_child children[] = {
    {&opt_checkpoint_argp},
    {&opt_output_argp},
    {&opt_prompt_argp},
    {0},
};

static const struct argp argp = {
    flags,
    parse,
    "[FILE...]",
    "Turn prompts into requests for align-generate, one JSON object a line. Loads no weights. "
    "Without a FILE or a prompt, reads standard input.",
    children,
};

/* Rows may gather only while the input is a file, for which nothing has to wait. */
static int send_line(struct run *run, double fraction_read, struct error *err)
{
    int result = fraction_read < 0
                     ? output_write(run->output, run->line.data, run->line.length, err)
                     : output_queue(run->output, run->line.data, run->line.length, err);

    buffer_clear(&run->line);
    return result;
}

static void report_bad_record(struct run *run, const char *message)
{
    cli_error("%s", message);
    run->n_errors++;
}

static int write_requests(struct run *run, struct request_source *source, struct error *err)
{
    struct request *request;
    int more;

    while ((more = request_source_next(&request, source, err)) > 0) {
        if (request->code)
            report_bad_record(run, request->message);
        request_write_row(&run->line, request, run->tokenizer);
        request_free(request);
        if (send_line(run, request_source_fraction(source), err) < 0)
            return -1;
    }
    return more;
}

static int write_stats(struct run *run, struct request_source *source, struct error *err)
{
    struct length_stats lengths = {0};
    struct request *request;
    int more;

    while ((more = request_source_next(&request, source, err)) > 0) {
        if (request->code)
            report_bad_record(run, request->message);
        length_stats_add(&lengths, request);
        request_free(request);
    }
    length_stats_write_row(&run->line, &lengths);
    length_stats_free(&lengths);
    return more < 0 ? -1 : output_write(run->output, run->line.data, run->line.length, err);
}

static int encode(struct run *run, struct error *err)
{
    struct request_options options = run->options->prompt.request;
    struct request_source *source;

    options.keep_empty = true;
    options.chat.template_folder = run->folders.template;
    if (request_source_open(&source, &options, run->tokenizer, run->folders.tokenizer, err) < 0)
        return -1;

    int result =
        run->options->stats ? write_stats(run, source, err) : write_requests(run, source, err);

    request_source_close(source);
    return result;
}

/* For --records, which has no tokenizer, and --decode. */
static int copy_records(struct run *run, struct error *err)
{
    struct prompt_reader *reader;
    struct prompt_record record;
    int result;

    if (prompt_reader_open(&reader, &run->options->prompt.request.input, err) < 0)
        return -1;
    while ((result = prompt_reader_next(&record, reader, err)) > 0) {
        if (decode_record(&run->line, &record, run->tokenizer, run->options->keep_special_tokens,
                          err) < 0)
            report_bad_record(run, err->message);
        result = send_line(run, prompt_reader_fraction(reader), err);
        if (result < 0)
            break;
    }
    prompt_reader_close(reader);
    return result;
}

/* Returns the exit status, or -1. */
static int work(struct run *run, struct error *err)
{
    const struct options *options = run->options;

    if ((!options->records &&
         opt_checkpoint_text_folders(&run->folders, &options->checkpoint, err) < 0) ||
        opt_output_open(&run->output, options->out, err) < 0 ||
        (!options->records && tokenizer_open(&run->tokenizer, run->folders.tokenizer, err) < 0))
        return -1;
    if ((options->records || options->decode ? copy_records(run, err) : encode(run, err)) < 0) {
        output_flush(run->output, NULL); /* the rows before the fault are good */
        return -1;
    }
    if (run->n_errors == 0 || options->allow_errors)
        return output_commit(run->output, err) < 0 ? -1 : STATUS_OK;
    if (output_flush(run->output, err) < 0)
        return -1;
    if (output_partial_path(run->output))
        cli_error("%s holds the rows, %" PRIu64 " of them error rows; mend their records, or "
                  "accept them with --allow-errors",
                  output_partial_path(run->output), run->n_errors);
    return STATUS_ERROR_ROWS;
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct run run = {&options};
    struct error err;

    cli_parse(&argp, argc, argv, &options);

    int status = work(&run, &err);

    output_close(run.output);
    tokenizer_close(run.tokenizer);
    buffer_free(&run.line);
    text_folders_release(&run.folders);
    opt_prompt_free(&options.prompt);
    return status < 0 ? cli_report(&err) : status;
}
