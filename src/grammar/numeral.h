/* The ways to write the numbers that a schema allows. A number with a bound is written without an
 * exponent, and compared with that bound digit by digit. */
#ifndef ALIGN_GRAMMAR_NUMERAL_H
#define ALIGN_GRAMMAR_NUMERAL_H

#include "format/json.h"
#include "grammar/dfa.h"

enum numeral_syntax {
    NUMERAL_INTEGER,
    NUMERAL_DECIMAL,
    NUMERAL_ANY, /* with an exponent too */
};

/* Bits, for the outcomes of a comparison with a bound. */
enum {
    NUMERAL_BELOW = 1,
    NUMERAL_EQUAL = 2,
    NUMERAL_ABOVE = 4,
};

struct dfa numeral_syntax(struct workshop *shop, enum numeral_syntax syntax);

/* The decimals whose comparison with BOUND has one of the OUTCOMES. Unless they are INTEGERS, that
 * holds after they have been rounded to doubles too. */
struct dfa numeral_bound(struct workshop *shop, const struct json *bound, unsigned outcomes,
                         bool integers);

/* The shortest decimal of VALUE. */
struct dfa numeral_of(struct workshop *shop, const struct json *value);

/* The integers that DIVISOR divides. */
struct dfa numeral_multiples(struct workshop *shop, uint32_t divisor);

#endif
