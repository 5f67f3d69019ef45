/* One row of CSV or TSV, cut into cells by libcsv.  Private to table.c. */
#ifndef ALIGN_PROMPT_TABLE_ROW_H
#define ALIGN_PROMPT_TABLE_ROW_H

#include "prompt/text_input.h"

enum table_row_state {
    TABLE_ROW_GOOD,
    TABLE_ROW_NONE,      /* the text has ended */
    TABLE_ROW_BAD_QUOTE, /* more follows the quote that closes a cell, on the row's first line */
    TABLE_ROW_UNCLOSED,  /* a quoted cell runs into later lines, and has no proper end there */
    TABLE_ROW_TOO_LARGE,
};

/* Start one as `= {0}`; it can be filled again and again. */
struct table_row {
    bool trims; /* set by the caller: spaces outside quotes are no part of a cell */

    enum table_row_state state;
    size_t length; /* of its text, with the newline */
    size_t n_cells;
    size_t n_filled; /* the cells up to the last that is not blank; 0 in an empty row */

    struct buffer cells; /* one after another, each with a NUL after it */
    size_t *ends;        /* [n_cells]: where the NULs are */
    size_t capacity;
};

/* Reads the row at OFFSET of IN, and consumes nothing.  Returns whether it is good. */
bool table_row_read(struct table_row *row, struct text_input *in, size_t offset, char separator);
void table_row_free(struct table_row *row);

/* The text of cell INDEX, which is empty past the last. */
const char *table_row_cell(size_t *length, const struct table_row *row, size_t index);

/* The same without the spaces around it, and so without a NUL after it. */
const char *table_row_name(size_t *length, const struct table_row *row, size_t index);

#endif
