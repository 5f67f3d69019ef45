#include "model/builder_next.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

void builder_product(struct builder *builder, struct product product, const struct linear *parts,
                     int n_parts)
{
    struct op op = {product.n_experts ? OP_EXPERTS : OP_MATMUL, product.in, product.out,
                    .matmul = builder_matmul(builder, parts, n_parts)};

    op.matmul.accumulate = product.accumulate;
    op.matmul.n_experts = product.n_experts;
    op.matmul.routes = product.routes;
    if (!builder->failed)
        builder->plan->matrices[op.matmul.matrix].precise = product.precise;
    plan_add_op(builder->plan, op);
}

void builder_experts(struct builder *builder, const char *module, struct product product,
                     enum experts_half half, bool has_bias, bool transposed)
{
    static const char *const names[] = {"down_proj", "gate_proj", "up_proj"};
    const struct plan_buffer *buffers = builder->plan->buffers;
    int n_each = half == EXPERTS_DOWN ? 1 : 2;
    int n_parts = n_each * product.n_experts;
    struct linear *parts = xcalloc((size_t)n_parts, sizeof *parts);
    char name[96];

    (void)transposed;
    for (int i = 0; i < n_parts; i++) {
        snprintf(name, sizeof name, "%s.%d.%s", module, i / n_each, names[n_each - 1 + i % n_each]);
        parts[i] = builder_linear(builder, name, buffers[product.in].width,
                                  buffers[product.out].width / n_each, has_bias);
    }
    builder_product(builder, product, parts, n_parts);
    free(parts);
}

struct linear builder_embed(struct builder *builder, const char *module, int n_rows, int width,
                            float spread, int out, const char *positions)
{
    const struct model_shape *shape = builder->shape;
    struct model_shape as_wide = *shape;
    struct op_embed op = {.positions = PLAN_NONE};

    as_wide.width = width;
    builder->shape = &as_wide;
    op.table = builder_table(builder, module, n_rows, spread);
    builder->shape = shape;
    if (positions)
        op.positions = builder_table(builder, positions, shape->context_length, spread);
    plan_add_op(builder->plan, (struct op){OP_EMBED, PLAN_NONE, out, .embed = op});
    return (struct linear){0};
}

void builder_head(struct builder *builder, struct linear embeddings, int in, int out)
{
    const struct model_shape *shape = builder->shape;

    if (shape->tied) {
        plan_add_op(builder->plan, (struct op){OP_MATMUL, in, out, .matmul = {0, PLAN_NONE}});
        return;
    }
    embeddings = builder_linear(builder, FORWARD_HEAD, shape->width, shape->n_vocab, false);
    builder_product(builder, (struct product){in, out}, &embeddings, 1);
}
