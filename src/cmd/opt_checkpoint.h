/* The -c/--checkpoint, --adapter and --tokenizer options, as an argp child. */
#ifndef ALIGN_CMD_OPT_CHECKPOINT_H
#define ALIGN_CMD_OPT_CHECKPOINT_H

#include <argp.h>

#include "model/locate.h"

/* The child's input; start it as `= {0}`.  Names as the user gave them, or NULL. */
struct opt_checkpoint {
    const char *checkpoint; /* by default $ALIGN_CHECKPOINT */
    const char *adapter;
    const char *tokenizer;
};

extern const struct argp opt_checkpoint_argp;

/* For a command that needs no weights.  Fails with status 64 when nothing was named, and 66 when
 * the name leads nowhere. */
int opt_checkpoint_text_folders(struct text_folders *out, const struct opt_checkpoint *options,
                                struct error *err);

#endif
