/* Regular expressions, in the syntax that Python and ECMAScript share. */
#ifndef ALIGN_GRAMMAR_PATTERN_H
#define ALIGN_GRAMMAR_PATTERN_H

#include "grammar/dfa.h"

enum piece_kind {
    PIECE_CHARACTER,
    PIECE_SEQUENCE,
    PIECE_CHOICE,
    PIECE_REPEAT,
    PIECE_START, /* ^ */
    PIECE_END,   /* $ */
};

struct piece {
    enum piece_kind kind;
    struct charset set;
    uint32_t min, max;
    const struct piece *last_part, *previous; /* its parts are a list that runs backwards */
};

/* Refuses by name what no automaton can do, such as a backreference. */
const struct piece *pattern_parse(struct workshop *shop, const char *text, size_t length);

enum pattern_reach {
    PATTERN_WHOLE,    /* the whole text must match */
    PATTERN_ANYWHERE, /* some part of it must, as in JSON Schema */
};

struct dfa pattern_compile(struct workshop *shop, const char *text, size_t length,
                           enum pattern_reach reach);

/* For the patterns that are written here. */
struct dfa pattern_builtin(struct workshop *shop, const char *text);

#endif
