#include "runtime/drafts.h"

const char *const draft_kind_names[N_DRAFT_KINDS] = {
    [DRAFT_NGRAM] = "ngram",
    [DRAFT_STREAM] = "stream",
    [DRAFT_MODEL] = "model",
    [DRAFT_MTP] = "mtp",
};

int draft_streams_open(struct draft_streams *streams, const struct draft_source *sources,
                       int n_sources, struct error *err)
{
    for (int i = 0; i < n_sources; i++) {
        if (sources[i].kind != DRAFT_STREAM)
            continue;
        if (answers_open(&streams->files[streams->count], sources[i].path, err) < 0)
            return -1;
        streams->count++;
    }
    return 0;
}

void draft_streams_close(struct draft_streams *streams)
{
    while (streams->count > 0)
        answers_close(streams->files[--streams->count]);
}

/* The ids of another tokenizer mean nothing here, but their text does. */
static void read_answer(struct token_list *out, const struct answers_file *file,
                        const struct json *row, const struct tokenizer *tokenizer)
{
    const struct json *text = json_get(row, "text");
    int64_t id;

    if (!answers_have_other_ids(file, tokenizer_digest(tokenizer))) {
        json_for_each (item, json_get(row, "token_ids"))
            if (json_to_int64(&id, item) && id >= 0 && id <= INT32_MAX)
                token_list_push(out, (int32_t)id);
    } else if (text) {
        tokenizer_encode(out, tokenizer, text->text, text->length, TOKENIZER_BARE, NULL);
    }
}

void draft_streams_find(struct token_list *out, const struct draft_streams *streams,
                        const struct row_head *head, const struct tokenizer *tokenizer, int n_vocab)
{
    for (int i = 0; i < streams->count; i++) {
        struct json *row = answers_find(streams->files[i], head);
        struct token_list answer = {0};

        read_answer(&answer, streams->files[i], row, tokenizer);
        for (size_t j = 0; j < answer.count; j++)
            if (answer.ids[j] < n_vocab)
                token_list_push(out, answer.ids[j]);
        if (row)
            token_list_push(out, ENGINE_ANSWER_END);
        token_list_free(&answer);
        json_free(row);
    }
}
