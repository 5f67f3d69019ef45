#include "model/forward.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "model/pass.h"

/* The residual after the norm MODULE, or as it is if there is none. */
static int read_residual(struct pass *pass, enum role role, const char *module)
{
    if (!module)
        return pass->residual;

    int normed = pass_buffer(pass, role, pass->shape->width);
    pass_norm(pass, normed, pass->residual, module);
    return normed;
}

/* An update goes straight into the residual, unless it has to be normed or scaled first. */
static struct target open_update(struct pass *pass, const char *post_norm)
{
    if (!post_norm && pass->shape->update_scale == 1)
        return (struct target){pass->residual, .accumulate = true};
    return (struct target){pass_buffer(pass, UPDATE, pass->shape->width)};
}

static void close_update(struct pass *pass, struct target update, const char *post_norm)
{
    if (post_norm)
        pass_norm(pass, update.buffer, update.buffer, post_norm);
    if (update.buffer != pass->residual)
        pass_mix(pass, pass->residual, update.buffer, MIX_ADD, 0, pass->shape->update_scale);
}

/* [layer][layer_input_width] for each token: its own embedding for that layer, and a projection of
 * the usual one. */
static void embed_layer_inputs(struct pass *pass)
{
    const struct model_shape *shape = pass->shape;
    int width = shape->n_layers * shape->layer_input_width;
    float root = sqrtf((float)shape->layer_input_width);
    struct linear projection = pass_reader(pass, "per_layer_model_projection", width, false);
    int inputs = pass_project(pass, LAYER_INPUTS, pass->residual, &projection, 1);
    int embedded = pass_buffer(pass, LAYER_EMBEDDINGS, width);

    pass_scale(pass, inputs, 1 / sqrtf((float)shape->width));
    pass_norm_runs(pass, inputs, 0, shape->n_layers,
                   pass_norm_weight(pass, "per_layer_projection_norm", shape->layer_input_width));
    builder_embed(&pass->builder, "embed_tokens_per_layer",
                  MAX(shape->layer_input_vocab, shape->n_vocab), width, 1 / root, embedded, NULL);
    pass_mix(pass, inputs, embedded, MIX_ADD, 0, root);
    pass_scale(pass, inputs, sqrtf(0.5F));
}

static void add_layer_input(struct pass *pass, int layer)
{
    const char *post_norm = "post_per_layer_input_norm";
    int width = pass->shape->layer_input_width;
    int inputs = pass_buffer(pass, LAYER_INPUTS, pass->shape->n_layers * width);
    struct linear linear = pass_reader(pass, "per_layer_input_gate", width, false);
    int gates = pass_project(pass, MLP_IN, pass->residual, &linear, 1);
    int gated = pass_buffer(pass, MLP_OUT, width);
    struct target update = open_update(pass, post_norm);

    plan_add_op(pass->plan, (struct op){OP_ACTIVATE, gates, gated,
                                        .activate = {pass->shape->activate.function}});
    pass_mix(pass, gated, inputs, MIX_TIMES, layer * width, 1);
    pass_deliver(pass, update, gated, "per_layer_projection", false);
    close_update(pass, update, post_norm);
}

static void scale_residual(struct pass *pass)
{
    int scalar = builder_vector(&pass->builder, NULL, "layer_scalar", 1, 1);

    if (scalar != PLAN_NONE)
        pass_scale(pass, pass->residual, pass->plan->vectors[scalar].values[0]);
}

static void layer(struct pass *pass, int index)
{
    const struct family_modules *modules = pass->modules;
    bool parallel = pass->shape->parallel_residual;
    int mixer_in = read_residual(pass, NORMED, modules->mixer_norm);
    int mlp_in = parallel ? read_residual(pass, MLP_NORMED, modules->mlp_norm) : PLAN_NONE;
    struct target update = open_update(pass, modules->mixer_post_norm);

    mixer_emit(pass, update, mixer_in, index);
    close_update(pass, update, modules->mixer_post_norm);

    if (!parallel)
        mlp_in = read_residual(pass, NORMED, modules->mlp_norm);
    update = open_update(pass, modules->mlp_post_norm);
    mlp_emit(pass, update, mlp_in, &pass->shape->layers[index]);
    close_update(pass, update, modules->mlp_post_norm);

    if (pass->shape->layer_input_width > 0)
        add_layer_input(pass, index);
    if (pass->family->layer_scalar)
        scale_residual(pass);
}

static struct linear embed(struct pass *pass)
{
    const struct model_shape *shape = pass->shape;
    float spread = shape->tied ? 1 / sqrtf((float)shape->width) : 1;
    struct linear table =
        builder_embed(&pass->builder, pass->modules->embeddings, shape->n_vocab, shape->width,
                      spread, pass->residual, pass->modules->positions);

    pass_scale(pass, pass->residual, shape->embedding_scale);
    if (shape->layer_input_width > 0)
        embed_layer_inputs(pass);
    return table;
}

static void head(struct pass *pass, struct linear embeddings)
{
    const struct model_shape *shape = pass->shape;
    int picked = pass_buffer(pass, PICKED, shape->width);
    int normed = pass_buffer(pass, PICKED_NORMED, shape->width);
    int logits = pass_buffer(pass, LOGITS, shape->n_labels ? shape->n_labels : shape->n_vocab);

    plan_add_op(pass->plan, (struct op){OP_GATHER, pass->residual, picked});
    pass_norm(pass, normed, picked, pass->modules->final_norm);
    builder_head(&pass->builder, embeddings, normed, logits);
    if (shape->n_labels == 0)
        pass_scale(pass, logits, shape->logit_scale);
    if (shape->n_labels == 0 && shape->logit_cap > 0)
        pass_mix(pass, logits, logits, MIX_CAP, 0, shape->logit_cap);
    plan_add_op(pass->plan, (struct op){OP_PICK, logits, PLAN_NONE});
}

/* An MTP head's residual starts as a product of [the token's embedding | the hidden state]. */
static struct linear embed_with_hidden(struct pass *pass)
{
    int width = pass->shape->width;
    int hidden = pass_buffer(pass, NORMED, width);
    int joined = pass_buffer(pass, JOINED, 2 * width);

    plan_add_op(pass->plan, (struct op){OP_ENTER, PLAN_NONE, hidden});

    struct linear table = embed(pass);

    pass_norm(pass, pass->residual, pass->residual, "mtp.pre_fc_norm_embedding");
    pass_mix(pass, joined, pass->residual, MIX_PUT, 0, 1);
    pass_norm(pass, hidden, hidden, "mtp.pre_fc_norm_hidden");
    pass_mix(pass, joined, hidden, MIX_PUT, width, 1);
    pass_deliver(pass, (struct target){pass->residual}, joined, FORWARD_MTP, false);
    return table;
}

typedef struct linear first_part(struct pass *pass);

static void forward(struct pass *pass, first_part *start)
{
    struct linear embeddings = start(pass);

    for (int i = 0; i < pass->shape->n_layers && !pass->builder.failed; i++) {
        pass->builder.layer = i;
        layer(pass, i);
    }
    pass->builder.layer = PLAN_NONE;
    head(pass, embeddings);
}

/* The RoPE of the layers of KIND. Its n_rotary is 0 if they have none, or share that of others. */
static struct rope rope_of(const struct model_shape *shape, enum layer_kind kind)
{
    const struct layer *layer = shape_find_layer(shape, kind);
    struct rope rope = kind == LAYER_WINDOWED ? shape->window_rope : shape->rope;

    if (shape->family->rope_by_kind)
        rope.n_rotary = layer ? shape_head_dim(shape, layer) / 2 * 2 : 0;
    return rope;
}

static int add_rotation(struct pass *pass, enum layer_kind kind)
{
    struct rope rope = rope_of(pass->shape, kind);

    if (rope.n_rotary == 0)
        return PLAN_NONE;

    int vector = pass_constant(pass, rope.n_rotary / 2, 0);
    rope_frequencies(pass->plan->vectors[vector].values, &rope);
    return plan_add_rotation(pass->plan,
                             (struct plan_rotation){rope.n_rotary, vector, (float)rope.scale});
}

static int build(struct plan *out, const struct model_shape *shape, first_part *start,
                 const struct tensor_source *source, struct error *err)
{
    struct pass pass = {
        .builder = {out, shape, source, err, .layer = PLAN_NONE},
        .plan = out,
        .shape = shape,
        .family = shape->family,
        .modules = shape->family->modules,
    };

    out->n_vocab = shape->n_vocab;
    out->recurrence = shape->recurrence;
    pass.residual = pass_buffer(&pass, RESIDUAL, shape->width);
    pass.rotations[LAYER_FULL] = add_rotation(&pass, LAYER_FULL);
    pass.rotations[LAYER_WINDOWED] = shape->family->rope_by_kind
                                         ? add_rotation(&pass, LAYER_WINDOWED)
                                         : pass.rotations[LAYER_FULL];
    forward(&pass, start);
    free(pass.buffers);
    return pass.builder.failed ? -1 : 0;
}

int forward_build(struct plan *out, const struct model_shape *shape,
                  const struct tensor_source *source, struct error *err)
{
    return build(out, shape, embed, source, err);
}

/* It is a model of one layer with full attention, under other names. */
int forward_build_mtp(struct plan *out, const struct model_shape *shape,
                      const struct tensor_source *source, struct error *err)
{
    struct model_shape one_layer = *shape;
    struct family family = *shape->family;
    struct family_modules modules = *family.modules;

    modules.layers = "mtp.layers";
    modules.final_norm = "mtp.norm";
    family.modules = &modules;
    one_layer.family = &family;
    one_layer.n_layers = 1;
    one_layer.layers[0].kind = LAYER_FULL;
    if (build(out, &one_layer, embed_with_hidden, source, err) < 0)
        return -1;
    forward_export_hidden(out);
    return 0;
}

/* The plan norms only the rows that it picks from, so this adds that norm for all rows. */
void forward_export_hidden(struct plan *plan)
{
    struct op *ops = plan->ops;
    int n_ops = plan->n_ops;

    plan->ops = NULL;
    plan->n_ops = 0;
    for (const struct op *op = ops; op < ops + n_ops; op++) {
        if (op->kind == OP_GATHER) {
            int hidden = plan_add_buffer(plan, plan->buffers[op->in].width, false);

            plan_add_op(plan, (struct op){OP_NORM, op->in, hidden, .norm = op[1].norm});
            plan_add_op(plan, (struct op){OP_LEAVE, hidden, PLAN_NONE});
        }
        plan_add_op(plan, *op);
    }
    free(ops);
}

const char *forward_fit_length(struct plan *plan, const struct model_shape *shape, int max_seq_len)
{
    struct rope rope = shape->rope;

    if (rope.kind != ROPE_LONG)
        return NULL;
    rope.is_long = max_seq_len > rope.original_context;
    rope_frequencies(plan->vectors[plan->rotations[0].frequencies].values, &rope);
    if (!rope.is_long || max_seq_len < shape->context_length)
        return NULL;
    return "longrope uses its long factors for every sequence, where transformers would use the "
           "short ones for a short batch; for those, lower --max-seq-len to the config's "
           "original_max_position_embeddings";
}
