/* Contexts and continuations, split as lm-evaluation-harness splits them. */
#include <strings.h>

#include "jinja/jinja.h"
#include "prompt/request_build.h"

/* How a continuation's text becomes ids: it is encoded behind PREFIX, and the first N_CUT ids go.
 */
struct joining {
    const char *prefix;
    size_t prefix_length;
    enum tokenizer_frame frame;
    size_t n_cut;
};

static void make_continuations(struct request *request, size_t count)
{
    request->continuations = xcalloc(count, sizeof *request->continuations);
    request->n_continuations = count;
}

static int encode_continuation(struct token_list *out, struct request *request,
                               const struct tokenizer *tokenizer, const struct joining *joining,
                               const struct json *text)
{
    struct buffer both = {0};
    struct token_list ids = {0};

    if (!json_is(text, JSON_STRING))
        return request_fail(request, "bad_continuation", "a continuation is %s, not a string",
                            json_describe(text));
    if (text->length == 0)
        return 0;
    buffer_append(&both, joining->prefix, joining->prefix_length);
    buffer_append(&both, text->text, text->length);

    int result = request_encode(&ids, request, tokenizer, both.data, both.length, joining->frame);

    token_list_extend(out, &ids, joining->n_cut);
    token_list_free(&ids);
    buffer_free(&both);
    return result;
}

static int encode_field(struct request *request, const struct tokenizer *tokenizer,
                        const struct joining *joining, const struct json *field, bool is_choices)
{
    if (is_choices && (!json_is(field, JSON_ARRAY) || field->count == 0))
        return request_fail(request, "bad_continuation",
                            "\"%s\" must be a list of one or more strings", field->key);
    make_continuations(request, is_choices ? field->count : 1);
    for (size_t i = 0; i < request->n_continuations; i++)
        if (encode_continuation(&request->continuations[i], request, tokenizer, joining,
                                is_choices ? &field->items[i] : field) < 0)
            return -1;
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
            memmove(list->ids, list->ids + 1, --list->count * sizeof *list->ids);
    }
    return 0;
}

static int finish(struct request *request, const struct tokenizer *tokenizer)
{
    if (request->context.count == 0 && fill_empty_context(request, tokenizer) < 0)
        return -1;
    for (size_t i = 0; i < request->n_continuations; i++) {
        if (request->continuations[i].count > 0)
            continue;
        if (request->is_rolling)
            return request_fail(request, "empty_prompt", "the text has no tokens to score");
        if (request->n_continuations > 1)
            return request_fail(request, "empty_continuation",
                                "choice %zu is empty, or adds no token to the context", i);
        return request_fail(request, "empty_continuation",
                            "the continuation is empty, or adds no token to the context");
    }
    return 0;
}

/* Without JOINING, the context is the request's ids and a text is encoded alone. */
static int split(struct request *request, const struct tokenizer *tokenizer,
                 struct joining *joining)
{
    static const char *const names[] = {"continuation_ids", "continuation", "choices", NULL};
    const struct json *field = request_find_field(request->record, names);
    struct joining alone = {"", 0, TOKENIZER_BARE, 0};

    if (!field)
        return request_fail(request, "no_continuation",
                            "--score needs continuation, choices or continuation_ids in a record; "
                            "to score a whole text use --score-rolling");

    bool is_ids = !strcasecmp(field->key, "continuation_ids");

    if (is_ids || !joining) {
        token_list_extend(&request->context, &request->ids, 0);
        joining = &alone;
    } else {
        size_t length = jinja_trimmed_end(joining->prefix, joining->prefix_length);

        if (request_encode(&request->context, request, tokenizer, joining->prefix, length,
                           joining->frame) < 0)
            return -1;
        joining->n_cut = request->context.count;
    }
    if (is_ids) {
        make_continuations(request, 1);
        if (request_read_ids(request->continuations, request, field, field->key) < 0)
            return -1;
    } else if (encode_field(request, tokenizer, joining, field,
                            !strcasecmp(field->key, "choices")) < 0) {
        return -1;
    }
    return finish(request, tokenizer);
}

int request_split(struct request *request, const struct tokenizer *tokenizer,
                  enum tokenizer_frame frame)
{
    /* An EOS that the post-processor appends has no place between the two. */
    struct joining joining = {request->prompt.data, request->prompt.length,
                              frame == TOKENIZER_BARE ? TOKENIZER_BARE : TOKENIZER_LEADING};

    return split(request, tokenizer, &joining);
}

int request_split_ids(struct request *request, const struct tokenizer *tokenizer)
{
    return split(request, tokenizer, NULL);
}

static int read_split(struct request *request, const struct tokenizer *tokenizer,
                      const struct json *row)
{
    const struct json *lists = json_get(row, "continuations");

    if (!json_is(lists, JSON_ARRAY) || lists->count == 0)
        return request_fail(request, "bad_row", "\"continuations\" must be a list of lists of ids");
    if (request_read_ids(&request->context, request, json_get(row, "context_ids"), "context_ids") <
        0)
        return -1;
    make_continuations(request, lists->count);
    for (size_t i = 0; i < lists->count; i++)
        if (request_read_ids(&request->continuations[i], request, &lists->items[i],
                             "continuations") < 0)
            return -1;
    return finish(request, tokenizer);
}

static bool encodes_to_ids(const struct request *request, const struct tokenizer *tokenizer,
                           enum tokenizer_frame frame)
{
    struct token_list ids = {0};
    bool same = request->prompt.data &&
                tokenizer_encode(&ids, tokenizer, request->prompt.data, request->prompt.length,
                                 frame, NULL) == 0 &&
                ids.count == request->ids.count && token_list_holds(&ids, 0, &request->ids);

    token_list_free(&ids);
    return same;
}

/* A row that was made without --score has no split.  Its ids show how its text was encoded. */
int request_split_row(struct request *request, const struct tokenizer *tokenizer,
                      const struct json *row)
{
    if (json_get(row, "continuations"))
        return read_split(request, tokenizer, row);
    if (encodes_to_ids(request, tokenizer, TOKENIZER_FRAMED))
        return request_split(request, tokenizer, TOKENIZER_FRAMED);
    if (encodes_to_ids(request, tokenizer, TOKENIZER_BARE))
        return request_split(request, tokenizer, TOKENIZER_BARE);
    return request_split_ids(request, tokenizer);
}

int request_split_rolling(struct request *request, const struct tokenizer *tokenizer)
{
    request->is_rolling = true;
    make_continuations(request, 1);
    token_list_extend(request->continuations, &request->ids, 0);
    return finish(request, tokenizer);
}
