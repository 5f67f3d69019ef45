/* The keys of a config that describe its experts, and which layers have them. */
#ifndef ALIGN_MODEL_EXPERT_CONFIG_H
#define ALIGN_MODEL_EXPERT_CONFIG_H

#include "model/fields.h"
#include "model/shape.h"

/* SHAPE has its count of layers. */
void expert_config_read(struct model_shape *shape, struct fields *fields);

#endif
