/* The families that we run. Each is a set of features and of names, for one forward pass. */
#ifndef ALIGN_MODEL_FAMILY_H
#define ALIGN_MODEL_FAMILY_H

#include <stdbool.h>

#include "base/error.h"
#include "format/json.h"

/* Where a bias comes from. */
enum bias_rule {
    BIAS_NEVER,
    BIAS_ALWAYS,
    BIAS_CONFIGURED
};

enum window_rule {
    WINDOW_NEVER,
    WINDOW_STATED,   /* by sliding_window */
    WINDOW_SWITCHED, /* likewise, but only if use_sliding_window is true */
};

enum qk_norm {
    QK_NORM_NONE,
    QK_NORM_HEADS, /* each query and key head on its own */
    QK_NORM_WHOLE, /* all the queries together, and all the keys */
};

/* The config's keys, where families differ. */
struct family_keys {
    const char *width, *mlp_width, *n_layers, *n_heads, *context_length, *epsilon, *activation;
    const char *n_kv_heads, *head_dim, *theta, *rotary_share; /* NULL for none */
};

/* An MLP has `gate_up`, or `gate` and `up`, or `up` alone. */
struct family_mlp {
    const char *gate, *up, *down, *gate_up;
};

/* Modules, whose tensors are NAME.weight and NAME.bias, under the plain names that catalog.c gives
 * them. Those from mixer_norm on are in a layer, whose mixer is its attention or its recurrence.
 *
 * A family has either `qkv` or the three after it. `positions` and any norm of a layer may be NULL.
 */
struct family_modules {
    const char *embeddings, *positions, *final_norm, *layers;
    const char *mixer_norm, *qkv, *query, *key, *value, *output, *mixer_post_norm;
    const char *mlp_norm, *mlp_post_norm;
    const struct family_mlp *mlp;
};

/* How a family has its experts. */
struct family_experts {
    const char *n_key, *width_key, *n_chosen_key;
    const char *experts, *router;    /* modules */
    const struct family_mlp *shared; /* an expert that every token has, or NULL */
    const char *shared_gate;         /* a module, or NULL */
    bool sigmoid;                    /* as op_route has it */
    bool has_bias;                   /* in the router and the experts */
    bool transposed;                 /* stored [expert][in][out], with gate and up interleaved */
    bool beside_mlp;                 /* a layer has both, with norms around each */
};

struct family {
    const char *name;    /* the config's model_type */
    const char *wrapper; /* that of a multimodal model which holds it as text_config, or NULL */
    const struct family_keys *keys;
    const struct family_modules *modules;
    const struct family_experts *experts; /* NULL for a dense family */
    const char *prefix;                   /* of the modules, in a published checkpoint */
    const char *const *extras; /* fnmatch patterns of the tensors to skip; ends with NULL */

    /* The members of a JSON object, with ' for ". They are the defaults of keys that a config may
     * leave out, and the keys that only some families have, with null where there is no default. */
    const char *options;

    enum bias_rule qkv_bias, output_bias, mlp_bias;
    enum window_rule window;
    int full_period;     /* without layer_types, every so many layers has no window; or 0 */
    bool ends_full;      /* the last layer has no window, whatever layer_types says */
    bool recurrent;      /* some layers are gated DeltaNet */
    bool rope_by_kind;   /* the layers with a window have a RoPE of their own */
    bool predates_theta; /* it was published before configs had rope_theta */
    bool longrope_only;  /* the kinds su and yarn are old names of longrope */

    bool transposed;        /* a layer's matrices are stored [in][out] */
    bool qkv_by_head;       /* `qkv` has the query, key and value of one head after another */
    bool gated_attention;   /* the query matrix has a gate after each head */
    bool unscaled_scores;   /* attention does not divide by the root of the head's size */
    enum qk_norm qk_norm;   /* unless use_qk_norm decides */
    bool sinks;             /* as op_attention has them */
    bool value_norm;        /* each value head is normed, with no weight */
    bool centred_norm;      /* LayerNorm, with a bias */
    bool norm_from_one;     /* a norm's weight is stored less 1 */
    bool scaled_embeddings; /* by the root of the width */
    bool layer_scalar;      /* each layer ends by scaling the residual */
    bool wrapper_uncapped;  /* inside its wrapper, the logits have no cap */
};

/* Finds the family of a model_type, or refuses it by name. For a wrapper, that is the family which
 * it holds unless its text_config names another. */
int family_find(const struct family **out, const char *model_type, struct error *err);

/* Its options as an object, for the caller to free. */
struct json *family_options(const struct family *family);

#endif
