/* Experts are saved one by one, as MODULE.N.gate_proj, up_proj and down_proj, or stacked, as the
 * 3-D tensors MODULE.gate_up_proj and down_proj. An adapter is saved in either way too, whichever
 * its base has. */
#include "model/builder.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

static const struct {
    const char *stack, *stack_bias;
    int n_pieces;
    const char *pieces[2];
} halves[] = {
    [EXPERTS_GATE_UP] = {"gate_up_proj", "gate_up_proj_bias", 2, {"gate_proj", "up_proj"}},
    [EXPERTS_DOWN] = {"down_proj", "down_proj_bias", 1, {"down_proj"}},
};

struct experts {
    struct builder *builder;
    const char *module;
    enum experts_half half;
    int n_experts, n_in, n_out; /* the last two of one expert */
    int n_pieces;
    bool has_bias, transposed;
    struct linear *parts; /* [expert][piece] */
};

static void name_piece(char out[TENSOR_NAME_SIZE], const struct experts *experts, int index)
{
    snprintf(out, TENSOR_NAME_SIZE, "%s.%d.%s", experts->module, index / experts->n_pieces,
             halves[experts->half].pieces[index % experts->n_pieces]);
}

/* The gates or the ups of one expert of a stack, or all of its way down. */
static struct linear piece_of(const struct experts *experts, struct linear expert, int piece)
{
    int n_out = experts->n_out / experts->n_pieces;

    return experts->transposed && experts->n_pieces == 2
               ? linear_every_other(expert, piece)
               : linear_slice(expert, piece * n_out, n_out);
}

static void find_singly(const struct experts *experts)
{
    for (int i = 0; i < experts->n_experts * experts->n_pieces; i++) {
        char module[TENSOR_NAME_SIZE];

        name_piece(module, experts, i);
        experts->parts[i] = builder_linear(experts->builder, module, experts->n_in,
                                           experts->n_out / experts->n_pieces, experts->has_bias);
    }
}

static struct linear find_stack(const struct experts *experts)
{
    int n_in = experts->n_in;
    int n_out = experts->n_out;
    bool transposed = experts->transposed;
    struct linear stack = {.n_in = n_in, .has_bias = experts->has_bias};
    struct tensor_spec bias = {.n_dims = 2, .dims = {experts->n_experts, n_out}};
    struct tensor_spec weight = {
        .n_dims = 3,
        .dims = {experts->n_experts, transposed ? n_in : n_out, transposed ? n_out : n_in},
        .transposed = transposed,
    };

    stack.weight =
        builder_find(experts->builder, experts->module, halves[experts->half].stack, weight, n_out);
    if (stack.has_bias)
        stack.bias = builder_find(experts->builder, experts->module,
                                  halves[experts->half].stack_bias, bias, n_out);
    return stack;
}

static void find_stacked(const struct experts *experts)
{
    struct linear stack = find_stack(experts);

    for (int i = 0; i < experts->n_experts * experts->n_pieces; i++) {
        struct linear expert = stack;
        char module[TENSOR_NAME_SIZE];

        expert.weight = matrix_part_member(stack.weight, i / experts->n_pieces, stack.n_in);
        expert.bias = matrix_part_member(stack.bias, i / experts->n_pieces, 1);
        experts->parts[i] = piece_of(experts, expert, i % experts->n_pieces);
        name_piece(module, experts, i);
        experts->parts[i].lora = builder_lora(experts->builder, module, LORA_LAYER, stack.n_in,
                                              experts->n_out / experts->n_pieces);
    }
}

static void adapt_stacked(const struct experts *experts)
{
    struct builder *builder = experts->builder;
    struct adapter *adapter = builder->source->adapter;
    struct lora_spec spec = {
        .kind = LORA_STACK,
        .n_in = experts->n_in,
        .n_out = experts->n_out,
        .n_experts = experts->n_experts,
        .parameter = halves[experts->half].stack,
    };
    struct lora stack = {0};

    builder_name(spec.module, builder, experts->module, NULL);
    if (adapter && !builder->failed)
        builder_passes(builder, adapter_find_lora(&stack, adapter, &spec, builder->err));
    for (int i = 0; stack.rank > 0 && i < experts->n_experts * experts->n_pieces; i++) {
        struct linear expert = {.weight.n_out = spec.n_out, .lora = stack};

        expert.lora.down = matrix_part_member(stack.down, i / experts->n_pieces, spec.n_in);
        expert.lora.up = matrix_part_member(stack.up, i / experts->n_pieces, stack.rank);
        experts->parts[i].lora = piece_of(experts, expert, i % experts->n_pieces).lora;
    }
}

void builder_experts(struct builder *builder, const char *module, struct product product,
                     enum experts_half half, bool has_bias, bool transposed)
{
    if (builder->failed)
        return;

    int n_parts = product.n_experts * halves[half].n_pieces;
    struct experts experts = {
        .builder = builder,
        .module = module,
        .half = half,
        .n_experts = product.n_experts,
        .n_in = builder->plan->buffers[product.in].width,
        .n_out = builder->plan->buffers[product.out].width,
        .n_pieces = halves[half].n_pieces,
        .has_bias = has_bias,
        .transposed = transposed,
        .parts = xcalloc((size_t)n_parts, sizeof(struct linear)),
    };

    if (builder_has(builder, module, halves[half].stack))
        find_stacked(&experts);
    else
        find_singly(&experts);
    adapt_stacked(&experts);
    builder_product(builder, product, experts.parts, n_parts);
    free(experts.parts);
}
