/* A prompt and its answers as whole texts, in the shapes of TRL: a conversation, prompt and
 * completion, or chosen and rejected.  Each is encoded whole.  A classifier gets it so; for a
 * score, the context is the tokens that all of them share with the prompt. */
#include "base/utf8.h"
#include "chat/tree.h"
#include "jinja/jinja.h"
#include "prompt/request_build.h"

static bool is_scoring(const struct build *build)
{
    return build->builder->options.mode == REQUEST_SCORE;
}

static size_t count_shared(const struct token_list *a, const struct token_list *b)
{
    size_t count = 0;

    while (count < a->count && count < b->count && a->ids[count] == b->ids[count])
        count++;
    return count;
}

/* How many ids every continuation, which is still a whole text, shares with IDS. */
static size_t count_shared_by_all(const struct request *request, const struct token_list *ids)
{
    size_t count = ids->count;

    for (size_t i = 0; i < request->n_continuations; i++)
        count = size_min(count, count_shared(ids, &request->continuations[i]));
    return count;
}

/* Moves the first COUNT ids of the whole texts, which they share, to the context. */
static int cut_context(struct build *build, size_t count)
{
    struct request *request = build->request;

    for (size_t i = 0; i < count; i++)
        token_list_push(&request->context, request->continuations[0].ids[i]);
    for (size_t i = 0; i < request->n_continuations; i++)
        token_list_drop_front(&request->continuations[i], count);
    return build_finish(build);
}

/* Makes TEXT continuation NUMBER.  A classifier's request shows the first as its prompt. */
static int add_whole(struct build *build, size_t number, const struct buffer *text,
                     enum tokenizer_frame frame)
{
    struct request *request = build->request;

    if (build_encode(&request->continuations[number], build, text->data, text->length, frame) < 0)
        return -1;
    if (number == 0 && !is_scoring(build)) {
        buffer_append(&request->prompt, buffer_string(text), text->length);
        token_list_extend(&request->ids, request->continuations, 0);
    }
    return 0;
}

/* Text. */

/* The prompt that two whole texts imply, without its last space, and short of either's end. */
static struct json find_shared_text(const struct json *a, const struct json *b)
{
    size_t length = 0;

    while (length + 1 < size_min(a->length, b->length) && a->text[length] == b->text[length])
        length++;
    length = length ? utf8_floor(a->text, length) : 0;
    return tree_string(a->text, length - (length > 0 && a->text[length - 1] == ' '));
}

static int cut_text(struct build *build, const struct json *prompt, bool is_implied)
{
    struct request *request = build->request;
    struct token_list ids = {0}, trimmed = {0};
    enum tokenizer_frame frame = build_leading_frame(build->frame);
    size_t n_trimmed = jinja_trimmed_end(prompt->text, prompt->length);

    buffer_append(&request->prompt, prompt->text, prompt->length);

    bool failed =
        build_encode(&request->ids, build, prompt->text, prompt->length, build->frame) < 0 ||
        build_encode(&ids, build, prompt->text, prompt->length, frame) < 0 ||
        build_encode(&trimmed, build, prompt->text, n_trimmed, frame) < 0;
    size_t count = count_shared_by_all(request, &ids);

    if (!failed && !is_implied && count < trimmed.count)
        build_warn_of_span(build, "so the end of the prompt is scored too");
    token_list_free(&ids);
    token_list_free(&trimmed);
    return failed ? -1 : cut_context(build, count);
}

static int from_texts(struct build *build, const struct prompt_field *prompt,
                      const struct answers *answers)
{
    enum tokenizer_frame frame =
        is_scoring(build) ? build_leading_frame(build->frame) : build->frame;
    struct buffer text = {0};
    int result = 0;

    build_warn_of_plain(build);
    build_make_continuations(build, answers->count);
    for (size_t i = 0; i < answers->count && result == 0; i++) {
        buffer_clear(&text);
        buffer_append(&text, prompt->kind ? prompt->value.text : "", prompt->value.length);
        buffer_append(&text, answers->items[i].text, answers->items[i].length);
        result = add_whole(build, i, &text, frame);
    }
    buffer_free(&text);
    if (result < 0 || !is_scoring(build))
        return result < 0 ? -1 : build_finish(build);
    if (prompt->kind != PROMPT_NONE)
        return cut_text(build, &prompt->value, false);

    struct json shared = find_shared_text(&answers->items[0], &answers->items[1]);

    return cut_text(build, &shared, true);
}

/* Conversations. */

static bool same_message(const struct json *a, const struct json *b)
{
    struct arena arena = {0};
    struct json bare[] = {tree_without_nulls(&arena, *a), tree_without_nulls(&arena, *b)};
    bool same = tree_equal(&bare[0], &bare[1]);

    arena_free(&arena);
    return same;
}

static struct json join(struct arena *arena, const struct json *messages, size_t n_kept,
                        const struct json *more, size_t n_more)
{
    struct json *all = arena_array(arena, n_kept + n_more, sizeof *all);

    for (size_t i = 0; i < n_kept + n_more; i++)
        all[i] = i < n_kept ? messages->items[i] : more[i - n_kept];
    return tree_container(JSON_ARRAY, all, n_kept + n_more);
}

/* Whether ANSWER is a conversation with its prompt in it, rather than what follows PROMPT. */
static bool is_whole(const struct json *answer, const struct prompt_field *prompt)
{
    const struct json *first = json_is(answer, JSON_ARRAY) ? json_at(answer, 0) : NULL;

    if (!first || prompt->kind == PROMPT_NONE)
        return first != NULL;
    if (prompt->kind == PROMPT_MESSAGES && json_at(&prompt->value, 0))
        return same_message(first, json_at(&prompt->value, 0));
    return !chat_is_from(first, "assistant");
}

/* Under --continue-final-message, ANSWER is more of the last message. */
static int extend_last(struct json *out, struct build *build, const struct json *messages,
                       const struct json *answer)
{
    const struct json *last = json_at(messages, messages->count - 1);
    const char *key = json_get(last, "content") ? "content" : "value";
    const struct json *start = json_get(last, key);

    if (!json_is(start, JSON_STRING) || !json_is(answer, JSON_STRING))
        return request_fail(build->request, "bad_messages",
                            "to continue the final message, it and the answer must be strings");

    char *text = arena_alloc(&build->arena, start->length + answer->length + 1);
    struct json longer =
        tree_with(&build->arena, *last, key, tree_string(text, start->length + answer->length));

    memcpy(mempcpy(text, start->text, start->length), answer->text, answer->length);
    *out = join(&build->arena, messages, messages->count - 1, &longer, 1);
    return 0;
}

static int append_answer(struct json *out, struct build *build, const struct json *messages,
                         const struct json *answer)
{
    int continues = build_continues(build);

    if (continues != 0)
        return continues < 0 ? -1 : extend_last(out, build, messages, answer);

    struct json one =
        json_is(answer, JSON_STRING) ? tree_message(&build->arena, "assistant", *answer) : *answer;
    bool is_list = json_is(answer, JSON_ARRAY);

    *out = join(&build->arena, messages, messages->count, is_list ? answer->items : &one,
                is_list ? answer->count : 1);
    return 0;
}

/* The messages before the answers: those that two conversations share, or those before the last
 * turn of the assistant in one, which then ends there. */
static int find_shared_messages(struct json *out, struct build *build, struct json *wholes,
                                size_t count)
{
    *out = wholes[0];
    if (count == 1) {
        while (wholes->count > 0 && !chat_is_from(&wholes->items[wholes->count - 1], "assistant"))
            wholes->count--;
        if (wholes->count == 0)
            return build_fail_without_answers(build);
        out->count = wholes->count - 1;
    } else {
        out->count = 0;
        while (out->count + 1 < size_min(wholes[0].count, wholes[1].count) &&
               same_message(&wholes[0].items[out->count], &wholes[1].items[out->count]))
            out->count++;
    }
    if (out->count > 0)
        return 0;
    return request_fail(build->request, "no_prompt", "%s",
                        count == 1 ? "no message comes before the assistant's"
                                   : "\"chosen\" and \"rejected\" begin with different messages");
}

static int encode_closed(struct token_list *out, struct build *build, const struct json *messages)
{
    struct buffer text = {0};
    int result = build_render(&text, build, messages, true);

    if (result == 0)
        result = build_encode(out, build, text.data, text.length, TOKENIZER_BARE);
    buffer_free(&text);
    return result;
}

/* The whole texts may part from the prompt inside its generation prompt.  If they part before it,
 * the template writes a message otherwise once it is not the last, and only a conversation with
 * another answer shows where the answer starts. */
static int cut_conversation(struct build *build, const struct json *messages)
{
    static const char other_text[] = "\uE000";
    struct request *request = build->request;
    struct token_list ids = {0};
    size_t count = count_shared_by_all(request, &request->ids);
    int result = count < request->ids.count ? encode_closed(&ids, build, messages) : 0;

    if (result == 0 && count < count_shared(&ids, &request->ids) && build_continues(build) == 0) {
        struct json other =
            tree_message(&build->arena, "assistant", tree_string(other_text, strlen(other_text)));
        struct json whole = join(&build->arena, messages, messages->count, &other, 1);

        ids.count = 0;
        result = encode_closed(&ids, build, &whole);
        count = count_shared_by_all(request, &ids);
    }
    token_list_free(&ids);
    return result < 0 ? -1 : cut_context(build, count);
}

/* MESSAGES are those before the answers, or NULL if WHOLES [count] have to show that. */
static int from_wholes(struct build *build, const struct json *messages, struct json *wholes,
                       size_t count)
{
    struct prompt_field prompt = {PROMPT_MESSAGES, messages ? *messages : wholes[0]};
    struct buffer text = {0};
    int result = 0;

    if (is_scoring(build) && !messages &&
        find_shared_messages(&prompt.value, build, wholes, count) < 0)
        return -1;
    build->is_chat = true;
    build_make_continuations(build, count);
    for (size_t i = 0; i < count && result == 0; i++) {
        buffer_clear(&text);
        result = build_render(&text, build, &wholes[i], true);
        if (result == 0 && is_scoring(build))
            turn_end_trim(&text, &build->builder->turn_end);
        if (result == 0)
            result = add_whole(build, i, &text, TOKENIZER_BARE);
    }
    buffer_free(&text);
    if (result < 0 || !is_scoring(build))
        return result < 0 ? -1 : build_finish(build);
    return build_prompt(build, &prompt, false) < 0 ? -1 : cut_conversation(build, &prompt.value);
}

static int from_conversations(struct build *build, struct prompt_field *prompt,
                              const struct answers *answers)
{
    struct json *wholes = arena_array(&build->arena, answers->count, sizeof *wholes);
    struct json messages = build_messages(build, prompt);

    if (!json_is(&messages, JSON_ARRAY) || messages.count == 0)
        return build_prompt(build, prompt, false); /* which says what is wrong */
    for (size_t i = 0; i < answers->count; i++)
        if (append_answer(&wholes[i], build, &messages, &answers->items[i]) < 0)
            return -1;
    return from_wholes(build, &messages, wholes, answers->count);
}

/* For conversations that hold their answers, so that no message is left open. */
static int from_given_wholes(struct build *build, const struct json *given, size_t count)
{
    int continues = build_continues(build);

    if (continues == 0)
        return from_wholes(build, NULL, arena_memdup(&build->arena, given, count * sizeof *given),
                           count);
    return continues < 0
               ? -1
               : request_fail(build->request, "no_continuation",
                              "the final message is to be continued, but the record has no "
                              "continuation or completion");
}

static int from_prompt_alone(struct build *build, struct prompt_field *prompt)
{
    if (build_check_prompt(build, prompt) < 0 ||
        (build->builder->options.drop_answer && build_check_for_answer(build, prompt) < 0))
        return -1;
    if (prompt->kind == PROMPT_MESSAGES && json_is(&prompt->value, JSON_ARRAY))
        return from_given_wholes(build, &prompt->value, 1);
    if (is_scoring(build) && prompt->kind != PROMPT_MESSAGES)
        return build_fail_without_answers(build);
    return build_prompt(build, prompt, true) < 0 ? -1 : build_whole(build);
}

int build_from_answers(struct build *build, struct prompt_field *prompt,
                       const struct answers *answers)
{
    size_t n_texts = 0, n_wholes = 0;

    if (answers->count == 0)
        return from_prompt_alone(build, prompt);
    for (size_t i = 0; i < answers->count; i++) {
        n_texts += json_is(&answers->items[i], JSON_STRING);
        n_wholes += is_whole(&answers->items[i], prompt);
    }
    if (n_wholes == answers->count)
        return from_given_wholes(build, answers->items, answers->count);
    if (n_wholes > 0)
        return request_fail(
            build->request, "bad_continuation",
            "one of \"chosen\" and \"rejected\" repeats the prompt, and one does not");

    bool is_text = n_texts == answers->count && prompt->kind != PROMPT_MESSAGES;

    if (is_text && prompt->kind == PROMPT_NONE && answers->is_pair && !build->use_chat &&
        !build->builder->options.field)
        return from_texts(build, prompt, answers);
    if (build_check_prompt(build, prompt) < 0 || build_check_for_answer(build, prompt) < 0)
        return -1;
    return is_text && !build->use_chat ? from_texts(build, prompt, answers)
                                       : from_conversations(build, prompt, answers);
}
