/* The keys of a config that say what each layer is: its window, its heads, whether it rotates. */
#ifndef ALIGN_MODEL_LAYER_CONFIG_H
#define ALIGN_MODEL_LAYER_CONFIG_H

#include "model/fields.h"
#include "model/shape.h"

/* SHAPE has its sizes and heads. */
void layer_config_read(struct model_shape *shape, struct fields *fields);

#endif
