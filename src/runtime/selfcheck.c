#include "runtime/selfcheck.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "model/synthetic_forms.h"
#include "runtime/bound_probe.h"

/* A prefill over three pages, then two decoding steps. */
enum {
    N_PROMPT = 37,
    N_STEPS = 3,
    N_PAGES = 3
};

/* The relative error of a classifier's one or two logits would be a matter of chance. */
enum {
    N_LABELS = 67
};

/* bf16 activations are off by a few hundredths at most; a broken kernel by about 1. */
#define TENSOR_TOLERANCE 0.15

struct answers {
    float *logits; /* [N_STEPS][plan_n_logits] */
    int32_t tokens[N_STEPS];
    float logprobs[N_STEPS];
};

static int run_step(struct answers *out, struct backend *backend, const struct plan *plan, int step,
                    struct error *err)
{
    static const int32_t pages[N_PAGES] = {2, 0, 1};
    int32_t state = plan->recurrence.n_layers > 0 ? 0 : STATE_NONE;
    int32_t n_rows = step == 0 ? N_PROMPT : 1;
    int32_t tokens[N_PROMPT];
    struct span span = {
        .n_rows = n_rows,
        .position = N_PROMPT + step - n_rows,
        .pages = pages,
        .window_pages = pages,
        .state_in = step == 0 ? STATE_NONE : state,
        .state_out = state,
        .n_settled = n_rows,
    };
    struct pick pick = {
        .row = n_rows - 1,
        .sampling = {.temperature = 1, .top_k = 20, .top_p = 0.9F, .repetition_penalty = 1},
        .step = (uint32_t)step,
        .want_logprob = true,
        .processed_logprobs = step == 1,
        .target = TARGET_PICKED,
        .logits = out->logits + (size_t)step * (size_t)plan_n_logits(plan),
    };
    struct batch batch = {n_rows, 1, 1, .tokens = tokens, .spans = &span, .picks = &pick};
    const struct pick_result *result;

    for (int i = 0; i < n_rows; i++)
        tokens[i] = (span.position + i) * 37 % plan->n_vocab;
    if (backend->ops->submit(backend, &batch, err) < 0 ||
        backend->ops->wait(&result, backend, err) < 0)
        return -1;
    out->tokens[step] = result->token;
    out->logprobs[step] = result->logprob;
    return 0;
}

static int run_on(struct answers *out, const struct device_options *device, const struct plan *plan,
                  struct error *err)
{
    struct backend_limits limits = {N_PROMPT, 1, 1, .max_positions = N_PAGES * PAGE_TOKENS};
    struct backend *backend = NULL;
    int result = device_open(&backend, device, err);

    out->logits = xcalloc((size_t)N_STEPS * (size_t)plan_n_logits(plan), sizeof *out->logits);
    if (result == 0)
        result = backend->ops->load(backend, plan, &limits, err);
    if (result == 0)
        result = backend->ops->reserve(backend, N_PAGES, plan->recurrence.n_layers > 0, err);
    if (result == 0 && backend->info.window > 0)
        result = backend->ops->reserve_window(backend, N_PAGES, err);
    for (int step = 0; step < N_STEPS && result == 0; step++)
        result = run_step(out, backend, plan, step, err);
    backend_close(backend);
    return result;
}

static double relative_error(const float *found, const float *wanted, size_t n)
{
    double errors = 0;
    double squares = 0;

    for (size_t i = 0; i < n; i++) {
        errors += ((double)found[i] - wanted[i]) * ((double)found[i] - wanted[i]);
        squares += (double)wanted[i] * wanted[i];
    }
    return sqrt(errors / squares);
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size) == 0;
}

/* Returns 1 if they agree as NUMERICS require, else 0 with the relative error in *GAP. */
static int compare(double *gap, const struct answers *gpu, const struct answers *cpu,
                   size_t n_logits, enum numerics numerics)
{
    *gap = relative_error(gpu->logits, cpu->logits, n_logits);
    if (numerics == NUMERICS_TENSOR)
        return *gap <= TENSOR_TOLERANCE;
    return same_bytes(gpu->logits, cpu->logits, n_logits * sizeof *gpu->logits) &&
           same_bytes(gpu->tokens, cpu->tokens, sizeof gpu->tokens) &&
           same_bytes(gpu->logprobs, cpu->logprobs, sizeof gpu->logprobs);
}

/* Runs PLAN on both, and returns as compare does, or -1. */
static int agrees_on(double *gap, struct device_options gpu, const struct plan *plan,
                     struct error *err)
{
    enum numerics numerics = gpu.backend.numerics;
    struct device_options cpu = {
        .kind = DEVICE_CPU,
        .backend = {.n_threads = 1,
                    .numerics = numerics == NUMERICS_TENSOR ? NUMERICS_EXACT : numerics,
                    .kv_dtype = gpu.backend.kv_dtype,
                    .int8 = gpu.backend.int8},
    };
    struct answers gpu_answers = {0};
    struct answers cpu_answers = {0};
    int result = run_on(&gpu_answers, &gpu, plan, err);

    if (result == 0)
        result = run_on(&cpu_answers, &cpu, plan, err);
    if (result == 0)
        result = compare(gap, &gpu_answers, &cpu_answers,
                         (size_t)N_STEPS * (size_t)plan_n_logits(plan), numerics);
    free(gpu_answers.logits);
    free(cpu_answers.logits);
    return result;
}

static int check_shape(struct device_options gpu, const struct model_shape *shape,
                       const struct model *model, struct error *err)
{
    struct synthetic *miniature = synthetic_new(shape, model->dtype, 1);
    double gap = 0;

    synthetic_imitate(miniature, &model->plan);

    int result = agrees_on(&gap, gpu, &miniature->plan, err);

    synthetic_free(miniature);
    if (result != 0)
        return result < 0 ? -1 : 0;
    return error_set(err, STATUS_UNAVAILABLE,
                     "the GPU disagrees with the CPU on a small model (relative error %.3g), so "
                     "this build or driver is faulty; use --device cpu",
                     gap);
}

static int check_bound(struct device_options gpu, enum bound_unit unit, struct error *err)
{
    struct bound_probe probe;
    double gap = 0;

    bound_probe_open(&probe, unit);

    int result = agrees_on(&gap, gpu, &probe.plan, err);

    bound_probe_close(&probe);
    if (result != 0)
        return result < 0 ? -1 : 0;
    return error_set(err, STATUS_UNAVAILABLE,
                     "the GPU disagrees with the CPU on the largest sums of %s (relative error "
                     "%.3g), so it cannot run block numerics; use --numerics exact or --device cpu",
                     unit == BOUND_PRODUCT ? "a product" : "attention", gap);
}

int selfcheck_device(const struct device_options *device, const struct model *model,
                     struct error *err)
{
    struct device_options gpu = *device;
    struct model_shape shape;
    int result = 0;

    gpu.backend.profile = false;
    synthetic_miniature(&shape, &model->shape);
    if (shape.n_labels > 0)
        shape.n_labels = N_LABELS;
    if (gpu.backend.numerics == NUMERICS_BLOCK)
        for (enum bound_unit unit = 0; unit < N_BOUND_UNITS && result == 0; unit++)
            result = check_bound(gpu, unit, err);
    if (gpu.backend.numerics == NUMERICS_TENSOR && shape.experts.n > 0) {
        struct device_options exact = gpu;

        /* Only equal bits can vouch for the choice of experts, which has the same kernels. */
        exact.backend.numerics = NUMERICS_EXACT;
        result = check_shape(exact, &shape, model, err);
        synthetic_open_experts(&shape);
    }
    if (result < 0 || check_shape(gpu, &shape, model, err) < 0)
        return error_prefix(err, "start-up check");
    return 0;
}
