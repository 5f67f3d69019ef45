/* The -o/--out option, as an argp child.  Its input is a `const char **`, which receives the
 * path to give to output_open and is left alone without the option. */
#ifndef ALIGN_CMD_OPT_OUTPUT_H
#define ALIGN_CMD_OPT_OUTPUT_H

#include <argp.h>

#include "stream/output.h"

extern const struct argp opt_output_argp;

/* output_open, with a warning if the file cannot be locked. */
int opt_output_open(struct output **out, const char *path, struct error *err);

/* A usage error if the output OUT would replace the file INPUT.  Either may be NULL or "-". */
void opt_output_spare(const char *out, const char *input);

#endif
