/* What a completion may write: a pattern, a list of choices or a JSON Schema, compiled to an
 * automaton over bytes, and from that the tokens that may come next.
 *
 *     pattern -> nfa -> dfa (over characters) -> spell --+
 *     schema  -> rules, with patterns and numerals ------+-> machine -> states -> masks
 *
 * No state is a dead end: whatever has been written can be finished. A grammar caches as it is
 * used, so it belongs to one thread. */
#ifndef ALIGN_GRAMMAR_GRAMMAR_H
#define ALIGN_GRAMMAR_GRAMMAR_H

#include "format/json.h"
#include "grammar/lexicon.h"

enum {
    GRAMMAR_DEAD = 0, /* the state after what does not fit */
    GRAMMAR_START = 1,
};

struct grammar;

/* These fail with status 65, within a second or so, for what is malformed, is not supported, allows
 * no text at all or would need too large an automaton. The whole text must match a pattern. CHOICES
 * is a list of strings. */
int grammar_from_pattern(struct grammar **out, const char *pattern, size_t length,
                         struct error *err);
int grammar_from_choices(struct grammar **out, const struct json *choices, struct error *err);
int grammar_from_schema(struct grammar **out, const struct json *schema, struct error *err);

void grammar_free(struct grammar *grammar);

/* The state after TEXT. */
uint32_t grammar_read(struct grammar *grammar, uint32_t state, const char *text, size_t length);

/* Whether the text may end here, and whether it may go on. */
bool grammar_accepts(const struct grammar *grammar, uint32_t state);
bool grammar_continues(const struct grammar *grammar, uint32_t state);

/* A bit for each token that may come next, id i in bit i % 32 of word i / 32; NULL if none may.
 * Valid until the next call on the grammar, which must always get the same LEXICON. */
const uint32_t *grammar_mask(struct grammar *grammar, uint32_t state,
                             const struct lexicon *lexicon);

/* About how much memory it holds, which grows as new states are met. */
size_t grammar_bytes(const struct grammar *grammar);

#endif
