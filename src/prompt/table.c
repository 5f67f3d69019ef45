/* The rows of a CSV or TSV file as records: objects of strings, named by the header. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/map.h"
#include "format/json_writer.h"
#include "prompt/prompt_file.h"
#include "prompt/table_row.h"

enum {
    N_SAMPLED_ROWS = 20,
    MAX_NAME_BYTES = 64,
    NO_SEPARATOR = 0xff, /* which UTF-8 never holds */
};

struct table {
    char separator;
    struct table_row header, row;
    char **names; /* [header.n_filled]; NULL for a column without one */
};

/* A row that may be the header, if SEPARATOR is the file's. */
struct candidate {
    char separator;
    size_t offset;
    size_t n_columns; /* 0 if there is no candidate */
};

static bool has_known_column(const struct table_row *row, const char *field)
{
    for (size_t i = 0; i < row->n_filled; i++) {
        size_t length;
        const char *name = table_row_name(&length, row, i);

        if (prompt_knows_column(name, length, field))
            return true;
    }
    return false;
}

/* Whether the cells are names rather than a title's sentences, dates and counts. */
static bool holds_names(const struct table_row *row)
{
    for (size_t i = 0; i < row->n_filled; i++) {
        size_t length;
        const char *name = table_row_name(&length, row, i);

        if (length > MAX_NAME_BYTES ||
            (length > 0 && (isdigit((unsigned char)*name) || strchr(".?!:", name[length - 1]))))
            return false;
    }
    return row->n_filled > 1;
}

/* The first row that has a known column.  Below a row of names that is as wide, such a row is data
 * in which a cell happens to say "text". */
static struct candidate find_by_name(struct prompt_file *file, char separator, size_t n_rows)
{
    struct table_row *row = &file->table->row;
    size_t n_names_above = 0;

    for (size_t offset = 0; n_rows > 0; offset += row->length) {
        if (!table_row_read(row, &file->text, offset, separator) &&
            row->state != TABLE_ROW_BAD_QUOTE)
            break;
        if (row->state == TABLE_ROW_GOOD && row->n_filled > n_names_above &&
            has_known_column(row, file->input->field))
            return (struct candidate){separator, offset, row->n_cells};
        if (holds_names(row))
            n_names_above = size_max(n_names_above, row->n_filled);
        n_rows -= row->n_filled > 0;
    }
    return (struct candidate){0};
}

/* The first row that fills as many cells as most of those below it, which a title does not.  None
 * if the separator is missing from most rows. */
static struct candidate find_by_width(struct prompt_file *file, char separator)
{
    struct table_row *row = &file->table->row;
    struct candidate rows[N_SAMPLED_ROWS];
    size_t count = 0, n_split = 0;

    for (size_t offset = 0;
         count < N_SAMPLED_ROWS && table_row_read(row, &file->text, offset, separator);
         offset += row->length) {
        if (row->n_filled > 0) {
            rows[count++] = (struct candidate){separator, offset, row->n_filled};
            n_split += row->n_cells > 1;
        }
    }
    for (size_t i = 0; i < count && 2 * n_split > count; i++) {
        size_t n_wider = 0;

        for (size_t below = i + 1; below < count; below++)
            n_wider += rows[below].n_columns > rows[i].n_columns;
        if (2 * n_wider < count - i)
            return rows[i];
    }
    return (struct candidate){0};
}

/* The higher row wins, then the wider.  One column says nothing of the separator, so it loses. */
static bool is_better(struct candidate found, struct candidate best)
{
    if (found.n_columns < 2 || best.n_columns < 2 || found.offset == best.offset)
        return found.n_columns > best.n_columns;
    return found.offset < best.offset;
}

/* The first row is tried alone, so that a plain header on a pipe waits for no further line. */
static struct candidate find_header(struct prompt_file *file, const char *separators)
{
    struct candidate best = {0};

    for (int pass = 0; pass < 3 && best.n_columns == 0; pass++) {
        /* Only a known name shows that a TSV file has another separator. */
        size_t count = pass == 2 && *separators == '\t' ? 1 : strlen(separators);

        for (const char *separator = separators; separator < separators + count; separator++) {
            struct candidate found = pass == 0   ? find_by_name(file, *separator, 1)
                                     : pass == 1 ? find_by_name(file, *separator, N_SAMPLED_ROWS)
                                                 : find_by_width(file, *separator);

            if (is_better(found, best))
                best = found;
        }
    }
    return best;
}

/* Excel takes the separator from a first line such as sep=; and so does this.  Else returns 0. */
static char read_separator_line(struct text_input *in)
{
    static const char start[] = "sep=";
    size_t length = strlen(start);

    if (text_line_length(in, length + 1) != length + 1 || memcmp(text_data(in), start, length) != 0)
        return 0;

    char separator = text_data(in)[length];

    text_skip_line(in);
    return separator;
}

static int refuse(const struct prompt_file *file, uint64_t line, const char *cause,
                  struct error *err)
{
    return error_set(err, STATUS_DATA, "%s:%" PRIu64 ": cannot read on in the table: %s",
                     file->name, line, cause);
}

/* A name that comes again gets its column's number, unless the prompt would be in doubt. */
static int name_columns(struct prompt_file *file, struct error *err)
{
    struct table *table = file->table;
    struct map seen = {0};
    int result = 0;

    table->names = xcalloc(table->header.n_filled, sizeof *table->names);
    for (size_t i = 0; i < table->header.n_filled && result == 0; i++) {
        size_t length;
        const char *name = table_row_name(&length, &table->header, i);
        bool is_new;

        if (length == 0)
            continue;
        map_insert(&seen, name, length, &is_new);
        if (is_new)
            table->names[i] = xmemdup(name, length);
        else if (!prompt_knows_column(name, length, file->input->field))
            table->names[i] = xasprintf("%.*s_%zu", (int)length, name, i + 1);
        else
            result = error_set(err, STATUS_DATA,
                               "%s:%" PRIu64 ": two columns are named \"%.*s\"; rename one",
                               file->name, file->text.line, (int)length, name);
    }
    map_free(&seen);
    return result;
}

/* Whether HEADER has a space after every separator, as a table that was typed by hand may. */
static bool is_spaced(const struct table_row *header)
{
    size_t length;

    for (size_t i = 1; i < header->n_filled; i++)
        if (*table_row_cell(&length, header, i) != ' ')
            return false;
    return header->n_filled > 1;
}

int table_start(struct prompt_file *file, struct error *err)
{
    struct text_input *in = &file->text;
    struct table *table = file->table = xcalloc(1, sizeof *table);
    struct prompt_slot slot = {0};

    if (!text_skip_blank_lines(in))
        return 0;

    const char stated[] = {read_separator_line(in), '\0'};
    bool is_tsv = file->format == PROMPT_FORMAT_TSV;
    struct candidate header = find_header(file, *stated ? stated : is_tsv ? "\t,;" : ",;\t|");

    table->separator = header.n_columns > 1 ? header.separator : is_tsv ? '\t' : (char)NO_SEPARATOR;
    text_consume(in, header.offset);
    table_row_read(&table->header, in, 0, table->separator);
    table->header.trims = table->row.trims = is_spaced(&table->header);
    table_row_read(&table->header, in, 0, table->separator);
    slot.line = in->line;
    if (!slot_check_text(&slot, in, text_data(in), table->header.length))
        return refuse(file, slot.line, slot.fault.message, err);
    if (table->header.state != TABLE_ROW_GOOD)
        return refuse(file, in->line, "the header is malformed; check its quotes", err);
    if (name_columns(file, err) < 0)
        return -1;
    text_consume(in, table->header.length);
    return 0;
}

void table_free(struct table *table)
{
    if (!table)
        return;
    for (size_t i = 0; table->names && i < table->header.n_filled; i++)
        free(table->names[i]);
    free(table->names);
    table_row_free(&table->header);
    table_row_free(&table->row);
    free(table);
}

/* Tables that were joined with cat have a header at the start of each part, and one that was
 * copied from Markdown ends in its fence. */
static bool holds_no_record(const struct table *table)
{
    const struct buffer *cells = &table->row.cells, *header = &table->header.cells;

    return table->row.n_filled == 0 ||
           (table->row.n_cells == 1 && strcmp(cells->data, "```") == 0) ||
           (table->header.n_filled > 1 && cells->length == header->length &&
            memcmp(cells->data, header->data, cells->length) == 0);
}

static void write_record(struct buffer *out, const struct table *table)
{
    json_begin_object(out);
    for (size_t i = 0; i < table->header.n_filled; i++) {
        size_t length;
        const char *cell = table_row_cell(&length, &table->row, i);
        char *numbered = table->names[i] || length == 0 ? NULL : xasprintf("column_%zu", i + 1);

        if (table->names[i] || numbered)
            json_member_string_n(out, numbered ? numbered : table->names[i], cell, length);
        free(numbered);
    }
    json_end_object(out);
}

static void fill_slot(struct prompt_slot *slot, const struct table *table)
{
    if (table->row.state == TABLE_ROW_BAD_QUOTE) {
        slot_reject(slot, "malformed_csv",
                    "text follows the quote that closes a cell; put the whole cell in quotes, and "
                    "write each quote inside it twice");
    } else if (table->row.n_filled > table->header.n_filled) {
        slot_reject(slot, "malformed_csv",
                    "the row has %zu cells and the header %zu; put a cell that holds the "
                    "separator in quotes, or name every column",
                    table->row.n_filled, table->header.n_filled);
    } else {
        write_record(&slot->input, table);
        slot_parse_input(slot);
    }
}

int table_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    struct text_input *in = &file->text;
    struct table *table = file->table;
    struct table_row *row = &table->row;

    for (;; text_consume(in, row->length)) {
        if (!text_skip_blank_lines(in))
            return 0;
        if (!table_row_read(row, in, 0, table->separator) || !holds_no_record(table))
            break;
    }
    slot->line = in->line;

    /* Nothing tells where the next row starts. */
    if (row->state == TABLE_ROW_UNCLOSED)
        return refuse(file, in->line,
                      "a quoted cell of this row has no proper end; the file is cut short, or a "
                      "quote inside the cell is not written twice",
                      err);
    if (row->state == TABLE_ROW_TOO_LARGE)
        return refuse(file, in->line, "the row has over 256 MiB or 65,536 cells", err);
    if (slot_check_text(slot, in, text_data(in), row->length))
        fill_slot(slot, table);
    if (row->state == TABLE_ROW_GOOD)
        text_consume(in, row->length);
    else
        text_skip_line(in);
    return 1;
}
