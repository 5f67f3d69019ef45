/* From the device and numerics options to an open backend. */
#ifndef ALIGN_RUNTIME_DEVICE_H
#define ALIGN_RUNTIME_DEVICE_H

#include "plan/backend.h"

enum device_kind {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_CUDA
};

struct device_options {
    enum device_kind kind;
    bool numerics_given;            /* else a receipt that is replayed decides */
    bool has_default_numerics;      /* else the default is exact on a CPU and tensor on a GPU */
    struct backend_options backend; /* what it asks for; its kv_dtype must be set */
    int cards[BACKEND_MAX_CARDS];   /* a pipeline's GPUs, in the order of the layers */
};

/* Settles `auto` and the default numerics. A choice of kernels means the CPU. Returns NULL, or a
 * warning for the user. */
const char *device_resolve(struct device_options *options);

/* OPTIONS must be resolved. Fails with status 69 for what this machine does not have. */
int device_open(struct backend **out, const struct device_options *options, struct error *err);

/* The same options for card INDEX of a pipeline on its own. */
struct device_options device_card(const struct device_options *options, int index);

/* The `numerics` of receipts and gates, such as "exact-1,kv=f16,quantize=none", for the caller to
 * free. */
char *device_numerics(const struct backend *backend, const struct device_options *options);

/* Asks for the numerics with a receipt's NAME, where OPTIONS has only the default. */
void device_adopt_numerics(struct device_options *options, const char *name);

#endif
