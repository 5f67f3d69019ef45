/* The driver's calls that allocate, copy and fill. */
#include <cstring>
#include <string>

#include "tests/standin/memory.h"
#include "tests/standin/stream.h"

using namespace standin;

static CUresult allocate(void **out, const Call &call, Space space, size_t bytes, bool is_portable)
{
    if (call.must_fail)
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (CUresult refusal = context_admit(call))
        return refusal;
    if (CUresult refusal = stream_forbid_capture())
        return refusal;
    if (bytes == 0)
        return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of no bytes");
    *out = memory_allocate(space, bytes, is_portable);
    return *out ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* The manual allows a release to wait for queued work, but does not promise it. */
static CUresult release(Space space, const void *address)
{
    if (CUresult refusal = stream_forbid_capture())
        return refusal;
    if (!memory_release(space, address))
        violation("%p is freed, but is not the start of such an allocation", address);
    return CUDA_SUCCESS;
}

/* A copy that leaves its allocation may go unnoticed on a card. */
static void *device_range(CUdeviceptr address, size_t bytes)
{
    void *start = reinterpret_cast<void *>(address);

    if (memory_space(start, bytes) != Space::DEVICE)
        violation("the %zu bytes at %p are not within one device allocation", bytes, start);
    return start;
}

static bool is_pinned(const void *host, size_t bytes)
{
    if (memory_is_managed(host) && memory_space(host, bytes) != Space::PINNED)
        violation("the %zu bytes at %p are not within one host allocation", bytes, host);
    return memory_is_managed(host);
}

static CUresult add_copy(CUstream stream, void *to, const void *from, size_t bytes)
{
    return stream_add(stream, {[=] { memcpy(to, from, bytes); }, 1});
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    DRIVER_CALL();
    *free_bytes = memory_free_bytes();
    *total_bytes = memory_total_bytes();
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    void *start = nullptr;
    CUresult result = allocate(&start, Call(__func__), Space::DEVICE, bytes, false);

    if (result == CUDA_SUCCESS)
        *address = reinterpret_cast<CUdeviceptr>(start);
    return result;
}

CUresult cuMemFree(CUdeviceptr address)
{
    DRIVER_CALL();
    return release(Space::DEVICE, reinterpret_cast<void *>(address));
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags)
{
    if (flags &
        ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED))
        return refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags for host memory");
    return allocate(address, Call(__func__), Space::PINNED, bytes,
                    flags & CU_MEMHOSTALLOC_PORTABLE);
}

CUresult cuMemFreeHost(void *address)
{
    DRIVER_CALL();
    return release(Space::PINNED, address);
}

/* Pinned memory is read when the copy runs. Pageable memory is staged before the call returns. */
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    DRIVER_CALL();
    void *target = device_range(to, bytes);

    if (is_pinned(from, bytes))
        return add_copy(stream, target, from, bytes);
    if (CUresult refusal = stream_forbid_capture())
        return refusal;

    std::string staged(static_cast<const char *>(from), bytes);

    return stream_add(stream, {[=] { memcpy(target, staged.data(), bytes); }, 1});
}

/* A copy to pageable memory might be synchronous, so nothing may rely on it. */
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    DRIVER_CALL();
    if (!is_pinned(to, bytes))
        if (CUresult refusal = stream_forbid_capture())
            return refusal;
    return add_copy(stream, to, device_range(from, bytes), bytes);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    DRIVER_CALL();
    void *target = device_range(to, bytes);

    return stream_add(stream, {[=] { memset(target, value, bytes); }, 1});
}
