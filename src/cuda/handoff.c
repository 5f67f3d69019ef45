#include "cuda/handoff.h"

#include <string.h>

/* The buffer that operation INDEX moves if it is of KIND, OP_ENTER or OP_LEAVE; else NULL. */
static const struct gpu_matrix *moved_by(const struct program *program, int index,
                                         enum op_kind kind)
{
    const struct op *op = &program->plan->ops[index];

    return op->kind == kind ? &program->buffers[kind == OP_ENTER ? op->out : op->in] : NULL;
}

static size_t rows_bytes(const struct gpu_matrix *buffer, int n_rows)
{
    return buffer ? (size_t)n_rows * buffer->pitch * sizeof(float) : 0;
}

int handoff_open(struct handoff *handoff, const struct program *program, struct error *err)
{
    size_t bytes = 0;

    for (int i = 0; i < program->plan->n_ops; i++)
        bytes += rows_bytes(moved_by(program, i, OP_LEAVE), program->limits.max_rows);
    if (bytes == 0)
        return 0;
    if (!(handoff->rows = gpu_alloc_pinned(bytes, err)))
        return -1;
    return DRIVER_CALL(err, cuEventCreate, &handoff->filled, CU_EVENT_DISABLE_TIMING);
}

void handoff_close(struct handoff *handoff)
{
    gpu_free_pinned(handoff->rows);
    gpu_destroy_event(handoff->filled);
}

static int copy_rows(char *rows, const struct program *program, enum op_kind kind, int n_rows,
                     struct error *err)
{
    for (int i = 0; i < program->plan->n_ops; i++) {
        const struct gpu_matrix *buffer = moved_by(program, i, kind);
        size_t bytes = rows_bytes(buffer, n_rows);

        if (buffer &&
            (kind == OP_ENTER ? gpu_upload(program->gpu, buffer->values, rows, bytes, err)
                              : gpu_download(program->gpu, rows, buffer->values, bytes, err)) < 0)
            return -1;
        rows += bytes;
    }
    return 0;
}

int handoff_give(struct handoff *handoff, const struct program *program, const struct batch *batch,
                 struct error *err)
{
    handoff->leaving = batch->leaving;
    handoff->n_rows = batch->n_rows;
    if (!handoff->rows)
        return 0;
    if (copy_rows(handoff->rows, program, OP_LEAVE, batch->n_rows, err) < 0)
        return -1;
    return DRIVER_CALL(err, cuEventRecord, handoff->filled, program->gpu->stream);
}

void handoff_deliver(const struct handoff *handoff, const struct program *program)
{
    for (int i = 0; handoff->leaving && i < program->plan->n_ops; i++) {
        const struct gpu_matrix *buffer = moved_by(program, i, OP_LEAVE);

        for (int row = 0; buffer && row < handoff->n_rows; row++)
            memcpy(handoff->leaving + (size_t)row * buffer->width,
                   handoff->rows + rows_bytes(buffer, row), buffer->width * sizeof(float));
    }
}

/* The rows that will leave are as wide, and take the place of these only after they have gone. */
int handoff_enter(const struct handoff *handoff, const struct program *program,
                  const struct batch *batch, struct error *err)
{
    const struct gpu_matrix *buffer = moved_by(program, 0, OP_ENTER);

    memset(handoff->rows, 0, rows_bytes(buffer, batch->n_rows));
    for (int row = 0; row < batch->n_rows; row++)
        memcpy(handoff->rows + rows_bytes(buffer, row),
               batch->entering + (size_t)row * buffer->width, buffer->width * sizeof(float));
    return copy_rows(handoff->rows, program, OP_ENTER, batch->n_rows, err);
}

int handoff_take(const struct handoff *handoff, const struct program *program, int n_rows,
                 struct error *err)
{
    if (DRIVER_CALL(err, cuStreamWaitEvent, program->gpu->stream, handoff->filled, 0) < 0)
        return -1;
    return copy_rows(handoff->rows, program, OP_ENTER, n_rows, err);
}
