/* The options that say where prompts come from and how they are read, as an argp child.
 * It also takes the operands, which are prompt files. */
#ifndef ALIGN_CMD_OPT_PROMPT_H
#define ALIGN_CMD_OPT_PROMPT_H

#include <argp.h>

#include "prompt/request.h"

/* The child's input; start it as `= {0}`. */
struct opt_prompt {
    struct request_options request;      /* input.n_sources is 0 when no prompts were named */
    bool score, score_rolling, classify; /* the flags behind its mode */

    /* The lists that REQUEST points to. */
    struct prompt_source *sources;
    const char **variables;
};

extern const struct argp opt_prompt_argp;

/* A usage error if the output OUT, which may be NULL, would replace a file of prompts or the
 * template. */
void opt_prompt_spare(const struct opt_prompt *options, const char *out);

/* Takes one --template-var into CHAT, whose variables lie in *LIST, for the caller to free. */
void opt_prompt_add_variable(struct chat_options *chat, const char ***list, const char *assignment);

void opt_prompt_free(struct opt_prompt *options);

#endif
