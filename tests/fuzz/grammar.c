/* Any text as a pattern, and as a schema if it is JSON. What compiles has no dead end, writes
 * UTF-8, and as a schema writes JSON. */
#include "grammar/grammar.h"

#include "base/utf8.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_LENGTH = 200
};

static void append_byte(struct buffer *out, const void *context, int32_t id)
{
    (void)context;
    buffer_append_byte(out, (char)id);
}

/* Returns whether it came to an end. Frees GRAMMAR. */
static bool write_text(struct buffer *text, struct grammar *grammar, unsigned seed)
{
    static struct lexicon *bytes;
    uint32_t state = GRAMMAR_START;

    bytes = bytes ? bytes : lexicon_new(256, append_byte, NULL);
    while (text->length < MAX_LENGTH && grammar_continues(grammar, state)) {
        const uint32_t *mask = grammar_mask(grammar, state, bytes);
        int byte = rand_r(&seed) % 256;

        assert(mask);
        while (!(mask[byte / 32] >> byte % 32 & 1))
            byte = (byte + 1) % 256;
        buffer_append_byte(text, (char)byte);
        state = grammar_read(grammar, state, text->data + text->length - 1, 1);
    }

    bool ended = grammar_accepts(grammar, state);

    assert(ended || text->length == MAX_LENGTH);
    assert(!ended || utf8_is_valid(buffer_string(text), text->length));
    grammar_free(grammar);
    return ended;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = {0};
    struct grammar *grammar;
    struct json *schema;
    struct error err;
    size_t end;

    if (json_parse(&schema, NULL, (const char *)data, size, NULL, NULL) < 0) {
        if (grammar_from_pattern(&grammar, (const char *)data, size, &err) == 0)
            write_text(&text, grammar, (unsigned)size);
    } else if (grammar_from_schema(&grammar, schema, &err) == 0 &&
               write_text(&text, grammar, (unsigned)size)) {
        assert(json_scan(&end, NULL, text.data, text.length, NULL, NULL) == 0 &&
               end == text.length);
    }
    json_free(schema);
    buffer_free(&text);
    return 0;
}
