/* A model without its weights: the features of its family, and the sizes from its config. */
#ifndef ALIGN_MODEL_SHAPE_H
#define ALIGN_MODEL_SHAPE_H

#include "model/family.h"
#include "model/rope.h"
#include "plan/plan.h"

/* Far above any published model, and low enough that sums of a few widths fit an int. */
enum {
    SHAPE_MAX_LAYERS = 1024,
    SHAPE_MAX_HEADS = 1024,
    SHAPE_MAX_HEAD_DIM = 2 * ROPE_MAX_PAIRS,
    SHAPE_MAX_TAPS = 16,
    SHAPE_MAX_EXPERTS = 1024,
    SHAPE_MAX_WIDTH = 1 << 20,
    SHAPE_MAX_VOCAB = 1 << 22,
    SHAPE_MAX_CONTEXT = 1 << 24, /* positions are rotated as floats */
};

enum layer_kind {
    LAYER_FULL,
    LAYER_WINDOWED,
    LAYER_RECURRENT,
    N_LAYER_KINDS
};

/* What sets one layer apart from the others. */
struct layer {
    enum layer_kind kind;
    int n_kv_heads, head_dim; /* 0 for the model's; alike in all the layers of a kind */
    bool unrotated;
    bool keys_as_values; /* one matrix makes both */
    bool borrows;        /* the keys and values of the last layer of its kind that has its own */
    bool double_mlp;     /* twice as wide as mlp_width */
    bool has_experts;
};

struct model_experts {
    int n, n_chosen;
    int width, shared_width;     /* of the MLPs; shared_width is 0 without a shared expert */
    int n_groups, n_open_groups; /* with `normalized`, as op_route has them */
    bool normalized;
    float scale; /* of every expert's weight */
};

struct model_shape {
    const struct family *family;
    int n_vocab, width, mlp_width, context_length;
    int n_labels; /* of a classifier, which has logits for these in place of tokens; else 0 */
    float epsilon;
    bool tied; /* the embeddings are also the head */
    bool qkv_bias, output_bias, mlp_bias;
    bool parallel_residual; /* a layer's MLP reads what its attention reads */
    struct op_activate activate;
    float embedding_scale, update_scale, logit_scale; /* an update is what joins the residual */
    float logit_cap;                                  /* 0 for none */

    int n_heads, n_kv_heads, head_dim;
    int window; /* of the windowed layers */
    enum qk_norm qk_norm;
    double score_scale; /* 0 for 1 over the root of the head's size */
    bool scores_over_depth;
    float score_cap, query_growth; /* with query_period, as op_attention has them */
    int query_period;
    struct rope rope, window_rope; /* the second under rope_by_kind, which rotates whole heads */

    struct plan_recurrence recurrence; /* the forward pass counts its n_layers */
    struct model_experts experts;

    /* Each layer may have an embedding of the token to itself, of this width, or 0. */
    int layer_input_width, layer_input_vocab;

    int n_layers;
    int n_unused_layers; /* that a checkpoint may have after those, for predicting further tokens */
    struct layer layers[SHAPE_MAX_LAYERS];
};

static inline int shape_head_dim(const struct model_shape *shape, const struct layer *layer)
{
    return layer->head_dim ? layer->head_dim : shape->head_dim;
}

static inline int shape_n_kv_heads(const struct model_shape *shape, const struct layer *layer)
{
    return layer->n_kv_heads ? layer->n_kv_heads : shape->n_kv_heads;
}

/* The first layer of that kind, or NULL. */
const struct layer *shape_find_layer(const struct model_shape *shape, enum layer_kind kind);

/* The longest sequence that a record may ask for, in a job with that MAX_SEQ_LEN. */
int shape_context(const struct model_shape *shape, int max_seq_len);

/* Whether a checkpoint may hold the tensor NAME though the forward pass does not use it. */
bool shape_skips(const struct model_shape *shape, const char *name);

#endif
