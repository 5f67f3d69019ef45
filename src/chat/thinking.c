#include "chat/thinking.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

enum {
    MAX_BLANKS = 4, /* in the lead and in the gap, so that a constrained reply gets on */
};

enum header {
    HEADER_THINKING,
    HEADER_PREAMBLE, /* what gpt-oss says before it calls a tool, which counts as thinking */
    HEADER_FINAL,
    HEADER_FINAL_JSON,
    N_HEADERS,
};

static const char *header_text(const struct markers *markers, unsigned header)
{
    static const char *const channels[] = {
        [HEADER_PREAMBLE] = "<|channel|>commentary<|message|>",
        [HEADER_FINAL] = "<|channel|>final<|message|>",
        [HEADER_FINAL_JSON] = "<|channel|>final <|constrain|>json<|message|>",
    };

    return header == HEADER_THINKING ? markers->open : channels[header];
}

static struct thinking step_opening(const struct markers *markers, struct thinking state, char byte)
{
    const char *so_far = header_text(markers, state.header);
    unsigned n = state.n_matched;

    for (unsigned header = state.header; header < (markers->has_channels ? N_HEADERS : 1);
         header++) {
        const char *text = header_text(markers, header);

        if (strncmp(text, so_far, n) != 0 || text[n] != byte || !byte)
            continue;
        if (text[n + 1])
            return (struct thinking){THINKING_OPENING, header, n + 1};
        return (struct thinking){header < HEADER_FINAL ? THINKING_INSIDE : THINKING_GAP};
    }
    return (struct thinking){THINKING_ANSWER};
}

static struct thinking after_closing(const struct markers *markers)
{
    return (struct thinking){markers->has_channels ? THINKING_OPENING : THINKING_GAP};
}

static struct thinking step_inside(const struct markers *markers, unsigned n_matched, char byte)
{
    const char *close = markers->close;
    unsigned n = n_matched + 1;

    while (n > 0 && (close[n - 1] != byte || memcmp(close, close + n_matched + 1 - n, n - 1) != 0))
        n--;
    return close[n] ? (struct thinking){THINKING_INSIDE, 0, n} : after_closing(markers);
}

struct thinking thinking_step(const struct markers *markers, struct thinking state, char byte)
{
    bool is_blank = byte == '\n' || (byte == ' ' && state.phase == THINKING_LEAD);

    if (state.phase == THINKING_OPENING)
        return step_opening(markers, state, byte);
    if (state.phase == THINKING_INSIDE)
        return step_inside(markers, state.n_matched, byte);
    if (state.phase != THINKING_ANSWER && is_blank && state.n_matched < MAX_BLANKS)
        return (struct thinking){state.phase, 0, state.n_matched + 1};
    if (state.phase == THINKING_LEAD)
        return step_opening(markers, (struct thinking){THINKING_OPENING}, byte);
    return (struct thinking){THINKING_ANSWER};
}

const char *thinking_way_out(const struct markers *markers, struct thinking state)
{
    const char *final = header_text(markers, HEADER_FINAL);

    if (state.phase == THINKING_INSIDE)
        return markers->close + state.n_matched;
    if (markers->has_channels && state.phase == THINKING_LEAD)
        return final;
    if (markers->has_channels && state.phase == THINKING_OPENING &&
        strncmp(final, header_text(markers, state.header), state.n_matched) == 0)
        return final + state.n_matched;
    return NULL;
}

/* Where the last MARKER in TEXT ends, or 0. */
static size_t after_last(const struct buffer *text, const char *marker)
{
    size_t length = strlen(marker);

    for (size_t end = text->length; end >= length; end--)
        if (memcmp(text->data + end - length, marker, length) == 0)
            return end;
    return 0;
}

static bool is_blank_from(const struct buffer *text, size_t at)
{
    return at + strspn(text->data + at, " \t\r\n") == text->length;
}

/* A prompt that only speaks of the marker has it in the middle of a sentence. */
static bool opens_thinking(const struct markers *markers, const struct buffer *text, size_t end)
{
    size_t start = end - strlen(markers->open);

    while (start > 0 && text->data[start - 1] == ' ')
        start--;
    return start == 0 || strchr("\n>]:", text->data[start - 1]) || is_blank_from(text, end);
}

static struct thinking read_from(const struct markers *markers, struct thinking state,
                                 const struct buffer *text, size_t at)
{
    for (; at < text->length; at++)
        state = thinking_step(markers, state, text->data[at]);
    return state;
}

struct thinking thinking_after_prompt(const struct markers *markers, const struct buffer *text)
{
    size_t turn = markers->has_channels ? after_last(text, "<|start|>assistant") : 0;
    size_t opened = after_last(text, markers->open), closed = after_last(text, markers->close);

    if (turn > 0)
        return read_from(markers, after_closing(markers), text, turn);
    if (closed > opened && is_blank_from(text, closed))
        return read_from(markers, after_closing(markers), text, closed);
    if (opened > closed && opens_thinking(markers, text, opened))
        return read_from(markers, (struct thinking){THINKING_INSIDE}, text, opened);
    return (struct thinking){THINKING_LEAD};
}

void veiled_append(struct veiled_text *text, const char *bytes, size_t length, bool hidden)
{
    buffer_append(&text->bytes, bytes, length);
    memset(buffer_reserve(&text->hidden, length), hidden, length);
    buffer_commit(&text->hidden, length);
}

void veiled_free(struct veiled_text *text)
{
    buffer_free(&text->bytes);
    buffer_free(&text->hidden);
}

static void drop_held(struct thinking_split *split, size_t count)
{
    buffer_drop_front(&split->held.bytes, count);
    buffer_drop_front(&split->held.hidden, count);
}

static void release_to_answer(struct veiled_text *answer, struct thinking_split *split)
{
    for (size_t i = 0; i < split->held.bytes.length; i++)
        veiled_append(answer, &split->held.bytes.data[i], 1, split->held.hidden.data[i]);
    drop_held(split, split->held.bytes.length);
}

static void release_to_thought(struct thinking_split *split, size_t n_kept)
{
    size_t count = split->held.bytes.length - size_min(n_kept, split->held.bytes.length);

    for (size_t i = 0; i < count; i++) {
        char byte = split->held.bytes.data[i];

        if (!split->held.hidden.data[i] && (split->thought.length || !isspace((unsigned char)byte)))
            buffer_append_byte(&split->thought, byte);
    }
    drop_held(split, count);
}

static void add_byte(struct veiled_text *answer, struct thinking_split *split, char byte,
                     bool hidden)
{
    bool was_inside = split->state.phase == THINKING_INSIDE;

    split->state = thinking_step(split->markers, split->state, byte);
    veiled_append(&split->held, &byte, 1, hidden);

    bool is_inside = split->state.phase == THINKING_INSIDE;

    if (split->state.phase == THINKING_ANSWER)
        release_to_answer(answer, split);
    else if (was_inside && is_inside)
        release_to_thought(split, split->state.n_matched);
    else if (was_inside || is_inside || split->state.phase == THINKING_GAP)
        drop_held(split, split->held.bytes.length);
    if (is_inside && !was_inside && split->thought.length > 0)
        buffer_append_byte(&split->thought, '\n');
    split->has_thought |= was_inside || is_inside;
}

void thinking_split_add(struct veiled_text *answer, struct thinking_split *split, const char *bytes,
                        size_t length, bool hidden)
{
    for (; length > 0 && split->state.phase != THINKING_ANSWER; length--)
        add_byte(answer, split, *bytes++, hidden);
    veiled_append(answer, bytes, length, hidden);
}

/* A channel's header that was cut short is no text. */
void thinking_split_end(struct veiled_text *answer, struct thinking_split *split)
{
    if (split->state.phase == THINKING_INSIDE)
        release_to_thought(split, 0);
    else if (!split->markers->has_channels)
        release_to_answer(answer, split);
}

const char *thinking_split_text(size_t *length, const struct thinking_split *split)
{
    *length = split->thought.length;
    while (*length > 0 && isspace((unsigned char)split->thought.data[*length - 1]))
        --*length;
    return split->has_thought || split->state.phase == THINKING_INSIDE
               ? buffer_string(&split->thought)
               : NULL;
}

void thinking_split_release(struct thinking_split *split)
{
    buffer_free(&split->thought);
    veiled_free(&split->held);
}
