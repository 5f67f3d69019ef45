/* Adapters that come and go while a runtime runs, and share its steps and its weights.
 *
 *     runtime_adapter_open       on any thread
 *     runtime_adapter_attach     on the engine's thread, outside engine_step
 *     requests name adapter->overlay.id
 *     runtime_adapter_detach     likewise, once none of those requests is left
 *     runtime_adapter_close      on any thread
 *
 * Such a request gets the bytes that it would from the checkpoint opened with that adapter. */
#ifndef ALIGN_JOB_RUNTIME_ADAPTER_H
#define ALIGN_JOB_RUNTIME_ADAPTER_H

#include "plan/overlay.h"
#include "runtime/runtime.h"

struct runtime_adapter {
    struct overlay overlay;
    struct fingerprint fingerprint; /* of the runtime's weights with this adapter */
};

/* Reads all of the adapter in FOLDER, for a loaded RUNTIME that `takes_adapters`, and for no
 * other. Fails with status 65, naming the cause, if it does not fit or cannot share a step. */
int runtime_adapter_open(struct runtime_adapter **out, const struct runtime *runtime,
                         const char *folder, struct error *err);

/* Fails only if memory is short or the device fails, and then leaves all as it was. */
int runtime_adapter_attach(const struct runtime_adapter *adapter, const struct runtime *runtime,
                           struct error *err);
void runtime_adapter_detach(const struct runtime_adapter *adapter, const struct runtime *runtime);

/* It must have been detached, or its runtime unloaded. Accepts NULL. */
void runtime_adapter_close(struct runtime_adapter *adapter);

#endif
