/* Sets of characters. */
#ifndef ALIGN_GRAMMAR_CHARSET_H
#define ALIGN_GRAMMAR_CHARSET_H

#include "grammar/workshop.h"

enum {
    MAX_CHARACTER = 0x10ffff
};

struct range {
    int32_t first, last;
};

/* Its ranges ascend, and do not touch. */
struct charset {
    const struct range *ranges;
    size_t count;
};

#define CHARSET(...)                                                                               \
    ((struct charset){(const struct range[]){__VA_ARGS__},                                         \
                      sizeof((struct range[]){__VA_ARGS__}) / sizeof(struct range)})

/* These return sets that live in the workshop. */
struct charset charset_range(struct workshop *shop, int32_t first, int32_t last);
struct charset charset_union(struct workshop *shop, struct charset a, struct charset b);
struct charset charset_invert(struct workshop *shop, struct charset set);
struct charset charset_intersect(struct workshop *shop, struct charset a, struct charset b);

/* The characters of some Unicode categories, such as "L Nd": a letter stands for all that start
 * with it. */
struct charset charset_of_categories(struct workshop *shop, const char *names);

bool charset_has(struct charset set, int32_t character);

#endif
