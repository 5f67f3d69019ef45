/* What stands in for the backend in a build without CUDA. */
#include "cuda/cuda.h"

#include <dlfcn.h>

bool cuda_is_present(void)
{
    return false;
}

bool cuda_is_left_out(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);

    if (driver)
        dlclose(driver);
    return driver != NULL;
}

int cuda_open(struct backend **out, const struct backend_options *options, struct error *err)
{
    (void)out;
    (void)options;
    return error_set(err, STATUS_UNAVAILABLE,
                     "this build has no CUDA backend; configure it again with nvcc on PATH");
}

int cuda_all_free_bytes(size_t *out, struct backend *backend, struct error *err)
{
    (void)backend;
    *out = 0;
    return cuda_open(NULL, NULL, err);
}
