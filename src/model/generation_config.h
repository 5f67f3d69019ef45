/* What a checkpoint says about generating: its special ids and its generation_config.json. */
#ifndef ALIGN_MODEL_GENERATION_CONFIG_H
#define ALIGN_MODEL_GENERATION_CONFIG_H

#include <stdint.h>

#include "base/error.h"
#include "format/json.h"

#define MODEL_NO_ID (-1)

enum {
    MODEL_MAX_EOS_IDS = 256
};

/* Ids outside the vocabulary are left out: the model can neither read nor pick them. */
struct special_ids {
    int32_t bos; /* or MODEL_NO_ID */
    int n_eos;
    int32_t eos[MODEL_MAX_EOS_IDS]; /* ascending, without repeats */
};

/* Adds the EOS ids of CONFIG, which may be NULL, and its BOS id unless IDS has one. */
int generation_add_ids(struct special_ids *ids, const struct json *config, int n_vocab,
                       struct error *err);

/* Translates a generation config, which may be NULL, into an object like a record's `params`. It
 * has those of temperature, top_k, top_p, min_p, typical_p, logit_bias, repetition_penalty,
 * presence_penalty, frequency_penalty, max_new_tokens, max_seq_len, min_tokens and stop that the
 * config sets; their values are for the caller to check, and *OUT for it to free. What would change
 * the tokens and has no option here, such as beam search, is refused by name. */
int generation_params(struct json **out, const struct json *config, struct error *err);

#endif
