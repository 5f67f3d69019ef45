#include "runtime/bound_probe.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "kernels/block.h"

enum {
    N_TOKENS = 64,
    MAX_SMALL = 15,
    LARGE_NORM = 4032, /* which leaves room for the small values, and is a bf16 if halved */
};

/* Odd, and of either sign. */
static float small_value(uint32_t seed)
{
    uint32_t bits = seed * 0x9e3779b9U;

    bits = (bits ^ (bits >> 15)) * 0x85ebca6bU;
    return (float)(2 * (int)(bits >> 28) - MAX_SMALL);
}

/* The first 4^SPREAD values share LARGE_NORM. */
static void fill_block(float *block, int spread, uint32_t seed)
{
    for (int k = 0; k < BLOCK_DEPTH; k++)
        block[k] = k < 1 << 2 * spread ? (float)(LARGE_NORM >> spread)
                                       : small_value(seed * BLOCK_DEPTH + k);
}

/* A query, a key and a value. Every query meets every key at the bound. */
static void fill_heads(float *heads, uint32_t token)
{
    float *value = heads + (size_t)2 * BLOCK_DEPTH;

    fill_block(heads, 1, 3 * token);
    fill_block(heads + BLOCK_DEPTH, 1, 3 * token + 1);
    for (int d = 0; d < BLOCK_DEPTH; d++)
        value[d] =
            BLOCK_VALUE_LIMIT - MAX_SMALL - 1 + small_value((3 * token + 2) * BLOCK_DEPTH + d);
}

static int add_table(struct bound_probe *probe, int width)
{
    struct matrix_part part = {.data = probe->table, .dtype = DTYPE_F32, .n_out = N_TOKENS};

    return plan_add_matrix(&probe->plan, width, &part, 1);
}

/* Each of these returns the buffer that it writes. */
static int add_embedding(struct bound_probe *probe, int width)
{
    int table = add_table(probe, width);
    int out = plan_add_buffer(&probe->plan, width, false);

    probe->plan.matrices[table].precise = true;
    plan_add_op(&probe->plan, (struct op){OP_EMBED, PLAN_NONE, out, .embed = {table, PLAN_NONE}});
    return out;
}

static int add_product(struct bound_probe *probe, int in)
{
    struct op_matmul product = {.matrix = add_table(probe, BLOCK_DEPTH), .bias = PLAN_NONE};
    int out = plan_add_buffer(&probe->plan, N_TOKENS, false);

    plan_add_op(&probe->plan, (struct op){OP_MATMUL, in, out, .matmul = product});
    return out;
}

/* The scale leaves the scores about 1 apart, so that every key has a weight. */
static int add_attention(struct bound_probe *probe, int in)
{
    struct op_attention layer = {
        .cache = plan_add_cache(&probe->plan, (struct plan_cache){1, BLOCK_DEPTH}),
        .rotation = PLAN_NONE,
        .n_heads = 1,
        .query_norm = PLAN_NONE,
        .key_norm = PLAN_NONE,
        .sinks = PLAN_NONE,
        .scale = 0x1p-10F,
    };
    int out = plan_add_buffer(&probe->plan, BLOCK_DEPTH, false);

    plan_add_op(&probe->plan, (struct op){OP_STORE, in, PLAN_NONE, .attention = layer});
    plan_add_op(&probe->plan, (struct op){OP_ATTEND, in, out, .attention = layer});
    return out;
}

void bound_probe_open(struct bound_probe *probe, enum bound_unit unit)
{
    struct plan *plan = &probe->plan;
    bool attends = unit == BOUND_ATTENTION;
    size_t width = attends ? 3 * BLOCK_DEPTH : BLOCK_DEPTH;

    *probe = (struct bound_probe){{.n_vocab = N_TOKENS}, xcalloc(N_TOKENS * width, sizeof(float))};
    for (int token = 0; token < N_TOKENS; token++) {
        if (attends)
            fill_heads(probe->table + token * width, token);
        else
            fill_block(probe->table + token * width, token % 4, token);
    }

    int results = (attends ? add_attention : add_product)(probe, add_embedding(probe, (int)width));
    int logits = plan_add_buffer(plan, plan->buffers[results].width, true);

    plan_add_op(plan, (struct op){OP_GATHER, results, logits});
    plan_add_op(plan, (struct op){OP_PICK, logits, PLAN_NONE});
}

void bound_probe_close(struct bound_probe *probe)
{
    plan_release(&probe->plan);
    free(probe->table);
}
