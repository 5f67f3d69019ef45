/* The part of a layer that treats each token on its own: an MLP, experts, or both. */
#include "model/pass.h"

#include <math.h>

static int activate(struct pass *pass, enum role role, int width, int in)
{
    struct op op = {OP_ACTIVATE, in, pass_buffer(pass, role, width),
                    .activate = pass->shape->activate};

    plan_add_op(pass->plan, op);
    return op.out;
}

static void dense(struct pass *pass, struct target out, int in, const struct family_mlp *modules,
                  int width)
{
    bool has_bias = pass->shape->mlp_bias;
    struct linear parts[2];
    int n_parts = 0;

    if (modules->gate_up)
        parts[n_parts++] = pass_reader(pass, modules->gate_up, 2 * width, has_bias);
    if (modules->gate)
        parts[n_parts++] = pass_reader(pass, modules->gate, width, has_bias);
    if (modules->up)
        parts[n_parts++] = pass_reader(pass, modules->up, width, has_bias);

    int activated = activate(pass, MLP_OUT, width, pass_project(pass, MLP_IN, in, parts, n_parts));
    pass_deliver(pass, out, activated, modules->down, has_bias);
}

/* Returns the routes. SCALES is as op_route has it. */
static int route(struct pass *pass, int in, int scales)
{
    const struct model_experts *experts = &pass->shape->experts;
    const struct family_experts *names = pass->family->experts;
    struct linear router = pass_reader(pass, names->router, experts->n, names->has_bias);
    int logits = pass_project(pass, ROUTER_LOGITS, in, &router, 1);
    int routes = pass_buffer(pass, ROUTES, 2 * experts->n_chosen);
    struct op_route op = {
        .sigmoid = names->sigmoid,
        .normalized = experts->normalized,
        .bias = PLAN_NONE,
        .scales = scales,
        .n_groups = experts->n_groups,
        .n_open_groups = experts->n_open_groups,
    };

    if (op.sigmoid)
        op.bias =
            builder_vector(&pass->builder, names->router, "e_score_correction_bias", experts->n, 0);
    plan_add_op(pass->plan, (struct op){OP_ROUTE, logits, routes, .route = op});
    return routes;
}

static void routed(struct pass *pass, struct target out, int in, int routes)
{
    const struct model_experts *experts = &pass->shape->experts;
    const struct family_experts *names = pass->family->experts;
    struct product product = {.in = in,
                              .out = pass_buffer(pass, EXPERT_IN, 2 * experts->width),
                              .n_experts = experts->n,
                              .routes = routes};

    builder_experts(&pass->builder, names->experts, product, EXPERTS_GATE_UP, names->has_bias,
                    names->transposed);
    product.in = activate(pass, EXPERT_ACTIVATED, experts->width, product.out);
    product.out = pass_buffer(pass, EXPERT_OUT, pass->shape->width);
    builder_experts(&pass->builder, names->experts, product, EXPERTS_DOWN, names->has_bias,
                    names->transposed);
    plan_add_op(pass->plan, (struct op){OP_COMBINE, product.out, out.buffer,
                                        .combine = {routes, out.accumulate}});
}

/* Adds the expert that every token has to OUT. */
static void add_shared(struct pass *pass, int out, int in)
{
    const struct family_experts *names = pass->family->experts;
    int width = pass->shape->experts.shared_width;

    if (!names->shared_gate) {
        dense(pass, (struct target){out, true}, in, names->shared, width);
        return;
    }

    int addend = pass_buffer(pass, ADDEND, pass->shape->width);
    struct linear gate = pass_reader(pass, names->shared_gate, 1, false);

    dense(pass, (struct target){addend}, in, names->shared, width);
    pass_mix(pass, addend, pass_project(pass, GATE, in, &gate, 1), MIX_GATE, 0, 1);
    pass_mix(pass, out, addend, MIX_ADD, 0, 1);
}

static void mixture(struct pass *pass, struct target out, int in)
{
    const struct model_experts *experts = &pass->shape->experts;
    int scales = experts->scale == 1 ? PLAN_NONE : pass_constant(pass, experts->n, experts->scale);

    routed(pass, out, in, route(pass, in, scales));
    if (experts->shared_width > 0)
        add_shared(pass, out.buffer, in);
}

/* The router's norm has the root of the width in its weight. */
static void norm_for_router(struct pass *pass, int out)
{
    int width = pass->shape->width;
    int weight = builder_vector(&pass->builder, "router", "scale", width, 1);
    struct op_norm op = {weight, PLAN_NONE, pass->shape->epsilon, .n_runs = 1};

    for (int i = 0; weight != PLAN_NONE && i < width; i++)
        pass->plan->vectors[weight].values[i] /= sqrtf((float)width);
    plan_add_op(pass->plan, (struct op){OP_NORM, pass->residual, out, .norm = op});
}

/* UPDATE holds the output of the layer's MLP. The experts read the residual for themselves. */
static void add_experts_beside(struct pass *pass, int update)
{
    int normed = pass_buffer(pass, NORMED, pass->shape->width);
    int addend = pass_buffer(pass, ADDEND, pass->shape->width);
    int scales =
        builder_vector(&pass->builder, "router", "per_expert_scale", pass->shape->experts.n, 1);

    pass_norm(pass, update, update, "post_feedforward_layernorm_1");
    norm_for_router(pass, normed);

    int routes = route(pass, normed, scales);
    pass_norm(pass, normed, pass->residual, "pre_feedforward_layernorm_2");
    routed(pass, (struct target){addend}, normed, routes);
    pass_norm(pass, addend, addend, "post_feedforward_layernorm_2");
    pass_mix(pass, update, addend, MIX_ADD, 0, 1);
}

void mlp_emit(struct pass *pass, struct target out, int in, const struct layer *layer)
{
    if (layer->has_experts && !pass->family->experts->beside_mlp) {
        mixture(pass, out, in);
        return;
    }
    dense(pass, out, in, pass->modules->mlp, (layer->double_mlp ? 2 : 1) * pass->shape->mlp_width);
    if (layer->has_experts)
        add_experts_beside(pass, out.buffer);
}
