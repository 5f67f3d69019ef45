#include "prompt/text_input.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/pipe.h"
#include "base/utf8.h"

enum {
    READ_BYTES = 1 << 16,
    LONGEST_SIGNATURE = 10,
};

static void read_more(struct buffer *out, struct text_input *in)
{
    ssize_t size = -1;

    if (pipe_wait(in->fd, in->cancel_fd) == 0)
        size = pipe_read(buffer_reserve(out, READ_BYTES), in->fd, READ_BYTES);
    if (size > 0) {
        in->n_read += size;
        buffer_commit(out, size);
        return;
    }
    in->ended = true;
    in->read_errno = size < 0 ? errno : 0;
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

static bool head_starts(const struct text_input *in, const char *bytes, size_t size)
{
    return in->head_length >= size && memcmp(in->head, bytes, size) == 0;
}

/* Whether the head is UTF-16 without a mark, whose high bytes come at HIGH and every second
 * place on: it starts with two Latin characters or a JSON string, or has a wide newline. */
static bool is_unmarked_utf16(const struct text_input *in, size_t high)
{
    const char *head = in->head;
    size_t low = 1 - high;

    if (in->head_length < 4 || memmem(head, in->head_length, "\0\0\0", 3))
        return false;
    if (head[low] && !head[high] && (head[low] == '"' || (head[2 + low] && !head[2 + high])))
        return true;

    const char *newline = memchr(head, '\n', in->head_length & ~(size_t)1);

    if (!newline)
        return false;

    size_t at = newline - head;

    return at % 2 == low && head[at - low + high] == '\0';
}

/* NULL for UTF-8. */
static const char *detect_encoding(size_t *unit_bytes, const struct text_input *in)
{
    *unit_bytes = 4;
    if (head_starts(in, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (head_starts(in, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    *unit_bytes = 2;
    if (head_starts(in, "\xff\xfe", 2))
        return "UTF-16LE";
    if (head_starts(in, "\xfe\xff", 2))
        return "UTF-16BE";
    if (is_unmarked_utf16(in, 1))
        return "UTF-16LE";
    if (is_unmarked_utf16(in, 0))
        return "UTF-16BE";
    *unit_bytes = 1;
    return NULL;
}

/* Moves the whole characters of `raw` to `text`.  A bad unit becomes a bad byte. */
static void decode(struct text_input *in)
{
    char *source = in->raw.data;
    size_t n_left = in->raw.length;

    while (n_left > 0) {
        size_t room = 2 * n_left;
        char *start = buffer_reserve(&in->text, room);
        char *target = start;
        int fault = iconv(in->decoder, &source, &n_left, &target, &room) == (size_t)-1 ? errno : 0;

        buffer_commit(&in->text, target - start);
        if (fault == 0 || (fault == EINVAL && !in->ended))
            break;

        size_t n_bad = size_min(in->unit_bytes, n_left);

        buffer_append_byte(&in->text, '\xff');
        source += n_bad;
        n_left -= n_bad;
    }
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

int text_open(struct text_input *in, int fd, int cancel_fd, struct error *err)
{
    *in = (struct text_input){
        .line = 1, .column = 1, .fd = fd, .cancel_fd = cancel_fd, .unit_bytes = 1};
    buffer_reserve(&in->text, READ_BYTES);
    while (!in->ended && !head_is_enough(&in->raw, sizeof in->head))
        read_more(&in->raw, in);
    in->head_length = size_min(in->raw.length, sizeof in->head);
    memcpy(in->head, buffer_string(&in->raw), in->head_length);

    size_t unit_bytes;
    const char *encoding = detect_encoding(&unit_bytes, in);

    if (encoding) {
        in->decoder = iconv_open("UTF-8", encoding);
        if ((intptr_t)in->decoder == -1)
            return error_set(err, STATUS_DATA, "this system cannot read %s; save it as UTF-8",
                             encoding);
        in->unit_bytes = unit_bytes;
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
    if (in->unit_bytes > 1)
        iconv_close(in->decoder);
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
        if (in->unit_bytes > 1) {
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
    return (double)in->n_read * (1 - (double)text_length(in) / (double)in->n_decoded);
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
