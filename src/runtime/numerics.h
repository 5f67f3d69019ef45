/* The numerics that can be asked for. */
#ifndef ALIGN_RUNTIME_NUMERICS_H
#define ALIGN_RUNTIME_NUMERICS_H

#include "plan/backend.h"

enum {
    N_NUMERICS = NUMERICS_BLOCK + 1
};

struct numerics_info {
    const char *name; /* for --numerics; a backend adds its version, as in "exact-1" */
    bool runs_on_cpu; /* all run on a GPU */
    bool is_cpu_default, is_gpu_default;
};

/* By enum numerics. */
extern const struct numerics_info numerics_table[N_NUMERICS];

enum numerics numerics_default(bool on_gpu);

/* The one that a receipt's NAME starts with; `exact` if it is none that this version knows. */
enum numerics numerics_of(const char *name);

#endif
