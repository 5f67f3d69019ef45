#include "runtime/device.h"

#include <string.h>

#include "base/alloc.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

void device_resolve(struct device_options *options)
{
    if (options->kind == DEVICE_AUTO)
        options->kind = !options->backend.kernels && cuda_is_present() ? DEVICE_CUDA : DEVICE_CPU;
    if (!options->numerics_given)
        options->backend.numerics = options->kind == DEVICE_CUDA ? NUMERICS_TENSOR : NUMERICS_EXACT;
}

int device_open(struct backend **out, const struct device_options *options, struct error *err)
{
    return (options->kind == DEVICE_CUDA ? cuda_open : cpu_open)(out, &options->backend, err);
}

char *device_numerics(const struct backend *backend, const struct device_options *options)
{
    return xasprintf("%s,kv=%s,quantize=%s", backend->info.numerics,
                     dtype_name(options->backend.kv_dtype),
                     options->backend.int8 ? "int8" : "none");
}

void device_adopt_numerics(struct device_options *options, const char *numerics)
{
    struct backend_options *backend = &options->backend;

    if (!options->numerics_given)
        backend->numerics = strncmp(numerics, "tensor", 6) == 0 ? NUMERICS_TENSOR : NUMERICS_EXACT;
    options->numerics_given = true;
    if (strstr(numerics, ",kv=f32"))
        backend->kv_dtype = DTYPE_F32;
    backend->int8 |= strstr(numerics, ",quantize=int8") != NULL;
    backend->reference_attention |= strstr(numerics, "reference attention") != NULL;
}
