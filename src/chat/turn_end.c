#include "chat/turn_end.h"

#include <ctype.h>

#include "chat/tree.h"
#include "jinja/jinja.h"

/* What follows the assistant's text in a small conversation, which is rendered into TEXT. */
static const char *render_ending(struct buffer *text, const struct chat *chat)
{
    static const char answer[] = "Zqx";
    struct arena arena = {0};
    const struct json turns[] = {
        tree_message(&arena, "user", tree_string("Hello", strlen("Hello"))),
        tree_message(&arena, "assistant", tree_string(answer, strlen(answer))),
    };
    struct json messages = tree_container(JSON_ARRAY, turns, ARRAY_SIZE(turns));
    struct json system = tree_string("Be brief.", strlen("Be brief."));
    struct chat_input input = {.messages = &messages, .is_closed = true};

    /* Granite needs the date, which may be unknown, only to make a system message of its own. */
    if (chat_render(text, chat, &input, NULL) != CHAT_RENDERED) {
        input.system = &system;
        chat_render(text, chat, &input, NULL);
    }
    arena_free(&arena);

    const char *found = strstr(buffer_string(text), answer);

    return found && strlen(found) <= TURN_END_MAX_BYTES ? found + strlen(answer) : "";
}

static int32_t last_token(const struct tokenizer *tokenizer, const char *text, size_t length)
{
    struct token_list ids = {0};

    tokenizer_encode(&ids, tokenizer, text, length, TOKENIZER_BARE, NULL);

    int32_t last = ids.count ? ids.ids[ids.count - 1] : TOKEN_NONE;

    token_list_free(&ids);
    return last;
}

void turn_end_find(struct turn_end *out, const struct chat *chat, const struct tokenizer *tokenizer)
{
    struct buffer text = {0};
    const char *ending = render_ending(&text, chat);
    size_t length = strlen(ending);
    size_t tail = jinja_trimmed_end(ending, length);

    out->token = TOKEN_NONE;
    for (size_t end = 1; end <= length && !tokenizer_is_special(tokenizer, out->token); end++) {
        int32_t id = last_token(tokenizer, ending, end);

        if (isspace((unsigned char)ending[end - 1]) || !tokenizer_is_added(tokenizer, id))
            continue;
        if (out->token == TOKEN_NONE || tokenizer_is_special(tokenizer, id)) {
            out->token = id;
            tail = end;
        }
    }
    memcpy(out->tail, ending + tail, length - tail + 1);
    buffer_free(&text);
}

void turn_end_trim(struct buffer *text, const struct turn_end *end)
{
    size_t length = strlen(end->tail);

    if (text->length > length && memcmp(text->data + text->length - length, end->tail, length) == 0)
        buffer_truncate(text, text->length - length);
}
