/* The grammars of a job's requests. Requests that have the same constraint share one, and with it
 * the masks that it has worked out. What they need of the checkpoint is made on first use.
 *
 * Any thread may hold and release them, but only one may use their grammars and masks. */
#ifndef ALIGN_JOB_CONSTRAINT_H
#define ALIGN_JOB_CONSTRAINT_H

#include "chat/markers.h"
#include "grammar/grammar.h"
#include "job/params.h"
#include "model/locate.h"

struct constraint {
    struct grammar *grammar;
    const struct lexicon *lexicon;

    /* The rest is private. */
    struct constraints *owner;
    struct buffer key;
    struct early_mask *early_masks;
    size_t n_early_masks;
    int n_holders;
    struct constraint *older;
};

struct constraints;

/* TOKENIZER must outlive them, and they all that they have handed out. */
struct constraints *constraints_new(const struct tokenizer *tokenizer, int n_vocab);
void constraints_free(struct constraints *constraints);

/* Sets *OUT to the constraint of PARAMS, or to NULL if they have none. Fails with status 65 if they
 * have two, and as the grammars do. */
int constraints_hold(struct constraint **out, struct constraints *constraints,
                     const struct params *params, struct error *err);

/* Accepts NULL. */
void constraint_release(struct constraint *constraint);

/* The mask that CONSTRAINT keeps for a guide's STATE before the answer. Returns false if it is new
 * and zeroed, for the caller to fill. It is valid until the next call. */
bool constraint_find_mask(uint32_t **out, struct constraint *constraint,
                          const struct markers *markers, uint64_t state);

/* The tokens' bytes, with those of special tokens, which a marker may be made of. */
const struct lexicon *constraints_spelling(struct constraints *constraints);

/* Those of the checkpoint's own template, if it has one that compiles. */
struct markers constraints_markers(struct constraints *constraints,
                                   const struct text_folders *folders);

#endif
