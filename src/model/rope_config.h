/* The RoPE keys of a config: rope_theta and rope_scaling, or rope_parameters. */
#ifndef ALIGN_MODEL_ROPE_CONFIG_H
#define ALIGN_MODEL_ROPE_CONFIG_H

#include "model/fields.h"
#include "model/shape.h"

/* Sets the RoPE of SHAPE, which has its sizes and layers. Yarn may lengthen its context. */
int rope_config_read(struct model_shape *shape, struct fields *config);

#endif
