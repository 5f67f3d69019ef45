/* A checkpoint, checked and ready for a backend to load.
 *
 *     model_locate, model_open, { backend load | fingerprint_compute }, model_check_unchanged
 *
 * Opening reads the configs, every header and the small vectors. The matrices stay in their files,
 * which stay open until model_close. An open model is read-only, so threads may share it. */
#ifndef ALIGN_MODEL_MODEL_H
#define ALIGN_MODEL_MODEL_H

#include "model/generation_config.h"
#include "model/shape.h"

enum {
    MODEL_MAX_WARNINGS = 4
};

struct model {
    char *folder;
    const char *architecture; /* the config's model_type */
    struct model_shape shape; /* with context_length and n_vocab */
    struct plan plan;
    enum dtype dtype;       /* that most of the weights have */
    uint64_t n_parameters;  /* that the plan uses; tied embeddings count once */
    struct special_ids ids; /* of the config and the generation config together */

    int n_warnings;
    char *warnings[MODEL_MAX_WARNINGS]; /* for the command to print */

    struct json *config;
    struct json *generation_config; /* NULL if there is none */
    struct weights *weights;
};

/* A missing folder has status 66; anything wrong with what it holds, 65. */
int model_open(struct model **out, const char *folder, struct error *err);
void model_close(struct model *model);

/* generation_params of its generation config, or of its config where it has no such file. */
int model_generation_params(struct json **out, const struct model *model, struct error *err);

/* Fails if a weight file was written to since model_open. Call it when both the backend and the
 * fingerprint have read the weights, to know that they saw the same bytes. */
int model_check_unchanged(const struct model *model, struct error *err);

#endif
