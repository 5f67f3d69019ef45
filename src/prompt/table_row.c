#include "prompt/table_row.h"

#include <csv.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "prompt/prompts.h"

enum {
    STRICT = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL,
    LENIENT = CSV_REPALL_NL,
    FIRST_BLOCK_BYTES = 256,
    MAX_CELLS = 1 << 16,
};

static void add_cell(void *text, size_t length, void *context)
{
    struct table_row *row = context;

    if (row->n_cells == MAX_CELLS)
        row->n_filled = MAX_CELLS + 1;
    if (row->n_filled > MAX_CELLS)
        return;
    buffer_append(&row->cells, length ? text : "", length);
    ARRAY_GROW(row->ends, row->capacity, row->n_cells + 1);
    row->ends[row->n_cells++] = row->cells.length;
    buffer_append_byte(&row->cells, '\0');
    table_row_name(&length, row, row->n_cells - 1);
    if (length > 0)
        row->n_filled = row->n_cells;
}

static void end_row(int terminator __attribute__((unused)), void *context)
{
    ((struct table_row *)context)->state = TABLE_ROW_GOOD;
}

static int is_space(unsigned char byte)
{
    return byte == ' ';
}

/* A continuation's leading space is part of it. */
static int is_never_space(unsigned char byte __attribute__((unused)))
{
    return 0;
}

/* Only the strict mode notices a quoted cell that does not end properly, but it also refuses the
 * quote in the unquoted 5" disk.  Returns false for the former. */
static bool parse_text(struct csv_parser *parser, struct table_row *row, const char *text,
                       size_t length)
{
    /* libcsv grows a cell by equal steps, which would take quadratic time. */
    csv_set_blk_size(parser, size_max(row->length, FIRST_BLOCK_BYTES));
    for (size_t at = 0; at < length; at++) {
        at += csv_parse(parser, text + at, length - at, add_cell, end_row, row);
        if (at == length)
            break;
        if (csv_error(parser) != CSV_EPARSE)
            alloc_failed();
        if (parser->quoted)
            return false;
        csv_set_opts(parser, LENIENT);
        csv_parse(parser, text + at, 1, add_cell, end_row, row);
        csv_set_opts(parser, STRICT);
    }
    return true;
}

/* Gives the parser a line at most at a time, so that it stops with the row. */
static void parse_row(struct csv_parser *parser, struct table_row *row, struct text_input *in,
                      size_t offset)
{
    bool is_first_line = true;

    while (row->state == TABLE_ROW_NONE && text_peek(in, offset + row->length) != TEXT_END) {
        const char *text = text_data(in) + offset + row->length;
        size_t length = text_length(in) - offset - row->length;
        const char *newline = memchr(text, '\n', length);

        length = newline ? (size_t)(newline + 1 - text) : length;
        row->length += length;
        if (row->length > PROMPT_MAX_BYTES)
            row->state = TABLE_ROW_TOO_LARGE;
        else if (!parse_text(parser, row, text, length))
            row->state = is_first_line ? TABLE_ROW_BAD_QUOTE : TABLE_ROW_UNCLOSED;
        is_first_line &= !newline;
    }
    if (row->state == TABLE_ROW_NONE && csv_fini(parser, add_cell, end_row, row) < 0)
        row->state = TABLE_ROW_UNCLOSED;
    if (row->n_filled > MAX_CELLS)
        row->state = TABLE_ROW_TOO_LARGE;
}

bool table_row_read(struct table_row *row, struct text_input *in, size_t offset, char separator)
{
    struct csv_parser parser;

    row->state = TABLE_ROW_NONE;
    row->length = row->n_cells = row->n_filled = 0;
    buffer_clear(&row->cells);
    csv_init(&parser, STRICT);
    csv_set_delim(&parser, (unsigned char)separator);
    csv_set_space_func(&parser, row->trims ? is_space : is_never_space);
    parse_row(&parser, row, in, offset);
    csv_free(&parser);
    return row->state == TABLE_ROW_GOOD;
}

void table_row_free(struct table_row *row)
{
    buffer_free(&row->cells);
    free(row->ends);
}

const char *table_row_cell(size_t *length, const struct table_row *row, size_t index)
{
    *length = 0;
    if (index >= row->n_cells)
        return "";

    size_t start = index ? row->ends[index - 1] + 1 : 0;

    *length = row->ends[index] - start;
    return row->cells.data + start;
}

const char *table_row_name(size_t *length, const struct table_row *row, size_t index)
{
    const char *text = table_row_cell(length, row, index);

    while (*length > 0 && isspace((unsigned char)text[*length - 1]))
        --*length;
    for (; *length > 0 && isspace((unsigned char)*text); --*length)
        text++;
    return text;
}
