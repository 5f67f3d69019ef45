#include "plan/overlay.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

static bool has_site(const struct op *op)
{
    return op->kind == OP_EMBED || op->kind == OP_MATMUL;
}

void overlay_add_sites(struct plan *plan)
{
    struct op *ops = plan->ops;
    int n_ops = plan->n_ops;
    int n_sites = 0;

    plan->ops = NULL;
    plan->n_ops = 0;
    for (const struct op *op = ops; op < ops + n_ops; op++) {
        plan_add_op(plan, *op);
        if (has_site(op))
            plan_add_op(plan, (struct op){OP_ADAPT, op->in, op->out, .site = n_sites++});
    }
    free(ops);
}

static const struct matrix *matrix_in(const struct plan *plan, const struct op *op)
{
    return &plan->matrices[op->kind == OP_EMBED ? op->embed.table : op->matmul.matrix];
}

static int copy_matrix(int *index, struct plan *to, const struct matrix *matrix, struct error *err)
{
    void *values = xcalloc((size_t)matrix->n_out * matrix->n_in, dtype_bytes(matrix->dtype));
    struct matrix_part part = {values, -1, .dtype = matrix->dtype, .n_out = matrix->n_out};

    *index = plan_add_matrix(to, matrix->n_in, &part, 1);
    to->matrices[*index].precise = true;
    return matrix_read(values, matrix, 0, matrix->n_out, err);
}

static int copy_site(struct overlay *overlay, int index, const struct plan *from,
                     const struct op *down, const struct op *up, struct error *err)
{
    struct overlay_site *site = &overlay->sites[index];

    if (up->matmul.bias != PLAN_NONE) {
        const struct plan_vector *bias = &from->vectors[up->matmul.bias];
        float *values = xmemdup(bias->values, (size_t)bias->n * sizeof *values);

        site->bias = plan_take_vector(&overlay->weights, values, bias->n);
    }
    overlay->max_thin = MAX(overlay->max_thin, matrix_in(from, up)->n_in);
    if (copy_matrix(&site->down, &overlay->weights, matrix_in(from, down), err) < 0)
        return -1;
    return copy_matrix(&site->up, &overlay->weights, matrix_in(from, up), err);
}

/* Whether OP is the first of three: down, the base's own, and the update. */
static bool is_down(const struct plan *plan, const struct op *op)
{
    return op + 2 < plan->ops + plan->n_ops &&
           (op[2].kind == OP_MATMUL || op[2].kind == OP_EXPERTS) && op[2].matmul.is_update;
}

static bool are_alike(const struct plan *first, const struct op *a, const struct plan *second,
                      const struct op *b)
{
    if (a->kind != b->kind)
        return false;
    return !has_site(a) || (matrix_in(first, a)->n_in == matrix_in(second, b)->n_in &&
                            matrix_in(first, a)->n_out == matrix_in(second, b)->n_out);
}

int overlay_extract(struct overlay *out, const struct plan *base, const struct plan *adapted,
                    struct error *err)
{
    static _Atomic uint64_t n_overlays;
    const struct op *next = adapted->ops;

    out->id = ++n_overlays;
    out->sites = xcalloc((size_t)base->n_ops, sizeof *out->sites);

    /* Both end with their only OP_PICK, so neither can run out before a difference shows. */
    for (const struct op *op = base->ops; op < base->ops + base->n_ops; op++) {
        const struct op *down = is_down(adapted, next) ? next++ : NULL;

        if (down && down->kind == OP_EXPERTS)
            return error_set(err, STATUS_DATA,
                             "LoRA on experts cannot share steps with other requests");
        if (!are_alike(base, op, adapted, next++))
            return error_set(err, STATUS_DATA,
                             "makes a model of another shape than the running one");
        if (!has_site(op))
            continue;
        op++;
        out->sites[op->site] = (struct overlay_site){PLAN_NONE, PLAN_NONE, PLAN_NONE};
        if (down && copy_site(out, op->site, adapted, down, next++, err) < 0)
            return -1;
    }
    return 0;
}

void overlay_release(struct overlay *overlay)
{
    for (int i = 0; i < overlay->weights.n_matrices; i++)
        free((void *)overlay->weights.matrices[i].parts->data);
    plan_release(&overlay->weights);
    free(overlay->sites);
}

static int count_picks_before(const struct batch *batch, int row)
{
    int n = 0;

    while (n < batch->n_picks && batch->picks[n].row < row)
        n++;
    return n;
}

bool overlay_next_run(struct overlay_run *run, const struct batch *batch, bool per_pick)
{
    while (run->next_span < batch->n_spans) {
        const struct span *span = &batch->spans[run->next_span];
        int end = span->first_row;

        while (run->next_span < batch->n_spans &&
               batch->spans[run->next_span].overlay == span->overlay)
            end += batch->spans[run->next_span++].n_rows;
        run->id = span->overlay;
        run->first = per_pick ? count_picks_before(batch, span->first_row) : span->first_row;
        run->n = (per_pick ? count_picks_before(batch, end) : end) - run->first;
        if (run->id != 0 && run->n > 0)
            return true;
    }
    return false;
}
