/* The options that decide a job's rows, as an argp child. Its input is a zeroed `struct params`,
 * which becomes the layer of the flags. */
#ifndef ALIGN_CMD_OPT_PARAMS_H
#define ALIGN_CMD_OPT_PARAMS_H

#include <argp.h>

#include "job/params.h"

extern const struct argp opt_params_argp;

/* As if the flag of the option NAME had been given with TEXT. */
void opt_params_set(struct params *flags, const char *name, const char *text);

/* Once parsing has ended: sets the MODE, and refuses or warns of flags that have no part in it. */
void opt_params_finish(struct params *flags, enum request_mode mode);

#endif
