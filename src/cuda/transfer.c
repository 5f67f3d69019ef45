#include "cuda/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"

/* Pinning memory stalls the card, so it grows seldom. The content is lost. */
static int pinned_reserve(struct pinned *pinned, size_t bytes, struct error *err)
{
    if (pinned->data && bytes <= pinned->capacity)
        return 0;
    gpu_free_pinned(pinned->data);
    pinned->capacity = size_max(2 * bytes, MEBIBYTE / 4);
    pinned->data = gpu_alloc_pinned(pinned->capacity, err);
    return pinned->data ? 0 : -1;
}

int transfer_open(struct transfer *transfer, const struct program *program, struct error *err)
{
    size_t max_picks = program->limits.max_picks;

    transfer->picks = xcalloc(max_picks, sizeof *transfer->picks);
    transfer->results = xcalloc(max_picks, sizeof *transfer->results);
    transfer->tops = xcalloc(max_picks * program->limits.max_top, sizeof *transfer->tops);
    if (program->options.profile) {
        transfer->n_marks = program->plan->n_ops + 1;
        transfer->marks = xcalloc(transfer->n_marks, sizeof(CUevent));
    }
    for (int i = 0; i < transfer->n_marks; i++)
        if (DRIVER_CALL(err, cuEventCreate, &transfer->marks[i], CU_EVENT_DEFAULT) < 0)
            return -1;
    return DRIVER_CALL(err, cuEventCreate, &transfer->arrived, CU_EVENT_DISABLE_TIMING);
}

void transfer_close(struct transfer *transfer)
{
    gpu_free_pinned(transfer->sent.data);
    gpu_free_pinned(transfer->received.data);
    gpu_destroy_event(transfer->arrived);
    for (int i = 0; i < transfer->n_marks; i++)
        gpu_destroy_event(transfer->marks[i]);
    free(transfer->marks);
    free(transfer->picks);
    free(transfer->results);
    free(transfer->tops);
}

int transfer_send(struct transfer *transfer, const struct program *program,
                  const struct step_view *step, const struct batch *batch, struct error *err)
{
    size_t bytes = step_bytes(step->bounds, batch);

    if (pinned_reserve(&transfer->sent, bytes, err) < 0)
        return -1;

    struct step_view sent = step_view(transfer->sent.data, step->bounds);

    step_write(&sent, batch, &program->attention.tiling);
    return gpu_upload(program->gpu, step->counts, transfer->sent.data, bytes, err);
}

static struct step_token *received_tops(const struct transfer *transfer)
{
    return (void *)((struct step_result *)transfer->received.data + transfer->n_picks);
}

static float *received_logits(const struct transfer *transfer)
{
    return (void *)(received_tops(transfer) + transfer->n_tops);
}

/* Returns the bytes that will come back. */
static size_t note_picks(struct transfer *transfer, const struct batch *batch, int width)
{
    size_t n_logits = 0;

    transfer->n_picks = batch->n_picks;
    transfer->n_tops = 0;
    for (int i = 0; i < batch->n_picks; i++) {
        transfer->picks[i] = (struct transfer_pick){batch->picks[i].n_top, batch->picks[i].logits};
        transfer->n_tops += batch->picks[i].n_top;
        n_logits += batch->picks[i].logits ? width : 0;
    }
    return transfer->n_picks * sizeof(struct step_result) +
           transfer->n_tops * sizeof(struct step_token) + n_logits * sizeof(float);
}

int transfer_queue_results(struct transfer *transfer, const struct program *program,
                           const struct batch *batch, struct error *err)
{
    const struct gpu *gpu = program->gpu;
    const struct gpu_matrix *logits =
        &program->buffers[program->plan->ops[program->plan->n_ops - 1].in];

    if (pinned_reserve(&transfer->received, note_picks(transfer, batch, logits->width), err) < 0 ||
        gpu_download(gpu, transfer->received.data, program->picked,
                     transfer->n_picks * sizeof *program->picked, err) < 0 ||
        gpu_download(gpu, received_tops(transfer), program->tops,
                     transfer->n_tops * sizeof *program->tops, err) < 0)
        return -1;

    float *row = received_logits(transfer);

    for (int i = 0; i < transfer->n_picks; i++) {
        if (!transfer->picks[i].logits)
            continue;
        if (gpu_download(gpu, row, gpu_matrix_row_address(logits, i), logits->width * sizeof *row,
                         err) < 0)
            return -1;
        row += logits->width;
    }
    return DRIVER_CALL(err, cuEventRecord, transfer->arrived, gpu->stream);
}

static void read_results(struct transfer *transfer, int width)
{
    const struct step_result *picked = transfer->received.data;
    const struct step_token *tops = received_tops(transfer);
    const float *row = received_logits(transfer);
    struct top_logprob *top = transfer->tops;

    for (size_t i = 0; i < transfer->n_tops; i++)
        transfer->tops[i] = (struct top_logprob){tops[i].id, tops[i].logprob};
    for (int i = 0; i < transfer->n_picks; i++) {
        transfer->results[i] =
            (struct pick_result){picked[i].id, picked[i].logprob, top, picked[i].mu};
        top += transfer->picks[i].n_top;
        if (transfer->picks[i].logits) {
            memcpy(transfer->picks[i].logits, row, width * sizeof *row);
            row += width;
        }
    }
}

int transfer_wait(struct transfer *transfer, double op_seconds[N_OP_KINDS], const struct plan *plan,
                  struct error *err)
{
    if (DRIVER_CALL(err, cuEventSynchronize, transfer->arrived) < 0)
        return -1;
    read_results(transfer, plan_n_logits(plan));
    for (int i = 0; i + 1 < transfer->n_marks; i++) {
        const CUevent *marks = transfer->marks + i;
        float milliseconds;

        if (DRIVER_CALL(err, cuEventElapsedTime, &milliseconds, marks[0], marks[1]) < 0)
            return -1;
        op_seconds[plan->ops[i].kind] += milliseconds * 1e-3;
    }
    return 0;
}
