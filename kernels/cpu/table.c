/* Gathers one instruction set's kernels. */
#include "kernels/cpu/vec.h"

const struct cpu_kernels OF_SET(kernels) = {
    .name = SET_NAME,
    .strip_outputs = STRIP_OUTPUTS,
    .matmul = OF_SET(matmul),
    .quant = &OF_SET(quant),
    .codes = &OF_SET(codes),
    .rows = &OF_SET(rows),
    .attention = &OF_SET(attention),
    .recurrence = &OF_SET(recurrence),
    .logits = &OF_SET(logits),
    .ceilings = &OF_SET(ceilings),
};
