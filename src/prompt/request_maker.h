/* Requests to generate from, for records that come from no file. Any number of threads may use one
 * maker at once. */
#ifndef ALIGN_PROMPT_REQUEST_MAKER_H
#define ALIGN_PROMPT_REQUEST_MAKER_H

#include "prompt/request.h"

struct request_maker;

/* Reads the chat template now. A checkpoint whose own is missing or unusable can still take plain
 * prompts, so this fails only for one that CHAT names. TOKENIZER must outlive the maker. */
int request_maker_open(struct request_maker **out, const struct chat_options *chat,
                       const struct tokenizer *tokenizer, const char *folder, struct error *err);
void request_maker_close(struct request_maker *maker);

/* The request, good or bad, of the JSON text RECORD. FRAME goes around a plain prompt. */
struct request *request_make(const struct request_maker *maker, const struct buffer *record,
                             enum tokenizer_frame frame);

#endif
