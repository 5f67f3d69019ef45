/* What the forward pass builds a plan with: tensors by name, as the plan's matrices and vectors,
 * and products, with whatever an adapter adds to them. After a failure these do no more work and
 * their results mean nothing, so the forward pass need not check each call.
 *
 * builder.c finds tensors, builder_product.c multiplies by them, builder_table.c has the embeddings
 * and the head, and builder_experts.c knows the ways in which experts are saved. */
#ifndef ALIGN_MODEL_BUILDER_H
#define ALIGN_MODEL_BUILDER_H

#include "model/adapter.h"
#include "model/forward.h"

enum {
    BUILDER_N_SPARES = 32
};

struct builder {
    struct plan *plan;
    const struct model_shape *shape;
    const struct tensor_source *source;
    struct error *err;
    int layer; /* that holds the tensors being named, or PLAN_NONE */
    bool failed;

    size_t n_vector_values; /* read so far */
    int n_spares;           /* buffers that products have added for themselves */
    int spares[BUILDER_N_SPARES];
};

/* Some outputs of a linear module. A bias is a matrix with one input. */
struct linear {
    struct matrix_part weight, bias;
    int n_in;
    bool has_bias;
    struct lora lora;
    int table; /* of builder_embed: the matrix that holds the weight */
};

struct linear builder_linear(struct builder *builder, const char *module, int n_in, int n_out,
                             bool has_bias);

/* N_OUT outputs from FIRST on; and every other output from FIRST on. */
struct linear linear_slice(struct linear whole, int first, int n_out);
struct linear linear_every_other(struct linear whole, int first);

/* What a product reads and writes. */
struct product {
    int in, out; /* buffers */
    bool accumulate;
    bool precise;          /* int8 leaves the matrix alone */
    int n_experts, routes; /* n_experts is 0 for a plain product */
};

/* Appends the operations that fill `out` with the outputs of all PARTS, one after another. For
 * experts, the first expert's parts are followed by as many of the second's, and so on. */
void builder_product(struct builder *builder, struct product product, const struct linear *parts,
                     int n_parts);

enum experts_half {
    EXPERTS_GATE_UP, /* gives [gate | up] */
    EXPERTS_DOWN
};

/* The same for one half of the experts in MODULE, which are saved one by one or stacked. A
 * TRANSPOSED stack is [expert][input][output], and its gates alternate with its ups. */
void builder_experts(struct builder *builder, const char *module, struct product product,
                     enum experts_half half, bool has_bias, bool transposed);

/* Appends the operations that embed each token in the buffer OUT. POSITIONS may be NULL. */
struct linear builder_embed(struct builder *builder, const char *module, int n_rows, int width,
                            float spread, int out, const char *positions);

/* Appends those that give the logits, of the tokens or of a classifier's labels. */
void builder_head(struct builder *builder, struct linear embeddings, int in, int out);

/* Returns an index in the plan. MODULE is NULL for a tensor of the layer itself. */
int builder_vector(struct builder *builder, const char *module, const char *name, int n,
                   float mean);

/* A depthwise convolution's weights, as [n_taps][n_channels]. */
int builder_taps(struct builder *builder, const char *module, int n_channels, int n_taps);

/* Whether a checkpoint has this tensor. False for a source that makes tensors up. */
bool builder_has(const struct builder *builder, const char *module, const char *name);

/* The rest is for the builder's own files. */

/* Whether the builder is still sound, given the RESULT of a step that may have failed. */
static inline bool builder_passes(struct builder *builder, int result)
{
    builder->failed |= result < 0;
    return !builder->failed;
}

/* MODULE.NAME, in the current layer. Either may be NULL. */
void builder_name(char out[TENSOR_NAME_SIZE], const struct builder *builder, const char *module,
                  const char *name);

/* That tensor, as a part with N_OUT outputs. */
struct matrix_part builder_find(struct builder *builder, const char *module, const char *name,
                                struct tensor_spec spec, int n_out);

/* What the adapter adds to a linear module, or to embeddings. */
struct lora builder_lora(struct builder *builder, const char *module, enum lora_kind kind, int n_in,
                         int n_out);

/* Reads a small matrix into a vector of the plan, output by output. */
int builder_read_vector(struct builder *builder, struct matrix_part *parts, int n_parts, int n_in);

/* A buffer of WIDTH with the rows of the buffer LIKE, which it is not. */
int builder_spare(struct builder *builder, int width, int like);

/* The matrix of PARTS' weights. */
int builder_matrix(struct builder *builder, const struct linear *parts, int n_parts, bool precise);

/* builder_product, where MATRIX already holds the weights of PARTS. */
void builder_product_of(struct builder *builder, struct product product, int matrix,
                        const struct linear *parts, int n_parts);

#endif
