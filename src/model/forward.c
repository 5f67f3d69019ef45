#include "model/forward.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "model/builder.h"

/* What a buffer holds. All layers share one buffer for each. */
enum role {
    RESIDUAL,
    NORMED,
    ATTENTION_IN,
    ATTENTION_OUT,
    RECURRENCE_IN,
    CONVOLVED,
    RECURRENCE_OUT,
    MLP_IN,
    MLP_OUT,
    PICKED, /* from here on there is a row for each pick */
    PICKED_NORMED,
    LOGITS,
    N_ROLES,
};

struct pass {
    struct builder builder;
    struct plan *plan;
    const struct model_shape *shape;
    const struct family *family;
    const struct family_modules *modules;
    int buffers[N_ROLES]; /* PLAN_NONE until first written */
};

static int buffer(struct pass *pass, enum role role, int width)
{
    if (pass->buffers[role] == PLAN_NONE)
        pass->buffers[role] = plan_add_buffer(pass->plan, width, role >= PICKED);
    return pass->buffers[role];
}

/* Appends OP, which reads IN and writes rows of WIDTH to OUT. */
static void emit(struct pass *pass, enum role out, int width, enum role in, struct op op)
{
    op.in = pass->buffers[in];
    op.out = buffer(pass, out, width);
    plan_add_op(pass->plan, op);
}

static int norm_weight(struct pass *pass, const char *module, int n)
{
    bool from_one = pass->family->norm_from_one;
    int vector = builder_vector(&pass->builder, module, "weight", n, from_one ? 0 : 1);

    if (from_one && vector != PLAN_NONE)
        for (int i = 0; i < n; i++)
            pass->plan->vectors[vector].values[i] += 1;
    return vector;
}

static void norm(struct pass *pass, enum role out, enum role in, const char *module)
{
    int width = pass->shape->width;
    struct op_norm op = {
        .weight = norm_weight(pass, module, width),
        .bias = PLAN_NONE,
        .epsilon = pass->shape->epsilon,
        .centred = pass->family->centred_norm,
        .n_runs = 1,
    };

    if (op.centred)
        op.bias = builder_vector(&pass->builder, module, "bias", width, 0);
    emit(pass, out, width, in, (struct op){.kind = OP_NORM, .norm = op});
}

/* A module that reads the normed residual. */
static struct linear reader(struct pass *pass, const char *module, int n_out, bool has_bias)
{
    return builder_linear(&pass->builder, module, pass->shape->width, n_out, has_bias);
}

static void project(struct pass *pass, enum role out, const struct linear *parts, int n_parts)
{
    struct op op = {.kind = OP_MATMUL, .matmul = builder_matmul(&pass->builder, parts, n_parts)};
    int width = 0;

    for (int i = 0; i < n_parts; i++)
        width += parts[i].weight.n_out;
    emit(pass, out, width, NORMED, op);
}

static void add_to_residual(struct pass *pass, enum role in, const char *module, bool has_bias)
{
    int n_in = pass->plan->buffers[pass->buffers[in]].width;
    struct linear linear =
        builder_linear(&pass->builder, module, n_in, pass->shape->width, has_bias);
    struct op op = {.kind = OP_MATMUL, .matmul = builder_matmul(&pass->builder, &linear, 1)};

    op.matmul.accumulate = true;
    emit(pass, RESIDUAL, pass->shape->width, in, op);
}

/* A checkpoint has each head's gate after its query; the plan has all gates after the values. */
static void project_gated(struct pass *pass, const struct linear qkv[3])
{
    int n_heads = pass->shape->n_heads;
    int head_dim = pass->shape->head_dim;
    int n_parts = 2 * n_heads + 2;
    struct linear *parts = xcalloc((size_t)n_parts, sizeof *parts);

    for (int head = 0; head < n_heads; head++) {
        parts[head] = linear_slice(qkv[0], 2 * head * head_dim, head_dim);
        parts[n_heads + 2 + head] = linear_slice(qkv[0], (2 * head + 1) * head_dim, head_dim);
    }
    parts[n_heads] = qkv[1];
    parts[n_heads + 1] = qkv[2];
    project(pass, ATTENTION_IN, parts, n_parts);
    free(parts);
}

static void project_qkv(struct pass *pass)
{
    const struct model_shape *shape = pass->shape;
    bool gated = pass->family->gated_attention;
    int n_query = (gated ? 2 : 1) * shape->n_heads * shape->head_dim;
    int n_key = shape->n_kv_heads * shape->head_dim;
    struct linear qkv[3];

    if (pass->modules->qkv) {
        qkv[0] = reader(pass, pass->modules->qkv, n_query + 2 * n_key, shape->qkv_bias);
        project(pass, ATTENTION_IN, qkv, 1);
        return;
    }
    qkv[0] = reader(pass, pass->modules->query, n_query, shape->qkv_bias);
    qkv[1] = reader(pass, pass->modules->key, n_key, shape->qkv_bias);
    qkv[2] = reader(pass, pass->modules->value, n_key, shape->qkv_bias);
    if (gated)
        project_gated(pass, qkv);
    else
        project(pass, ATTENTION_IN, qkv, 3);
}

static float score_scale(const struct model_shape *shape, int layer)
{
    double scale = shape->unscaled_scores ? 1 : 1 / sqrt(shape->head_dim);

    return (float)(shape->scores_over_depth ? scale / (layer + 1) : scale);
}

static void attention(struct pass *pass, int layer)
{
    const struct model_shape *shape = pass->shape;
    struct op_attention op = {
        .layer = pass->plan->attention.n_layers++,
        .window = shape->layers[layer] == LAYER_WINDOWED ? shape->window : 0,
        .rotation = pass->plan->n_rotations > 0 ? 0 : PLAN_NONE,
        .n_heads = shape->n_heads,
        .sinks = PLAN_NONE,
        .query_norm = PLAN_NONE,
        .key_norm = PLAN_NONE,
        .epsilon = shape->epsilon,
        .scale = score_scale(shape, layer),
        .gated = pass->family->gated_attention,
    };

    op.cache = plan_add_cache(pass->plan,
                              (struct plan_cache){shape->n_kv_heads, shape->head_dim, op.window});
    project_qkv(pass);
    if (pass->family->qk_norm) {
        op.query_norm = norm_weight(pass, "self_attn.q_norm", shape->head_dim);
        op.key_norm = norm_weight(pass, "self_attn.k_norm", shape->head_dim);
    }
    plan_add_op(pass->plan,
                (struct op){OP_STORE, pass->buffers[ATTENTION_IN], PLAN_NONE, .attention = op});
    emit(pass, ATTENTION_OUT, shape->n_heads * shape->head_dim, ATTENTION_IN,
         (struct op){.kind = OP_ATTEND, .attention = op});
    add_to_residual(pass, ATTENTION_OUT, pass->modules->output, shape->output_bias);
}

static void recurrence(struct pass *pass)
{
    struct builder *builder = &pass->builder;
    struct plan_recurrence *sizes = &pass->plan->recurrence;
    int n_channels = plan_n_channels(sizes);
    int n_values = sizes->n_value_heads * sizes->value_dim;
    struct op_recurrence op = {.layer = sizes->n_layers++, .epsilon = pass->shape->epsilon};
    struct linear parts[4];

    parts[0] = reader(pass, "linear_attn.in_proj_qkv", n_channels, false);
    parts[1] = reader(pass, "linear_attn.in_proj_z", n_values, false);
    parts[2] = reader(pass, "linear_attn.in_proj_b", sizes->n_value_heads, false);
    parts[3] = reader(pass, "linear_attn.in_proj_a", sizes->n_value_heads, false);
    project(pass, RECURRENCE_IN, parts, 4);

    op.taps = builder_taps(builder, "linear_attn.conv1d", n_channels, sizes->n_taps);
    op.a_log = builder_vector(builder, "linear_attn", "A_log", sizes->n_value_heads, -2);
    op.dt_bias = builder_vector(builder, "linear_attn", "dt_bias", sizes->n_value_heads, 0);
    op.norm = builder_vector(builder, "linear_attn.norm", "weight", sizes->value_dim, 1);
    op.convolved = buffer(pass, CONVOLVED, n_channels);
    emit(pass, CONVOLVED, n_channels, RECURRENCE_IN,
         (struct op){.kind = OP_CONVOLVE, .recurrence = op});
    emit(pass, RECURRENCE_OUT, n_values, RECURRENCE_IN,
         (struct op){.kind = OP_RECUR, .recurrence = op});
    add_to_residual(pass, RECURRENCE_OUT, "linear_attn.out_proj", false);
}

static void mlp(struct pass *pass)
{
    const struct model_shape *shape = pass->shape;
    const char *gate = pass->modules->gate;
    enum activation activation = gate ? ACTIVATION_SILU_GATED : ACTIVATION_GELU;
    struct linear parts[2];
    int n_parts = 0;

    if (gate)
        parts[n_parts++] = reader(pass, gate, shape->mlp_width, shape->mlp_bias);
    parts[n_parts++] = reader(pass, pass->modules->up, shape->mlp_width, shape->mlp_bias);
    project(pass, MLP_IN, parts, n_parts);
    emit(pass, MLP_OUT, shape->mlp_width, MLP_IN,
         (struct op){.kind = OP_ACTIVATE,
                     .activate = {gate ? FUNCTION_SILU : FUNCTION_GELU, gate != NULL},
                     .activation = activation});
    add_to_residual(pass, MLP_OUT, pass->modules->down, shape->mlp_bias);
}

/* Returns the table of embeddings. */
static int embed(struct pass *pass)
{
    const struct model_shape *shape = pass->shape;
    struct builder *builder = &pass->builder;
    float spread = shape->tied ? 1 / sqrtf((float)shape->width) : 1;
    struct op_embed op = {
        .table = builder_table(builder, pass->modules->embeddings, shape->n_vocab, spread),
        .positions = PLAN_NONE,
    };

    if (pass->modules->positions)
        op.positions =
            builder_table(builder, pass->modules->positions, shape->context_length, spread);
    plan_add_op(pass->plan, (struct op){OP_EMBED, PLAN_NONE, buffer(pass, RESIDUAL, shape->width),
                                        .embed = op});
    return op.table;
}

static void head(struct pass *pass, int embeddings)
{
    struct op_matmul op = {.matrix = embeddings, .bias = PLAN_NONE};

    if (!pass->shape->tied) {
        struct linear linear = reader(pass, FORWARD_HEAD, pass->shape->n_vocab, false);

        op = builder_matmul(&pass->builder, &linear, 1);
    }
    emit(pass, LOGITS, pass->shape->n_vocab, PICKED_NORMED,
         (struct op){.kind = OP_MATMUL, .matmul = op});
}

static void forward(struct pass *pass)
{
    const struct model_shape *shape = pass->shape;
    int embeddings = embed(pass);

    for (int layer = 0; layer < shape->n_layers && !pass->builder.failed; layer++) {
        pass->builder.layer = layer;
        norm(pass, NORMED, RESIDUAL, pass->modules->mixer_norm);
        if (shape->layers[layer] == LAYER_RECURRENT)
            recurrence(pass);
        else
            attention(pass, layer);
        norm(pass, NORMED, RESIDUAL, pass->modules->mlp_norm);
        mlp(pass);
    }
    pass->builder.layer = PLAN_NONE;
    emit(pass, PICKED, shape->width, RESIDUAL, (struct op){.kind = OP_GATHER});
    norm(pass, PICKED_NORMED, PICKED, pass->modules->final_norm);
    head(pass, embeddings);
    plan_add_op(pass->plan, (struct op){OP_PICK, pass->buffers[LOGITS], PLAN_NONE});
}

static void set_shared_sizes(struct plan *plan, const struct model_shape *shape)
{
    int n_pairs = shape->rope.n_rotary / 2;

    plan->n_vocab = shape->n_vocab;
    plan->recurrence = shape->recurrence;
    plan->attention = (struct plan_attention){
        .n_heads = shape->n_heads,
        .n_kv_heads = shape->n_kv_heads,
        .head_dim = shape->head_dim,
        .n_rotary = shape->rope.n_rotary,
        .frequencies = PLAN_NONE,
        .rotary_scale = (float)shape->rope.scale,
    };
    if (n_pairs > 0) {
        float *frequencies = xcalloc((size_t)n_pairs, sizeof *frequencies);

        rope_frequencies(frequencies, &shape->rope);
        plan->attention.frequencies = plan_take_vector(plan, frequencies, n_pairs);
        plan_add_rotation(plan, (struct plan_rotation){2 * n_pairs, plan->attention.frequencies,
                                                       (float)shape->rope.scale});
    }
}

int forward_build(struct plan *out, const struct model_shape *shape, tensor_finder *find,
                  void *source, struct error *err)
{
    struct pass pass = {
        .builder = {out, shape, find, source, err, .layer = PLAN_NONE},
        .plan = out,
        .shape = shape,
        .family = shape->family,
        .modules = shape->family->modules,
    };

    for (int role = 0; role < N_ROLES; role++)
        pass.buffers[role] = PLAN_NONE;
    set_shared_sizes(out, shape);
    forward(&pass);
    return pass.builder.failed ? -1 : 0;
}
