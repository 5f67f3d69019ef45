/* The lines of request and result streams, as align-jsonl(5) describes them.
 *
 * Each row_write_* appends one whole line, newline included.  Such lines are what the rest of
 * this folder passes around; row_scan finds their parts again. */
#ifndef ALIGN_STREAM_ROW_H
#define ALIGN_STREAM_ROW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Shard INDEX of COUNT runs the records whose index leaves INDEX when divided by COUNT. */
struct sharding {
    uint64_t index;
    uint64_t count; /* 1 for a whole run */
};

static inline bool sharding_holds(struct sharding shard, uint64_t record_index)
{
    return record_index % shard.count == shard.index;
}

/* The `sample` of an error row for a whole record. */
enum {
    ROW_NO_SAMPLE = -1,
};

/* What tells a result row from the others. */
struct row_head {
    uint64_t index;
    int64_t sample;
    struct sharding shard; /* for `rid`; an error row needs neither this nor the next */
    const char *request;   /* the digest of the record's ids and effective options */
    const char *input;     /* compact JSON */
};

struct row_prompt {
    const char *text; /* as rendered; NULL is written as null */
    size_t text_length;
    const int32_t *ids; /* [n_ids] */
    size_t n_ids;
};

struct request_row {
    uint64_t index;
    const char *tokenizer; /* its digest */
    struct row_prompt prompt;
    const char *extra; /* more members, as `"a":1,"b":2`, to go before `input`; or NULL */
    const char *input; /* compact JSON */
};

enum finish_reason {
    FINISH_STOP_STRING,
    FINISH_STOP_TOKEN,
    FINISH_COMPLETE, /* its constraint allows no more */
    FINISH_LENGTH,
};

/* The tokens that were generated or scored. */
struct row_tokens {
    size_t count;
    const int32_t *ids; /* [count] */

    bool with_logprobs;
    const float *logprobs; /* [count] */

    size_t n_top;              /* 0 leaves `top_logprobs` out */
    const int32_t *top_ids;    /* [count][n_top], best first */
    const float *top_logprobs; /* [count][n_top] */
    bool is_filtered;          /* those of -INFINITY could not be picked, and are left out */
};

struct completion_row {
    const char *text;
    size_t text_length;
    enum finish_reason finish;
    const char *stop_string; /* for FINISH_STOP_STRING */
    size_t stop_string_length;
    int32_t stop_token; /* for FINISH_STOP_TOKEN */
    size_t n_prompt_tokens;
    struct row_tokens tokens;
    const struct row_prompt *echo; /* or NULL */

    bool with_reasoning;
    const char *reasoning; /* NULL is written as null */
    size_t reasoning_length, n_reasoning_tokens;
    const char *tool_calls; /* a JSON array; or NULL, which leaves the key out */
};

struct score_row {
    double logprob;
    bool is_greedy;
    size_t n_prompt_tokens;
    struct row_tokens tokens;      /* its log-probabilities are always written */
    const struct row_prompt *echo; /* or NULL */
};

struct classification_row {
    const float *logits; /* [n_labels] */
    size_t n_labels;
    size_t n_prompt_tokens;
    const struct row_prompt *echo; /* or NULL */
};

void row_write_request(struct buffer *line, const struct request_row *row);
void row_write_completion(struct buffer *line, const struct row_head *head,
                          const struct completion_row *row);
void row_write_score(struct buffer *line, const struct row_head *head, const struct score_row *row);
void row_write_classification(struct buffer *line, const struct row_head *head,
                              const struct classification_row *row);
void row_write_error(struct buffer *line, const struct row_head *head, const char *code);

enum row_type {
    ROW_COMPLETION,
    ROW_SCORE,
    ROW_CLASSIFICATION,
    ROW_ERROR, /* the last kind of result */
    ROW_RECEIPT,
    ROW_SUMMARY,
    ROW_OTHER,
};

struct row_span {
    const char *text;
    size_t length;
};

/* A line and its parts, which point into it.  Only results have parts. */
struct row {
    enum row_type type;
    struct row_span line;
    uint64_t index;
    int64_t sample;
    bool hit_length; /* `finish_reason` is "length" */

    /* Values as JSON text, quotes included; NULL where the row has none. */
    struct row_span rid, request, input;
};

/* Whether ROW is one that a summary counts. */
static inline bool row_is_result(const struct row *row)
{
    return row->type <= ROW_ERROR;
}

/* Checks that LINE is one JSON object with the keys that its `row_type` needs, and builds
 * nothing.  Fails with status 65.  For the other keys, give ROW->line to json_parse. */
int row_scan(struct row *out, const char *line, size_t length, struct error *err);

/* Orders rows by index, then sample, as strcmp would. */
int row_compare(const struct row *a, const struct row *b);

/* Whether ROW is a result for the request with this digest. */
bool row_answers(const struct row *row, const char *request);

/* Appends ROW with the `rid` that it has in SHARD and, unless that is NULL, with INPUT. */
void row_relabel(struct buffer *line, const struct row *row, struct sharding shard,
                 const char *input);

/* How the first line of a result stream starts. */
#define ROW_RECEIPT_START "{\"row_type\":\"receipt\""

/* Accumulates a summary's `n_prompts` and `prompts_sha256`.  Start one as `= {0}`.  Every
 * shard adds every record, bad ones too, so that shards can tell they had the same input. */
struct prompts_digest {
    uint64_t n_prompts;
    struct digest *sha256;
    struct buffer line;
};

/* IDS are the record's `prompt_ids`, none for a bad record; INPUT is its `input`. */
void prompts_digest_add(struct prompts_digest *prompts, uint64_t index, const int32_t *ids,
                        size_t n_ids, const char *input);

/* OUT has DIGEST_HEX_SIZE bytes. */
void prompts_digest_hex(char *out, const struct prompts_digest *prompts);
void prompts_digest_free(struct prompts_digest *prompts);

#endif
