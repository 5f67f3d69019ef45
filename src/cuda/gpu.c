#include "cuda/gpu.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/number.h"

extern const char kernel_image[];

#define KERNEL_NAME(name, args) #name,

static const char *const kernel_names[] = {ALL_KERNELS(KERNEL_NAME)};

enum {
    LEAST_MAJOR = 8,  /* bf16 on tensor cores, and asynchronous copies */
    OVERLAP_MAJOR = 9 /* programmatic dependent launch */
};

static int find_device(struct gpu *gpu, int ordinal, struct error *err)
{
    int n_devices;
    int major;
    int minor;

    if (DRIVER_CALL(err, cuDeviceGetCount, &n_devices) < 0)
        return -1;
    if (ordinal < 0 || ordinal >= n_devices)
        return error_set(err, STATUS_UNAVAILABLE,
                         "there is no GPU %d; the driver sees %d, numbered from 0", ordinal,
                         n_devices);
    if (DRIVER_CALL(err, cuDeviceGet, &gpu->device, ordinal) < 0 ||
        DRIVER_CALL(err, cuDeviceGetName, gpu->name, sizeof gpu->name - 1, gpu->device) < 0 ||
        DRIVER_CALL(err, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                    gpu->device) < 0 ||
        DRIVER_CALL(err, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                    gpu->device) < 0 ||
        DRIVER_CALL(err, cuDeviceGetAttribute, &gpu->n_multiprocessors,
                    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device) < 0)
        return -1;
    if (major < LEAST_MAJOR)
        return error_set(err, STATUS_UNAVAILABLE,
                         "%s has compute capability %d.%d, and %d.0 is needed; use --device cpu",
                         gpu->name, major, minor, LEAST_MAJOR);
    gpu->overlaps_kernels = major >= OVERLAP_MAJOR;
    return 0;
}

static int check_driver_version(struct error *err)
{
    int version;

    if (DRIVER_CALL(err, cuDriverGetVersion, &version) < 0)
        return -1;
    if (version / 1000 < CUDA_VERSION / 1000)
        return error_set(err, STATUS_UNAVAILABLE,
                         "the driver supports CUDA %d.%d, and this build needs %d; update the "
                         "driver, or build with an older toolkit",
                         version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    return 0;
}

/* Kernels can share a multiprocessor only if they divide its cache in the same way. */
static int load_kernel(struct gpu *gpu, enum kernel kernel, struct error *err)
{
    CUfunction *function = &gpu->kernels[kernel];

    if (DRIVER_CALL(err, cuModuleGetFunction, function, gpu->module, kernel_names[kernel]) < 0 ||
        DRIVER_CALL(err, cuFuncSetAttribute, *function,
                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MAX_SHARED_BYTES) < 0 ||
        DRIVER_CALL(err, cuFuncSetAttribute, *function,
                    CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                    CU_SHAREDMEM_CARVEOUT_MAX_SHARED) < 0)
        return error_prefix(err, "kernel %s", kernel_names[kernel]);
    return 0;
}

/* An image made for an older card runs without the instructions that make overlap safe. */
static int check_overlap(struct gpu *gpu, struct error *err)
{
    int version;

    if (!gpu->overlaps_kernels)
        return 0;
    if (DRIVER_CALL(err, cuFuncGetAttribute, &version, CU_FUNC_ATTRIBUTE_PTX_VERSION,
                    gpu->kernels[0]) < 0)
        return -1;
    gpu->overlaps_kernels = version >= 10 * OVERLAP_MAJOR;
    return 0;
}

int gpu_open(struct gpu *gpu, int ordinal, struct error *err)
{
    bool is_absent;

    if (library_open_driver(&is_absent, err) < 0 || check_driver_version(err) < 0 ||
        find_device(gpu, ordinal, err) < 0 ||
        DRIVER_CALL(err, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device) < 0 ||
        gpu_enter(gpu, err) < 0 ||
        DRIVER_CALL(err, cuStreamCreate, &gpu->stream, CU_STREAM_NON_BLOCKING) < 0 ||
        DRIVER_CALL(err, cuEventCreate, &gpu->timer[0], CU_EVENT_DEFAULT) < 0 ||
        DRIVER_CALL(err, cuEventCreate, &gpu->timer[1], CU_EVENT_DEFAULT) < 0)
        return -1;
    if (DRIVER_CALL(err, cuModuleLoadData, &gpu->module, kernel_image) < 0)
        return error_prefix(err, "cannot load this build's kernels on %s", gpu->name);
    for (enum kernel kernel = 0; kernel < N_KERNELS; kernel++)
        if (load_kernel(gpu, kernel, err) < 0)
            return -1;
    return check_overlap(gpu, err);
}

/* Here and wherever else something is given back, a failure leaves nothing more to do. */
void gpu_close(struct gpu *gpu)
{
    if (!gpu->context)
        return;
    while (gpu->n_blocks > 0)
        gpu_free(gpu, gpu->blocks[gpu->n_blocks - 1]);
    free(gpu->blocks);
    gpu_destroy_event(gpu->timer[0]);
    gpu_destroy_event(gpu->timer[1]);
    if (gpu->module)
        libcuda.cuModuleUnload(gpu->module);
    if (gpu->stream)
        libcuda.cuStreamDestroy(gpu->stream);
    libcuda.cuDevicePrimaryCtxRelease(gpu->device);
}

int gpu_enter(const struct gpu *gpu, struct error *err)
{
    return DRIVER_CALL(err, cuCtxSetCurrent, gpu->context);
}

int gpu_free_bytes(size_t *out, struct error *err)
{
    size_t total;

    return DRIVER_CALL(err, cuMemGetInfo, out, &total);
}

void *gpu_alloc(struct gpu *gpu, size_t bytes, const char *what, struct error *err)
{
    CUdeviceptr address;
    CUresult result = libcuda.cuMemAlloc(&address, size_max(bytes, 1));
    size_t left;

    if (result == CUDA_ERROR_OUT_OF_MEMORY && gpu_free_bytes(&left, NULL) == 0) {
        error_format(err, STATUS_TRY_LATER, "%s of GPU memory is needed for %s, and %s is free",
                     number_format_size(bytes).text, what, number_format_size(left).text);
        return NULL;
    }
    if (library_check_driver(result, "cuMemAlloc", err) < 0)
        return NULL;
    ARRAY_GROW(gpu->blocks, gpu->blocks_capacity, gpu->n_blocks + 1);
    gpu->blocks[gpu->n_blocks] = (void *)address; /* NOLINT(performance-no-int-to-ptr) */
    return gpu->blocks[gpu->n_blocks++];
}

void *gpu_alloc_zeros(struct gpu *gpu, size_t bytes, const char *what, struct error *err)
{
    void *block = gpu_alloc(gpu, bytes, what, err);

    return block && gpu_zero(gpu, block, bytes, err) == 0 ? block : NULL;
}

void gpu_free(struct gpu *gpu, void *block)
{
    for (size_t i = gpu->n_blocks; i-- > 0;) {
        if (gpu->blocks[i] != block)
            continue;
        gpu->blocks[i] = gpu->blocks[--gpu->n_blocks];
        gpu_wait(gpu, NULL);
        libcuda.cuMemFree((CUdeviceptr)block);
        return;
    }
}

void *gpu_alloc_pinned(size_t bytes, struct error *err)
{
    void *block;

    if (DRIVER_CALL(err, cuMemHostAlloc, &block, size_max(bytes, 1), CU_MEMHOSTALLOC_PORTABLE) == 0)
        return block;
    error_prefix(err, "cannot pin %s of the host's memory", number_format_size(bytes).text);
    return NULL;
}

void gpu_free_pinned(void *block)
{
    if (block)
        libcuda.cuMemFreeHost(block);
}

int gpu_upload(const struct gpu *gpu, void *to, const void *from, size_t bytes, struct error *err)
{
    return DRIVER_CALL(err, cuMemcpyHtoDAsync, (CUdeviceptr)to, from, bytes, gpu->stream);
}

int gpu_download(const struct gpu *gpu, void *to, const void *from, size_t bytes, struct error *err)
{
    if (bytes == 0)
        return 0;
    return DRIVER_CALL(err, cuMemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, gpu->stream);
}

int gpu_zero(const struct gpu *gpu, void *block, size_t bytes, struct error *err)
{
    if (bytes == 0)
        return 0;
    return DRIVER_CALL(err, cuMemsetD8Async, (CUdeviceptr)block, 0, bytes, gpu->stream);
}

int gpu_launch(const struct gpu *gpu, enum kernel kernel, struct launch launch, void *args,
               struct error *err)
{
    CUlaunchAttribute overlap = {
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1,
    };
    CUlaunchConfig config = {
        .gridDimX = launch.blocks[0],
        .gridDimY = launch.blocks[1],
        .gridDimZ = launch.blocks[2],
        .blockDimX = launch.threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = launch.shared_bytes,
        .hStream = gpu->stream,
        .attrs = &overlap,
        .numAttrs = gpu->overlaps_kernels,
    };

    if (launch.shared_bytes > MAX_SHARED_BYTES)
        return error_set(err, STATUS_UNAVAILABLE,
                         "this model is too wide for the GPU kernel %s; use --device cpu",
                         kernel_names[kernel]);
    if (DRIVER_CALL(err, cuLaunchKernelEx, &config, gpu->kernels[kernel], &args, NULL) < 0)
        return error_prefix(err, "kernel %s", kernel_names[kernel]);
    return 0;
}

int gpu_wait(const struct gpu *gpu, struct error *err)
{
    return DRIVER_CALL(err, cuStreamSynchronize, gpu->stream);
}

int gpu_start_timer(const struct gpu *gpu, struct error *err)
{
    return DRIVER_CALL(err, cuEventRecord, gpu->timer[0], gpu->stream);
}

int gpu_stop_timer(double *seconds, const struct gpu *gpu, struct error *err)
{
    float milliseconds;

    if (DRIVER_CALL(err, cuEventRecord, gpu->timer[1], gpu->stream) < 0 ||
        DRIVER_CALL(err, cuEventSynchronize, gpu->timer[1]) < 0 ||
        DRIVER_CALL(err, cuEventElapsedTime, &milliseconds, gpu->timer[0], gpu->timer[1]) < 0)
        return -1;
    *seconds = milliseconds * 1e-3;
    return 0;
}

void gpu_destroy_event(CUevent event)
{
    if (event)
        libcuda.cuEventDestroy(event);
}
