/* Gives the forward pass a checkpoint's tensors, and holds the two against each other: every
 * tensor that the config calls for is there with its shape, and none is left over. */
#ifndef ALIGN_MODEL_BIND_H
#define ALIGN_MODEL_BIND_H

#include "model/model.h"

/* Sets the weights, the plan, the dtype and the parameter count of MODEL, which has its shape and
 * any adapter. The tensors have the last word on three things in the shape: whether the head is
 * tied, how many tokens an adapter has, and how many labels a classifier has. */
int bind_weights(struct model *model, struct error *err);

#endif
