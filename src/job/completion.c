#include "job/completion.h"

#include <stdlib.h>
#include <string.h>

#include "chat/calls.h"

/* Tokens become pieces of text, the split takes the thinking out of those, and the finder looks for
 * stop strings in the rest. */
struct completion {
    const struct checked_request *checked;
    struct detokenizer *detokenizer;
    struct buffer piece;
    struct thinking_split split;
    struct veiled_text answer;
    struct stop_finder finder; /* holds what is shown of the answer */
    int32_t stop_token;        /* or TOKEN_NONE */
    size_t n_tokens, n_reasoning_tokens;

    uint64_t guide_state;
    enum guide_verdict verdict;
    bool ended;

    /* With parse_tool_calls. The last two are set at the end. */
    struct digest *identity;
    struct calls_watch watch;
    struct buffer text, calls;
};

static const struct tokenizer *tokenizer_of(const struct checked_request *checked)
{
    return checked->job->runtime->tokenizer;
}

/* A special token that is no part of a marker starts another turn. */
static struct thinking thinking_after(const struct checked_request *checked,
                                      const struct token_list *prompt)
{
    const struct markers *markers = &checked->markers;
    struct buffer turn = {0};

    if (!params_split_reasoning(&checked->params))
        return (struct thinking){THINKING_ANSWER};
    for (size_t i = 0; i < prompt->count; i++) {
        size_t start = turn.length;

        tokenizer_token_spelling(&turn, tokenizer_of(checked), prompt->ids[i]);
        if (tokenizer_is_special(tokenizer_of(checked), prompt->ids[i]) && !markers->has_channels &&
            !strstr(markers->open, buffer_string(&turn) + start) &&
            !strstr(markers->close, buffer_string(&turn) + start))
            buffer_clear(&turn);
    }

    struct thinking thinking = thinking_after_prompt(markers, &turn);

    buffer_free(&turn);
    return thinking;
}

/* A grammar reads tokens as they are in the middle of a text. After a prompt of BOS alone a
 * leading space would be lost, and after half a character a byte. */
static struct detokenizer *open_detokenizer(const struct checked_request *checked,
                                            const struct token_list *prompt)
{
    bool keep_special = checked->params.keep_special_tokens;

    if (!checked->constraint)
        return detokenizer_new(tokenizer_of(checked), prompt->ids, prompt->count, keep_special);

    int32_t letter = lexicon_find(checked->constraint->lexicon, "a", 1);

    return detokenizer_new(tokenizer_of(checked), &letter, 1, keep_special);
}

struct completion *completion_new(const struct checked_request *checked,
                                  const struct token_list *prompt, int64_t sample)
{
    struct completion *completion = xcalloc(1, sizeof *completion);

    completion->checked = checked;
    completion->detokenizer = open_detokenizer(checked, prompt);
    completion->split = (struct thinking_split){&checked->markers, thinking_after(checked, prompt)};
    completion->stop_token = TOKEN_NONE;
    completion->guide_state = guide_start(checked, completion->split.state);
    completion->verdict = guide_judge(checked, completion->guide_state);
    stop_init(&completion->finder, checked->params.stop);
    if (checked->params.parse_tool_calls) {
        completion->identity = digest_new(DIGEST_XXH3);
        digest_add_u64(completion->identity, (uint64_t)sample);
        for (size_t i = 0; i < prompt->count; i++)
            digest_add_u64(completion->identity, (uint64_t)prompt->ids[i]);
    }
    return completion;
}

void completion_free(struct completion *completion)
{
    if (!completion)
        return;
    detokenizer_free(completion->detokenizer);
    buffer_free(&completion->piece);
    thinking_split_release(&completion->split);
    veiled_free(&completion->answer);
    stop_release(&completion->finder);
    digest_free(completion->identity);
    buffer_free(&completion->text);
    buffer_free(&completion->calls);
    free(completion);
}

static bool trims(const struct completion *completion)
{
    return completion->checked->params.stop_policy == STOP_POLICY_TRIM;
}

/* Shows the finder the answer from FIRST on, and ends it at a match. */
static bool find_stop(struct completion *completion, size_t first)
{
    struct veiled_text *answer = &completion->answer;
    size_t end = first;

    for (; end < answer->bytes.length && !completion->finder.match; end++)
        stop_add(&completion->finder, &answer->bytes.data[end], 1, answer->hidden.data[end]);
    buffer_truncate(&answer->bytes, end);
    buffer_truncate(&answer->hidden, end);
    if (completion->checked->params.parse_tool_calls)
        calls_watch(&completion->watch, answer, &completion->checked->markers);
    return completion->finder.match != NULL;
}

/* Takes the piece, whose last N_HIDDEN bytes are a special token's. Returns whether that stops. */
static bool add_piece(struct completion *completion, size_t n_hidden)
{
    const char *piece = buffer_string(&completion->piece);
    size_t n_shown = completion->piece.length - n_hidden;
    size_t first = completion->answer.bytes.length;

    thinking_split_add(&completion->answer, &completion->split, piece, n_shown, false);
    thinking_split_add(&completion->answer, &completion->split, piece + n_shown, n_hidden, true);
    buffer_clear(&completion->piece);
    return find_stop(completion, first);
}

static bool add_token(struct completion *completion, int32_t id)
{
    const struct thinking_split *split = &completion->split;
    bool was_inside = split->state.phase == THINKING_INSIDE;

    /* A character that the thinking leaves unfinished must not come out after the marker. */
    if (was_inside && tokenizer_is_special(tokenizer_of(completion->checked), id))
        detokenizer_flush(&completion->piece, completion->detokenizer);

    bool stops =
        add_piece(completion, detokenizer_push(&completion->piece, completion->detokenizer, id));

    completion->n_tokens++;
    if (was_inside || split->state.phase == THINKING_INSIDE)
        completion->n_reasoning_tokens = completion->n_tokens;
    return stops;
}

bool completion_push(struct completion *completion, int32_t id)
{
    const struct checked_request *checked = completion->checked;

    if (checked_stops_at(checked, id))
        completion->stop_token = id;
    if (completion->stop_token != TOKEN_NONE && trims(completion))
        return false;
    if (add_token(completion, id) || completion->stop_token != TOKEN_NONE)
        return false;
    completion->guide_state = guide_advance(checked, completion->guide_state, id);
    completion->verdict = guide_judge(checked, completion->guide_state);
    return completion->verdict == GUIDE_GOES_ON;
}

uint64_t completion_guide_state(const struct completion *completion)
{
    return completion->guide_state;
}

enum guide_verdict completion_verdict(const struct completion *completion)
{
    return completion->verdict;
}

static size_t n_before_stop(const struct completion *completion)
{
    const struct stop_finder *finder = &completion->finder;

    if (trims(completion) && finder->match)
        return finder->match_start;
    return trims(completion) && !completion->ended ? stop_safe_length(finder) : finder->text.length;
}

/* The token that stopped the answer may also be the one that ends its call. */
static void extract_calls(struct completion *completion)
{
    const struct checked_request *checked = completion->checked;
    struct veiled_text *answer = &completion->answer;
    struct buffer *piece = &completion->piece;
    char seed[DIGEST_HEX_SIZE];

    if (trims(completion))
        tokenizer_token_spelling(piece, tokenizer_of(checked), completion->stop_token);
    veiled_append(answer, buffer_string(piece), piece->length, true);
    digest_add(completion->identity, answer->bytes.data, answer->bytes.length);
    digest_hex(seed, completion->identity);
    calls_extract(&completion->text, &completion->calls,
                  &(struct calls_input){answer, n_before_stop(completion), &checked->markers,
                                        json_get(checked->request->record, "tools"), seed});
}

void completion_end(struct completion *completion)
{
    detokenizer_flush(&completion->piece, completion->detokenizer);
    add_piece(completion, 0);

    size_t first = completion->answer.bytes.length;

    thinking_split_end(&completion->answer, &completion->split);
    find_stop(completion, first);
    completion->ended = true;
    if (completion->checked->params.parse_tool_calls)
        extract_calls(completion);
}

const char *completion_text(size_t *length, const struct completion *completion)
{
    if (completion->calls.data) {
        *length = completion->text.length;
        return buffer_string(&completion->text);
    }
    *length = n_before_stop(completion);
    if (completion->checked->params.parse_tool_calls)
        *length = size_min(*length, completion->watch.n_safe);
    return buffer_string(&completion->finder.text);
}

const char *completion_reasoning(size_t *length, const struct completion *completion)
{
    return thinking_split_text(length, &completion->split);
}

void completion_describe(struct completion_row *row, const struct completion *completion)
{
    const struct string *match = completion->finder.match;

    row->text = completion_text(&row->text_length, completion);
    row->with_reasoning = params_split_reasoning(&completion->checked->params);
    row->reasoning = completion_reasoning(&row->reasoning_length, completion);
    row->n_reasoning_tokens = completion->n_reasoning_tokens;
    row->tool_calls = completion->calls.data;
    row->finish = FINISH_LENGTH;
    if (completion->stop_token != TOKEN_NONE) {
        row->finish = FINISH_STOP_TOKEN;
        row->stop_token = completion->stop_token;
    } else if (match) {
        row->finish = FINISH_STOP_STRING;
        row->stop_string = match->text;
        row->stop_string_length = match->length;
    } else if (completion->verdict == GUIDE_COMPLETE) {
        row->finish = FINISH_COMPLETE;
    }
}
