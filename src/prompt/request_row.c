/* Requests from the request rows of align-tokenize. */
#include <inttypes.h>

#include "prompt/request_build.h"

static bool same_ids(const struct token_list *a, const struct token_list *b)
{
    return a->count == b->count && token_list_holds(a, 0, b);
}

static bool encodes_to_ids(const struct build *build, enum tokenizer_frame frame)
{
    const struct request *request = build->request;
    struct token_list ids = {0};
    bool same = request->prompt.data &&
                tokenizer_encode(&ids, build->builder->tokenizer, request->prompt.data,
                                 request->prompt.length, frame, NULL) == 0 &&
                same_ids(&ids, &request->ids);

    token_list_free(&ids);
    return same;
}

/* The row's ids show how its text was encoded. */
static int split_text(struct build *build, const struct answers *answers)
{
    if (answers->kind != ANSWERS_IDS && encodes_to_ids(build, TOKENIZER_FRAMED))
        return build_split(build, answers, TOKENIZER_FRAMED);
    if (answers->kind != ANSWERS_IDS && encodes_to_ids(build, TOKENIZER_BARE))
        return build_split(build, answers, TOKENIZER_BARE);
    return build_split_ids(build, answers);
}

/* Whether the record gives the row's ids again, with this run's options and what the row shows of
 * its own.  Only then is it safe to make something else of the record. */
static bool can_rebuild(struct build *build)
{
    struct request *again = request_new(build->request->file, build->request->line);
    struct prompt_field prompt = record_prompt(build->record, build->builder->options.field);

    build->use_chat = build->request->opens_turn;
    if (!build->use_chat)
        build->frame = encodes_to_ids(build, TOKENIZER_FRAMED) ? TOKENIZER_FRAMED : TOKENIZER_BARE;

    struct build trial = {build->builder,  again,        build->record,
                          build->use_chat, build->frame, .is_quiet = true};
    bool same =
        build_open_prompt(&trial, &prompt) == 0 && same_ids(&again->ids, &build->request->ids);

    build->builder->fault.status = 0; /* the row may have been made with another template */
    arena_free(&trial.arena);
    request_free(again);
    return same;
}

static int rebuild(struct build *build)
{
    struct request *request = build->request;

    buffer_free(&request->prompt);
    token_list_free(&request->ids);
    request->opens_turn = build->is_chat = false;
    request->turn_end = TOKEN_NONE;
    return build_request(build);
}

static void warn_of_late_options(struct build *build)
{
    const struct request_options *options = &build->builder->options;

    build_warn_of_unused(build,
                         options->field               ? "--field"
                         : options->no_special_tokens ? "--no-special-tokens"
                         : options->drop_answer       ? "--drop-answer"
                                                      : options_first_for_chat(options),
                         "a request row, which has its tokens; give it to align-tokenize alone");
}

static int for_rolling(struct build *build)
{
    if (build->request->opens_turn && can_rebuild(build))
        return rebuild(build);
    if (build->request->opens_turn)
        build_warn(build, WARN_GENERATION_PROMPT,
                   "this request was made for generating, so any generation prompt in it is scored "
                   "too; give --score-rolling to align-tokenize");
    warn_of_late_options(build);
    return build_whole(build);
}

/* For a row that was made without --score or --classify. */
static int find_answers(struct build *build)
{
    const struct request_options *options = &build->builder->options;
    bool is_score = options->mode == REQUEST_SCORE;
    struct answers answers;

    if (build_find_answers(&answers, build) < 0)
        return -1;
    if (answers.kind == ANSWERS_IDS || (is_score && answers.kind == ANSWERS_CONTINUATIONS)) {
        warn_of_late_options(build);
        return split_text(build, &answers);
    }
    if (answers.kind == ANSWERS_NONE && !build->request->opens_turn &&
        record_prompt(build->record, options->field).kind != PROMPT_MESSAGES) {
        warn_of_late_options(build);
        return is_score ? build_fail_without_answers(build) : build_whole(build);
    }
    if (can_rebuild(build))
        return rebuild(build);
    return request_fail(build->request, "bad_row",
                        "this request was made with other options, so its answers cannot be added; "
                        "give %s to align-tokenize",
                        is_score ? "--score" : "--classify");
}

static int read_prompt(struct build *build, const struct json *row)
{
    const struct json *prompt = json_get(row, "prompt"), *turn_end = json_get(row, "turn_end_id");
    struct request *request = build->request;
    int64_t id;

    if (json_is(prompt, JSON_STRING))
        buffer_append(&request->prompt, prompt->text, prompt->length);
    request->opens_turn = build->is_chat = turn_end != NULL;
    if (json_to_int64(&id, turn_end) && id >= 0 && id <= INT32_MAX)
        request->turn_end = (int32_t)id;
    if (!markers_read(&request->markers, json_get(row, "markers")))
        return request_fail(request, "bad_row", "\"markers\" is not as align-tokenize writes it");
    return build_read_ids(&request->ids, build, json_get(row, "prompt_ids"), "prompt_ids");
}

int build_from_row(struct build *build, const struct json *row)
{
    enum request_mode mode = build->builder->options.mode;
    const struct json *digest = json_get(row, "tokenizer");
    const struct json *lists = json_get(row, mode == REQUEST_SCORE ? "continuations" : "sequences");
    const char *ours = tokenizer_digest(build->builder->tokenizer);

    if (digest && !json_string_is(digest, ours))
        return error_set(&build->builder->fault, STATUS_DATA,
                         "%s:%" PRIu64 ": this request was made with another tokenizer (%.64s, not "
                         "%s); run align-tokenize again with this checkpoint",
                         build->request->file, build->request->line, digest->text, ours);
    if (read_prompt(build, row) < 0)
        return -1;
    if (mode == REQUEST_ROLLING)
        return for_rolling(build);
    if (mode != REQUEST_GENERATE && !lists)
        return find_answers(build);
    warn_of_late_options(build);
    if (mode == REQUEST_SCORE && build_read_ids(&build->request->context, build,
                                                json_get(row, "context_ids"), "context_ids") < 0)
        return -1;
    return mode == REQUEST_GENERATE ? 0 : build_read_lists(build, lists);
}
