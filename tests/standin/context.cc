/* Initialization, devices, contexts and error names. */
#include "tests/standin/context.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "tests/standin/memory.h"

using namespace standin;

struct CUctx_st {
    CUdevice card;
    int n_references;
};

namespace
{

struct Handle {
    const std::type_info *type;
    CUcontext context;
};

#define ERROR_ENTRY(code, text)                                                                    \
    {                                                                                              \
        code, #code, text                                                                          \
    }

const struct ErrorEntry {
    CUresult code;
    const char *name, *text;
} errors[] = {
    ERROR_ENTRY(CUDA_SUCCESS, "no error"),
    ERROR_ENTRY(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_ENTRY(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_ENTRY(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    ERROR_ENTRY(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR_ENTRY(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR_ENTRY(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    ERROR_ENTRY(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    ERROR_ENTRY(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    ERROR_ENTRY(CUDA_ERROR_ILLEGAL_STATE, "the operation cannot be performed in this state"),
    ERROR_ENTRY(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    ERROR_ENTRY(CUDA_ERROR_NOT_READY, "device not ready"),
    ERROR_ENTRY(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    ERROR_ENTRY(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    ERROR_ENTRY(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted when stream is capturing"),
    ERROR_ENTRY(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR_ENTRY(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR_ENTRY(CUDA_ERROR_UNKNOWN, "unknown error"),
};

auto &handles = *new std::map<const void *, Handle>;
auto &contexts = *new std::map<CUdevice, CUctx_st>;
thread_local CUcontext current;
bool initialized;
bool has_faulted; /* a wait fails because a kernel did, and then nothing works again */

int n_devices()
{
    return setting_number("STANDIN_DEVICES", 1);
}

CUresult admit(const Call &call)
{
    if (call.must_fail)
        return CUDA_ERROR_UNKNOWN;
    return initialized ? CUDA_SUCCESS : refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit comes first");
}

CUresult admit(const Call &call, CUdevice device)
{
    if (CUresult refusal = admit(call))
        return refusal;
    return device >= 0 && device < n_devices() ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult describe_error(const char **out, CUresult code, const char *ErrorEntry::*field)
{
    *out = nullptr;
    for (const ErrorEntry &entry : errors)
        if (entry.code == code)
            *out = entry.*field;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* The real driver cleans up, but only when the last of a process's backends has closed. */
void check_for_leaks()
{
    for (const auto &entry : contexts)
        if (entry.second.n_references > 0)
            return;

    size_t n_allocations = memory_release_all();

    if ((n_allocations > 0 || !handles.empty()) && !has_faulted && !a_release_was_failed())
        violation("%zu allocations and %zu handles outlived their context", n_allocations,
                  handles.size());
}

} // namespace

CUresult standin::context_admit(const Call &call)
{
    if (call.must_fail && strstr(call.name, "Synchronize"))
        has_faulted = true;
    if (has_faulted)
        return CUDA_ERROR_LAUNCH_FAILED;
    if (CUresult refusal = admit(call))
        return refusal;
    if (!current || current->n_references == 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context");
    return CUDA_SUCCESS;
}

CUdevice standin::context_card()
{
    return current ? current->card : 0;
}

bool standin::context_card_is_odd(CUdevice card)
{
    return card == setting_number("STANDIN_ODD_CARD", -1);
}

OnCard::OnCard(CUdevice card) : earlier(current)
{
    current = &contexts[card];
}

OnCard::~OnCard()
{
    current = earlier;
}

bool standin::context_is_hopper()
{
    return setting_is("STANDIN_SM", "90");
}

CUresult standin::refuse(CUresult code, const char *why)
{
    fprintf(stderr, "stand-in driver: refused: %s\n", why);
    return code;
}

void standin::handle_add(const void *handle, const std::type_info &type)
{
    handles[handle] = {&type, current};
}

void standin::handle_remove(const void *handle)
{
    handles.erase(handle);
}

CUdevice standin::handle_card(const void *handle, const std::type_info &type)
{
    auto found = handles.find(handle);

    if (found == handles.end() || *found->second.type != type)
        violation("%p is not a live %s", handle, type.name());
    return found->second.context->card;
}

void standin::handle_check(const void *handle, const std::type_info &type)
{
    CUdevice card = handle_card(handle, type);

    if (&contexts[card] != current)
        violation("a %s of card %d is used outside its context", type.name(), card);
}

CUresult cuInit(unsigned flags)
{
    Call call(__func__);

    if (call.must_fail)
        return CUDA_ERROR_UNKNOWN;
    if (flags != 0)
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    initialized = n_devices() > 0;
    return initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version)
{
    Call call(__func__);

    if (call.must_fail)
        return CUDA_ERROR_UNKNOWN;
    *version = setting_number("STANDIN_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    return describe_error(name, code, &ErrorEntry::name);
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    return describe_error(text, code, &ErrorEntry::text);
}

CUresult cuDeviceGetCount(int *count)
{
    if (CUresult refusal = admit(Call(__func__)))
        return refusal;
    *count = n_devices();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    if (CUresult refusal = admit(Call(__func__), ordinal))
        return refusal;
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    if (CUresult refusal = admit(Call(__func__), device))
        return refusal;
    snprintf(name, size, "%s", context_card_is_odd(device) ? "Odd stand-in" : "Stand-in");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    int capability = setting_number("STANDIN_SM", 86);

    if (CUresult refusal = admit(Call(__func__), device))
        return refusal;
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = capability / 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = capability % 10;
    else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = 3;
    else
        violation("device attribute %d is not simulated", attribute);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    Call call(__func__);

    if (CUresult refusal = admit(call, device))
        return refusal;
    *context = &contexts[device];
    contexts[device].card = device;
    contexts[device].n_references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    Call call(__func__);

    if (CUresult refusal = admit(call, device))
        return refusal;
    if (contexts[device].n_references == 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context was not retained");
    contexts[device].n_references--;
    check_for_leaks();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    if (CUresult refusal = admit(Call(__func__)))
        return refusal;
    current = context;
    return CUDA_SUCCESS;
}
