/* Records with token ids, given their text. */
#ifndef ALIGN_CMD_DECODE_H
#define ALIGN_CMD_DECODE_H

#include "prompt/prompts.h"
#include "tokenizer/tokenizer.h"

/* Appends RECORD as a line, with `text` set to that of its `token_ids`, which follow its
 * `prompt_ids` if it has any.  A record without `token_ids`, or any without a TOKENIZER, stays as
 * it is.  A bad one becomes an error row, and then this fails with a message that starts with its
 * file and line. */
int decode_record(struct buffer *line, const struct prompt_record *record,
                  const struct tokenizer *tokenizer, bool keep_special, struct error *err);

#endif
