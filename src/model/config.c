#include "model/config.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "model/expert_config.h"
#include "model/layer_config.h"
#include "model/rope_config.h"

#define CAUSAL "we run causal decoders only"
#define NO_SUCH_STEP "this family has no such step"

/* Of the numbers that scale activations. */
#define MIN_SCALAR 1e-9
#define MAX_SCALAR 1e9

static const struct unsupported_key unsupported_keys[] = {
    {"quantization", NULL, "use the unquantized checkpoint, with --quantize if need be"},
    {"is_encoder_decoder", "false", CAUSAL},
    {"add_cross_attention", "false", CAUSAL},
    {"is_causal", "true", CAUSAL},
    {"use_bidirectional_attention", "false", CAUSAL},
    {"pruned_heads", NULL, "all layers must have the same heads"},
    {"per_layer_config", NULL, "this family's layers have the same sizes"},
    {"no_rope_layers", NULL, "this family rotates in every attention layer"},
    {"rope_interleaved", "false", "we rotate the two halves of a head"},
    {"attn_output_gate", "true", "the family decides whether attention is gated"},
    {"output_gate_type", "swish", "recurrent layers are gated by swish"},
    {"attention_chunk_size", NULL, NO_SUCH_STEP},
    {"alibi", "false", NO_SUCH_STEP},
    {"clip_qkv", NULL, "we do not clip queries, keys and values"},
    {"attn_logit_softcapping", NULL, NO_SUCH_STEP},
    {"final_logit_softcapping", NULL, NO_SUCH_STEP},
    {"attention_multiplier", NULL, NO_SUCH_STEP},
    {"embedding_multiplier", "1", NO_SUCH_STEP},
    {"residual_multiplier", "1", NO_SUCH_STEP},
    {"logits_scaling", "1", NO_SUCH_STEP},
    {"logit_scale", "1", NO_SUCH_STEP},
    {"scale_emb", "1", NO_SUCH_STEP},
    {"scale_depth", NULL, NO_SUCH_STEP},
};

static const struct {
    const char *name;
    enum function function;
} activations[] = {
    {"silu", FUNCTION_SILU},
    {"swish", FUNCTION_SILU},
    {"gelu", FUNCTION_GELU_ERF},
    {"gelu_python", FUNCTION_GELU_ERF},
    {"gelu_new", FUNCTION_GELU},
    {"gelu_fast", FUNCTION_GELU},
    {"gelu_pytorch_tanh", FUNCTION_GELU},
    {"gelu_python_tanh", FUNCTION_GELU},
};

static float read_scalar(struct fields *fields, const char *key, double otherwise)
{
    return (float)fields_number_option(fields, key, MIN_SCALAR, MAX_SCALAR, otherwise);
}

static void read_sizes(struct model_shape *shape, struct fields *fields)
{
    const struct family_keys *keys = shape->family->keys;

    shape->n_vocab = fields_int(fields, "vocab_size", 1, SHAPE_MAX_VOCAB);
    shape->n_layers = fields_int(fields, keys->n_layers, 1, SHAPE_MAX_LAYERS);
    shape->width = fields_int(fields, keys->width, 1, SHAPE_MAX_WIDTH / 4);
    shape->context_length = fields_int(fields, keys->context_length, 1, SHAPE_MAX_CONTEXT);
    shape->epsilon = (float)fields_number(fields, keys->epsilon, 0, 1);
    shape->n_unused_layers =
        fields_int_option(fields, "num_nextn_predict_layers", 0, SHAPE_MAX_LAYERS, 0);
}

static void read_heads(struct model_shape *shape, struct fields *fields)
{
    const struct family_keys *keys = shape->family->keys;

    shape->n_heads = fields_int(fields, keys->n_heads, 1, SHAPE_MAX_HEADS);
    shape->n_kv_heads = fields_int_or(fields, keys->n_kv_heads, 1, SHAPE_MAX_HEADS, shape->n_heads);
    shape->head_dim =
        fields_int_or(fields, keys->head_dim, 1, SHAPE_MAX_HEAD_DIM, shape->width / shape->n_heads);
    if (shape->head_dim < 1 || shape->head_dim > SHAPE_MAX_HEAD_DIM)
        fields_fail(fields, "%s over %s makes heads of size %d; they must have 1 to %d",
                    keys->width, keys->n_heads, shape->head_dim, SHAPE_MAX_HEAD_DIM);
}

static void read_scores(struct model_shape *shape, struct fields *fields)
{
    const struct family *family = shape->family;
    double divisor =
        fields_number_option(fields, "query_pre_attn_scalar", MIN_SCALAR, MAX_SCALAR, 0);

    shape->score_scale =
        fields_number_option(fields, "attention_multiplier", MIN_SCALAR, MAX_SCALAR, 0);
    if (divisor > 0)
        shape->score_scale = 1 / sqrt(divisor);
    if (family->unscaled_scores || !fields_bool_option(fields, "scale_attn_weights", true))
        shape->score_scale = 1;
    shape->scores_over_depth = fields_bool_option(fields, "scale_attn_by_inverse_layer_idx", false);
    shape->score_cap = read_scalar(fields, "attn_logit_softcapping", 0);
    shape->qk_norm =
        fields_bool_option(fields, "use_qk_norm", false) ? QK_NORM_HEADS : family->qk_norm;
}

static void read_scalars(struct model_shape *shape, struct fields *fields)
{
    shape->embedding_scale = shape->family->scaled_embeddings
                                 ? sqrtf((float)shape->width)
                                 : read_scalar(fields, "embedding_multiplier", 1);
    shape->update_scale = read_scalar(fields, "residual_multiplier", 1);
    shape->logit_scale = 1 / read_scalar(fields, "logits_scaling", 1);
    shape->logit_cap = read_scalar(fields, "final_logit_softcapping", 0);
}

static enum function read_function(struct fields *fields, const char *key, bool gated)
{
    const char *usual = json_c_string(json_get(fields->options, key));
    const char *name = fields_string_or(fields, key, usual ? usual : "silu");

    for (size_t i = 0; i < ARRAY_SIZE(activations); i++)
        if (strcmp(activations[i].name, name) == 0 &&
            (gated || activations[i].function != FUNCTION_SILU))
            return activations[i].function;
    fields_refuse(fields, key,
                  gated ? "we run silu and the forms of gelu" : "we run the forms of gelu");
    return FUNCTION_GELU;
}

static void read_activation(struct op_activate *out, const struct family *family,
                            struct fields *fields)
{
    out->gated = family->modules->mlp->gate || family->modules->mlp->gate_up;
    out->function = read_function(fields, family->keys->activation, out->gated);
    if (family->recurrent && out->function != FUNCTION_SILU)
        fields_refuse(fields, family->keys->activation, "recurrent layers run with silu");
    if (fields_knows(fields, "swiglu_limit")) {
        out->function = FUNCTION_CLAMPED;
        out->slope = (float)fields_number(fields, "swiglu_alpha", MIN_SCALAR, MAX_SCALAR);
        out->limit = (float)fields_number(fields, "swiglu_limit", MIN_SCALAR, MAX_SCALAR);
    }
}

/* After the experts: a model that has them in place of every MLP need not say how wide one is. */
static void read_mlp(struct model_shape *shape, struct fields *fields)
{
    const struct family *family = shape->family;
    bool needed = false;

    read_activation(&shape->activate, family, fields);
    for (int i = 0; i < shape->n_layers; i++)
        needed |= !shape->layers[i].has_experts || family->experts->beside_mlp;
    if (!shape->activate.gated && !fields_has(fields, family->keys->mlp_width))
        shape->mlp_width = 4 * shape->width;
    else if (needed)
        shape->mlp_width = fields_int(fields, family->keys->mlp_width, 1, SHAPE_MAX_WIDTH);
    shape->parallel_residual = fields_bool_option(fields, "use_parallel_residual", false);
}

static void read_biases(struct model_shape *shape, struct fields *fields)
{
    const struct family *family = shape->family;
    bool attention = fields_bool_or(fields, "attention_bias", false);
    bool mlp = fields_bool_or(fields, "mlp_bias", false);

    if (attention && family->qkv_bias == BIAS_NEVER)
        fields_refuse(fields, "attention_bias", "this family has no such bias");
    if (mlp && family->mlp_bias == BIAS_NEVER)
        fields_refuse(fields, "mlp_bias", "this family has no such bias");
    shape->qkv_bias = attention || family->qkv_bias == BIAS_ALWAYS;
    shape->output_bias =
        family->output_bias == BIAS_CONFIGURED ? attention : family->output_bias == BIAS_ALWAYS;
    shape->mlp_bias = mlp || family->mlp_bias == BIAS_ALWAYS;
}

static void read_layer_inputs(struct model_shape *shape, struct fields *fields)
{
    shape->layer_input_width = fields_int_option(fields, "hidden_size_per_layer_input", 0,
                                                 SHAPE_MAX_WIDTH / shape->n_layers, 0);
    if (shape->layer_input_width == 0)
        return;
    shape->layer_input_vocab =
        fields_int(fields, "vocab_size_per_layer_input", shape->n_vocab, SHAPE_MAX_VOCAB);
    if (shape->activate.function == FUNCTION_SILU)
        fields_refuse(fields, shape->family->keys->activation,
                      "the inputs of a layer are gated by gelu");
}

static void read_recurrence(struct plan_recurrence *out, struct fields *fields)
{
    out->n_key_heads = fields_int(fields, "linear_num_key_heads", 1, SHAPE_MAX_HEADS);
    out->n_value_heads = fields_int(fields, "linear_num_value_heads", 1, SHAPE_MAX_HEADS);
    out->key_dim = fields_int(fields, "linear_key_head_dim", 1, SHAPE_MAX_HEAD_DIM);
    out->value_dim = fields_int(fields, "linear_value_head_dim", 1, SHAPE_MAX_HEAD_DIM);
    out->n_taps = fields_int(fields, "linear_conv_kernel_dim", 1, SHAPE_MAX_TAPS);
    if (out->n_value_heads % out->n_key_heads != 0)
        fields_fail(fields, "linear_num_value_heads is not a multiple of linear_num_key_heads");
}

static void refuse_unsupported(struct fields *fields)
{
    const char *key = "use_bidirectional_attention";

    fields_refuse_any(fields, unsupported_keys, ARRAY_SIZE(unsupported_keys));
    if (json_string_is(fields_get(fields, key), "all")) /* "vision" leaves text causal */
        fields_refuse(fields, key, CAUSAL);
}

static int read_fields(struct model_shape *shape, struct fields *fields)
{
    refuse_unsupported(fields);
    read_sizes(shape, fields);
    read_heads(shape, fields);
    read_scores(shape, fields);
    read_scalars(shape, fields);
    read_biases(shape, fields);
    layer_config_read(shape, fields);
    expert_config_read(shape, fields);
    read_mlp(shape, fields);
    read_layer_inputs(shape, fields);
    if (shape->family->recurrent)
        read_recurrence(&shape->recurrence, fields);
    shape->tied = fields_bool_or(fields, "tie_word_embeddings", false);
    if (fields->failed)
        return -1;
    return shape->family->modules->positions ? 0 : rope_config_read(shape, fields);
}

static int read_text_model(struct model_shape *shape, const struct json *text, struct error *err)
{
    struct json *options = family_options(shape->family);
    int result =
        read_fields(shape, &(struct fields){.object = text, .err = err, .options = options});

    json_free(options);
    return result;
}

/* A multimodal config wraps that of its text model, and has the last word on tying. */
static int read_wrapped(struct model_shape *shape, const struct json *config, struct error *err)
{
    struct fields outer = {.object = config, .err = err};
    const struct json *text = config_text_part(config);
    const char *type = json_c_string(json_get(text, "model_type"));
    const struct family *named = shape->family;

    if (type && family_find(&shape->family, type, err) < 0)
        return error_prefix(err, "text_config");
    if (!named->wrapper || !shape->family->wrapper ||
        strcmp(named->wrapper, shape->family->wrapper) != 0)
        return error_set(err, STATUS_DATA, "a text_config of %s does not belong in a config of %s",
                         shape->family->name, json_get(config, "model_type")->text);
    if (read_text_model(shape, text, err) < 0)
        return error_prefix(err, "text_config");
    refuse_unsupported(&outer);
    shape->tied = fields_bool_or(&outer, "tie_word_embeddings", shape->tied);
    if (shape->family->wrapper_uncapped)
        shape->logit_cap = 0;
    return outer.failed ? -1 : 0;
}

const struct json *config_text_part(const struct json *config)
{
    const struct json *text = json_get(config, "text_config");

    return json_is(text, JSON_OBJECT) ? text : config;
}

int config_read(struct model_shape *out, const struct json *config, struct error *err)
{
    const char *model_type = json_c_string(json_get(config, "model_type"));

    *out = (struct model_shape){0};
    if (!model_type)
        return error_set(err, STATUS_DATA, "model_type is missing; is this a model's config?");
    if (family_find(&out->family, model_type, err) < 0)
        return -1;
    if (config_text_part(config) != config)
        return read_wrapped(out, config, err);
    return read_text_model(out, config, err);
}
