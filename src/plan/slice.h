/* Runs of a plan's operations as plans of their own, for the cards of a pipeline. The buffers that
 * cross a cut are f32 in any case, so slices that run one after another give the plan's bits. */
#ifndef ALIGN_PLAN_SLICE_H
#define ALIGN_PLAN_SLICE_H

#include "plan/plan.h"

/* Whether a slice may start at operation AT, which is neither the first nor past the last. One may
 * where the residual has just been written and is read next, so before either part of a layer and
 * before the head, but not between a layer and one that borrows its keys. */
bool slice_may_start(const struct plan *plan, int at);

/* Operations FIRST to END - 1, between an OP_ENTER and an OP_LEAVE for each buffer that crosses. It
 * has only the matrices, caches and recurrent layers that those use, and borrows from PLAN. */
void slice_make(struct plan *out, const struct plan *plan, int first, int end);

/* Accepts a zeroed plan. */
void slice_release(struct plan *slice);

#endif
