/* The builder's coming calls, on top of its present ones. */
#ifndef ALIGN_MODEL_BUILDER_NEXT_H
#define ALIGN_MODEL_BUILDER_NEXT_H

#include "model/builder.h"

struct product {
    int in, out;
    bool accumulate, precise;
    int n_experts, routes;
};

enum experts_half {
    EXPERTS_GATE_UP,
    EXPERTS_DOWN
};

void builder_product(struct builder *builder, struct product product, const struct linear *parts,
                     int n_parts);
void builder_experts(struct builder *builder, const char *module, struct product product,
                     enum experts_half half, bool has_bias, bool transposed);
struct linear builder_embed(struct builder *builder, const char *module, int n_rows, int width,
                            float spread, int out, const char *positions);
void builder_head(struct builder *builder, struct linear embeddings, int in, int out);

#endif
