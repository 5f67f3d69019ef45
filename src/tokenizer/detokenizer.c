#include "base/utf8.h"
#include "tokenizer/pipeline.h"

struct detokenizer {
    const struct vocabulary *vocabulary;
    const struct decoder *decoder;
    bool keep_special;

    bool has_begun;   /* a token that is not hidden has come */
    uint64_t n_strip; /* characters that may still go from the start */

    struct buffer waiting; /* bytes that are not written yet */
    size_t n_inherited;    /* of these, how many are the context's */
    struct buffer scratch[2];
};

static void write_character(struct buffer *out, struct detokenizer *stream, const char *text,
                            size_t size)
{
    if (stream->n_strip > 0 &&
        span_starts_with((struct span){text, size}, stream->decoder->strip)) {
        stream->n_strip--;
        return;
    }
    stream->n_strip = 0;
    buffer_append(out, text, size);
}

/* For SIZE bad bytes, from AT in those that wait: one U+FFFD, or one each under byte fallback.
 * Those of the context are no part of the output. */
static void write_bad_bytes(struct buffer *out, struct detokenizer *stream, size_t at, size_t size)
{
    size_t first = size_max(at, stream->n_inherited);
    size_t count = at + size > first ? at + size - first : 0;

    if (stream->decoder->bytes != DECODER_BYTE_FALLBACK)
        count = size_min(count, 1);
    stream->n_strip = 0;
    while (count-- > 0)
        utf8_append(out, UTF8_REPLACEMENT);
}

/* Writes what waits, but for an unfinished character if MORE may come. */
static void drain(struct buffer *out, struct detokenizer *stream, bool more)
{
    struct buffer *waiting = &stream->waiting;
    size_t at = 0;

    while (at < waiting->length) {
        int32_t code;
        size_t size = utf8_decode(&code, waiting->data + at, waiting->length - at);

        if (code == UTF8_TRUNCATED && more)
            break;
        if (code < 0)
            write_bad_bytes(out, stream, at, size);
        else
            write_character(out, stream, waiting->data + at, size);
        at += size;
    }
    buffer_drop_front(waiting, at);
    stream->n_inherited -= size_min(at, stream->n_inherited);
}

/* Sets *BYTES to those of a token that is shown.  Returns whether it is a <0x..> token. */
static bool read_token(struct span *bytes, struct detokenizer *stream, const struct token *token)
{
    bool is_first = !stream->has_begun;

    if (!is_first && stream->decoder->adds_spaces)
        buffer_append_byte(&stream->waiting, ' ');
    stream->has_begun = true;
    *bytes = (struct span){token->text, token->length};
    return decoder_read(bytes, stream->scratch, stream->decoder, is_first);
}

void tokenizer_token_spelling(struct buffer *out, const struct tokenizer *tokenizer, int32_t id)
{
    const struct token *token = vocabulary_token(&tokenizer->vocabulary, id);
    struct buffer scratch[2] = {0};

    if (!token)
        return;

    struct span bytes = {token->text, token->length};

    if (tokenizer->decoder.adds_spaces && !token->is_special)
        buffer_append_byte(out, ' ');
    decoder_read(&bytes, scratch, &tokenizer->decoder, false);
    buffer_append(out, bytes.text, bytes.length);
    buffer_free(&scratch[0]);
    buffer_free(&scratch[1]);
}

void tokenizer_token_bytes(struct buffer *out, const struct tokenizer *tokenizer, int32_t id)
{
    if (!tokenizer_is_special(tokenizer, id))
        tokenizer_token_spelling(out, tokenizer, id);
}

static bool is_hidden(const struct detokenizer *stream, const struct token *token)
{
    return token->is_special && !stream->keep_special;
}

size_t detokenizer_push(struct buffer *out, struct detokenizer *stream, int32_t id)
{
    const struct token *token = vocabulary_token(stream->vocabulary, id);
    struct span bytes;

    if (!token)
        return 0;

    /* The text around a hidden token is decoded as if it were not there. */
    if (is_hidden(stream, token)) {
        size_t before = out->length;

        bytes = (struct span){token->text, token->length};
        decoder_read(&bytes, stream->scratch, stream->decoder, false);
        utf8_repair(out, bytes.text, bytes.length);
        return out->length - before;
    }
    bool is_byte = read_token(&bytes, stream, token);

    buffer_append(&stream->waiting, bytes.text, bytes.length);
    drain(out, stream, is_byte || stream->decoder->bytes == DECODER_BYTE_LEVEL);
    return 0;
}

void detokenizer_flush(struct buffer *out, struct detokenizer *stream)
{
    drain(out, stream, false);
}

/* Under byte fallback, what waits is a whole run of <0x..> tokens. */
static void end_run(struct buffer *out, struct detokenizer *stream)
{
    struct buffer *run = &stream->waiting;

    if (stream->decoder->bytes != DECODER_BYTE_FALLBACK || run->length == 0 ||
        utf8_is_valid(run->data, run->length))
        return;
    write_bad_bytes(out, stream, 0, run->length);
    buffer_clear(run);
    stream->n_inherited = 0;
}

void detokenizer_finish(struct buffer *out, struct detokenizer *stream, const int32_t *ids,
                        size_t n_ids)
{
    for (size_t i = 0; i < n_ids; i++) {
        const struct token *token = vocabulary_token(stream->vocabulary, ids[i]);
        struct span bytes;

        if (!token || is_hidden(stream, token))
            continue;

        bool is_byte = read_token(&bytes, stream, token);

        if (!is_byte)
            end_run(out, stream);
        buffer_append(&stream->waiting, bytes.text, bytes.length);
        if (!is_byte)
            drain(out, stream, true);
    }
    end_run(out, stream);
    detokenizer_flush(out, stream);
}

struct detokenizer *detokenizer_new(const struct tokenizer *tokenizer, const int32_t *context,
                                    size_t n_context, bool keep_special)
{
    struct detokenizer *stream = xcalloc(1, sizeof *stream);
    struct buffer dropped = {0};

    stream->vocabulary = &tokenizer->vocabulary;
    stream->decoder = &tokenizer->decoder;
    stream->keep_special = keep_special;
    stream->n_strip = tokenizer->decoder.n_strip;
    for (size_t i = 0; i < n_context; i++) {
        detokenizer_push(&dropped, stream, context[i]);
        buffer_clear(&dropped);
    }
    stream->n_inherited = stream->waiting.length;
    buffer_free(&dropped);
    return stream;
}

void detokenizer_free(struct detokenizer *stream)
{
    if (!stream)
        return;
    buffer_free(&stream->waiting);
    buffer_free(&stream->scratch[0]);
    buffer_free(&stream->scratch[1]);
    free(stream);
}
