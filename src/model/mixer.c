/* The part of a layer that looks at other tokens: attention, or a recurrence. */
#include "model/pass.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

/* A checkpoint has each head's gate after its query; the plan has all gates after the values. */
static int project_gated(struct pass *pass, int in, const struct linear qkv[3])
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

    int out = pass_project(pass, ATTENTION_IN, in, parts, n_parts);
    free(parts);
    return out;
}

/* A checkpoint has [head][query | key | value].
 *
 * Where a key does not rotate, its bias adds the same to all the scores of a query, which changes
 * no softmax. It is left out: Pythia's is so large that f16 would round away the rest of the key.
 */
static int project_by_head(struct pass *pass, int in)
{
    const struct model_shape *shape = pass->shape;
    int dim = shape->head_dim;
    int n_rotary = shape->rope.n_rotary;
    int n_out = 3 * shape->n_heads * dim;
    struct linear whole = pass_reader(pass, pass->modules->qkv, n_out, shape->qkv_bias);
    struct linear unbiased = whole;
    struct linear *parts = xcalloc(4 * (size_t)shape->n_heads, sizeof *parts);
    int n_parts = 0;

    unbiased.has_bias = false;
    for (int query = 0; query < n_out; query += 3 * dim)
        parts[n_parts++] = linear_slice(whole, query, dim);
    for (int key = dim; key < n_out; key += 3 * dim) {
        parts[n_parts++] = linear_slice(whole, key, n_rotary);
        if (n_rotary < dim)
            parts[n_parts++] = linear_slice(unbiased, key + n_rotary, dim - n_rotary);
    }
    for (int value = 2 * dim; value < n_out; value += 3 * dim)
        parts[n_parts++] = linear_slice(whole, value, dim);

    int out = pass_project(pass, ATTENTION_IN, in, parts, n_parts);
    free(parts);
    return out;
}

static int project_qkv(struct pass *pass, int in, const struct layer *layer)
{
    const struct model_shape *shape = pass->shape;
    const struct family_modules *modules = pass->modules;
    bool gated = pass->family->gated_attention;
    int n_query = (gated ? 2 : 1) * shape->n_heads * shape_head_dim(shape, layer);
    int n_key = shape_n_kv_heads(shape, layer) * shape_head_dim(shape, layer);
    struct linear qkv[3];

    if (pass->family->qkv_by_head)
        return project_by_head(pass, in);
    if (modules->qkv)
        qkv[0] = pass_reader(pass, modules->qkv, n_query + 2 * n_key, shape->qkv_bias);
    else
        qkv[0] = pass_reader(pass, modules->query, n_query, shape->qkv_bias);
    if (modules->qkv || layer->borrows)
        return pass_project(pass, ATTENTION_IN, in, qkv, 1);
    qkv[1] = pass_reader(pass, modules->key, n_key, shape->qkv_bias);
    qkv[2] =
        layer->keys_as_values ? qkv[1] : pass_reader(pass, modules->value, n_key, shape->qkv_bias);
    return gated ? project_gated(pass, in, qkv) : pass_project(pass, ATTENTION_IN, in, qkv, 3);
}

static void norm_heads(struct pass *pass, struct op_attention *op, int qkv)
{
    struct plan_cache cache = pass->plan->caches[op->cache];
    int n_query = op->n_heads * cache.head_dim;
    int n_key = cache.n_kv_heads * cache.head_dim;

    if (pass->shape->qk_norm == QK_NORM_WHOLE) {
        pass_norm_runs(pass, qkv, 0, 1, pass_norm_weight(pass, "self_attn.q_norm", n_query));
        pass_norm_runs(pass, qkv, n_query, 1, pass_norm_weight(pass, "self_attn.k_norm", n_key));
    } else if (pass->shape->qk_norm == QK_NORM_HEADS) {
        op->query_norm = pass_norm_weight(pass, "self_attn.q_norm", cache.head_dim);
        if (!op->borrows)
            op->key_norm = pass_norm_weight(pass, "self_attn.k_norm", cache.head_dim);
    }
    if (pass->family->value_norm && !op->borrows)
        pass_norm_runs(pass, qkv, n_query + n_key, cache.n_kv_heads,
                       pass_constant(pass, cache.head_dim, 1));
}

static float score_scale(const struct model_shape *shape, int layer)
{
    int head_dim = shape_head_dim(shape, &shape->layers[layer]);
    double scale = shape->score_scale > 0 ? shape->score_scale : 1 / sqrt(head_dim);

    return (float)(shape->scores_over_depth ? scale / (layer + 1) : scale);
}

static int find_cache(struct pass *pass, const struct layer *layer)
{
    const struct model_shape *shape = pass->shape;
    struct plan_cache cache = {shape_n_kv_heads(shape, layer), shape_head_dim(shape, layer),
                               layer->kind == LAYER_WINDOWED ? shape->window : 0};

    if (!layer->borrows)
        pass->caches[layer->kind] = plan_add_cache(pass->plan, cache);
    return pass->caches[layer->kind];
}

static void attention(struct pass *pass, struct target out, int in, int index)
{
    const struct model_shape *shape = pass->shape;
    const struct layer *layer = &shape->layers[index];
    struct op_attention op = {
        .cache = find_cache(pass, layer),
        .rotation = layer->unrotated ? PLAN_NONE : pass->rotations[layer->kind],
        .n_heads = shape->n_heads,
        .query_norm = PLAN_NONE,
        .key_norm = PLAN_NONE,
        .sinks = PLAN_NONE,
        .epsilon = shape->epsilon,
        .scale = score_scale(shape, index),
        .cap = shape->score_cap,
        .query_period = shape->query_period,
        .query_growth = shape->query_growth,
        .gated = pass->family->gated_attention,
        .borrows = layer->borrows,
    };
    int qkv = project_qkv(pass, in, layer);
    int attended = pass_buffer(pass, ATTENTION_OUT, shape->n_heads * shape_head_dim(shape, layer));

    norm_heads(pass, &op, qkv);
    if (pass->family->sinks)
        op.sinks = builder_vector(&pass->builder, "self_attn", "sinks", shape->n_heads, 1);
    plan_add_op(pass->plan, (struct op){OP_STORE, qkv, PLAN_NONE, .attention = op});
    plan_add_op(pass->plan, (struct op){OP_ATTEND, qkv, attended, .attention = op});
    pass_deliver(pass, out, attended, pass->modules->output, shape->output_bias);
}

static void recurrence(struct pass *pass, struct target out, int in)
{
    struct builder *builder = &pass->builder;
    struct plan_recurrence *sizes = &pass->plan->recurrence;
    int n_channels = plan_n_channels(sizes);
    int n_values = sizes->n_value_heads * sizes->value_dim;
    struct op_recurrence op = {.layer = sizes->n_layers++, .epsilon = pass->shape->epsilon};
    struct linear parts[4];

    parts[0] = pass_reader(pass, "linear_attn.in_proj_qkv", n_channels, false);
    parts[1] = pass_reader(pass, "linear_attn.in_proj_z", n_values, false);
    parts[2] = pass_reader(pass, "linear_attn.in_proj_b", sizes->n_value_heads, false);
    parts[3] = pass_reader(pass, "linear_attn.in_proj_a", sizes->n_value_heads, false);

    int projected = pass_project(pass, RECURRENCE_IN, in, parts, 4);
    int recurred = pass_buffer(pass, RECURRENCE_OUT, n_values);

    op.taps = builder_taps(builder, "linear_attn.conv1d", n_channels, sizes->n_taps);
    op.a_log = builder_vector(builder, "linear_attn", "A_log", sizes->n_value_heads, -2);
    op.dt_bias = builder_vector(builder, "linear_attn", "dt_bias", sizes->n_value_heads, 0);
    op.norm = builder_vector(builder, "linear_attn.norm", "weight", sizes->value_dim, 1);
    op.convolved = pass_buffer(pass, CONVOLVED, n_channels);
    plan_add_op(pass->plan, (struct op){OP_CONVOLVE, projected, op.convolved, .recurrence = op});
    plan_add_op(pass->plan, (struct op){OP_RECUR, projected, recurred, .recurrence = op});
    pass_deliver(pass, out, recurred, "linear_attn.out_proj", false);
}

void mixer_emit(struct pass *pass, struct target out, int in, int layer)
{
    if (pass->shape->layers[layer].kind == LAYER_RECURRENT)
        recurrence(pass, out, in);
    else
        attention(pass, out, in, layer);
}
