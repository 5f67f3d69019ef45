/* Prompt files, standard input and texts from the command line, as one sequence of records.
 *
 * This layer knows file syntax only: compression, encodings, JSON, tables or text, and how to go
 * on after damage.  What a record's fields mean is for the caller.  Memory follows the largest
 * record and time the size of the input.  Reads block, but never beyond the line that ends
 * the record, or its last byte in an array. */
#ifndef ALIGN_PROMPT_PROMPTS_H
#define ALIGN_PROMPT_PROMPTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "format/json.h"

enum {
    PROMPT_MAX_BYTES = 256 << 20, /* of one record, as UTF-8 */
    PROMPT_MAX_DEPTH = 200,       /* of its nested arrays and objects */
};

/* The fields that may hold a prompt, in order of precedence, and NULL. */
extern const char *const prompt_fields[];

/* Whether a table's column of this NAME, in any case, is one that a prompt or an answer is taken
 * from.  FIELD is that of prompt_input. */
bool prompt_knows_column(const char *name, size_t length, const char *field);

enum prompt_format {
    PROMPT_FORMAT_AUTO, /* by the file's name, else by its content */
    PROMPT_FORMAT_JSON,
    PROMPT_FORMAT_TXT,
    PROMPT_FORMAT_JSONL, /* JSON in which a record ends with its line */
    PROMPT_FORMAT_CSV,
    PROMPT_FORMAT_TSV,
};

struct prompt_source {
    const char *path; /* "-" for standard input; NULL for a text */
    const char *text; /* one prompt, taken as it is */
};

struct prompt_input {
    const struct prompt_source *sources; /* [n_sources], read in order; none: standard input */
    size_t n_sources;
    enum prompt_format format;
    uint64_t limit; /* keep this many records; 0 for all */

    /* Or NULL.  Once this descriptor is readable, a reader that would read more ends instead. */
    const int *cancel_fd;

    const char *encoding; /* of files without a byte order mark, as iconv names it; NULL: UTF-8 */
    const char *field;    /* the one that holds the prompt; NULL for any of prompt_fields */

    /* The writer of a pipe may wait for each record's row, so JSON from a pipe is read as JSONL.
     * Only a record that begins with a brace alone on its line goes on in the next. */
    bool is_live;
};

/* All of a record belongs to the reader and lasts until the next call to it. */
struct prompt_record {
    uint64_t position; /* from 0, over all sources; bad records count */
    const char *file;  /* for messages: a path, "<stdin>" or "<prompt>"; lasts until closing */
    uint64_t line;     /* from 1: where the record starts or, in a bad one, where the fault is */

    /* A string or an object; a line of text is a string, and a row of a table an object of
     * strings.  NULL in a bad record. */
    const struct json *value;
    bool is_table_row;

    /* The record as compact JSON, whatever the file's layout, escapes and encoding.
     * "null" for one that could not be read. */
    const char *input;
    size_t input_length;

    /* NULL in a good record.  Else the code for its error row, and "what is wrong; what to
     * do", to be printed after "FILE:LINE: ". */
    const char *code;
    const char *message;
};

/* Whether VALUE is a request or an error row, which holds its record one level down, as "input".
 * Any other "row_type" is a field like the rest. */
static inline bool prompt_is_row(const struct json *value)
{
    const struct json *type = json_get(value, "row_type");

    return json_string_is(type, "request") || json_string_is(type, "error");
}

struct prompt_reader;

/* Reads nothing yet, but fails with status 66 if a file is missing or unreadable.
 * INPUT is copied; its sources must outlive the reader. */
int prompt_reader_open(struct prompt_reader **out, const struct prompt_input *input,
                       struct error *err);

/* Returns 1 with a record, good or bad, and 0 at the end.  Fails with status 65 for a binary
 * format, a cut archive, a malformed array or table, a file that shrinks or no records at all,
 * and 66 when reading fails. */
int prompt_reader_next(struct prompt_record *out, struct prompt_reader *reader, struct error *err);

/* Has the last record count as none, for positions and the limit. */
void prompt_reader_uncount(struct prompt_reader *reader);

/* Whether the records ended because of `cancel_fd`. */
bool prompt_reader_was_cancelled(const struct prompt_reader *reader);

/* Hands the last record's value to the caller, who then frees it. */
struct json *prompt_reader_take_value(struct prompt_reader *reader);

/* The share of the input that has been read, from 0 to 1, by bytes or by the limit; -1 if
 * neither tells, as for a pipe without a limit.  Not safe beside a call to prompt_reader_next. */
double prompt_reader_fraction(const struct prompt_reader *reader);

void prompt_reader_close(struct prompt_reader *reader);

#endif
