/* All that says what is loaded and how it runs, as one argp child: the checkpoint, engine,
 * speculation, device, numerics and guard options. */
#ifndef ALIGN_CMD_OPT_RUNTIME_H
#define ALIGN_CMD_OPT_RUNTIME_H

#include "cmd/opt_checkpoint.h"
#include "cmd/opt_device.h"
#include "runtime/runtime.h"

/* The child's input; start it as `= {0}`. */
struct opt_runtime {
    struct runtime_options runtime; /* whole once parsing has ended; points into the rest */
    struct opt_checkpoint checkpoint;
    struct opt_device device;
    uint64_t kv_memory;
    bool no_prefix_cache, no_cache, bucketed;
};

extern const struct argp opt_runtime_argp;

#endif
