/* A table of options as flags for argp:
 *
 *     FLAGS_FROM(flags, table, ARRAY_SIZE(table));
 *     const struct argp argp = {flags, parse};
 *
 * where parse ends with `return flags_parse(table, state->input, key, arg);`. */
#ifndef ALIGN_CMD_FLAGS_H
#define ALIGN_CMD_FLAGS_H

#include <argp.h>

#include "base/alloc.h"
#include "job/option.h"

/* Defines the array NAME, which is filled before main starts. */
#define FLAGS_FROM(name, table, n_rows)                                                            \
    static struct argp_option name[n_rows];                                                        \
    __attribute__((constructor)) static void name##_fill(void)                                     \
    {                                                                                              \
        flags_describe(name, table);                                                               \
    }                                                                                              \
    static struct argp_option name[n_rows]

void flags_describe(struct argp_option *out, const struct option_row *table);

/* The row that argp's KEY stands for, or NULL. */
const struct option_row *flags_find(const struct option_row *table, int key);

/* Sets ROW in VALUES, or exits with a usage error. Lists last as long as the process. */
void flags_set(void *values, const struct option_row *row, const char *text);

/* Sets the defaults for ARGP_KEY_INIT, and an option for its key. */
error_t flags_parse(const struct option_row *table, void *values, int key, const char *text);

#endif
