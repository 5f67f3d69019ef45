#include "serve/choice.h"

#include "format/json_writer.h"
#include "job/completion.h"

static void add_text(struct buffer *out, size_t *n_added, const char *text, size_t length)
{
    if (length <= *n_added)
        return;
    buffer_append(out, text + *n_added, length - *n_added);
    *n_added = length;
}

static void add_tokens(struct choice *choice, const struct sample *sample)
{
    struct piece *news = &choice->news;
    size_t n_top = (size_t)sample->checked->job->n_top;
    size_t first = choice->n_tokens, count = sample->n_tokens - first;

    if (count == 0)
        return;
    buffer_append(&news->ids, sample->tokens + first, count * sizeof(int32_t));
    buffer_append(&news->logprobs, sample->logprobs + first, count * sizeof(float));
    buffer_append(&news->top_ids, sample->top_ids + first * n_top, count * n_top * sizeof(int32_t));
    buffer_append(&news->top_logprobs, sample->top_logprobs + first * n_top,
                  count * n_top * sizeof(float));
    choice->n_tokens = sample->n_tokens;
}

static void add_ending(struct piece *news, const struct completion *completion)
{
    struct completion_row row = {0};

    completion_describe(&row, completion);
    news->finish = row.finish;
    news->tool_calls = row.tool_calls ? xstrdup(row.tool_calls) : NULL;
    news->n_reasoning_tokens = row.n_reasoning_tokens;
    if (row.finish == FINISH_STOP_STRING)
        json_write_string_n(&news->stop, row.stop_string, row.stop_string_length);
    if (row.finish == FINISH_STOP_TOKEN)
        json_write_int(&news->stop, row.stop_token);
}

bool choice_update(struct choice *choice, const struct sample *sample)
{
    struct piece *news = &choice->news;
    size_t length;

    if (sample->n_tokens == choice->n_tokens && !sample_is_done(sample))
        return false;

    const char *text = sample_text(&length, sample);

    add_text(&news->text, &choice->text_length, text, length);
    text = sample_reasoning(&length, sample);
    add_text(&news->reasoning, &choice->reasoning_length, text, text ? length : 0);
    add_tokens(choice, sample);
    news->is_last = sample_is_done(sample);
    if (news->is_last && sample->completion)
        add_ending(news, sample->completion);
    return true;
}

struct row_tokens piece_tokens(const struct piece *piece, size_t n_top)
{
    return (struct row_tokens){
        .count = piece->ids.length / sizeof(int32_t),
        .ids = (const void *)piece->ids.data,
        .logprobs = (const void *)piece->logprobs.data,
        .n_top = n_top,
        .top_ids = (const void *)piece->top_ids.data,
        .top_logprobs = (const void *)piece->top_logprobs.data,
    };
}

void piece_free(struct piece *piece)
{
    buffer_free(&piece->text);
    buffer_free(&piece->reasoning);
    buffer_free(&piece->ids);
    buffer_free(&piece->logprobs);
    buffer_free(&piece->top_ids);
    buffer_free(&piece->top_logprobs);
    buffer_free(&piece->stop);
    free(piece->tool_calls);
    *piece = (struct piece){0};
}
