/* Gives a synthetic model the forms that training and quantization leave a checkpoint in. These
 * rewrite its plan with more random weights, so call them before a backend loads it. */
#ifndef ALIGN_MODEL_SYNTHETIC_FORMS_H
#define ALIGN_MODEL_SYNTHETIC_FORMS_H

#include "model/synthetic.h"

/* As the fields of struct matrix. */
struct packed_form {
    enum code code;
    int block;
    bool has_zeros;
    enum dtype scale_dtype;
};

/* Replaces the matrix of each product by packed weights, unless it is precise or the embeddings. */
void synthetic_pack(struct synthetic *model, struct packed_form form);

/* Adds an adapter to each product that is not precise. With DORA, those that neither accumulate nor
 * are experts' get gains too. */
void synthetic_adapt(struct synthetic *model, int rank, bool dora);

/* Packs and adapts MODEL if the plan of a real one is packed and adapted. */
void synthetic_imitate(struct synthetic *model, const struct plan *real);

/* Makes every token take all the experts. Logits can then be compared within a tolerance: otherwise
 * the smallest rounding may choose another expert. */
void synthetic_open_experts(struct model_shape *shape);

#endif
