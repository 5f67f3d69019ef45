/* The distribution of prompt lengths, in memory that follows the longest and not their number.
 * Start one as `struct length_stats lengths = {0};`. */
#ifndef ALIGN_CMD_LENGTH_STATS_H
#define ALIGN_CMD_LENGTH_STATS_H

#include "prompt/request.h"

struct length_stats {
    uint64_t *counts; /* [n_counts]: how many requests have each length */
    size_t n_counts, capacity;
    uint64_t n_good, n_errors, n_tokens;
};

/* A request to score is as long as its context and its longest continuation. */
void length_stats_add(struct length_stats *lengths, const struct request *request);

/* Appends the `stats` row. */
void length_stats_write_row(struct buffer *line, const struct length_stats *lengths);

void length_stats_free(struct length_stats *lengths);

#endif
