#include "runtime/numerics.h"

#include <string.h>

const struct numerics_info numerics_table[N_NUMERICS] = {
    [NUMERICS_EXACT] = {"exact", .runs_on_cpu = true, .is_cpu_default = true},
    [NUMERICS_TENSOR] = {"tensor", .is_gpu_default = true},
    [NUMERICS_BLOCK] = {"block", .runs_on_cpu = true},
};

enum numerics numerics_default(bool on_gpu)
{
    int i = 0;

    while (!(on_gpu ? numerics_table[i].is_gpu_default : numerics_table[i].is_cpu_default))
        i++;
    return (enum numerics)i;
}

enum numerics numerics_of(const char *name)
{
    for (int i = 0; i < N_NUMERICS; i++)
        if (strncmp(name, numerics_table[i].name, strlen(numerics_table[i].name)) == 0)
            return (enum numerics)i;
    return NUMERICS_EXACT;
}
