#include "runtime/device.h"

#include <string.h>

#include "base/alloc.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "runtime/numerics.h"
#include "runtime/pipeline.h"

const char *device_resolve(struct device_options *options)
{
    bool is_open_choice = options->kind == DEVICE_AUTO && !options->backend.kernels;

    if (options->kind == DEVICE_AUTO)
        options->kind = is_open_choice && cuda_is_present() ? DEVICE_CUDA : DEVICE_CPU;
    if (!options->numerics_given && !options->has_default_numerics)
        options->backend.numerics = numerics_default(options->kind == DEVICE_CUDA);
    if (is_open_choice && cuda_is_left_out())
        return "this host has an NVIDIA driver, but align was built without CUDA and runs on the "
               "CPU; build it where nvcc is installed, or give --device cpu";
    return NULL;
}

int device_open(struct backend **out, const struct device_options *options, struct error *err)
{
    const struct numerics_info *numerics = &numerics_table[options->backend.numerics];

    if (options->kind == DEVICE_CUDA && options->backend.n_cards > 1)
        return pipeline_open(out, &options->backend, options->cards, err);
    if (options->kind == DEVICE_CUDA)
        return cuda_open(out, &options->backend, err);
    if (!numerics->runs_on_cpu)
        return error_set(err, STATUS_UNAVAILABLE,
                         "%s numerics need a GPU; on a CPU use --numerics %s", numerics->name,
                         numerics_table[numerics_default(false)].name);
    return cpu_open(out, &options->backend, err);
}

struct device_options device_card(const struct device_options *options, int index)
{
    struct device_options card = *options;

    card.backend.device = options->cards[index];
    card.backend.n_cards = 0;
    return card;
}

char *device_numerics(const struct backend *backend, const struct device_options *options)
{
    return xasprintf("%s,kv=%s,quantize=%s", backend->info.numerics,
                     dtype_name(options->backend.kv_dtype),
                     options->backend.int8 ? "int8" : "none");
}

void device_adopt_numerics(struct device_options *options, const char *name)
{
    struct backend_options *backend = &options->backend;

    if (!options->numerics_given)
        backend->numerics = numerics_of(name);
    options->numerics_given = true;
    if (strstr(name, ",kv=f32"))
        backend->kv_dtype = DTYPE_F32;
    backend->int8 |= strstr(name, ",quantize=int8") != NULL;
    backend->reference_attention |= strstr(name, "reference attention") != NULL;
}
