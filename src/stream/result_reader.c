#include "stream/result_reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "stream/line_file.h"

struct indexed_row {
    uint64_t index;
    int64_t sample;
    off_t offset;
};

struct result_reader {
    struct line_file file;
    enum result_mode mode;

    bool has_receipt;
    struct receipt receipt;
    struct arena strings;
    off_t first_row_offset;
    uint64_t receipt_line;
    struct indexed_row *sorted; /* [n_sorted], for a file whose rows do not ascend */
    size_t n_sorted;

    /* Of this pass. */
    bool is_unordered;
    struct row row;
    uint64_t n_rows;
    struct digest *rows_sha256;
    bool has_summary;
    struct summary summary;
};

/* What came of looking at a line. */
enum verdict {
    LINE_FATAL = -1,
    LINE_PASSED_OVER,
    LINE_ROW,
    LINE_DAMAGED, /* fatal in a whole stream */
};

static int locate(const struct result_reader *reader, struct error *err)
{
    return error_prefix(err, "%s:%" PRIu64, reader->file.name, reader->file.line);
}

static bool is_whole(struct row_span line)
{
    return line.text[line.length - 1] == '\n';
}

static bool is_blank(struct row_span line)
{
    for (size_t i = 0; i < line.length; i++)
        if (!line.text[i] || !strchr(" \t\r\n", line.text[i]))
            return false;
    return true;
}

/* Whether LINE is what a crash leaves of a receipt: its start, then perhaps NULs. */
static bool is_torn_receipt(struct row_span line)
{
    size_t length = size_min(strnlen(line.text, line.length), strlen(ROW_RECEIPT_START));

    return memcmp(line.text, ROW_RECEIPT_START, length) == 0;
}

static int refuse_start(const struct result_reader *reader, const struct row *first,
                        struct error *err)
{
    const char *name = reader->file.name;

    if (row_is_result(first))
        return error_set(err, STATUS_DATA,
                         "%s: a bare stream has no receipt to tell what made its rows; generate "
                         "it without --bare",
                         name);
    if (is_torn_receipt(first->line))
        return error_set(err, STATUS_DATA, "%s: the receipt is cut short or damaged", name);
    return error_set(err, STATUS_DATA,
                     "%s: not a result stream, which starts with a receipt on one line; give it "
                     "as align-generate wrote it",
                     name);
}

static int read_receipt(struct result_reader *reader, struct error *err)
{
    bool salvage = reader->mode == RESULTS_SALVAGE;
    struct row_span line;
    struct row row;
    int result;

    do
        result = line_file_next(&line, &reader->file, err);
    while (result > 0 && is_blank(line));
    if (result == 0 && !salvage)
        return error_set(err, STATUS_DATA, "%s: empty; the run that should have written it failed",
                         reader->file.name);
    if (result <= 0)
        return result;

    bool valid = row_scan(&row, line.text, line.length, NULL) == 0;

    if (salvage && (!valid || !is_whole(line)) && is_torn_receipt(line))
        return 0;
    if (!valid || row.type != ROW_RECEIPT)
        return refuse_start(reader, &row, err);
    if (receipt_read(&reader->receipt, &reader->strings, line, err) < 0)
        return locate(reader, err);
    reader->has_receipt = true;
    return 0;
}

int result_reader_open(struct result_reader **out, const char *path, enum result_mode mode,
                       struct error *err)
{
    struct result_reader *reader = xcalloc(1, sizeof *reader);

    reader->mode = mode;
    reader->rows_sha256 = digest_new(DIGEST_SHA256);
    if (line_file_open(&reader->file, path, mode == RESULTS_SALVAGE, err) < 0 ||
        read_receipt(reader, err) < 0) {
        result_reader_close(reader);
        return -1;
    }
    reader->first_row_offset = reader->file.next_offset;
    reader->receipt_line = reader->file.line;
    *out = reader;
    return 0;
}

void result_reader_close(struct result_reader *reader)
{
    if (!reader)
        return;
    line_file_close(&reader->file);
    arena_free(&reader->strings);
    digest_free(reader->rows_sha256);
    free(reader->sorted);
    free(reader);
}

static int check_result(const struct result_reader *reader, const struct row *row,
                        struct error *err)
{
    struct sharding shard = reader->receipt.shard;

    if (!row_is_result(row))
        return error_set(err, STATUS_DATA, "this kind of row has no place in a result stream");
    if (!is_whole(row->line))
        return error_set(err, STATUS_DATA, "the stream ends here, without its summary");
    if (!sharding_holds(shard, row->index))
        return error_set(err, STATUS_DATA,
                         "index %" PRIu64 " does not belong to shard %" PRIu64 "/%" PRIu64,
                         row->index, shard.index, shard.count);
    if (reader->mode == RESULTS_WHOLE && reader->n_rows > 0 && row_compare(row, &reader->row) <= 0)
        return error_set(err, STATUS_DATA,
                         "the row for index %" PRIu64 " is repeated or out of order", row->index);
    return 0;
}

static enum verdict take_line(struct result_reader *reader, struct row_span line, struct error *err)
{
    struct row row;

    if (is_blank(line))
        return LINE_PASSED_OVER;
    if (row_scan(&row, line.text, line.length, err) < 0)
        return LINE_DAMAGED;

    /* The rows after it may be of any job. */
    if (row.type == ROW_RECEIPT)
        return error_set(err, STATUS_DATA,
                         "a second stream starts here; give each one as a file of its own");
    if (reader->has_summary) {
        error_format(err, STATUS_DATA, "a row follows the summary");
        return LINE_DAMAGED;
    }
    if (row.type == ROW_SUMMARY) {
        reader->has_summary = summary_read(&reader->summary, line, err) == 0;
        return reader->has_summary ? LINE_PASSED_OVER : LINE_DAMAGED;
    }
    if (check_result(reader, &row, err) < 0)
        return LINE_DAMAGED;
    reader->is_unordered |= reader->n_rows > 0 && row_compare(&row, &reader->row) < 0;
    reader->row = row;
    reader->n_rows++;
    digest_add(reader->rows_sha256, line.text, line.length);
    return LINE_ROW;
}

static bool was_altered(const struct result_reader *reader)
{
    char digest[DIGEST_HEX_SIZE];

    digest_hex(digest, reader->rows_sha256);
    return reader->has_summary && reader->summary.n_rows == reader->n_rows &&
           strcmp(reader->summary.rows_sha256, digest) != 0;
}

static int check_end(const struct result_reader *reader, struct error *err)
{
    const char *name = reader->file.name;

    if (!reader->has_summary)
        return error_set(err, STATUS_DATA,
                         "%s: no summary; the run is unfinished, or the stream was cut short",
                         name);
    if (reader->summary.n_rows != reader->n_rows)
        return error_set(err, STATUS_DATA,
                         "%s: holds %" PRIu64 " rows, but its summary's n_rows is %" PRIu64, name,
                         reader->n_rows, reader->summary.n_rows);
    if (was_altered(reader))
        return error_set(
            err, STATUS_DATA,
            "%s: the rows do not match the summary's rows_sha256, so they were changed", name);
    return 0;
}

int result_reader_next(struct result_reader *reader, struct error *err)
{
    bool whole = reader->mode == RESULTS_WHOLE;
    struct row_span line;
    int result;

    if (!reader->has_receipt || (reader->sorted && reader->n_rows == reader->n_sorted))
        return 0;
    if (reader->sorted && reader->sorted[reader->n_rows].offset != reader->file.next_offset)
        line_file_seek(&reader->file, reader->sorted[reader->n_rows].offset, reader->file.line);
    while ((result = line_file_next(&line, &reader->file, err)) > 0) {
        enum verdict verdict = take_line(reader, line, err);

        if (verdict == LINE_ROW)
            return 1;
        if (verdict == LINE_FATAL || (verdict == LINE_DAMAGED && whole))
            return locate(reader, err);
    }
    return result == 0 && whole ? check_end(reader, err) : result;
}

void result_reader_rewind(struct result_reader *reader)
{
    line_file_seek(&reader->file, reader->first_row_offset, reader->receipt_line);
    digest_reset(reader->rows_sha256);
    reader->n_rows = 0;
    reader->has_summary = false;
}

static int compare_indexed(const void *left, const void *right)
{
    const struct indexed_row *a = left, *b = right;

    return row_compare(&(struct row){.index = a->index, .sample = a->sample},
                       &(struct row){.index = b->index, .sample = b->sample});
}

/* Follows a whole pass, which counted the rows. */
static int sort_rows(struct result_reader *reader, struct error *err)
{
    size_t capacity = reader->n_rows;
    struct indexed_row *sorted = xcalloc(capacity, sizeof *sorted);
    int result = 0;

    result_reader_rewind(reader);
    while (reader->n_sorted < capacity && (result = result_reader_next(reader, err)) > 0)
        sorted[reader->n_sorted++] = (struct indexed_row){reader->row.index, reader->row.sample,
                                                          result_reader_place(reader).offset};
    qsort(sorted, reader->n_sorted, sizeof *sorted, compare_indexed);
    reader->sorted = sorted;
    return result < 0 ? -1 : 0;
}

int result_reader_survey(uint64_t *n_results, bool *is_altered, struct result_reader *reader,
                         struct error *err)
{
    int result;

    *n_results = 0;
    while ((result = result_reader_next(reader, err)) > 0)
        *n_results += reader->row.type != ROW_ERROR;
    *is_altered = was_altered(reader);
    return result == 0 && reader->is_unordered ? sort_rows(reader, err) : result;
}

struct row_place result_reader_place(struct result_reader *reader)
{
    size_t length = reader->row.line.length;

    return (struct row_place){reader, reader->file.next_offset - (off_t)length, length};
}

int result_reader_fetch(char *out, struct row_place place, struct error *err)
{
    return line_file_fetch(out, &place.reader->file, place.offset, place.length, err);
}

void result_reader_sync(const struct result_reader *reader)
{
    fdatasync(reader->file.fd);
}

const struct row *result_reader_row(const struct result_reader *reader)
{
    return &reader->row;
}

const struct receipt *result_reader_receipt(const struct result_reader *reader)
{
    return reader->has_receipt ? &reader->receipt : NULL;
}

const struct summary *result_reader_summary(const struct result_reader *reader)
{
    return reader->has_summary ? &reader->summary : NULL;
}

const char *result_reader_name(const struct result_reader *reader)
{
    return reader->file.name;
}

uint64_t result_reader_line(const struct result_reader *reader)
{
    return reader->file.line;
}

const struct stat *result_reader_stat(const struct result_reader *reader)
{
    return &reader->file.status;
}

int result_reader_skip_rest(struct result_reader *reader, struct error *err)
{
    int result;

    do
        result = result_reader_next(reader, err);
    while (result > 0);
    return result;
}
