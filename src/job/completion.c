#include "job/completion.h"

#include <stdlib.h>

struct completion {
    const struct checked_request *checked;
    struct detokenizer *detokenizer;
    struct buffer piece;
    struct stop_finder finder; /* holds the text */
    int32_t stop_token;        /* or TOKEN_NONE */
    uint64_t guide_state;
    enum guide_verdict verdict;
    bool ended;
};

struct completion *completion_new(const struct checked_request *checked,
                                  const struct token_list *prompt)
{
    struct completion *completion = xcalloc(1, sizeof *completion);

    completion->checked = checked;
    completion->detokenizer = detokenizer_new(checked->job->runtime->tokenizer, prompt->ids,
                                              prompt->count, checked->params.keep_special_tokens);
    completion->stop_token = TOKEN_NONE;
    completion->guide_state = guide_start(checked);
    completion->verdict = guide_judge(checked, completion->guide_state);
    stop_init(&completion->finder, checked->params.stop);
    return completion;
}

void completion_free(struct completion *completion)
{
    if (!completion)
        return;
    detokenizer_free(completion->detokenizer);
    buffer_free(&completion->piece);
    stop_release(&completion->finder);
    free(completion);
}

static bool trims(const struct completion *completion)
{
    return completion->checked->params.stop_policy == STOP_POLICY_TRIM;
}

/* Moves the piece, whose last N_HIDDEN bytes are a special token's, into the text. */
static bool add_piece(struct completion *completion, size_t n_hidden)
{
    const char *piece = buffer_string(&completion->piece);
    size_t n_shown = completion->piece.length - n_hidden;
    bool found = stop_add(&completion->finder, piece, n_shown, false) ||
                 stop_add(&completion->finder, piece + n_shown, n_hidden, true);

    buffer_clear(&completion->piece);
    return found;
}

bool completion_push(struct completion *completion, int32_t id)
{
    const struct id_list *stop_ids = &completion->checked->stop_ids;

    for (size_t i = 0; i < stop_ids->count; i++)
        if (stop_ids->ids[i] == id)
            completion->stop_token = id;
    if (completion->stop_token != TOKEN_NONE && trims(completion))
        return false;

    size_t n_hidden = detokenizer_push(&completion->piece, completion->detokenizer, id);

    if (add_piece(completion, n_hidden) || completion->stop_token != TOKEN_NONE)
        return false;
    completion->guide_state = guide_advance(completion->checked, completion->guide_state, id);
    completion->verdict = guide_judge(completion->checked, completion->guide_state);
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

void completion_end(struct completion *completion)
{
    detokenizer_flush(&completion->piece, completion->detokenizer);
    add_piece(completion, 0);
    completion->ended = true;
}

const char *completion_text(size_t *length, const struct completion *completion)
{
    const struct stop_finder *finder = &completion->finder;

    *length = finder->text.length;
    if (trims(completion) && finder->match)
        *length = finder->match_start;
    else if (trims(completion) && !completion->ended)
        *length = stop_safe_length(finder);
    return buffer_string(&finder->text);
}

void completion_describe(struct completion_row *row, const struct completion *completion)
{
    const struct string *match = completion->finder.match;

    row->text = completion_text(&row->text_length, completion);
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
