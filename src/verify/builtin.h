/* The prompts that gates use when they are given none. */
#ifndef ALIGN_VERIFY_BUILTIN_H
#define ALIGN_VERIFY_BUILTIN_H

#include "prompt/prompts.h"

enum {
    BUILTIN_N_PROMPTS = 8,
    BUILTIN_N_SHORT = 2,      /* the first ones: all that full recomputation has time for */
    BUILTIN_MAX_TOKENS = 384, /* to cut them to, for a tokenizer that spells them out */
};

extern const struct prompt_source builtin_prompts[BUILTIN_N_PROMPTS];

#endif
