/* The device and numerics options and --gate-dir, as an argp child. */
#ifndef ALIGN_CMD_OPT_DEVICE_H
#define ALIGN_CMD_OPT_DEVICE_H

#include <argp.h>

#include "runtime/device.h"

/* The child's input; start it as `= {0}`. */
struct opt_device {
    struct device_options device;
    const char *gate_dir;
    bool wide_kv;
};

extern const struct argp opt_device_argp;

#endif
