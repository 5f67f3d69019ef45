/* The records of one prompt file.  Internal to prompts.c.
 *
 * A file's bytes are unpacked (byte_input), decoded (text_input) and then cut into records: lines
 * of text in prompt_file.c, JSON in json_records.c, and CSV or TSV in table.c. */
#ifndef ALIGN_PROMPT_PROMPT_FILE_H
#define ALIGN_PROMPT_PROMPT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "prompt/prompts.h"
#include "prompt/text_input.h"

/* A record and the memory behind it.  Start one as `= {0}`. */
struct prompt_slot {
    uint64_t line;
    struct json *value; /* NULL in a bad record */
    struct buffer input;
    const char *code; /* NULL in a good one */
    struct error fault;
};

struct prompt_file {
    const char *name;
    const struct prompt_input *input;
    struct text_input text;
    enum prompt_format format;
    bool is_guessed; /* neither the user nor the file's name gave the format */

    struct table *table; /* in CSV and TSV */

    /* In JSON. */
    bool is_array;
    bool has_records;  /* some value could be read */
    bool is_at_damage; /* the last record was malformed, and is still to be passed over */
    uint64_t indent;   /* the column at which the current line's first value starts */
};

/* FD stays the caller's, and INPUT must outlive FILE.  PATH is NULL for standard input.  Close
 * FILE after a failure too. */
int prompt_file_open(struct prompt_file *file, int fd, const char *path,
                     const struct prompt_input *input, struct error *err);

/* Fills an empty slot and returns 1, or returns 0 at the end. */
int prompt_file_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err);

void prompt_file_close(struct prompt_file *file);

/* The two above, for each syntax. */
void json_records_start(struct prompt_file *file);
int json_records_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err);
int table_start(struct prompt_file *file, struct error *err);
int table_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err);
void table_free(struct table *table);

/* Empties the slot for the next record. */
void slot_clear(struct prompt_slot *slot);

/* Below, IN is the file that the text is from, or NULL for the command line. */

/* Fills an empty slot with one prompt. */
void slot_set_text(struct prompt_slot *slot, const struct text_input *in, const char *text,
                   size_t length);

/* Sets the slot's value from its input. */
void slot_parse_input(struct prompt_slot *slot);

/* Whether TEXT, which starts the slot's line, is UTF-8 without NUL.  If not, rejects it. */
bool slot_check_text(struct prompt_slot *slot, const struct text_input *in, const char *text,
                     size_t length);

/* These make the slot a bad record. */
#define slot_reject(slot, error_code, ...)                                                         \
    ((slot)->code = (error_code), error_format(&(slot)->fault, STATUS_DATA, __VA_ARGS__))
void slot_reject_size(struct prompt_slot *slot);
void slot_reject_byte(struct prompt_slot *slot, const struct text_input *in, const char *code,
                      char byte, uint64_t column);

#endif
