/* The matrices with a row for each token: the embeddings and the head. */
#include "model/builder.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "model/dora.h"

static struct matrix_part find_table(struct builder *builder, const char *module, int n_rows,
                                     int width, float spread)
{
    struct tensor_spec spec = {.n_dims = 2, .dims = {n_rows, width}, .spread = spread};

    return builder_find(builder, module, "weight", spec, n_rows);
}

/* The matrix of WHOLE, with the rows that an adapter trained in place of its own. */
static int add_table(struct builder *builder, const char *module, const struct linear *whole)
{
    struct adapter *adapter = builder->source->adapter;
    struct lora_spec spec = {.n_in = whole->n_in, .n_out = whole->weight.n_out};
    struct trained_tokens tokens = {0};

    builder_name(spec.module, builder, module, NULL);
    if (adapter && !builder->failed)
        builder_passes(builder, adapter_find_tokens(&tokens, adapter, &spec, builder->err));

    struct matrix_part *parts = xcalloc(2 * (size_t)tokens.count + 1, sizeof *parts);
    int n_parts = 0;
    int next = 0;

    for (int i = 0; i <= tokens.count; i++) {
        int id = i < tokens.count ? tokens.list[i].id : spec.n_out;

        if (id > next)
            parts[n_parts++] = matrix_part_view(whole->weight, next, id - next, 0);
        if (i < tokens.count)
            parts[n_parts++] = matrix_part_view(tokens.rows, tokens.list[i].row, 1, 0);
        next = id + 1;
    }

    int matrix = plan_add_matrix(builder->plan, whole->n_in, parts, n_parts);

    free(parts);
    return matrix;
}

static void embed(struct builder *builder, int table, int positions, int out)
{
    /* Backends look up only widened rows. */
    builder->plan->matrices[table].code = CODE_NONE;
    if (positions != PLAN_NONE)
        builder->plan->matrices[positions].code = CODE_NONE;
    plan_add_op(builder->plan, (struct op){OP_EMBED, PLAN_NONE, out, .embed = {table, positions}});
}

/* DoRA norms the table's columns, so it takes the tokens for the inputs. */
static void apply_gains(struct builder *builder, struct linear table, const struct lora *lora,
                        int out)
{
    int n_rows = table.weight.n_out;
    float *gains = xcalloc((size_t)table.n_in, sizeof *gains);
    struct op_mix mix = {MIX_PUT, .gain = plan_take_vector(builder->plan, gains, table.n_in),
                         .bias = PLAN_NONE};

    table.weight.transposed = true;
    table.weight.n_out = table.n_in;
    builder_passes(builder, dora_gains(gains, table.weight, n_rows, lora, builder->err));
    plan_add_op(builder->plan, (struct op){OP_MIX, out, out, .mix = mix});
}

/* An adapter's A is a narrow table of its own, which its B widens. */
static void embed_adapted(struct builder *builder, struct op_embed base, const struct lora *lora,
                          int out)
{
    struct plan *plan = builder->plan;
    int thin = builder_spare(builder, lora->rank, out);
    struct matrix_part down = lora->down;

    down.transposed = true;
    down.n_out = plan->matrices[base.table].n_out;

    int table = plan_add_matrix(plan, lora->rank, &down, 1);
    int up = plan_add_matrix(plan, lora->rank, &lora->up, 1);
    struct op_matmul update = {up, PLAN_NONE, .accumulate = true, .is_update = true};

    plan->matrices[table].precise = plan->matrices[up].precise = true;
    embed(builder, table, PLAN_NONE, thin);
    embed(builder, base.table, base.positions, out);
    plan_add_op(plan, (struct op){OP_MATMUL, thin, out, .matmul = update});
}

struct linear builder_embed(struct builder *builder, const char *module, int n_rows, int width,
                            float spread, int out, const char *positions)
{
    struct linear table = {find_table(builder, module, n_rows, width, spread), .n_in = width};
    struct lora lora = builder_lora(builder, module, LORA_EMBEDDINGS, n_rows, width);
    struct op_embed base = {add_table(builder, module, &table), PLAN_NONE};

    table.table = base.table;
    if (positions) {
        struct matrix_part part =
            find_table(builder, positions, builder->shape->context_length, width, spread);

        base.positions = plan_add_matrix(builder->plan, width, &part, 1);
    }
    if (lora.has_magnitude && (positions || table.weight.packing.code) && !builder->failed)
        builder_passes(builder, error_set(builder->err, STATUS_DATA,
                                          "use_dora is not supported on embeddings that are "
                                          "quantized or have positions added"));
    if (lora.rank > 0 && !builder->failed)
        embed_adapted(builder, base, &lora, out);
    else
        embed(builder, base.table, base.positions, out);
    if (lora.has_magnitude && !builder->failed)
        apply_gains(builder, table, &lora, out);
    return table;
}

void builder_head(struct builder *builder, struct linear embeddings, int in, int out)
{
    const struct model_shape *shape = builder->shape;
    struct product product = {.in = in, .out = out};
    struct linear head = embeddings;

    if (shape->n_labels > 0) {
        head = builder_linear(builder, FORWARD_SCORE, shape->width, shape->n_labels, false);
        head.table = builder_matrix(builder, &head, 1, true);
    } else if (shape->tied) {
        head.lora = builder_lora(builder, FORWARD_HEAD, LORA_HEAD, shape->width, shape->n_vocab);
    } else {
        head = builder_linear(builder, FORWARD_HEAD, shape->width, shape->n_vocab, false);
        head.table = add_table(builder, FORWARD_HEAD, &head);
    }
    if (!builder->failed)
        builder->plan->matrices[head.table].is_head = true;
    builder_product_of(builder, product, head.table, &head, 1);
}
