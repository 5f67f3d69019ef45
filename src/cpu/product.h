/* One matrix, or one expert of it, times some rows: the loops around the tile. Threads divide rows
 * and outputs, never k. */
#ifndef ALIGN_CPU_PRODUCT_H
#define ALIGN_CPU_PRODUCT_H

#include "cpu/machine.h"

/* A matrix and its inputs. */
struct term {
    const struct packed *matrix;
    const float *bias; /* of all the experts, or NULL */
    const struct matmul_kernels *kernels;
    const char *in;
    size_t in_stride_bytes;
    int group_depth;
    size_t group_bytes; /* of that many inputs */
    bool has_slots;
};

/* What the products of one operation share. */
struct multiplying {
    const struct machine *machine;
    struct term base, update; /* the update's matrix may be NULL */
    bool accumulate;
    const struct op_activate *activation; /* that is done on the way, or NULL */
    const struct rows *out;               /* the activation's, if there is one */
};

struct product {
    const struct multiplying *shared;
    int expert, n_rows;
    const int32_t *tokens, *slots; /* [n_rows]: its rows in a buffer without slots, and with */

    /* Set by product_cut. */
    int n_tiles, n_blocks; /* tiles of rows, and blocks of those */
    int unit;              /* strips that stay in one task */
    int n_columns;         /* tasks for each block */
    int stretch;           /* of k */
};

/* Cuts PRODUCT into tasks that keep N_THREADS busy, and returns their count. */
int product_cut(struct product *product, int n_threads);
void product_run(const struct product *product, int task, int thread);

/* How many strips of MATRIX a task keeps together. */
int product_unit(const struct packed *matrix, int n_rows, int n_threads);

/* Of a thread's scratch. */
size_t product_scratch_bytes(const struct machine *machine);

#endif
