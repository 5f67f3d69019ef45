/* Reads a result stream row by row, in the memory of one row.
 *
 * Any number of readers may be open on regular files: when descriptors run short, a reader
 * holds none between reads.  Messages start with the file's name and, where it helps, the line.
 * The status is 66 for a file that cannot be read and 65 for all that is wrong inside it. */
#ifndef ALIGN_STREAM_RESULT_READER_H
#define ALIGN_STREAM_RESULT_READER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"
#include "stream/receipt.h"
#include "stream/row.h"

enum result_mode {
    /* A finished stream.  Any damage is an error, and the end is reported only once the rows
     * have matched the summary's n_rows and rows_sha256. */
    RESULTS_WHOLE,

    /* What a crash left.  Torn or damaged lines are passed over, and a stream without a whole
     * receipt has no rows.  They may come in any order, until result_reader_survey has been
     * called.  A pipe is first copied to a temporary file. */
    RESULTS_SALVAGE,
};

struct result_reader;

/* Opens PATH, or standard input for "-", and reads the receipt.  A bare stream, a file that is
 * no stream and a newer `format` are refused in both modes. */
int result_reader_open(struct result_reader **out, const char *path, enum result_mode mode,
                       struct error *err);
void result_reader_close(struct result_reader *reader);

/* Returns 1 when result_reader_row has the next result or error row, which lasts
 * until the next call; 0 at the end.  Rows ascend by index and sample. */
int result_reader_next(struct result_reader *reader, struct error *err);
const struct row *result_reader_row(const struct result_reader *reader);

/* Reads to the end, for the checks and the summary. */
int result_reader_skip_rest(struct result_reader *reader, struct error *err);

/* NULL only for a salvaged stream that has none. */
const struct receipt *result_reader_receipt(const struct result_reader *reader);

/* NULL until it has been read. */
const struct summary *result_reader_summary(const struct result_reader *reader);

/* Reads a salvaged stream through, to count its results, error rows aside.  It IS_ALTERED if the
 * summary counts these rows but digests others: some row was changed, and nothing tells which.
 * After a rewind the rows then ascend, at the cost of an index if the file's do not. */
int result_reader_survey(uint64_t *n_results, bool *is_altered, struct result_reader *reader,
                         struct error *err);

/* Where a row of a regular file can be read again, for as long as its reader is open. */
struct row_place {
    struct result_reader *reader;
    off_t offset;
    size_t length;
};

struct row_place result_reader_place(struct result_reader *reader);
int result_reader_fetch(char *out, struct row_place place, struct error *err);

/* Makes what the file holds last through a power cut. */
void result_reader_sync(const struct result_reader *reader);

/* For messages: the path or "<stdin>", and the number of the last line read. */
const char *result_reader_name(const struct result_reader *reader);
uint64_t result_reader_line(const struct result_reader *reader);

/* The file as it was on opening.  A regular one can be rewound to its first row. */
const struct stat *result_reader_stat(const struct result_reader *reader);
void result_reader_rewind(struct result_reader *reader);

#endif
