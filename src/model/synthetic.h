/* Models with seeded random weights in memory, from the same forward pass as a checkpoint's.
 *
 *     struct model_shape shape;
 *     struct synthetic *model;
 *
 *     synthetic_preset(&shape, "qwen3", 0, err);
 *     shape.head_dim = ...;
 *     model = synthetic_new(&shape, DTYPE_BF16, seed);
 *     ... model->plan ...
 *     synthetic_free(model);
 *
 * Activations and logits keep a spread near 1 at any size, and every feature moves them. */
#ifndef ALIGN_MODEL_SYNTHETIC_H
#define ALIGN_MODEL_SYNTHETIC_H

#include "base/arena.h"
#include "model/forward.h"

/* The small presets come first. They are named for their families, have odd sizes and a context of
 * 2,048, and between them have every feature. The shapes of published models follow. */
enum {
    SYNTHETIC_N_FAMILY_PRESETS = 17
};

/* NULL past the last. */
const char *synthetic_preset_name(int index);

/* N_LAYERS of 0 keeps the preset's own count. An unknown name has status 64. */
int synthetic_preset(struct model_shape *out, const char *name, int n_layers, struct error *err);

/* The same as the text of a config.json, for the caller to free. */
int synthetic_preset_config(char **out, const char *name, int n_layers, struct error *err);

/* A small model that takes the same paths through a backend as SHAPE does: its features, head
 * sizes and queries for each KV head, with one layer of each sort, two at least. A window is 24,
 * and there are 8 experts at most. */
void synthetic_miniature(struct model_shape *out, const struct model_shape *shape);

struct synthetic {
    struct plan plan;
    struct arena weights;
};

/* SHAPE must be one that model_open accepts. A tensor depends on the seed and its name alone. */
struct synthetic *synthetic_new(const struct model_shape *shape, enum dtype dtype, uint64_t seed);
void synthetic_free(struct synthetic *model);

/* Fills OUT with the values that such a model has for one tensor. */
void synthetic_fill(void *out, const struct tensor_spec *spec, enum dtype dtype, uint64_t seed);

#endif
