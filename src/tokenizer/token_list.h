/* A growing list of token ids.  Start one as `struct token_list list = {0};`. */
#ifndef ALIGN_TOKENIZER_TOKEN_LIST_H
#define ALIGN_TOKENIZER_TOKEN_LIST_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

enum {
    TOKEN_NONE = -1,
};

struct token_list {
    int32_t *ids; /* [count] */
    size_t count;
    size_t capacity;
};

static inline void token_list_push(struct token_list *list, int32_t id)
{
    if (list->count == list->capacity)
        ARRAY_GROW(list->ids, list->capacity, list->count + 1);
    list->ids[list->count++] = id;
}

/* Appends the ids of MORE from position FIRST on. */
static inline void token_list_extend(struct token_list *list, const struct token_list *more,
                                     size_t first)
{
    for (size_t i = first; i < more->count; i++)
        token_list_push(list, more->ids[i]);
}

/* LIST has COUNT ids at least. */
static inline void token_list_drop_front(struct token_list *list, size_t count)
{
    list->count -= count;
    if (count > 0)
        memmove(list->ids, list->ids + count, list->count * sizeof *list->ids);
}

/* Whether the ids of PART stand in LIST from position AT. */
static inline bool token_list_holds(const struct token_list *list, size_t at,
                                    const struct token_list *part)
{
    if (at + part->count > list->count)
        return false;
    return part->count == 0 || !memcmp(list->ids + at, part->ids, part->count * sizeof *part->ids);
}

/* Leaves the list empty and usable. */
static inline void token_list_free(struct token_list *list)
{
    free(list->ids);
    *list = (struct token_list){0};
}

#endif
