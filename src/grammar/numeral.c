#include "grammar/numeral.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "format/json_writer.h"
#include "grammar/pattern.h"

enum {
    MAX_DIGITS = 400 /* a double's, on either side of the point */
};

struct decimal {
    bool is_negative;
    const char *whole;    /* "0", or digits that do not start with 0 */
    const char *fraction; /* does not end with 0 */
};

/* TEXT is a JSON number. */
static struct decimal read_decimal(struct workshop *shop, const char *text)
{
    bool is_negative = *text == '-';
    const char *start = text + is_negative;
    size_t n_whole = strcspn(start, ".eE");
    size_t n_mantissa = strcspn(start, "eE");
    long exponent = start[n_mantissa] ? strtol(start + n_mantissa + 1, NULL, 10) : 0;

    if (n_mantissa > MAX_DIGITS || exponent < -MAX_DIGITS || exponent > MAX_DIGITS) {
        workshop_fail(shop, "the number %.40s is out of range", text);
        return (struct decimal){false, "0", ""};
    }

    /* Its digits, between enough zeros for the point to move. */
    size_t n_zeros = (size_t)labs(exponent) + 1;
    char *digits = workshop_array(shop, n_mantissa + 2 * n_zeros + 1, 1);
    size_t length = n_zeros;
    size_t point = (size_t)((long)(n_zeros + n_whole) + exponent);

    memset(digits, '0', n_mantissa + 2 * n_zeros);
    for (size_t i = 0; i < n_mantissa; i++)
        if (start[i] != '.')
            digits[length++] = start[i];
    while (length > point && digits[length - 1] == '0')
        length--;
    digits[size_max(length, point)] = '\0';

    size_t n_leading = size_min(strspn(digits, "0"), point - 1);

    return (struct decimal){is_negative && digits[strspn(digits, "0")],
                            arena_memdup(&shop->arena, digits + n_leading, point - n_leading),
                            digits + point};
}

struct dfa numeral_syntax(struct workshop *shop, enum numeral_syntax syntax)
{
    static const char *const patterns[] = {
        [NUMERAL_INTEGER] = "0|-?[1-9][0-9]*",
        [NUMERAL_DECIMAL] = "-?(0|[1-9][0-9]*)(\\.[0-9]+)?",
        [NUMERAL_ANY] = "-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][-+]?[0-2]?[0-9]{1,2})?",
    };

    return pattern_builtin(shop, patterns[syntax]);
}

struct comparison {
    struct decimal bound;
    unsigned outcomes;
};

/* How the digits so far compare with the bound's in the same places. */
struct progress {
    int32_t is_negative, in_fraction, n_digits, order;
};

static int sign(int difference)
{
    return (difference > 0) - (difference < 0);
}

static struct progress after_point(struct progress progress, const struct decimal *bound)
{
    int longer = sign(progress.n_digits - (int)strlen(bound->whole));

    return (struct progress){progress.is_negative, true, 0, longer ? longer : progress.order};
}

static struct progress after_digit(struct progress progress, int digit, const struct decimal *bound)
{
    const char *digits = progress.in_fraction ? bound->fraction : bound->whole;
    int length = (int)strlen(digits);

    if (progress.order == 0)
        progress.order =
            sign(digit - (progress.n_digits < length ? digits[progress.n_digits] : '0'));
    progress.n_digits += progress.n_digits < length + !progress.in_fraction;
    if (progress.in_fraction && progress.order != 0)
        progress.n_digits = 0;
    return progress;
}

static unsigned outcome_of(struct progress progress, const struct decimal *bound)
{
    if (!progress.in_fraction)
        progress = after_point(progress, bound);

    int order = progress.order ? progress.order : -(bound->fraction[progress.n_digits] != '\0');
    bool are_zero = order == 0 && bound->whole[0] == '0' && !bound->fraction[0];

    if (progress.is_negative != bound->is_negative && !are_zero)
        order = 1;
    if (order == 0)
        return NUMERAL_EQUAL;
    return (order > 0) != progress.is_negative ? NUMERAL_ABOVE : NUMERAL_BELOW;
}

static bool expand_comparison(struct dfa_search *search, const void *key, size_t size,
                              void *context)
{
    const struct comparison *comparison = context;
    struct progress progress = *(const struct progress *)key;
    struct progress next = after_point(progress, &comparison->bound);

    dfa_add_edge(search, (struct range){'-', '-'}, &(struct progress){true}, size);
    if (!progress.in_fraction)
        dfa_add_edge(search, (struct range){'.', '.'}, &next, size);
    for (int digit = '0'; digit <= '9'; digit++) {
        next = after_digit(progress, digit, &comparison->bound);
        dfa_add_edge(search, (struct range){digit, digit}, &next, size);
    }
    return outcome_of(progress, &comparison->bound) & comparison->outcomes;
}

struct dfa numeral_bound(struct workshop *shop, const struct json *bound, unsigned outcomes,
                         bool integers)
{
    struct comparison comparison = {read_decimal(shop, bound->text), outcomes};
    double value;

    /* 0.99999999999999999999 is below 1, but is read as 1. */
    if (!integers && !(outcomes & NUMERAL_EQUAL) && json_to_double(&value, bound)) {
        double inside = nextafter(value, outcomes & NUMERAL_ABOVE ? INFINITY : -INFINITY);
        struct buffer text = {0};

        json_write_double(&text, inside);
        if (isfinite(inside))
            comparison =
                (struct comparison){read_decimal(shop, text.data), outcomes | NUMERAL_EQUAL};
        buffer_free(&text);
    }
    return dfa_explore(shop, &(struct progress){0}, sizeof(struct progress), expand_comparison,
                       &comparison);
}

struct dfa numeral_of(struct workshop *shop, const struct json *value)
{
    struct decimal decimal = read_decimal(shop, value->text);
    struct buffer text = {0};

    buffer_printf(&text, "%s%s%s%s", decimal.is_negative ? "-" : "", decimal.whole,
                  *decimal.fraction ? "." : "", decimal.fraction);

    struct dfa dfa = dfa_of_text(shop, text.data, text.length);

    buffer_free(&text);
    return dfa;
}

static bool expand_remainder(struct dfa_search *search, const void *key, size_t size, void *divisor)
{
    uint64_t remainder = *(const uint64_t *)key;

    dfa_add_edge(search, (struct range){'-', '-'}, &remainder, size);
    for (int digit = 0; digit < 10; digit++)
        dfa_add_edge(search, (struct range){'0' + digit, '0' + digit},
                     &(uint64_t){(10 * remainder + digit) % *(const uint32_t *)divisor}, size);
    return remainder == 0;
}

struct dfa numeral_multiples(struct workshop *shop, uint32_t divisor)
{
    return dfa_explore(shop, &(uint64_t){0}, sizeof(uint64_t), expand_remainder, &divisor);
}
