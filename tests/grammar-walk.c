/* Usage: grammar-walk <CASES
 *
 * For the tests that hold the grammars against outside validators. Each line of CASES has a
 * `schema` or a `pattern`, and `texts`. Each line of the output has an `error`, or `fits`, for each
 * text, and `written`: texts of a writer that picks its bytes at random from the grammar's masks.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format/json_writer.h"
#include "grammar/grammar.h"

enum {
    N_WALKS = 12,
    MAX_LENGTH = 4000,
    N_BYTES = 256
};

static void append_byte(struct buffer *out, const void *context, int32_t id)
{
    (void)context;
    buffer_append_byte(out, (char)id);
}

/* The longer the text, the more it likes what ends a value. Returns -1 to end. */
static int pick(const uint32_t *mask, bool may_end, size_t length, unsigned *seed)
{
    int best = -1, best_draw = may_end ? rand_r(seed) % 1100 + (int)length : -1;

    for (int byte = 0; mask && byte < N_BYTES; byte++) {
        int draw = rand_r(seed) % 1000 + (byte && strchr("\"]},", byte) ? (int)length : 0);

        if (mask[byte / 32] >> byte % 32 & 1 && draw > best_draw) {
            best = byte;
            best_draw = draw;
        }
    }
    return best;
}

static void walk(struct buffer *out, struct grammar *grammar, const struct lexicon *bytes,
                 unsigned *seed)
{
    struct buffer text = {0};
    uint32_t state = GRAMMAR_START;
    int byte;

    while (text.length < MAX_LENGTH &&
           (byte = pick(grammar_mask(grammar, state, bytes), grammar_accepts(grammar, state),
                        text.length, seed)) >= 0) {
        buffer_append_byte(&text, (char)byte);
        state = grammar_read(grammar, state, &(char){(char)byte}, 1);
    }
    /* A dead end is written too, for the validator to turn down. */
    if (text.length < MAX_LENGTH)
        json_write_string_n(out, buffer_string(&text), text.length);
    buffer_free(&text);
}

static void answer(struct buffer *out, const struct json *question, const struct lexicon *bytes,
                   unsigned *seed)
{
    const struct json *pattern = json_get(question, "pattern");
    struct grammar *grammar;
    struct error err;

    if ((pattern ? grammar_from_pattern(&grammar, pattern->text, pattern->length, &err)
                 : grammar_from_schema(&grammar, json_get(question, "schema"), &err)) < 0) {
        json_member_string(out, "error", err.message);
        return;
    }
    json_member_array(out, "fits");
    json_for_each (text, json_get(question, "texts"))
        json_write_bool(out, grammar_accepts(grammar, grammar_read(grammar, GRAMMAR_START,
                                                                   text->text, text->length)));
    json_end_array(out);
    json_member_array(out, "written");
    for (int i = 0; i < N_WALKS; i++)
        walk(out, grammar, bytes, seed);
    json_end_array(out);
    grammar_free(grammar);
}

int main(void)
{
    struct lexicon *bytes = lexicon_new(N_BYTES, append_byte, NULL);
    struct buffer out = {0};
    struct json *question;
    char *line = NULL;
    size_t capacity = 0;
    unsigned seed = 1;

    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0 &&
                         json_parse(&question, NULL, line, (size_t)length, NULL, NULL) == 0;) {
        buffer_clear(&out);
        json_begin_object(&out);
        answer(&out, question, bytes, &seed);
        json_end_object(&out);
        puts(out.data);
        json_free(question);
    }
    free(line);
    buffer_free(&out);
    lexicon_free(bytes);
    return !feof(stdin);
}
