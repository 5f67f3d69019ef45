/* The guard options, as an argp child.  Its input is a `struct guard_options *`, which it
 * fills whole: from the environment and the options, with messages going to stderr. */
#ifndef ALIGN_CMD_OPT_GUARD_H
#define ALIGN_CMD_OPT_GUARD_H

#include <argp.h>

#include "runtime/guard.h"

extern const struct argp opt_guard_argp;

#endif
