/* The comparison with the CPU that a GPU must pass before it is given work. It catches a bad build
 * or driver in the kernels that this model will use, in a fraction of a second. */
#ifndef ALIGN_RUNTIME_SELFCHECK_H
#define ALIGN_RUNTIME_SELFCHECK_H

#include "model/model.h"
#include "runtime/device.h"

/* Runs a miniature of MODEL, with its features, adapter and packing, on both. Under `tensor` the
 * logits must be close; otherwise they and the sampled tokens must be the same bits. Under `block`
 * the plans of bound_probe.h come first. Fails with status 69. */
int selfcheck_device(const struct device_options *device, const struct model *model,
                     struct error *err);

#endif
