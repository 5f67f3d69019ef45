/* The `fingerprint` row of a checkpoint: its digests, what it is, and the gates it has passed. */
#ifndef ALIGN_CMD_FINGERPRINT_ROW_H
#define ALIGN_CMD_FINGERPRINT_ROW_H

#include "base/buffer.h"
#include "model/model.h"
#include "runtime/gate_store.h"

struct fingerprint_row_options {
    const char *name;             /* of the checkpoint, as the user gave it */
    const char *tokenizer_folder; /* NULL for the model's own, which need not hold a tokenizer */
    bool hash_weights;
    int n_threads;
    struct gate_key gates; /* but for the fingerprint */
};

/* Reads all the weights and appends the row, with its newline. */
int fingerprint_row_write(struct buffer *line, const struct model *model,
                          const struct fingerprint_row_options *options, struct error *err);

#endif
