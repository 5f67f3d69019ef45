/* The text of one sample as its tokens come, and what ends it. */
#ifndef ALIGN_JOB_COMPLETION_H
#define ALIGN_JOB_COMPLETION_H

#include "job/guide.h"

struct completion;

/* SAMPLE is its number, which goes into the ids of its tool calls. */
struct completion *completion_new(const struct checked_request *checked,
                                  const struct token_list *prompt, int64_t sample);
void completion_free(struct completion *completion);

/* Returns false if ID stops it. */
bool completion_push(struct completion *completion, int32_t id);

/* The state of its guide, and what that says of the tokens so far. */
uint64_t completion_guide_state(const struct completion *completion);
enum guide_verdict completion_verdict(const struct completion *completion);

/* No more tokens will come. */
void completion_end(struct completion *completion);

/* The answer. Before the end, only as much as no stop string, marker or tool call can take back. */
const char *completion_text(size_t *length, const struct completion *completion);

/* The thinking, likewise; NULL while there is none. */
const char *completion_reasoning(size_t *length, const struct completion *completion);

/* After the end: sets ROW's text, reasoning, tool calls and reasons. */
void completion_describe(struct completion_row *row, const struct completion *completion);

#endif
