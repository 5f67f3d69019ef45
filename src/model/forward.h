/* The one forward pass. It runs once, at load, and writes down a plan. */
#ifndef ALIGN_MODEL_FORWARD_H
#define ALIGN_MODEL_FORWARD_H

#include "model/shape.h"
#include "model/source.h"

/* Fills the zeroed plan OUT, which needs releasing either way. Asks once for each tensor, and
 * reads only the vectors, unless the source has a DoRA adapter. */
int forward_build(struct plan *out, const struct model_shape *shape,
                  const struct tensor_source *source, struct error *err);

/* The same for the checkpoint's MTP head. Each row takes a token and, by an OP_ENTER, the hidden
 * state that gave it, and predicts the token after that. */
int forward_build_mtp(struct plan *out, const struct model_shape *shape,
                      const struct tensor_source *source, struct error *err);

/* Makes each row's hidden state, after the last norm, leave PLAN. No result changes. */
void forward_export_hidden(struct plan *plan);

/* Makes PLAN suit sequences of up to MAX_SEQ_LEN tokens, and not of the whole context. Only the
 * frequencies of longrope depend on that. Returns a warning for the user, or NULL. */
const char *forward_fit_length(struct plan *plan, const struct model_shape *shape, int max_seq_len);

#endif
