/* What a program decides about the rows between its operations: which lie in the order of experts,
 * which reach a product as its operand, and which a product may pass straight on. */
#ifndef ALIGN_CUDA_DATAFLOW_H
#define ALIGN_CUDA_DATAFLOW_H

#include "cuda/program.h"

/* In larger steps a launch costs nothing beside the work. */
enum {
    MAX_FUSED_ROWS = 256
};

/* Fills program->ops, but for the choices. The matrices have their formats. */
void dataflow_decide(struct program *program);

/* The counters that any epilogue needs. */
size_t dataflow_max_arrivals(const struct program *program);

/* The rows that operation INDEX may touch, for a bucket of N tokens or picks. */
int dataflow_bound(const struct program *program, int index, int n);

/* The height of a buffer that has room for them in every step. */
int dataflow_height(const struct program *program, int index);

/* The operand of product INDEX, placed once the program has memory for it. */
struct gpu_matrix dataflow_operand(const struct program *program, int index);

/* How the experts' products divide a bucket of N tokens. */
struct expert_tiling {
    enum product_size size;
    int tile_rows, max_tiles;
};

struct expert_tiling dataflow_tile_experts(struct routing routing, int n);

#endif
