/* DoRA gives each output's adapted weights a trained length, its magnitude. */
#ifndef ALIGN_MODEL_DORA_H
#define ALIGN_MODEL_DORA_H

#include "model/adapter.h"

/* Fills OUT[n_out] with magnitude / |weight + up * down| for each output of WEIGHT, or with 1 if
 * LORA has no magnitudes. Reads all of WEIGHT. The bits are the same on every machine. */
int dora_gains(float *out, struct matrix_part weight, int n_in, const struct lora *lora,
               struct error *err);

#endif
