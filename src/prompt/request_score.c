/* Contexts and continuations, split as lm-evaluation-harness splits them. */
#include "jinja/jinja.h"
#include "prompt/request_build.h"

void build_make_continuations(struct build *build, size_t count)
{
    build->request->continuations = xcalloc(count, sizeof *build->request->continuations);
    build->request->n_continuations = count;
}

int build_fail_without_answers(struct build *build)
{
    return request_fail(build->request, "no_continuation",
                        "--score needs continuation, choices, continuation_ids, completion, chosen "
                        "with rejected, or a conversation with an assistant's turn; to score a "
                        "whole text use --score-rolling");
}

void build_warn_of_span(struct build *build, const char *consequence)
{
    build_warn(build, WARN_TOKEN_SPANS_JOIN,
               "a token spans the join of prompt and continuation, %s; end the prompt before a "
               "space, or give continuation_ids",
               consequence);
}

/* Appends the ids of BEFORE and TEXT, which are encoded together. */
static int encode_joined(struct token_list *out, struct build *build, const char *before,
                         size_t n_before, const struct json *text, enum tokenizer_frame frame)
{
    struct buffer both = {0};

    buffer_append(&both, before, n_before);
    buffer_append(&both, text->text, text->length);

    int result = build_encode(out, build, both.data, both.length, frame);

    buffer_free(&both);
    return result;
}

/* Encodes TEXT after SPACE, the white space that ends the prompt.  Some tokenizers put a space
 * before a text that stands alone, but none after a line break. */
static int encode_apart(struct token_list *out, struct build *build, const char *space,
                        size_t n_space, const struct json *text)
{
    struct buffer before = {0};
    struct token_list line_break = {0};

    buffer_append_byte(&before, '\n');
    buffer_append(&before, space, n_space);

    bool failed = build_encode(&line_break, build, "\n", 1, TOKENIZER_BARE) < 0 ||
                  encode_joined(out, build, before.data, before.length, text, TOKENIZER_BARE) < 0;

    if (!failed && token_list_holds(out, 0, &line_break) && out->count > line_break.count) {
        token_list_drop_front(out, line_break.count);
    } else if (!failed) {
        out->count = 0;
        failed = encode_joined(out, build, space, n_space, text, TOKENIZER_BARE) < 0;
    }
    token_list_free(&line_break);
    buffer_free(&before);
    return failed ? -1 : 0;
}

/* The context is the first N_CONTEXT bytes of the prompt. */
static int encode_continuation(struct token_list *out, struct build *build, size_t n_context,
                               const struct json *text, enum tokenizer_frame frame)
{
    const struct buffer *prompt = &build->request->prompt;
    const struct token_list *context = &build->request->context;

    if (text->length == 0)
        return 0;
    if (encode_joined(out, build, prompt->data, prompt->length, text, frame) < 0)
        return -1;
    if (out->count <= context->count) {
        build_warn_of_span(build, "and leaves nothing to score, so the two are encoded apart");
        out->count = 0;
        return encode_apart(out, build, prompt->data + n_context, prompt->length - n_context, text);
    }
    if (!token_list_holds(out, 0, context))
        build_warn_of_span(build, "so other text than the continuation is scored");
    token_list_drop_front(out, context->count);
    return 0;
}

int build_split(struct build *build, const struct answers *answers, enum tokenizer_frame frame)
{
    struct request *request = build->request;
    size_t n_context = jinja_trimmed_end(request->prompt.data, request->prompt.length);

    frame = build_leading_frame(frame);
    if (build_encode(&request->context, build, request->prompt.data, n_context, frame) < 0)
        return -1;
    build_make_continuations(build, answers->count);
    for (size_t i = 0; i < answers->count; i++)
        if (encode_continuation(&request->continuations[i], build, n_context, &answers->items[i],
                                frame) < 0)
            return -1;
    return build_finish(build);
}

static int encode_alone(struct token_list *out, struct build *build, const struct answers *answers,
                        const struct json *answer)
{
    if (answers->kind == ANSWERS_IDS)
        return build_read_ids(out, build, answer, answer->key);
    if (json_is(answer, JSON_STRING))
        return build_encode(out, build, answer->text, answer->length, TOKENIZER_BARE);
    return request_fail(build->request, "bad_continuation",
                        "messages cannot follow a prompt of token ids");
}

int build_split_ids(struct build *build, const struct answers *answers)
{
    struct request *request = build->request;
    bool is_whole = build->builder->options.mode == REQUEST_CLASSIFY;

    build_make_continuations(build, answers->count);
    if (!is_whole)
        token_list_extend(&request->context, &request->ids, 0);
    for (size_t i = 0; i < answers->count; i++) {
        if (is_whole)
            token_list_extend(&request->continuations[i], &request->ids, 0);
        if (encode_alone(&request->continuations[i], build, answers, &answers->items[i]) < 0)
            return -1;
    }
    return build_finish(build);
}

int build_read_lists(struct build *build, const struct json *lists)
{
    if (!json_is(lists, JSON_ARRAY) || lists->count == 0)
        return request_fail(build->request, "bad_row", "\"%s\" must be a list of lists of ids",
                            lists->key);
    build_make_continuations(build, lists->count);
    for (size_t i = 0; i < lists->count; i++)
        if (build_read_ids(&build->request->continuations[i], build, &lists->items[i], lists->key) <
            0)
            return -1;
    return build_finish(build);
}

int build_whole(struct build *build)
{
    build_make_continuations(build, 1);
    token_list_extend(build->request->continuations, &build->request->ids, 0);
    return build_finish(build);
}

static int add_eos(struct build *build)
{
    struct request *request = build->request;
    int32_t eos = tokenizer_eos(build->builder->tokenizer);

    if (eos == TOKEN_NONE)
        return error_set(&build->builder->fault, STATUS_DATA,
                         "--add-eos: the tokenizer names no EOS; set eos_token in its "
                         "tokenizer_config.json");
    for (size_t i = 0; i < request->n_continuations; i++) {
        struct token_list *list = &request->continuations[i];

        if (list->count == 0 || list->ids[list->count - 1] != eos)
            token_list_push(list, eos);
    }
    return 0;
}

/* An empty context is the start token, which a continuation then does not repeat. */
static int fill_empty_context(struct request *request, const struct tokenizer *tokenizer)
{
    int32_t start = tokenizer_start(tokenizer);

    if (start == TOKEN_NONE)
        return request_fail(request, "empty_prompt",
                            "the first token has no context, and the tokenizer names no BOS or EOS "
                            "to stand for one; set bos_token in its tokenizer_config.json");
    token_list_push(&request->context, start);
    for (size_t i = 0; i < request->n_continuations; i++) {
        struct token_list *list = &request->continuations[i];

        if (list->count > 0 && list->ids[0] == start)
            token_list_drop_front(list, 1);
    }
    return 0;
}

static int check_continuations(struct request *request, enum request_mode mode)
{
    for (size_t i = 0; i < request->n_continuations; i++) {
        if (request->continuations[i].count > 0)
            continue;
        if (mode != REQUEST_SCORE)
            return request_fail(request, "empty_prompt", "the text has no tokens to %s",
                                mode == REQUEST_ROLLING ? "score" : "classify");
        if (request->n_continuations > 1)
            return request_fail(request, "empty_continuation",
                                "choice %zu is empty, or adds no token to the context", i);
        return request_fail(request, "empty_continuation",
                            "the continuation is empty, or adds no token to the context");
    }
    return 0;
}

int build_finish(struct build *build)
{
    const struct request_options *options = &build->builder->options;
    struct request *request = build->request;

    request->is_rolling = options->mode == REQUEST_ROLLING;
    if (options->add_eos && build->is_chat)
        build_warn_of_unused(build, "--add-eos", "a conversation, which its template ends");
    else if (options->add_eos && add_eos(build) < 0)
        return -1;
    if (options->mode != REQUEST_CLASSIFY && request->context.count == 0 &&
        fill_empty_context(request, build->builder->tokenizer) < 0)
        return -1;
    return check_continuations(request, options->mode);
}
