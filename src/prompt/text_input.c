#include "prompt/text_input.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "prompt/prompts.h"

enum {
    LONGEST_SIGNATURE = 10,
    DOS_END_OF_FILE = 0x1a,
};

/* The first that matches counts. */
static const struct {
    const char *bytes;
    size_t size;
    const char *encoding;
} marks[] = {
    {"\xef\xbb\xbf", 3, NULL},   {"\xff\xfe\0\0", 4, "UTF-32LE"}, {"\0\0\xfe\xff", 4, "UTF-32BE"},
    {"\xff\xfe", 2, "UTF-16LE"}, {"\xfe\xff", 2, "UTF-16BE"},
};

static void read_more(struct buffer *out, struct text_input *in)
{
    in->ended = !bytes_read(out, &in->bytes);
}

/* A writer may pause after its first record, so the head cannot have a fixed size. */
static bool head_is_enough(const struct buffer *raw, size_t wanted)
{
    const char *bytes = buffer_string(raw);
    size_t size = raw->length;

    if (size >= wanted)
        return true;
    if (!memchr(bytes, '\n', size) && !memchr(bytes, '{', size) && !memchr(bytes, '[', size))
        return false;
    return size >= LONGEST_SIGNATURE ||
           (size >= 2 && strlen(bytes) == size && utf8_is_valid(bytes, size));
}

static const char *choose_encoding(const struct text_input *in, const char *named)
{
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (in->head_length >= marks[i].size && !memcmp(in->head, marks[i].bytes, marks[i].size))
            return marks[i].encoding;
    return named;
}

/* An empty name would be the locale's, and a suffix such as //IGNORE would drop text. */
bool text_knows_encoding(const char *encoding)
{
    iconv_t decoder = iconv_open("UTF-8", encoding);

    if ((intptr_t)decoder == -1)
        return false;
    iconv_close(decoder);
    return *encoding && !strchr(encoding, '/');
}

/* Four zero bytes are four, two or one NUL. */
static size_t measure_unit(iconv_t decoder)
{
    char zeros[4] = {0}, nuls[4];
    char *source = zeros, *target = nuls;
    size_t n_left = sizeof zeros, room = sizeof nuls;

    iconv(decoder, &source, &n_left, &target, &room);
    iconv(decoder, NULL, NULL, NULL, NULL);
    return target > nuls ? sizeof zeros / (size_t)(target - nuls) : 1;
}

/* Appends to `text` what iconv makes of *SOURCE or, for NULL, holds back; returns its errno. */
static int convert(struct text_input *in, char **source, size_t *n_left)
{
    size_t room = 2 * (*n_left + UTF8_MAX_BYTES * UTF8_MAX_BYTES);
    char *start = buffer_reserve(&in->text, room);
    char *target = start;
    int fault = iconv(in->decoder, source, n_left, &target, &room) == (size_t)-1 ? errno : 0;

    buffer_commit(&in->text, target - start);
    return fault;
}

/* Moves the whole characters of `raw` to `text`.  A bad unit becomes a bad byte. */
static void decode(struct text_input *in)
{
    char *source = in->raw.data;
    size_t n_left = in->raw.length;

    while (n_left > 0) {
        int fault = convert(in, &source, &n_left);

        if (fault == EINVAL && !in->ended)
            break;
        if (fault == 0 || fault == E2BIG)
            continue;

        size_t n_bad = size_min(in->unit_bytes, n_left);

        buffer_append_byte(&in->text, '\xff');
        source += n_bad;
        n_left -= n_bad;
    }
    if (in->ended)
        convert(in, NULL, &n_left);
    buffer_drop_front(&in->raw, in->raw.length - n_left);
}

/* A CR ends its line at once, so that nothing waits to see whether an LF follows. */
static void unify_line_ends(struct text_input *in, size_t from)
{
    char *text = in->text.data;
    size_t end = from;

    if (!in->after_cr && !memchr(text + from, '\r', in->text.length - from))
        return;
    for (size_t i = from; i < in->text.length; i++) {
        char byte = text[i];

        if (byte == '\r')
            text[end++] = '\n';
        else if (byte != '\n' || !in->after_cr)
            text[end++] = byte;
        in->after_cr = byte == '\r';
    }
    buffer_truncate(&in->text, end);
}

int text_open(struct text_input *in, int fd, int cancel_fd, const char *encoding, struct error *err)
{
    *in = (struct text_input){.line = 1, .column = 1};
    buffer_reserve(&in->text, 0);
    bytes_open(&in->bytes, fd, cancel_fd);
    while (!in->ended && !head_is_enough(&in->raw, sizeof in->head))
        read_more(&in->raw, in);
    in->head_length = size_min(in->raw.length, sizeof in->head);
    memcpy(in->head, buffer_string(&in->raw), in->head_length);
    encoding = choose_encoding(in, encoding);
    if (encoding) {
        in->decoder = iconv_open("UTF-8", encoding);
        if ((intptr_t)in->decoder == -1)
            return error_set(err, STATUS_DATA, "this system cannot read %s; save it as UTF-8",
                             encoding);
        in->encoding = encoding;
        in->unit_bytes = measure_unit(in->decoder);
        decode(in);
    } else {
        buffer_append(&in->text, buffer_string(&in->raw), in->raw.length);
        buffer_free(&in->raw);
    }
    unify_line_ends(in, 0);
    in->n_decoded = in->text.length;
    return 0;
}

void text_close(struct text_input *in)
{
    if (in->encoding)
        iconv_close(in->decoder);
    bytes_close(&in->bytes);
    buffer_free(&in->raw);
    buffer_free(&in->text);
    *in = (struct text_input){0};
}

bool text_fill(struct text_input *in)
{
    /* Moving no more than was consumed keeps the time linear. */
    if (in->at >= text_length(in)) {
        buffer_drop_front(&in->text, in->at);
        in->at = 0;
    }

    size_t before = in->text.length;

    while (!in->ended && in->text.length == before) {
        if (in->encoding) {
            read_more(&in->raw, in);
            decode(in);
        } else {
            read_more(&in->text, in);
        }
        unify_line_ends(in, before);
    }
    in->n_decoded += in->text.length - before;
    return in->text.length > before;
}

double text_position(const struct text_input *in)
{
    if (in->n_decoded == 0)
        return 0;
    return (double)bytes_position(&in->bytes) *
           (1 - (double)text_length(in) / (double)in->n_decoded);
}

int text_peek(struct text_input *in, size_t offset)
{
    while (offset >= text_length(in))
        if (!text_fill(in))
            return TEXT_END;
    return (unsigned char)text_data(in)[offset];
}

bool text_has_bom_at(struct text_input *in, size_t offset)
{
    return text_peek(in, offset) == 0xef && text_peek(in, offset + 1) == 0xbb &&
           text_peek(in, offset + 2) == 0xbf;
}

size_t text_span(struct text_input *in, size_t offset, const char *set, size_t limit)
{
    for (; offset < limit; offset++) {
        int byte = text_peek(in, offset);

        if (byte <= 0 || !strchr(set, byte))
            break;
    }
    return offset;
}

size_t text_line_length(struct text_input *in, size_t limit)
{
    size_t seen = 0;

    do {
        const char *newline = memchr(text_data(in) + seen, '\n', text_length(in) - seen);

        if (newline)
            return newline - text_data(in);
        seen = text_length(in);
    } while (seen <= limit && text_fill(in));
    return seen;
}

/* Files that were joined with cat have a mark at the start of each part. */
static void skip_marks(struct text_input *in)
{
    uint64_t column = in->column;

    while (text_has_bom_at(in, 0))
        text_consume(in, TEXT_BOM_BYTES);
    in->column = column;
}

bool text_ends_line(struct text_input *in, size_t offset)
{
    int byte = text_peek(in, offset);

    return byte == '\n' || byte == TEXT_END ||
           (byte == DOS_END_OF_FILE && text_peek(in, offset + 1) == TEXT_END);
}

bool text_skip_blank_lines(struct text_input *in)
{
    for (skip_marks(in); text_peek(in, 0) != TEXT_END; skip_marks(in)) {
        if (!text_ends_line(in, text_span(in, 0, " \t\f\v", PROMPT_MAX_BYTES)))
            return true;
        text_skip_line(in);
    }
    return false;
}

void text_consume(struct text_input *in, size_t size)
{
    const char *rest = text_data(in);
    const char *end = rest + size;

    for (const char *newline; (newline = memchr(rest, '\n', end - rest)); rest = newline + 1) {
        in->line++;
        in->column = 1;
    }
    in->column += utf8_count(rest, end - rest);
    in->at += size;
}

void text_skip_line(struct text_input *in)
{
    do {
        const char *newline = memchr(text_data(in), '\n', text_length(in));

        if (newline) {
            in->at = newline + 1 - in->text.data;
            break;
        }
        in->at = in->text.length;
    } while (text_fill(in));
    in->line++;
    in->column = 1;
}
