/* What the parts of the forward pass share; private to forward.c, mixer.c and mlp.c. */
#ifndef ALIGN_MODEL_PASS_H
#define ALIGN_MODEL_PASS_H

#include "model/builder.h"

/* What a buffer holds. All layers share one buffer for each role and width. */
enum role {
    RESIDUAL,
    NORMED,
    MLP_NORMED, /* where both parts of a layer read the same residual */
    UPDATE,     /* on its way to the residual */
    ADDEND,     /* on its way to an update */
    LAYER_INPUTS,
    LAYER_EMBEDDINGS,
    JOINED, /* what an MTP head starts from */
    ATTENTION_IN,
    ATTENTION_OUT,
    RECURRENCE_IN,
    CONVOLVED,
    RECURRENCE_OUT,
    MLP_IN,
    MLP_OUT,
    GATE,
    ROUTER_LOGITS,
    ROUTES,
    EXPERT_IN, /* from here on there is a row for each slot */
    EXPERT_ACTIVATED,
    EXPERT_OUT,
    PICKED, /* and from here on for each pick */
    PICKED_NORMED,
    LOGITS,
};

struct role_buffer {
    enum role role;
    int index;
};

struct pass {
    struct builder builder;
    struct plan *plan;
    const struct model_shape *shape;
    const struct family *family;
    const struct family_modules *modules;

    struct role_buffer *buffers;
    size_t n_buffers, capacity;
    int residual;
    int caches[N_LAYER_KINDS];    /* the last of each kind */
    int rotations[N_LAYER_KINDS]; /* PLAN_NONE for none */
};

/* Where a part of a layer puts its output. */
struct target {
    int buffer;
    bool accumulate;
};

/* Buffers are named by their index in the plan, here and below. */
int pass_buffer(struct pass *pass, enum role role, int width);

static inline int pass_width(const struct pass *pass, int buffer)
{
    return pass->plan->buffers[buffer].width;
}

/* A vector of N times VALUE. */
int pass_constant(struct pass *pass, int n, float value);

int pass_norm_weight(struct pass *pass, const char *module, int n);

/* Norms the whole of IN with MODULE into OUT, which may be IN. */
void pass_norm(struct pass *pass, int out, int in, const char *module);

/* Norms in place N_RUNS runs as long as the vector WEIGHT, from column FIRST. */
void pass_norm_runs(struct pass *pass, int buffer, int first, int n_runs, int weight);

void pass_mix(struct pass *pass, int out, int in, enum mix_kind kind, int first, float scalar);

/* Adds nothing to the plan if FACTOR is 1. */
void pass_scale(struct pass *pass, int buffer, float factor);

/* A module that reads rows as wide as the residual. */
struct linear pass_reader(struct pass *pass, const char *module, int n_out, bool has_bias);

/* One product of IN and all PARTS, into a buffer for OUT, which it returns. */
int pass_project(struct pass *pass, enum role out, int in, const struct linear *parts, int n_parts);

/* The product of IN and MODULE. */
void pass_deliver(struct pass *pass, struct target out, int in, const char *module, bool has_bias);

/* The two parts of a layer, without the norms around them. */
void mixer_emit(struct pass *pass, struct target out, int in, int layer);
void mlp_emit(struct pass *pass, struct target out, int in, const struct layer *layer);

#endif
