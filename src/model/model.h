/* A checkpoint, with any adapter, checked and ready for a backend to load.
 *
 *     model_open, { backend load | fingerprint_compute }, model_check_unchanged
 *
 * Opening reads the configs, every header and the small vectors. The matrices stay in their files,
 * which stay open until model_close; only DoRA reads them at once, for their norms. An open model
 * is read-only, so threads may share it. */
#ifndef ALIGN_MODEL_MODEL_H
#define ALIGN_MODEL_MODEL_H

#include "model/generation_config.h"
#include "model/locate.h"
#include "model/shape.h"

enum {
    MODEL_MAX_WARNINGS = 8
};

struct model {
    struct checkpoint_folders folders;
    const char *architecture; /* the config's model_type */
    struct model_shape shape; /* with context_length, n_vocab and n_labels */
    struct plan plan;
    enum dtype dtype;       /* that most of the weights have, of those that are not quantized */
    const char *stored_as;  /* the code that most quantized weights have, or else that dtype */
    uint64_t n_parameters;  /* that the plan uses; tied embeddings count once */
    struct special_ids ids; /* of the config and the generation config together */
    int32_t pad_id;         /* that a classifier passes over, or MODEL_NO_ID */

    int n_warnings;
    char *warnings[MODEL_MAX_WARNINGS]; /* for the command to print */

    struct json *config;
    struct json *generation_config; /* NULL if there is none */
    struct weights *weights;
    struct adapter *adapter; /* NULL if there is none */
};

/* NAME and ADAPTER are as checkpoint_locate takes them. A missing folder has status 66; anything
 * wrong with what it holds, 65. */
int model_open_adapted(struct model **out, const char *name, const char *adapter,
                       struct error *err);
void model_close(struct model *model);

static inline int model_open(struct model **out, const char *name, struct error *err)
{
    return model_open_adapted(out, name, NULL, err);
}

/* The MTP head of MODEL's base, with no adapter. Only its folders, shape and plan are of use. Fails
 * with status 65 if there is none. */
int model_open_mtp(struct model **out, const struct model *model, struct error *err);

/* For use while it is being opened. */
void model_warn(struct model *model, const char *format, ...) PRINTF_LIKE(2, 3);

/* generation_params of its generation config, or of its config where it has no such file. */
int model_generation_params(struct json **out, const struct model *model, struct error *err);

/* Fails if a weight file was written to since model_open. Call it when both the backend and the
 * fingerprint have read the weights, to know that they saw the same bytes. */
int model_check_unchanged(const struct model *model, struct error *err);

#endif
