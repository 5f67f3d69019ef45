#include "cuda/dataflow.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"

static bool is_product(const struct op *op)
{
    return op->kind == OP_MATMUL || op->kind == OP_EXPERTS;
}

/* f32 for a product on CUDA cores. */
static enum format operand_format(const struct program *program, const struct op *op)
{
    if (program->matrices[op->matmul.matrix].format == FORMAT_INT8)
        return FORMAT_INT8;
    if (backend_rounds_matrix(&program->options, &program->plan->matrices[op->matmul.matrix]))
        return FORMAT_BLOCK;
    return program->options.numerics == NUMERICS_TENSOR ? FORMAT_BF16 : FORMAT_F32;
}

/* A buffer's count of slots cannot tell its order, since a token may have just one expert. */
static void follow_grouped_rows(struct program *program)
{
    const struct plan *plan = program->plan;
    bool *is_grouped = xcalloc(plan->n_buffers, sizeof *is_grouped);
    struct routing routing = {0};

    for (int i = 0; i < plan->n_ops; i++) {
        const struct op *op = &plan->ops[i];
        bool reads_grouped = op->in != PLAN_NONE && is_grouped[op->in];
        struct program_op *decided = &program->ops[i];

        if (op->kind == OP_ROUTE)
            routing =
                (struct routing){plan->buffers[op->in].width, plan->buffers[op->out].width / 2};
        decided->routing = routing;
        decided->spreads = op->kind == OP_EXPERTS && !reads_grouped;
        decided->is_grouped = op->kind == OP_EXPERTS || (reads_grouped && op->kind != OP_COMBINE);
        if (op->out != PLAN_NONE)
            is_grouped[op->out] = decided->is_grouped;
    }
    free(is_grouped);
}

/* Whether OP reads the operand of the product before it, as a base does after its adapter. */
static bool shares_operand(const struct program *program, const struct op *op)
{
    return is_product(op) && op->kind == op[-1].kind && op->in == op[-1].in &&
           operand_format(program, op) == operand_format(program, op - 1);
}

static bool writes_any_format(const struct program *program, const struct op *op)
{
    return op->kind == OP_ACTIVATE ||
           (op->kind == OP_NORM && program_norms_whole_rows(program, op)) ||
           (op->kind == OP_ATTEND && attention_has_tiles(&program->attention, &op->attention));
}

/* Whether nothing but product INDEX, and those that share its operand, reads what the operation
 * before it writes. */
static bool can_be_fed(const struct program *program, int index)
{
    const struct op *ops = program->plan->ops;
    int end = index + 1;

    while (shares_operand(program, &ops[end]))
        end++;
    return !program->ops[index].spreads && writes_any_format(program, &ops[index - 1]) &&
           ops[index - 1].out == ops[index].in &&
           !plan_is_read_again(program->plan, ops[index].in, end);
}

/* Other blocks still read the product's input while an epilogue writes. A profile times each
 * operation on its own. */
static bool may_fuse(const struct program *program, const struct op *op)
{
    const struct op *next = op + 1;

    return op->kind == OP_MATMUL && !program->options.profile && next->in == op->out &&
           next->out != op->in &&
           (next->kind == OP_STORE || next->kind == OP_ACTIVATE ||
            (next->kind == OP_NORM && program_norms_whole_rows(program, next)));
}

void dataflow_decide(struct program *program)
{
    const struct plan *plan = program->plan;

    program->ops = xcalloc(plan->n_ops, sizeof *program->ops);
    follow_grouped_rows(program);
    for (int i = 1; i < plan->n_ops; i++) {
        const struct op *op = &plan->ops[i];
        struct program_op *decided = &program->ops[i];

        decided->has_operand =
            is_product(op) && (decided->spreads || operand_format(program, op) != FORMAT_F32);
        decided[-1].may_fuse = may_fuse(program, op - 1);
        decided->operand = decided[-1].operand;
        if (!decided->has_operand || shares_operand(program, op))
            continue;
        decided->operand = !decided->operand;
        decided[-1].feeds_product = can_be_fed(program, i);
        decided->fills_operand = !decided[-1].feeds_product;
    }
}

/* A block takes at least the smallest bucket's rows, and a unit is at least a column. */
size_t dataflow_max_arrivals(const struct program *program)
{
    const struct plan *plan = program->plan;
    size_t width = 0;

    for (int i = 0; i < plan->n_ops; i++)
        if (program->ops[i].may_fuse)
            width = size_max(width, plan->buffers[plan->ops[i].out].width);
    return width * (MAX_FUSED_ROWS / bucket_of(1));
}

int dataflow_bound(const struct program *program, int index, int n)
{
    struct routing routing = program->ops[index].routing;

    if (!program->ops[index].is_grouped)
        return n;
    return EXPERT_ROW_STEP *
           group_max_runs(n * routing.n_slots, routing.n_experts, EXPERT_ROW_STEP);
}

int dataflow_height(const struct program *program, int index)
{
    int n = bucket_of(program_max_rows(program, &program->plan->ops[index]));

    return padded(dataflow_bound(program, index, n), BASELINE_ROWS);
}

struct gpu_matrix dataflow_operand(const struct program *program, int index)
{
    const struct op *op = &program->plan->ops[index];
    struct gpu_matrix operand =
        gpu_matrix_shape(operand_format(program, op), program->plan->buffers[op->in].width,
                         dataflow_height(program, index));

    if (program->operands[0])
        gpu_matrix_place(&operand, program->operands[program->ops[index].operand]);
    return operand;
}

/* The busier experts get about twice the mean. */
struct expert_tiling dataflow_tile_experts(struct routing routing, int n)
{
    int n_choices = n * routing.n_slots;
    enum product_size size = product_size_of(2 * ceil_div(n_choices, routing.n_experts));
    int tile_rows = product_tile_rows(size);

    return (struct expert_tiling){size, tile_rows,
                                  group_max_runs(n_choices, routing.n_experts, tile_rows)};
}
