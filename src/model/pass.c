#include "model/pass.h"

#include "base/alloc.h"

int pass_buffer(struct pass *pass, enum role role, int width)
{
    for (size_t i = 0; i < pass->n_buffers; i++)
        if (pass->buffers[i].role == role && pass_width(pass, pass->buffers[i].index) == width)
            return pass->buffers[i].index;

    int index = plan_add_buffer(pass->plan, width, role >= PICKED);
    if (role >= EXPERT_IN && role < PICKED)
        pass->plan->buffers[index].n_slots = pass->shape->experts.n_chosen;
    ARRAY_GROW(pass->buffers, pass->capacity, pass->n_buffers + 1);
    pass->buffers[pass->n_buffers++] = (struct role_buffer){role, index};
    return index;
}

int pass_constant(struct pass *pass, int n, float value)
{
    float *values = xcalloc((size_t)n, sizeof *values);

    for (int i = 0; i < n; i++)
        values[i] = value;
    return plan_take_vector(pass->plan, values, n);
}

int pass_norm_weight(struct pass *pass, const char *module, int n)
{
    bool from_one = pass->family->norm_from_one;
    int vector = builder_vector(&pass->builder, module, "weight", n, from_one ? 0 : 1);

    if (from_one && vector != PLAN_NONE)
        for (int i = 0; i < n; i++)
            pass->plan->vectors[vector].values[i] += 1;
    return vector;
}

void pass_norm(struct pass *pass, int out, int in, const char *module)
{
    int width = pass->shape->width;
    struct op_norm op = {
        .weight = pass_norm_weight(pass, module, width),
        .bias = PLAN_NONE,
        .epsilon = pass->shape->epsilon,
        .centred = pass->family->centred_norm,
        .n_runs = 1,
    };

    if (op.centred)
        op.bias = builder_vector(&pass->builder, module, "bias", width, 0);
    plan_add_op(pass->plan, (struct op){OP_NORM, in, out, .norm = op});
}

void pass_norm_runs(struct pass *pass, int buffer, int first, int n_runs, int weight)
{
    struct op_norm op = {weight, PLAN_NONE, pass->shape->epsilon, .first = first, .n_runs = n_runs};

    plan_add_op(pass->plan, (struct op){OP_NORM, buffer, buffer, .norm = op});
}

void pass_mix(struct pass *pass, int out, int in, enum mix_kind kind, int first, float scalar)
{
    struct op_mix op = {kind, first, scalar, .gain = PLAN_NONE, .bias = PLAN_NONE};

    plan_add_op(pass->plan, (struct op){OP_MIX, in, out, .mix = op});
}

void pass_scale(struct pass *pass, int buffer, float factor)
{
    if (factor != 1)
        pass_mix(pass, buffer, buffer, MIX_SCALE, 0, factor);
}

struct linear pass_reader(struct pass *pass, const char *module, int n_out, bool has_bias)
{
    return builder_linear(&pass->builder, module, pass->shape->width, n_out, has_bias);
}

int pass_project(struct pass *pass, enum role out, int in, const struct linear *parts, int n_parts)
{
    int width = 0;

    for (int i = 0; i < n_parts; i++)
        width += parts[i].weight.n_out;

    struct product product = {.in = in,
                              .out = pass_buffer(pass, out, width),
                              .precise = out == ROUTER_LOGITS || out == GATE};
    builder_product(&pass->builder, product, parts, n_parts);
    return product.out;
}

void pass_deliver(struct pass *pass, struct target out, int in, const char *module, bool has_bias)
{
    struct linear linear =
        builder_linear(&pass->builder, module, pass_width(pass, in), pass->shape->width, has_bias);
    struct product product = {.in = in, .out = out.buffer, .accumulate = out.accumulate};

    builder_product(&pass->builder, product, &linear, 1);
}
