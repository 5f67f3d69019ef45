/* Tells what a prompt file holds from its name and its first bytes. */
#ifndef ALIGN_PROMPT_PROMPT_SNIFF_H
#define ALIGN_PROMPT_PROMPT_SNIFF_H

#include "base/error.h"
#include "prompt/prompts.h"
#include "prompt/text_input.h"

/* These two refuse, with status 65 and a command that converts them, the binary formats
 * that they recognize.  PATH is NULL for standard input. */

/* Looks at the head of IN for the signature of a binary format. */
int sniff_binary(const struct text_input *in, const char *path, struct error *err);

/* Sets *OUT by the name, else to JSON or TXT.  IN is at its first line that is not blank, and
 * stays there.  What looks like a table and is not named as one is refused. */
int sniff_format(enum prompt_format *out, struct text_input *in, const char *path,
                 struct error *err);

/* The format that PATH's extension stands for, or PROMPT_FORMAT_AUTO. */
enum prompt_format sniff_extension(const char *path);

#endif
