/* Finds stop strings in text that arrives piece by piece, in time linear in the text. The match
 * that ends first wins, and of those the longest.
 *
 * A hidden piece, the text of a special token, is no part of the output. A stop string is found
 * both in the text with such pieces and in the text without them. */
#ifndef ALIGN_JOB_STOP_H
#define ALIGN_JOB_STOP_H

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

struct string {
    const char *text;
    size_t length;
};

struct string_list {
    struct string *items;
    size_t count;
};

struct stop_finder {
    struct string_list list;
    struct stop_search *searches; /* one for each string */
    struct buffer text;           /* the output so far, up to the end of a match */
    struct buffer shown;          /* for each byte, hidden ones too, whether it is in `text` */

    const struct string *match; /* or NULL */
    size_t match_start;         /* in `text` */
};

/* Borrows LIST's strings, none of which is empty. */
void stop_init(struct stop_finder *finder, struct string_list list);
void stop_release(struct stop_finder *finder);

/* Returns whether there is a match. After one, nothing more is added. */
bool stop_add(struct stop_finder *finder, const char *piece, size_t length, bool hidden);

/* How much of the text can no longer turn out to be part of a match. */
size_t stop_safe_length(const struct stop_finder *finder);

#endif
