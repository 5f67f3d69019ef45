/* Weights that are stored quantized: transformers' FP8 and MXFP4, and compressed-tensors' formats.
 *
 * The config lists the schemes in use, and a tensor follows the first one that its dtypes and
 * shapes fit. So the config's lists of targets and of ignored modules need no reading. Activations
 * are never quantized, and their scales are passed over. */
#ifndef ALIGN_MODEL_QUANTIZATION_H
#define ALIGN_MODEL_QUANTIZATION_H

#include "model/catalog.h"

enum {
    QUANTIZATION_MAX_SCHEMES = 64
};

struct quantization {
    bool is_configured;
    int n_schemes;
    struct packing schemes[QUANTIZATION_MAX_SCHEMES]; /* their code, blocks and has_zeros */
};

/* Reads the quantization_config of a model's CONFIG, if it has one. */
int quantization_read(struct quantization *out, const struct json *config, struct error *err);

/* The codes of the tensor NAME, or NULL if it is absent or not quantized. */
struct catalog_entry *quantization_find(const struct quantization *quantization,
                                        const struct catalog *catalog, const char *name);

/* As a tensor_finder does, for a tensor that quantization_find found. */
int quantization_take(struct matrix_part *out, const struct quantization *quantization,
                      struct catalog *catalog, const struct tensor_spec *spec, struct error *err);

/* Marks as used the tensor NAME, in whatever form CATALOG has it. */
void quantization_drop(struct catalog *catalog, const char *name);

/* Marks as extras the scales of activations, keys and values. */
void quantization_skip_activations(const struct quantization *quantization,
                                   struct catalog *catalog);

#endif
