#include "plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

void plan_add_op(struct plan *plan, struct op op)
{
    plan->ops = xreallocarray(plan->ops, (size_t)plan->n_ops + 1, sizeof *plan->ops);
    plan->ops[plan->n_ops++] = op;
}

int plan_add_buffer(struct plan *plan, int width, bool per_pick)
{
    plan->buffers =
        xreallocarray(plan->buffers, (size_t)plan->n_buffers + 1, sizeof *plan->buffers);
    plan->buffers[plan->n_buffers] = (struct plan_buffer){width, per_pick, 1};
    return plan->n_buffers++;
}

int plan_add_matrix(struct plan *plan, int n_in, const struct matrix_part *parts, int n_parts)
{
    struct matrix_part *copy = xmemdup(parts, (size_t)n_parts * sizeof *parts);

    plan->matrices =
        xreallocarray(plan->matrices, (size_t)plan->n_matrices + 1, sizeof *plan->matrices);
    plan->matrices[plan->n_matrices] = matrix_of(n_in, copy, n_parts);
    return plan->n_matrices++;
}

int plan_take_vector(struct plan *plan, float *values, int n)
{
    plan->vectors =
        xreallocarray(plan->vectors, (size_t)plan->n_vectors + 1, sizeof *plan->vectors);
    plan->vectors[plan->n_vectors].n = n;
    plan->vectors[plan->n_vectors].values = values;
    return plan->n_vectors++;
}

int plan_add_cache(struct plan *plan, struct plan_cache cache)
{
    plan->caches = xreallocarray(plan->caches, (size_t)plan->n_caches + 1, sizeof *plan->caches);
    plan->caches[plan->n_caches] = cache;
    return plan->n_caches++;
}

int plan_add_rotation(struct plan *plan, struct plan_rotation rotation)
{
    plan->rotations =
        xreallocarray(plan->rotations, (size_t)plan->n_rotations + 1, sizeof *plan->rotations);
    plan->rotations[plan->n_rotations] = rotation;
    return plan->n_rotations++;
}

void plan_release(struct plan *plan)
{
    for (int i = 0; i < plan->n_matrices; i++)
        free(plan->matrices[i].parts);
    for (int i = 0; i < plan->n_vectors; i++)
        free(plan->vectors[i].values);
    free(plan->ops);
    free(plan->buffers);
    free(plan->matrices);
    free(plan->vectors);
    free(plan->caches);
    free(plan->rotations);
    memset(plan, 0, sizeof *plan);
}

const char *op_kind_name(enum op_kind kind)
{
    static const char *const names[N_OP_KINDS] = {
        [OP_EMBED] = "embed",       [OP_NORM] = "norm",       [OP_MATMUL] = "matmul",
        [OP_STORE] = "store",       [OP_ATTEND] = "attend",   [OP_ACTIVATE] = "activate",
        [OP_CONVOLVE] = "convolve", [OP_RECUR] = "recur",     [OP_GATHER] = "gather",
        [OP_PICK] = "pick",         [OP_MIX] = "mix",         [OP_ROUTE] = "route",
        [OP_EXPERTS] = "experts",   [OP_COMBINE] = "combine", [OP_ENTER] = "enter",
        [OP_LEAVE] = "leave",       [OP_ADAPT] = "adapt",
    };

    return names[kind];
}

static bool op_reads(const struct op *op, int buffer)
{
    if (op->in == buffer)
        return true;
    switch (op->kind) {
    case OP_MATMUL:
        return op->out == buffer && op->matmul.accumulate;
    case OP_EXPERTS:
        return op->matmul.routes == buffer || (op->out == buffer && op->matmul.accumulate);
    case OP_COMBINE:
        return op->combine.routes == buffer || (op->out == buffer && op->combine.accumulate);
    case OP_MIX:
        return op->out == buffer && op->mix.kind != MIX_SCALE && op->mix.kind != MIX_CAP;
    case OP_ADAPT:
        return op->out == buffer;
    case OP_RECUR:
        return op->recurrence.convolved == buffer;
    default:
        return false;
    }
}

bool plan_is_read_again(const struct plan *plan, int buffer, int first)
{
    for (const struct op *op = plan->ops + first; op < plan->ops + plan->n_ops; op++) {
        if (op_reads(op, buffer))
            return true;
        if (op->out == buffer)
            return false;
    }
    return false;
}

int plan_window(const struct plan *plan)
{
    for (int i = 0; i < plan->n_caches; i++)
        if (plan->caches[i].window > 0)
            return plan->caches[i].window;
    return 0;
}

size_t plan_pool_token_bytes(const struct plan *plan, bool windowed, enum dtype kv_dtype)
{
    size_t n_values = 0;

    for (int i = 0; i < plan->n_caches; i++)
        if ((plan->caches[i].window > 0) == windowed)
            n_values += 2 * (size_t)plan->caches[i].n_kv_heads * (size_t)plan->caches[i].head_dim;
    return n_values * dtype_bytes(kv_dtype);
}

size_t plan_token_bytes(const struct plan *plan, enum dtype kv_dtype)
{
    return plan_pool_token_bytes(plan, false, kv_dtype) +
           plan_pool_token_bytes(plan, true, kv_dtype);
}

static size_t recurrence_cells(const struct plan_recurrence *shape)
{
    return (size_t)shape->n_value_heads * (size_t)shape->key_dim * (size_t)shape->value_dim;
}

size_t plan_state_bytes(const struct plan *plan)
{
    const struct plan_recurrence *shape = &plan->recurrence;

    if (shape->n_layers == 0)
        return 0;

    size_t history = (size_t)(shape->n_taps - 1) * (size_t)plan_n_channels(shape);

    return sizeof(float) * (size_t)shape->n_layers * (history + recurrence_cells(shape));
}

static size_t matrix_bytes(const struct matrix *matrix, enum weight_form form)
{
    size_t n_weights = (size_t)matrix->n_out * (size_t)matrix->n_in;

    if (matrix_form(matrix, form) == WEIGHTS_STORED)
        return matrix_stored_bytes(matrix);
    return form == WEIGHTS_INT8 ? n_weights + n_weights / 16 : 2 * n_weights;
}

size_t plan_weight_bytes(const struct plan *plan, enum weight_form form)
{
    size_t bytes = 0;

    for (int i = 0; i < plan->n_matrices; i++)
        bytes += matrix_bytes(&plan->matrices[i], form);
    return bytes;
}

struct plan_cost plan_cost(const struct plan *plan, enum weight_form form)
{
    struct plan_cost cost = {
        /* A cell decays and takes part in three multiply-adds. */
        .token_flops =
            7.0 * plan->recurrence.n_layers * (double)recurrence_cells(&plan->recurrence),
    };

    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (op->kind == OP_ATTEND)
            cost.key_flops +=
                4.0 * op->attention.n_heads * plan->caches[op->attention.cache].head_dim;
        if (op->kind != OP_MATMUL && op->kind != OP_EXPERTS)
            continue;

        const struct matrix *matrix = &plan->matrices[op->matmul.matrix];
        const struct plan_buffer *out = &plan->buffers[op->out];
        double share = op->kind == OP_EXPERTS ? (double)out->n_slots / op->matmul.n_experts : 1;
        double *flops = out->per_pick ? &cost.pick_flops : &cost.token_flops;

        *flops += 2.0 * share * matrix->n_out * matrix->n_in;
        cost.read_bytes += share * (double)matrix_bytes(matrix, form);
    }
    return cost;
}
