/* What one compilation works with: memory that goes when it ends, a budget of work, and its first
 * failure. After a failure every step returns at once, with a result that is safe and means
 * nothing, so that its callers need not check each one. Private to this folder, as are all headers
 * but grammar.h and lexicon.h. */
#ifndef ALIGN_GRAMMAR_WORKSHOP_H
#define ALIGN_GRAMMAR_WORKSHOP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

/* Start one with `err`, and the rest zeroed. */
struct workshop {
    struct error *err;
    bool failed;
    struct arena arena;
    uint64_t n_spent;
};

/* Keeps the first failure, with status 65. Returns false. */
bool workshop_fail(struct workshop *shop, const char *format, ...) PRINTF_LIKE(2, 3);

/* Counts N_STEPS, each about one comparison or a byte of memory. False if it has failed. */
bool workshop_spend(struct workshop *shop, size_t n_steps);

/* Zeroed memory, which counts as work. */
void *workshop_array(struct workshop *shop, size_t count, size_t size) NEVER_NULL;

#endif
