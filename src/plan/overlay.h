/* An adapter apart from its base, so that the rows of one step can have different adapters.
 *
 * A plan that takes overlays has a site, an OP_ADAPT, after each embedding and plain product. There
 * a backend runs, on the rows of each overlay alone, the two operations that a plan with the
 * adapter built in has around that embedding or product. No row depends on another, so the bits
 * are that plan's. */
#ifndef ALIGN_PLAN_OVERLAY_H
#define ALIGN_PLAN_OVERLAY_H

#include "plan/batch.h"
#include "plan/plan.h"

/* out = out + (up(down(in)) + bias). After an embedding, `down` is a table of the tokens. */
struct overlay_site {
    int down, up; /* matrices; PLAN_NONE where the adapter adds nothing */
    int bias;
};

struct overlay {
    uint64_t id; /* never 0, and never used again by this process */
    struct overlay_site *sites;
    struct plan weights; /* only vectors and matrices, which are precise and lie in memory */
    int max_thin;        /* the most inputs of any `up` */
};

/* Before a backend loads PLAN. */
void overlay_add_sites(struct plan *plan);

/* Reads the adapter that is built into ADAPTED, for the sites of BASE. Fails with status 65 if
 * their other operations differ. OUT starts zeroed, and needs releasing either way. */
int overlay_extract(struct overlay *out, const struct plan *base, const struct plan *adapted,
                    struct error *err);
void overlay_release(struct overlay *overlay);

/* Consecutive rows, or picks, of one overlay. */
struct overlay_run {
    uint64_t id;
    int first, n;
    int next_span;
};

/* Moves RUN, which starts zeroed, to the batch's next. False if there is none. */
bool overlay_next_run(struct overlay_run *run, const struct batch *batch, bool per_pick);

#endif
