/* The backend's interface, and the queue of steps in flight. */
#include "cuda/cuda.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/host.h"
#include "cuda/ceilings.h"
#include "cuda/graphs.h"
#include "cuda/handoff.h"
#include "cuda/launch.h"
#include "cuda/overlays.h"
#include "cuda/transfer.h"

enum {
    LONE_IN_FLIGHT = 2 /* one step runs while the host prepares the next */
};

struct cuda_backend {
    struct backend backend;
    struct gpu gpu;
    struct blas blas;
    struct program program;
    struct graphs graphs;
    void *block; /* of the running step, on the card */
    size_t block_bytes;
    const struct cuda_backend *before;            /* in a pipeline */
    struct transfer transfers[BACKEND_MAX_CARDS]; /* a ring of info.max_in_flight */
    struct handoff handoffs[BACKEND_MAX_CARDS];   /* likewise */
    uint64_t n_submitted, n_waited;
};

/* The backend behind the interface, or NULL if its GPU cannot be made this thread's. */
static struct cuda_backend *enter(struct backend *backend, struct error *err)
{
    struct cuda_backend *cuda = (struct cuda_backend *)backend;

    return gpu_enter(&cuda->gpu, err) < 0 ? NULL : cuda;
}

/* Where a step stops being bound by reading the weights. */
static int free_rows(const struct backend_options *options)
{
    if (options->int8)
        return 16;
    return options->numerics == NUMERICS_EXACT ? 8 : 96;
}

static int cuda_load(struct backend *backend, const struct plan *plan,
                     const struct backend_limits *limits, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    if (!cuda)
        return -1;
    cuda->program.plan = plan;
    cuda->program.limits = *limits;
    if (program_load(&cuda->program, err) < 0)
        return -1;
    for (int i = 0; i < backend->info.max_in_flight; i++)
        if (transfer_open(&cuda->transfers[i], &cuda->program, err) < 0 ||
            handoff_open(&cuda->handoffs[i], &cuda->program, err) < 0)
            return -1;
    if (cuda->program.n_fallbacks > 0)
        snprintf(
            backend->info.fallback, sizeof backend->info.fallback,
            "cuBLASLt's baseline for %d of %d sizes of product; faster algorithms gave other bits",
            cuda->program.n_fallbacks, cuda->program.n_choices);
    backend->info.free_rows = free_rows(&cuda->program.options);
    backend->info.window = plan_window(plan);
    backend->info.page_bytes = attention_page_bytes(&cuda->program.attention, false);
    backend->info.window_page_bytes = attention_page_bytes(&cuda->program.attention, true);
    backend->info.state_bytes = plan_state_bytes(plan);
    backend->info.work_bytes = cuda->program.work_bytes;
    return 0;
}

int cuda_all_free_bytes(size_t *out, struct backend *backend, struct error *err)
{
    return enter(backend, err) ? gpu_free_bytes(out, err) : -1;
}

static int cuda_free_bytes(size_t *out, struct backend *backend, struct error *err)
{
    if (cuda_all_free_bytes(out, backend, err) < 0)
        return -1;
    *out = cuda_usable_bytes(*out);
    return 0;
}

static int cuda_reserve(struct backend *backend, int n_pages, int n_states, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    if (!cuda || attention_reserve(&cuda->program.attention, &cuda->gpu, false, n_pages, err) < 0)
        return -1;
    cuda->program.states =
        gpu_alloc(&cuda->gpu, n_states * backend->info.state_bytes, "recurrent states", err);
    return cuda->program.states ? 0 : -1;
}

static int cuda_reserve_window(struct backend *backend, int n_pages, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    return cuda ? attention_reserve(&cuda->program.attention, &cuda->gpu, true, n_pages, err) : -1;
}

/* Page tables and penalties have no useful bound, so the block grows when it must. */
static int reserve_block(struct cuda_backend *cuda, size_t bytes, struct error *err)
{
    if (bytes <= cuda->block_bytes)
        return 0;
    if (gpu_wait(&cuda->gpu, err) < 0)
        return -1;
    graphs_clear(&cuda->graphs);
    gpu_free(&cuda->gpu, cuda->block);
    cuda->block_bytes = size_max(2 * bytes, MEBIBYTE);
    cuda->block = gpu_alloc(&cuda->gpu, cuda->block_bytes, "a step's tables", err);
    return cuda->block ? 0 : -1;
}

static int cuda_submit(struct backend *backend, const struct batch *batch, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    if (!cuda)
        return -1;

    struct program *program = &cuda->program;
    size_t turn = cuda->n_submitted++ % backend->info.max_in_flight;
    struct transfer *transfer = &cuda->transfers[turn];
    struct step_bounds bounds = step_divide(&program->attention.tiling, batch);
    bool replays = !batch->no_graph && !transfer->marks && bounds.n_rows <= MAX_GRAPH_ROWS &&
                   !overlay_next_run(&(struct overlay_run){0}, batch, false);

    program->batch = batch;
    if (reserve_block(cuda, step_bytes(bounds, batch), err) < 0)
        return -1;

    struct step_view step = step_view(cuda->block, bounds);

    if (transfer_send(transfer, program, &step, batch, err) < 0 ||
        (cuda->before &&
         handoff_take(&cuda->before->handoffs[turn], program, batch->n_rows, err) < 0) ||
        (batch->entering && handoff_enter(&cuda->handoffs[turn], program, batch, err) < 0) ||
        (replays ? graphs_launch(&cuda->graphs, program, &step, err)
                 : launch_step(program, &step, transfer->marks, err)) < 0 ||
        handoff_give(&cuda->handoffs[turn], program, batch, err) < 0)
        return -1;
    return transfer_queue_results(transfer, program, batch, err);
}

static int cuda_wait(const struct pick_result **out, struct backend *backend, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    if (!cuda)
        return -1;

    size_t turn = cuda->n_waited++ % backend->info.max_in_flight;
    struct transfer *transfer = &cuda->transfers[turn];

    *out = transfer->results;
    if (transfer_wait(transfer, backend->op_seconds, cuda->program.plan, err) < 0)
        return -1;
    handoff_deliver(&cuda->handoffs[turn], &cuda->program);
    return 0;
}

static int cuda_measure(struct backend_ceilings *out, struct backend *backend, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    return cuda ? ceilings_measure(out, &cuda->blas, cuda->program.options.numerics, err) : -1;
}

static void cuda_follow(struct backend *backend, const struct backend *before)
{
    ((struct cuda_backend *)backend)->before = (const struct cuda_backend *)before;
}

static int cuda_attach(struct backend *backend, const struct overlay *overlay, struct error *err)
{
    struct cuda_backend *cuda = enter(backend, err);

    return cuda ? gpu_overlays_attach(&cuda->program, overlay, err) : -1;
}

static void cuda_detach(struct backend *backend, const struct overlay *overlay)
{
    enter(backend, NULL);
    gpu_overlays_detach(&((struct cuda_backend *)backend)->program, overlay);
}

static void cuda_close(struct backend *backend)
{
    struct cuda_backend *cuda = (struct cuda_backend *)backend;

    if (cuda->gpu.stream && gpu_enter(&cuda->gpu, NULL) == 0)
        gpu_wait(&cuda->gpu, NULL);
    graphs_clear(&cuda->graphs);
    for (int i = 0; i < backend->info.max_in_flight; i++) {
        transfer_close(&cuda->transfers[i]);
        handoff_close(&cuda->handoffs[i]);
    }
    gpu_overlays_release(&cuda->program);
    program_release(&cuda->program);
    blas_close(&cuda->blas);
    gpu_close(&cuda->gpu);
    free(cuda);
}

static const struct backend_ops cuda_ops = {
    .load = cuda_load,
    .free_bytes = cuda_free_bytes,
    .reserve = cuda_reserve,
    .reserve_window = cuda_reserve_window,
    .submit = cuda_submit,
    .wait = cuda_wait,
    .measure = cuda_measure,
    .close = cuda_close,
    .attach = cuda_attach,
    .detach = cuda_detach,
    .follow = cuda_follow,
};

static void describe(struct cuda_backend *cuda)
{
    const struct backend_options *options = &cuda->program.options;
    struct backend_info *info = &cuda->backend.info;

    snprintf(info->device, sizeof info->device, "cuda:%d (%s)", options->device, cuda->gpu.name);
    snprintf(info->kind, sizeof info->kind, "cuda (%s)", cuda->gpu.name);
    snprintf(info->kernels, sizeof info->kernels, "cuda");
    snprintf(info->numerics, sizeof info->numerics, "%s",
             options->numerics == NUMERICS_BLOCK ? "block-1" : "exact-1");
    if (options->numerics == NUMERICS_TENSOR)
        snprintf(info->numerics, sizeof info->numerics, "tensor-1 (%s, cuBLASLt %zu%s)",
                 cuda->gpu.name, libcublas.cublasLtGetVersion(),
                 options->reference_attention ? ", reference attention" : "");
    info->attention = options->reference_attention ? "reference" : "paged";
    info->n_threads = options->n_threads;
    info->head_step_bytes =
        backend_rounds_attention(options) ? sizeof(struct page_steps) / PAGE_SLOTS : 0;
    info->has_graphs = true;
    info->max_in_flight = options->n_cards > 1 ? options->n_cards : LONE_IN_FLIGHT;
}

bool cuda_is_present(void)
{
    bool is_absent;
    int n_devices;

    if (library_open_driver(&is_absent, NULL) < 0)
        return !is_absent;
    return DRIVER_CALL(NULL, cuDeviceGetCount, &n_devices) < 0 || n_devices > 0;
}

bool cuda_is_left_out(void)
{
    return false;
}

int cuda_open(struct backend **out, const struct backend_options *options, struct error *err)
{
    struct cuda_backend *cuda = xcalloc(1, sizeof *cuda);

    cuda->backend.ops = &cuda_ops;
    cuda->blas.gpu = &cuda->gpu;
    cuda->program = (struct program){.gpu = &cuda->gpu, .blas = &cuda->blas, .options = *options};
    if (options->n_threads == 0)
        cuda->program.options.n_threads = host_n_cpus();
    if (gpu_open(&cuda->gpu, options->device, err) < 0 ||
        (options->numerics == NUMERICS_TENSOR && blas_open(&cuda->blas, &cuda->gpu, err) < 0)) {
        cuda_close(&cuda->backend);
        return -1;
    }
    describe(cuda);
    *out = &cuda->backend;
    return 0;
}
