#include "cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "cpu/choose.h"
#include "cpu/fuse.h"
#include "cpu/machine.h"
#include "cpu/measure.h"
#include "cpu/overlays.h"

/* Left to the rest of the process and to the system: an eighth of what is free, and this at most.
 */
static const size_t MARGIN_BYTES = (size_t)1 << 30;

static struct machine *machine_of(struct backend *backend)
{
    return (struct machine *)backend;
}

static int load_weights(struct machine *machine, struct error *err)
{
    const struct plan *plan = machine->plan;
    struct matrix_use *uses = xcalloc(plan->n_matrices, sizeof *uses);

    machine->fused = xcalloc(plan->n_ops + 1, sizeof *machine->fused);
    fuse_plan(machine->fused, uses, plan);

    int result = weights_load(&machine->weights, plan, machine->kernels, &machine->options, uses,
                              machine->pool, err);

    free(uses);
    return result;
}

static int cpu_load(struct backend *backend, const struct plan *plan,
                    const struct backend_limits *limits, struct error *err)
{
    struct machine *machine = machine_of(backend);
    const struct backend_options *options = &machine->options;

    machine->plan = plan;
    machine->limits = *limits;
    if (cache_check(plan, options, err) < 0 || load_weights(machine, err) < 0)
        return -1;
    backend->info.free_rows = options->int8 ? machine->kernels->quant->matmul.free_rows
                                            : machine->kernels->matmul[STRIP_BF16].free_rows;
    machine->caches = cache_lay_out(machine->pages, plan, options);
    backend_size_cache(&backend->info, plan, options->kv_dtype);
    return step_prepare(machine, err);
}

static int cpu_free_bytes(size_t *out, struct backend *backend, struct error *err)
{
    size_t available = host_available_memory();

    (void)err;
    available -= size_min(available, backend->info.work_bytes);
    *out = available - size_min(available / 8, MARGIN_BYTES);
    return 0;
}

static int reserve_pages(struct machine *machine, struct page_pool *pages, int n_pages,
                         struct error *err)
{
    if (cache_reserve(pages, n_pages, err) < 0)
        return -1;
    placement_interleave(pool_placement(machine->pool), pages->region.mapping,
                         pages->region.mapping_bytes);
    return 0;
}

static int cpu_reserve(struct backend *backend, int n_pages, int n_states, struct error *err)
{
    struct machine *machine = machine_of(backend);
    size_t state_bytes;

    if (!size_mul(&state_bytes, n_states, backend->info.state_bytes))
        return error_set(err, STATUS_TRY_LATER, "no machine has room for %d states", n_states);
    if (reserve_pages(machine, &machine->pages[0], n_pages, err) < 0)
        return -1;
    return region_open(&machine->states, state_bytes, "recurrent states", err);
}

static int cpu_reserve_window(struct backend *backend, int n_pages, struct error *err)
{
    return reserve_pages(machine_of(backend), &machine_of(backend)->pages[1], n_pages, err);
}

static int cpu_submit(struct backend *backend, const struct batch *batch, struct error *err)
{
    (void)err;
    step_run(machine_of(backend), batch);
    return 0;
}

static int cpu_wait(const struct pick_result **out, struct backend *backend, struct error *err)
{
    (void)err;
    *out = machine_of(backend)->results;
    return 0;
}

static int cpu_measure(struct backend_ceilings *out, struct backend *backend, struct error *err)
{
    return measure_ceilings(out, machine_of(backend)->pool, backend->info.n_threads, err);
}

static void cpu_close(struct backend *backend)
{
    struct machine *machine = machine_of(backend);

    pool_close(machine->pool);
    weights_release(&machine->weights);
    overlays_release(machine);
    region_close(&machine->pages[0].region);
    region_close(&machine->pages[1].region);
    region_close(&machine->states);
    region_close(&machine->work);
    free(machine->buffers);
    free(machine->caches);
    free(machine->rotations);
    free(machine->fused);
    free(machine);
}

static const struct backend_ops cpu_ops = {
    .load = cpu_load,
    .free_bytes = cpu_free_bytes,
    .reserve = cpu_reserve,
    .reserve_window = cpu_reserve_window,
    .submit = cpu_submit,
    .wait = cpu_wait,
    .measure = cpu_measure,
    .close = cpu_close,
    .attach = overlays_attach,
    .detach = overlays_detach,
};

static void describe(struct backend_info *info, const struct machine *machine)
{
    *info = (struct backend_info){
        .device = "cpu",
        .kind = "cpu",
        .head_step_bytes = backend_rounds_attention(&machine->options) ? 2 * sizeof(uint16_t) : 0,
        .attention = machine->options.reference_attention ? "reference" : "paged",
        .n_threads = machine->n_threads,
        .host_memory = true,
        .max_in_flight = 1,
    };
    snprintf(info->numerics, sizeof info->numerics, "%s",
             machine->options.numerics == NUMERICS_BLOCK ? "block-1" : "exact-1");
    snprintf(info->kernels, sizeof info->kernels, "%s", machine->kernels->name);
}

int cpu_open_with(struct backend **out, const struct backend_options *options,
                  const struct cpu_kernels *kernels, struct error *err)
{
    if (options->numerics == NUMERICS_TENSOR)
        return error_set(err, STATUS_UNAVAILABLE,
                         "tensor numerics need a GPU; on a CPU use --numerics exact");

    struct machine *machine = xcalloc(1, sizeof *machine);
    struct placement placement;

    machine->backend.ops = &cpu_ops;
    machine->options = *options;
    machine->kernels = kernels;
    machine->n_threads = options->n_threads > 0 ? options->n_threads : host_n_cpus();
    describe(&machine->backend.info, machine);
    if (pool_open(&machine->pool, machine->n_threads, err) < 0) {
        cpu_close(&machine->backend);
        return -1;
    }
    placement_read_host(&placement);
    placement_divide(&placement, machine->n_threads);
    pool_place(machine->pool, &placement);
    *out = &machine->backend;
    return 0;
}

int cpu_open(struct backend **out, const struct backend_options *options, struct error *err)
{
    const struct cpu_kernels *kernels;

    if (kernels_choose(&kernels, options->kernels, options->int8, err) < 0)
        return -1;
    return cpu_open_with(out, options, kernels, err);
}
