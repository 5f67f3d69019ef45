/* The grammars of a job's requests. Requests that have the same constraint share one, and with it
 * the masks that it has worked out. */
#ifndef ALIGN_JOB_CONSTRAINT_H
#define ALIGN_JOB_CONSTRAINT_H

#include "grammar/grammar.h"
#include "job/params.h"

struct constraint {
    struct grammar *grammar;
    const struct lexicon *lexicon;

    /* The rest is private. */
    struct buffer key;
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

#endif
