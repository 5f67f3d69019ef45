/* Which operations the product before them does on the way: an adapter's update, and an activation.
 * The product's own outputs, the widest rows of a layer, then never leave the core that made them.
 */
#ifndef ALIGN_CPU_FUSE_H
#define ALIGN_CPU_FUSE_H

#include "cpu/weights.h"

/* Sets the flags of those operations in FUSED[n_ops], and says in USES[n_matrices] how each matrix
 * must be packed. Both start out zeroed. */
void fuse_plan(bool *fused, struct matrix_use *uses, const struct plan *plan);

static inline bool is_product(const struct op *op)
{
    return op->kind == OP_MATMUL || op->kind == OP_EXPERTS;
}

#endif
