/* The -c/--checkpoint, --adapter and --tokenizer options, as an argp child. */
#ifndef ALIGN_CMD_OPT_CHECKPOINT_H
#define ALIGN_CMD_OPT_CHECKPOINT_H

#include <argp.h>

#include "base/error.h"

/* The child's input; start it as `= {0}`.  Names as the user gave them, or NULL. */
struct opt_checkpoint {
    const char *checkpoint; /* by default $ALIGN_CHECKPOINT */
    const char *adapter;
    const char *tokenizer;
};

extern const struct argp opt_checkpoint_argp;

/* The folder of the tokenizer, by default the checkpoint's, for the caller to free.  Fails with
 * status 64 when none was named, and 66 when the name leads nowhere. */
int opt_checkpoint_tokenizer_folder(char **out, const struct opt_checkpoint *options,
                                    struct error *err);

#endif
