#include "verify/replay.h"

#include <inttypes.h>

#include "format/json_writer.h"
#include "job/runner.h"
#include "stream/result_reader.h"
#include "verify/row_diff.h"

/* What the stream has in the place of a sample that is being recomputed. */
struct claim {
    struct json *row;
    uint64_t line;
};

struct replay {
    const struct verify_context *context;
    uint64_t max_rows;
    struct result_reader *reader;
    const struct receipt *receipt;
    bool has_row;
    struct arena arena;
    struct runtime *runtime;
    struct job job;
    struct request_source *source;
    struct prompts_digest prompts;
    struct claim claims[RUNNER_MAX_IN_ORDER]; /* a ring, in the order of the samples */
    struct engine_stats stats;
    uint64_t n_rows, n_errors, n_length, n_replayed, n_mismatches;
};

/* HEAD is NULL for what concerns the stream as a whole. */
static int mismatch(struct replay *replay, const struct row_head *head, uint64_t line,
                    const char *key, const char *what, struct error *err)
{
    struct buffer text = {0};

    replay->n_mismatches++;
    buffer_printf(&text, "%s:%" PRIu64 ": ", result_reader_name(replay->reader), line);
    if (head)
        buffer_printf(&text, "index %" PRIu64, head->index);
    if (head && head->sample != ROW_NO_SAMPLE)
        buffer_printf(&text, ", sample %" PRId64, head->sample);
    buffer_printf(&text, "%s%s", head ? ": " : "", what);
    replay->context->on_problem(text.data);
    buffer_clear(&text);
    json_begin_object(&text);
    json_member_string(&text, "row_type", "mismatch");
    json_write_key(&text, "index");
    head ? json_write_uint(&text, head->index) : json_write_null(&text);
    json_write_key(&text, "sample");
    head && head->sample != ROW_NO_SAMPLE ? json_write_int(&text, head->sample)
                                          : json_write_null(&text);
    json_member_string(&text, "key", key);
    json_member_string(&text, "what", what);
    json_end_object(&text);
    buffer_append_byte(&text, '\n');

    int result = output_write(replay->context->output, text.data, text.length, err);

    buffer_free(&text);
    return result;
}

static int stream_mismatch(struct replay *replay, const char *key, const char *what,
                           struct error *err)
{
    return mismatch(replay, NULL, result_reader_line(replay->reader), key, what, err);
}

/* Rows that fail their summary are a finding, and may be why the audit was asked for. */
static int next_row(struct replay *replay, struct error *err)
{
    int result = result_reader_next(replay->reader, err);

    replay->has_row = result > 0;
    if (result < 0 && err->status == STATUS_DATA && result_reader_summary(replay->reader))
        return stream_mismatch(replay, "rows_sha256", "the summary is not that of these rows", err);
    if (replay->has_row) {
        replay->n_rows++;
        replay->n_errors += result_reader_row(replay->reader)->type == ROW_ERROR;
        replay->n_length += result_reader_row(replay->reader)->hit_length;
    }
    return result < 0 ? -1 : 0;
}

/* Names the stream's rows that come before WANTED, or all that are left: no prompt calls for them.
 */
static int pass_strays(struct replay *replay, const struct row *wanted, struct error *err)
{
    while (replay->has_row) {
        const struct row *row = result_reader_row(replay->reader);

        if (wanted && row_compare(row, wanted) >= 0)
            break;
        if (mismatch(replay, &(struct row_head){row->index, row->sample},
                     result_reader_line(replay->reader), "index",
                     "the prompts call for no such row", err) < 0 ||
            next_row(replay, err) < 0)
            return -1;
    }
    return 0;
}

static int parse_row(struct json **out, const char *line, size_t length, struct error *err)
{
    return json_parse(out, NULL, line, length, &(struct json_options){.max_depth = JSON_MAX_DEPTH},
                      err);
}

static int on_done(void *context, struct sample *sample, struct error *err)
{
    struct replay *replay = context;
    struct claim *claim = sample->tag;
    struct row_head head = sample_head(sample, replay->receipt->shard);
    struct buffer text = {0};
    struct json *truth;

    sample_write(&text, sample, head.shard);

    int result = parse_row(&truth, text.data, text.length, err);

    buffer_clear(&text);

    const char *key = result == 0 ? row_diff(&text, claim->row, truth) : NULL;

    if (key)
        result = mismatch(replay, &head, claim->line, key, text.data, err);
    json_free(truth);
    buffer_free(&text);
    json_free(claim->row);
    claim->row = NULL;
    return result;
}

/* An error row claims no tokens, and is generated to see whether it fails again. */
static int take_claim(struct replay *replay, struct sample *sample, const struct row *row,
                      struct error *err)
{
    struct claim *claim = &replay->claims[replay->n_replayed++ % ARRAY_SIZE(replay->claims)];
    struct token_list tokens = {0};
    int64_t id;

    claim->line = result_reader_line(replay->reader);
    sample->tag = claim;
    if (parse_row(&claim->row, row->line.text, row->line.length, err) < 0)
        return -1;

    const struct json *ids = json_get(claim->row, "token_ids");

    if (!ids || !job_generates(&replay->job) || !sample_has_more(sample))
        return 0;
    while (json_to_int64(&id, json_at(ids, tokens.count)) && id >= 0 &&
           id < replay->runtime->loaded[0].n_vocab)
        token_list_push(&tokens, (int32_t)id);
    sample_claim(sample, &tokens);
    token_list_free(&tokens);
    return 0;
}

static int on_begin(void *context, struct sample *sample, struct error *err)
{
    struct replay *replay = context;
    struct row_head head = sample_head(sample, replay->receipt->shard);
    struct row wanted = {.index = head.index, .sample = head.sample};
    bool recomputes = replay->n_replayed < replay->max_rows;

    if (pass_strays(replay, &wanted, err) < 0)
        return -1;

    const struct row *row = replay->has_row ? result_reader_row(replay->reader) : NULL;
    uint64_t line = result_reader_line(replay->reader);

    if (!row || row_compare(row, &wanted) != 0)
        return mismatch(replay, &head, line, "index", "the stream lacks this row", err);
    if (recomputes && take_claim(replay, sample, row, err) < 0)
        return -1;
    if (!recomputes && row->type != ROW_ERROR && !row_answers(row, head.request) &&
        mismatch(replay, &head, line, "request", "it answers another request", err) < 0)
        return -1;
    return next_row(replay, err) < 0 ? -1 : recomputes;
}

static enum feed next_request(struct checked_request **out, void *context, bool is_idle,
                              struct error *err)
{
    struct replay *replay = context;
    struct request *request;
    int result;

    (void)is_idle;
    while ((result = request_source_next(&request, replay->source, err)) > 0) {
        prompts_digest_add(&replay->prompts, request->index, request->ids.ids, request->ids.count,
                           request->input);
        if (sharding_holds(replay->receipt->shard, request->index)) {
            *out = check_request(request, &replay->job);
            return FEED_READY;
        }
        request_free(request);
    }
    return result < 0 ? FEED_FAILED : FEED_ENDED;
}

static int check_summary(struct replay *replay, struct error *err)
{
    const struct summary *summary = result_reader_summary(replay->reader);
    char digest[DIGEST_HEX_SIZE];

    prompts_digest_hex(digest, &replay->prompts);
    if ((summary->n_prompts != replay->prompts.n_prompts ||
         strcmp(summary->prompts_sha256, digest) != 0) &&
        stream_mismatch(replay, "prompts_sha256",
                        "the stream was made from other prompts; give the same files and prompt "
                        "options, such as --chat and --limit",
                        err) < 0)
        return -1;
    if (summary->n_errors != replay->n_errors || summary->n_length != replay->n_length)
        return stream_mismatch(replay,
                               summary->n_errors != replay->n_errors ? "n_errors" : "n_length",
                               "the summary miscounts the error rows or the cut ones", err);
    return 0;
}

static int audit(struct replay *replay, struct error *err)
{
    const struct runner_client client = {replay, next_request, on_begin, .on_done = on_done,
                                         .in_order = true};
    const struct runtime *runtime = replay->runtime;
    struct receipt ours;
    struct error difference;

    job_receipt(&ours, &replay->job, replay->receipt->shard);
    if (receipt_check_job(replay->receipt, &ours, &difference) < 0)
        return stream_mismatch(replay, "job", difference.message, err);
    if (next_row(replay, err) < 0 ||
        runner_run(&replay->stats, runtime, &runtime->engine, &client, err) < 0 ||
        pass_strays(replay, NULL, err) < 0)
        return -1;
    return check_summary(replay, err);
}

static int open_all(struct replay *replay, const char *path, struct error *err)
{
    struct runtime_options runtime_options = replay->context->runtime;
    struct request_options request_options = replay->context->request;
    struct params flags;

    if (result_reader_open(&replay->reader, path, RESULTS_WHOLE, err) < 0)
        return -1;
    replay->receipt = result_reader_receipt(replay->reader);
    if (job_read_flags(&flags, &replay->arena, replay->receipt, err) < 0)
        return error_prefix(err, "%s", result_reader_name(replay->reader));
    device_adopt_numerics(&runtime_options.device, replay->receipt->numerics);
    if (request_options.mode != REQUEST_GENERATE && request_options.mode != flags.mode)
        return error_set(err, STATUS_USAGE,
                         "%s: was not made in this way; leave out --score, --score-rolling and "
                         "--classify, "
                         "as the receipt says which",
                         result_reader_name(replay->reader));
    request_options.mode = flags.mode;
    if (runtime_open(&replay->runtime, &runtime_options, err) < 0)
        return -1;

    struct runtime *runtime = replay->runtime;
    struct job *job = &replay->job;

    /* Options that this checkpoint cannot have are a finding too. */
    if (job_init(job, &flags, runtime, err) < 0) {
        err->status = STATUS_CHECK_FAILED;
        return error_prefix(err, "%s: is not from this checkpoint",
                            result_reader_name(replay->reader));
    }
    request_options.chat.template_folder = runtime->folders.template;
    if (request_source_open(&replay->source, &request_options, runtime->tokenizer,
                            runtime->folders.tokenizer, err) < 0)
        return -1;
    return runtime_load(runtime, job->params.max_seq_len, job->n_top, err);
}

static int conclude(const struct replay *replay, struct error *err)
{
    const struct engine_stats *stats = &replay->stats;
    struct buffer line = {0};

    json_begin_object(&line);
    json_member_string(&line, "row_type", "replay");
    json_member_string(&line, "status",
                       gate_status_name(replay->n_mismatches ? GATE_FAIL : GATE_PASS));
    json_member_string(&line, "job", replay->receipt->job);
    json_member_uint(&line, "n_rows", replay->n_rows);
    json_member_uint(&line, "n_replayed", replay->n_replayed);
    json_member_uint(&line, "n_mismatches", replay->n_mismatches);
    json_member_uint(&line, "prompt_tokens", stats->prompt_tokens);
    json_member_uint(&line, "generated_tokens", stats->generated_tokens);
    json_end_object(&line);
    buffer_append_byte(&line, '\n');

    int result = output_write(replay->context->output, line.data, line.length, err);

    buffer_free(&line);
    return result < 0 ? -1 : replay->n_mismatches ? STATUS_CHECK_FAILED : STATUS_OK;
}

int replay_run(const struct verify_context *context, const char *path, uint64_t max_rows,
               struct error *err)
{
    struct replay replay = {.context = context, .max_rows = max_rows};
    int result =
        open_all(&replay, path, err) < 0 || audit(&replay, err) < 0 ? -1 : conclude(&replay, err);

    for (size_t i = 0; i < ARRAY_SIZE(replay.claims); i++)
        json_free(replay.claims[i].row);
    prompts_digest_free(&replay.prompts);
    request_source_close(replay.source);
    job_release(&replay.job);
    runtime_close(replay.runtime);
    arena_free(&replay.arena);
    result_reader_close(replay.reader);
    return result;
}
