/* A window on a text file, in UTF-8 with \n line ends however the file was saved.
 *
 * Offsets count from the first unread byte.  A failed read looks like the end of the text and
 * sets `bytes.fault`.  Bytes that are no character stay invalid, for the caller to report. */
#ifndef ALIGN_PROMPT_TEXT_INPUT_H
#define ALIGN_PROMPT_TEXT_INPUT_H

#include <iconv.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "prompt/byte_input.h"

enum {
    TEXT_END = -1,
    TEXT_BOM_BYTES = 3,
};

struct text_input {
    uint64_t line, column; /* of the first unread byte, from 1 */
    struct byte_input bytes;
    char head[512]; /* the first bytes before decoding, to tell the kind of file by */
    size_t head_length;
    const char *encoding; /* NULL for UTF-8 */

    uint64_t n_decoded; /* bytes of text so far */
    bool ended;
    bool after_cr;
    iconv_t decoder;    /* these three only with an `encoding` */
    size_t unit_bytes;  /* of its shortest character */
    struct buffer raw;  /* read and not yet decoded */
    struct buffer text; /* unread from text.data[at] on */
    size_t at;
};

/* Whether iconv knows ENCODING. */
bool text_knows_encoding(const char *encoding);

/* Reads the head of FD, which stays the caller's.  A byte order mark names the encoding; else
 * ENCODING does, where NULL is UTF-8.  CANCEL_FD may be -1.  Close IN after a failure too. */
int text_open(struct text_input *in, int fd, int cancel_fd, const char *encoding,
              struct error *err);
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

/* Whether the line ends at OFFSET. */
bool text_ends_line(struct text_input *in, size_t offset);

/* Stops at the start of a line that holds something; false at the end. */
bool text_skip_blank_lines(struct text_input *in);

/* Passes over SIZE bytes that are at hand. */
void text_consume(struct text_input *in, size_t size);

/* Passes over the rest of the line, however long, and its newline. */
void text_skip_line(struct text_input *in);

#endif
