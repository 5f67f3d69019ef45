#include "cmd/live_text.h"

#include <stdio.h>

#include "base/utf8.h"

static void show(struct live_text *live, const char *text, size_t length)
{
    struct buffer safe = {0};

    if (length <= live->n_shown)
        return;
    utf8_escape(&safe, text + live->n_shown, length - live->n_shown, true);
    fputs(buffer_string(&safe), stderr);
    buffer_free(&safe);
    live->n_shown = length;
}

void live_text_grow(struct live_text *live, const struct sample *due)
{
    size_t length;
    const char *text = sample_text(&length, due);

    show(live, text, length);
}

void live_text_finish(void *context, const struct row *row)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    struct live_text *live = context;
    struct json *parsed = NULL;

    if (row->type == ROW_COMPLETION)
        json_parse(&parsed, NULL, row->line.text, row->line.length, &options, NULL);

    const struct json *text = json_get(parsed, "text");

    if (text)
        show(live, text->text, text->length);
    if (text || live->n_shown > 0)
        fputc('\n', stderr);
    live->n_shown = 0;
    json_free(parsed);
}
