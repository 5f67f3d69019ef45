/* Reads and tokenizes records on a thread of its own, a bounded way ahead, so that a slow input
 * never holds up the sequences that are running. Only one shard's requests come out, but all go
 * into the digest of the prompts. */
#ifndef ALIGN_PROMPT_READ_AHEAD_H
#define ALIGN_PROMPT_READ_AHEAD_H

#include "prompt/request.h"
#include "stream/receipt.h"

struct read_ahead;

/* Starts reading. The arguments are those of request_source_open, and fail as there. */
int read_ahead_open(struct read_ahead **out, const struct request_options *options,
                    const struct tokenizer *tokenizer, const char *folder, struct sharding shard,
                    struct error *err);

/* Stops the thread, even one that is waiting for input. Accepts NULL. */
void read_ahead_close(struct read_ahead *ahead);

/* Returns once N_REQUESTS are ready, no more can be, or SECONDS have passed. Fails only if the
 * input has failed and no request is left to take. */
int read_ahead_wait(struct read_ahead *ahead, size_t n_requests, double seconds, struct error *err);

/* The next request, for the caller to free, or NULL if none is ready. */
struct request *read_ahead_take(struct read_ahead *ahead);

/* Whether the input has ended, well or not, and every request has been taken. */
bool read_ahead_is_drained(struct read_ahead *ahead);

/* The shard's records: all of them, an estimate before the end, or 0 if there is no telling. */
uint64_t read_ahead_expected(struct read_ahead *ahead);

/* Once drained: sets n_prompts and prompts_sha256. */
void read_ahead_summarize(struct summary *summary, const struct read_ahead *ahead);

#endif
