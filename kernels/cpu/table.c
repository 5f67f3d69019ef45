/* Gathers one instruction set's kernels. */
#include "kernels/cpu/vec.h"

const struct cpu_kernels OF_UNIT(kernels) = {
    .name = SET_NAME,
    .strip_outputs = STRIP_OUTPUTS,
    .matmul = OF_SET(matmul),
    .quant = &OF_UNIT(quant),
    .block = &OF_UNIT(block),
    .codes = &OF_SET(codes),
    .rows = &OF_SET(rows),
    .attention = &OF_SET(attention),
    .block_attention = &OF_UNIT(block_attention),
    .recurrence = &OF_SET(recurrence),
    .logits = &OF_SET(logits),
    .ceilings = &OF_SET(ceilings),
};
