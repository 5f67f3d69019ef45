/* A window on a text file, in UTF-8 with \n line ends however the file was saved.
 *
 * Offsets count from the first unread byte.  A failed read looks like the end of the text and
 * sets `read_errno`.  Bytes that are no character stay invalid, for the caller to report. */
#ifndef ALIGN_PROMPT_TEXT_INPUT_H
#define ALIGN_PROMPT_TEXT_INPUT_H

#include <iconv.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    TEXT_END = -1,
};

struct text_input {
    uint64_t line, column; /* of the first unread byte, from 1 */
    int read_errno;
    char head[512]; /* the file's first bytes as they came, to tell its kind by */
    size_t head_length;

    int fd, cancel_fd;
    uint64_t n_read, n_decoded; /* bytes of the file, and of the text that they made */
    bool ended;
    bool after_cr;
    size_t unit_bytes; /* of the encoding; the next two serve those above 1 */
    iconv_t decoder;
    struct buffer raw;  /* read and not yet decoded */
    struct buffer text; /* unread from text.data[at] on */
    size_t at;
};

/* Reads enough of FD, which stays the caller's, to tell the encoding.  Reading fails with
 * ECANCELED once CANCEL_FD, unless it is -1, is readable. */
int text_open(struct text_input *in, int fd, int cancel_fd, struct error *err);
void text_close(struct text_input *in);

/* The unread text that is at hand.  Any call that may read moves it. */
static inline const char *text_data(const struct text_input *in)
{
    return in->text.data + in->at;
}

static inline size_t text_length(const struct text_input *in)
{
    return in->text.length - in->at;
}

/* About how many of the file's bytes have been consumed. */
double text_position(const struct text_input *in);

/* Waits for more text; false at the end. */
bool text_fill(struct text_input *in);

/* The byte at OFFSET, or TEXT_END. */
int text_peek(struct text_input *in, size_t offset);

bool text_has_bom_at(struct text_input *in, size_t offset);

/* The offset of the first byte from OFFSET on that is not in SET; at most LIMIT. */
size_t text_span(struct text_input *in, size_t offset, const char *set, size_t limit);

/* The length of the rest of the line without its newline, or something above LIMIT. */
size_t text_line_length(struct text_input *in, size_t limit);

/* Passes over SIZE bytes that are at hand. */
void text_consume(struct text_input *in, size_t size);

/* Passes over the rest of the line, however long, and its newline. */
void text_skip_line(struct text_input *in);

#endif
