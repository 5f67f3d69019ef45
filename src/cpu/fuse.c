#include "cpu/fuse.h"

static bool has_own_matrix(const struct plan *plan, const struct op *product)
{
    int matrix = product->matmul.matrix;
    int n = 0;

    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        n += is_product(op) && op->matmul.matrix == matrix;
        n += op->kind == OP_EMBED && (op->embed.table == matrix || op->embed.positions == matrix);
    }
    return n == 1;
}

static bool can_do_update(const struct plan *plan, const struct op *product)
{
    const struct op *update = product + 1;

    if (update->kind != product->kind || !update->matmul.is_update || update->out != product->out)
        return false;

    const struct matrix *matrix = &plan->matrices[update->matmul.matrix];

    return matrix->precise && matrix->code == CODE_NONE;
}

/* NEXT follows PRODUCT, or its update. */
static bool can_do_activation(const struct plan *plan, const struct op *product,
                              const struct op *next)
{
    if (next->kind != OP_ACTIVATE || next->in != product->out || product->matmul.accumulate ||
        plan_is_read_again(plan, next->in, (int)(next - plan->ops) + 1))
        return false;
    for (const struct op *op = product; op < next; op++)
        if (op->in == next->out || !has_own_matrix(plan, op))
            return false;
    return true;
}

/* A product is never the last operation. */
static void fuse_product(bool *fused, struct matrix_use *uses, const struct plan *plan,
                         const struct op *product)
{
    const struct op *next = product + 1;

    if (can_do_update(plan, product)) {
        fused[next - plan->ops] = true;
        uses[next++->matmul.matrix].sparse = true;
    }
    if (!can_do_activation(plan, product, next))
        return;
    fused[next - plan->ops] = true;
    for (const struct op *op = product; op < next; op++)
        uses[op->matmul.matrix].paired = next->activate.gated;
}

void fuse_plan(bool *fused, struct matrix_use *uses, const struct plan *plan)
{
    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (op->kind == OP_EXPERTS)
            uses[op->matmul.matrix].n_experts = op->matmul.n_experts;
        if (is_product(op) && !fused[op - plan->ops])
            fuse_product(fused, uses, plan, op);
    }
}
