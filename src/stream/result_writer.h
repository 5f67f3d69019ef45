/* Writes a result stream: a receipt, rows, and a summary that counts and digests them. */
#ifndef ALIGN_STREAM_RESULT_WRITER_H
#define ALIGN_STREAM_RESULT_WRITER_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "stream/output.h"
#include "stream/receipt.h"

struct result_writer;

/* Writes RECEIPT to OUTPUT, which stays the caller's to commit and close.
 * A NULL receipt makes a bare stream, which gets no summary either. */
int result_writer_open(struct result_writer **out, struct output *output,
                       const struct receipt *receipt, struct error *err);

/* Writes ROW under the `rid` that it has in SHARD, as output_queue does. */
int result_writer_copy(struct result_writer *writer, const struct row *row, struct sharding shard,
                       struct error *err);

/* The same, and flushes it. */
int result_writer_put(struct result_writer *writer, const struct row *row, struct sharding shard,
                      struct error *err);

/* Completes SUMMARY and writes it.  The caller has set n_prompts, prompts_sha256, n_reused and
 * the throughput; this sets the counts of rows, rows_sha256 and the rates, in a bare stream
 * too.  A run that was cut short must not call it. */
int result_writer_finish(struct result_writer *writer, struct summary *summary, struct error *err);

void result_writer_free(struct result_writer *writer);

#endif
