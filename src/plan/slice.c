#include "plan/slice.h"

#include <stdlib.h>

#include "base/alloc.h"

/* The indices in the plan of the things of one kind that a slice has, in the slice's order. */
struct selection {
    int *indices;
    int n;
};

struct selections {
    struct selection matrices, caches, layers;
};

static int find_residual(const struct plan *plan)
{
    const struct op *op = plan->ops;

    while (op->kind != OP_GATHER)
        op++;
    return op->in;
}

/* Besides the residual, that is Gemma 4's embeddings for each layer. */
static bool crosses(const struct plan *plan, int buffer, int at)
{
    for (int i = 0; i < at; i++)
        if (plan->ops[i].out == buffer)
            return plan_is_read_again(plan, buffer, at);
    return false;
}

static bool stores_before(const struct plan *plan, int cache, int at)
{
    for (const struct op *op = plan->ops; op < plan->ops + at; op++)
        if (op->kind == OP_STORE && op->attention.cache == cache)
            return true;
    return false;
}

bool slice_may_start(const struct plan *plan, int at)
{
    const struct op *next = &plan->ops[at];
    int residual = find_residual(plan);

    if (next[-1].out != residual || next->in != residual || next->out == residual)
        return false;
    for (const struct op *op = next; op < plan->ops + plan->n_ops; op++)
        if (op->kind == OP_ATTEND && op->attention.borrows &&
            stores_before(plan, op->attention.cache, at))
            return false;
    return true;
}

/* Replaces *INDEX, unless it is PLAN_NONE, with the slice's. */
static void take(struct selection *selection, int *index)
{
    int at = 0;

    if (*index == PLAN_NONE)
        return;
    while (at < selection->n && selection->indices[at] != *index)
        at++;
    if (at == selection->n)
        selection->indices[selection->n++] = *index;
    *index = at;
}

/* Buffers, vectors and rotations keep their numbers: they are small, or take no memory unused. */
static struct op renumber(struct selections *taken, struct op op)
{
    if (op.kind == OP_EMBED) {
        take(&taken->matrices, &op.embed.table);
        take(&taken->matrices, &op.embed.positions);
    } else if (op.kind == OP_MATMUL || op.kind == OP_EXPERTS) {
        take(&taken->matrices, &op.matmul.matrix);
    } else if (op.kind == OP_STORE || op.kind == OP_ATTEND) {
        take(&taken->caches, &op.attention.cache);
    } else if (op.kind == OP_CONVOLVE || op.kind == OP_RECUR) {
        take(&taken->layers, &op.recurrence.layer);
    }
    return op;
}

static void copy_taken(struct plan *slice, const struct plan *plan, const struct selections *taken)
{
    slice->n_matrices = taken->matrices.n;
    slice->matrices = xcalloc((size_t)slice->n_matrices, sizeof *slice->matrices);
    for (int i = 0; i < slice->n_matrices; i++)
        slice->matrices[i] = plan->matrices[taken->matrices.indices[i]];
    slice->n_caches = taken->caches.n;
    slice->caches = xcalloc((size_t)slice->n_caches, sizeof *slice->caches);
    for (int i = 0; i < slice->n_caches; i++)
        slice->caches[i] = plan->caches[taken->caches.indices[i]];
    slice->recurrence.n_layers = taken->layers.n;
}

void slice_make(struct plan *out, const struct plan *plan, int first, int end)
{
    struct selections taken = {
        .matrices = {xcalloc((size_t)plan->n_matrices, sizeof(int))},
        .caches = {xcalloc((size_t)plan->n_caches, sizeof(int))},
        .layers = {xcalloc((size_t)plan->recurrence.n_layers, sizeof(int))},
    };

    *out = *plan;
    out->ops = NULL;
    out->n_ops = 0;
    for (int buffer = 0; buffer < plan->n_buffers; buffer++)
        if (crosses(plan, buffer, first))
            plan_add_op(out, (struct op){OP_ENTER, PLAN_NONE, buffer});
    for (int i = first; i < end; i++)
        plan_add_op(out, renumber(&taken, plan->ops[i]));
    for (int buffer = 0; buffer < plan->n_buffers; buffer++)
        if (crosses(plan, buffer, end))
            plan_add_op(out, (struct op){OP_LEAVE, buffer, PLAN_NONE});
    copy_taken(out, plan, &taken);
    free(taken.matrices.indices);
    free(taken.caches.indices);
    free(taken.layers.indices);
}

void slice_release(struct plan *slice)
{
    free(slice->ops);
    free(slice->matrices);
    free(slice->caches);
}
