/* What a tokenizer is made of; private to this folder. */
#ifndef ALIGN_TOKENIZER_PIPELINE_H
#define ALIGN_TOKENIZER_PIPELINE_H

#include "tokenizer/added.h"
#include "tokenizer/bpe.h"
#include "tokenizer/decoder.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/postprocessor.h"
#include "tokenizer/pretokenizer.h"
#include "tokenizer/tokenizer.h"

struct tokenizer {
    struct vocabulary vocabulary;

    /* In the order in which a text meets them. */
    struct added added;
    struct normalizer *normalizer;
    struct pretokenizer *pretokenizer;
    struct bpe bpe;
    struct postprocessor postprocessor;
    struct decoder decoder;

    int32_t bos, eos;
    char digest[DIGEST_HEX_SIZE];
};

/* Builds a tokenizer from a parsed tokenizer.json, with ADDED in place of its "added_tokens",
 * and keeps nothing of either. */
int pipeline_load(struct tokenizer **out, const struct json *root, const struct json *added,
                  struct error *err);

#endif
