/* The completions in a file of rows, found by their records: what --draft stream: drafts from. The
 * file may be bare, unfinished, in any order and of any job, since a wrong answer costs only time.
 * Memory takes 64 bytes a row. */
#ifndef ALIGN_STREAM_ANSWERS_H
#define ALIGN_STREAM_ANSWERS_H

#include "format/json.h"
#include "stream/row.h"

struct answers_file;

/* Fails with status 66 if PATH cannot be read, and 65 if it holds no completion. */
int answers_open(struct answers_file **out, const char *path, struct error *err);
void answers_close(struct answers_file *answers);

/* Whether a receipt says that its ids are not those of the tokenizer with this digest. */
bool answers_have_other_ids(const struct answers_file *answers, const char *tokenizer);

/* The row for HEAD's `input` or, failing that, its index; that of HEAD's sample if there is one.
 * For the caller to free; NULL if there is none. */
struct json *answers_find(const struct answers_file *answers, const struct row_head *head);

#endif
