/* A LoRA adapter that peft saved. The forward pass asks it what it adds to each module, by plain
 * names, and every tensor of it must have been asked for by the end. */
#ifndef ALIGN_MODEL_ADAPTER_H
#define ALIGN_MODEL_ADAPTER_H

#include "base/arena.h"
#include "base/buffer.h"
#include "model/adapter_config.h"
#include "model/catalog.h"

#define ADAPTER_INNER ".base_layer" /* what a module becomes when peft wraps it */

struct adapter {
    char *folder;
    struct json *json;
    struct adapter_config config;
    struct weights *weights;
    struct catalog catalog;
    const char *prefix;    /* that peft's names have before the plain ones */
    uint64_t n_parameters; /* of the factors and tokens that were asked for */

    /* For the fingerprint: each scale and trained token that was handed out, in order. A config
     * can say these in many ways. */
    struct buffer readings;
    struct arena arena;
};

/* Reads the config and the header of the weights, for a base of SHAPE. */
int adapter_open(struct adapter **out, const char *folder, const struct model_shape *shape,
                 struct error *err);
void adapter_close(struct adapter *adapter);

enum lora_kind {
    LORA_LAYER, /* a linear module in a layer */
    LORA_HEAD,
    LORA_EMBEDDINGS, /* the inputs are the tokens */
    LORA_STACK,      /* a 3-D tensor of experts */
};

struct lora_spec {
    char module[TENSOR_NAME_SIZE];
    enum lora_kind kind;
    int n_in, n_out;
    int n_experts;         /* of a stack */
    const char *parameter; /* the stack's name in its module */
};

/* The module's output gains up * down * input + bias. For a stack, `down` and `up` are the first
 * expert's, and the others' follow them. */
struct lora {
    int rank;                     /* 0 if the module is not adapted */
    struct matrix_part down, up;  /* A [rank][n_in], times the scale; B [n_out][rank] */
    struct matrix_part bias;      /* [n_out][1], times the scale */
    struct matrix_part magnitude; /* DoRA's, [n_out][1] */
    bool has_bias, has_magnitude;
};

int adapter_find_lora(struct lora *out, struct adapter *adapter, const struct lora_spec *spec,
                      struct error *err);

/* Rows of the embeddings or the head that were trained in full. The list lives in the adapter. */
struct trained_tokens {
    int count;
    struct trained_token {
        int id, row;
    } * list; /* in order of id */
    struct matrix_part rows;
};

/* SPEC has the module, its width as n_in and its tokens as n_out. */
int adapter_find_tokens(struct trained_tokens *out, struct adapter *adapter,
                        const struct lora_spec *spec, struct error *err);
bool adapter_has_tokens(const struct adapter *adapter, const char *module);

/* The adapter's own version of the base's tensor NAME, or NULL. With SHARED, only a version that a
 * tied tensor would get too, and not the copy that modules_to_save trains. */
struct catalog_entry *adapter_find_saved(const struct adapter *adapter, const char *name,
                                         bool shared);

/* Marks every such version as used. Fails if there is none, though modules_to_save names it. */
int adapter_use_saved(struct adapter *adapter, const char *name, struct error *err);

/* Fails if a tensor was never asked for, those of parts that we do not run aside. */
int adapter_check_used(const struct adapter *adapter, struct error *err);

#endif
