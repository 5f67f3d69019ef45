/* Gives the forward pass a checkpoint's tensors, and holds the two against each other: every
 * tensor that the config calls for is there with its shape, and none is left over. */
#ifndef ALIGN_MODEL_BIND_H
#define ALIGN_MODEL_BIND_H

#include "model/adapter.h"
#include "model/model.h"

/* Sets the weights, the plan, the dtype and the parameter count of MODEL, which has its shape and
 * any adapter. The tensors have the last word on three things in the shape: whether the head is
 * tied, how many tokens an adapter has, and how many labels a classifier has. */
int bind_weights(struct model *model, struct error *err);

/* Sets the weights of MODEL, which has its shape, and makes its plan that of their MTP head. */
int bind_mtp(struct model *model, struct error *err);

/* The first tensor of the bound ADAPTER that changes the weights of BASE, or NULL. Beside LoRA on
 * the embeddings or the head, peft saves a copy of the base's matrix, which changes nothing. */
int bind_find_replacement(const struct catalog_entry **out, struct model *base,
                          const struct adapter *adapter, struct error *err);

#endif
