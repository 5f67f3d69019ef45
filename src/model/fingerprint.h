/* What identifies a checkpoint. These functions only read the model, so they may run on a thread of
 * their own while a backend loads it. N_THREADS, at least 1, counts the calling thread. */
#ifndef ALIGN_MODEL_FINGERPRINT_H
#define ALIGN_MODEL_FINGERPRINT_H

#include "base/digest.h"
#include "model/model.h"

/* XXH3-128 digests, in hex. */
struct fingerprint {
    /* The name, dtype, shape and bytes of every tensor, used or not, wherever it lies. */
    char weights[DIGEST_HEX_SIZE];

    /* The values of the config and the generation config, without their bookkeeping keys. */
    char config[DIGEST_HEX_SIZE];

    /* An adapter's tensors likewise, and what its config makes of them; "" without one. */
    char adapter[DIGEST_HEX_SIZE];

    char whole[DIGEST_HEX_SIZE]; /* of those: the `fingerprint` of rows and receipts */
};

/* Reads every weight byte once, with 256 KiB of memory for each thread. */
int fingerprint_compute(struct fingerprint *out, const struct model *model, int n_threads,
                        struct error *err);

/* The same where OUT has `weights` already, so that the base is not read. */
int fingerprint_finish(struct fingerprint *out, const struct model *model, int n_threads,
                       struct error *err);

/* The `files` of rows and receipts, for the caller to free: a JSON object from the name of each
 * weight file, in order, to its SHA-256. */
int fingerprint_files_json(char **out, const struct model *model, int n_threads, struct error *err);

#endif
