/* A pattern's text to its pieces.
 *
 * Python takes \d, \w and \s to hold the digits, letters and spaces of every script, and ECMAScript
 * only those of ASCII. So that what is written matches under both, a class is `wide` where it
 * excludes characters and narrow where it allows them. */
#include "grammar/pattern.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"

enum {
    MAX_DEPTH = 100,
    MAX_COUNT = 1000000,
    NO_CHARACTER = -1,
};

struct parser {
    struct workshop *shop;
    const char *text;
    size_t length, at;
    int depth;
    struct charset wide_digits, wide_words; /* once they were needed */
};

static void fail(struct parser *parser, const char *what)
{
    workshop_fail(parser->shop, "the pattern has %s, at character %zu", what,
                  utf8_count(parser->text, parser->at));
    parser->at = parser->length;
}

static bool has_more(const struct parser *parser)
{
    return parser->at < parser->length && !parser->shop->failed;
}

static bool sees(const struct parser *parser, const char *text)
{
    return parser->length - parser->at >= strlen(text) &&
           memcmp(parser->text + parser->at, text, strlen(text)) == 0;
}

static bool take(struct parser *parser, const char *text)
{
    bool found = sees(parser, text);

    parser->at += found ? strlen(text) : 0;
    return found;
}

static int32_t take_character(struct parser *parser)
{
    int32_t character = 0;

    if (has_more(parser))
        parser->at +=
            utf8_decode(&character, parser->text + parser->at, parser->length - parser->at);
    else
        fail(parser, "a backslash or a bracket that nothing follows");
    return character;
}

static int32_t take_hex(struct parser *parser, int n_digits)
{
    uint32_t value = 0;

    for (int i = 0; i < n_digits; i++) {
        int32_t digit = take_character(parser);

        if (digit > 0x7f || !isxdigit(digit))
            fail(parser, "too few hex digits in an escape");
        value = 16 * value + (digit <= '9' ? digit & 15 : (digit & 7) + 9);
    }
    if (value > MAX_CHARACTER)
        fail(parser, "an escape beyond Unicode");
    return value > MAX_CHARACTER ? 0 : (int32_t)value;
}

static int32_t take_code_unit(struct parser *parser)
{
    int32_t unit = take_hex(parser, 4);

    if (unit < 0xd800 || unit > 0xdbff || !take(parser, "\\u"))
        return unit;
    return 0x10000 + ((unit - 0xd800) << 10) + (take_hex(parser, 4) & 0x3ff);
}

static struct charset take_property(struct parser *parser)
{
    const char *name = parser->text + parser->at + 1;
    const char *end = take(parser, "{") ? memchr(name, '}', parser->length - parser->at) : NULL;
    size_t length = end ? (size_t)(end - name) : 0;
    struct charset set = {0};

    if (length == 1 || length == 2) {
        set = charset_of_categories(parser->shop, arena_memdup(&parser->shop->arena, name, length));
        parser->at += length + 1;
    }
    if (set.count == 0)
        fail(parser, "a \\p that names no general category, such as \\p{L} or \\p{Lu}");
    return set;
}

/* Characters that Unicode has not assigned yet may be letters or digits to a newer Python. */
static struct charset shorthand(struct parser *parser, int letter, bool wide)
{
    struct workshop *shop = parser->shop;

    if (letter == 'd' && wide && !parser->wide_digits.count)
        parser->wide_digits = charset_of_categories(shop, "Nd Cn");
    if (letter == 'w' && wide && !parser->wide_words.count)
        parser->wide_words = charset_of_categories(shop, "L N Pc Cn");
    if (letter == 'd')
        return wide ? parser->wide_digits : charset_range(shop, '0', '9');
    if (letter == 'w' && wide)
        return parser->wide_words;
    if (letter == 'w')
        return charset_union(shop, CHARSET({'0', '9'}, {'_', '_'}),
                             CHARSET({'A', 'Z'}, {'a', 'z'}));
    if (!wide)
        return charset_union(shop, CHARSET({'\t', '\r'}), CHARSET({' ', ' '}));
    return charset_union(shop, CHARSET({'\t', '\r'}, {0x1c, ' '}, {0x85, 0x85}, {0xa0, 0xa0}),
                         CHARSET({0x1680, 0x1680}, {0x2000, 0x200a}, {0x2028, 0x2029},
                                 {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000},
                                 {0xfeff, 0xfeff}));
}

static int32_t escaped_character(struct parser *parser, int32_t letter)
{
    static const char letters[] = "tnvfr"; /* from \t on */

    if (letter == 'x' || letter == 'U')
        return take_hex(parser, letter == 'x' ? 2 : 8);
    if (letter == 'u')
        return take_code_unit(parser);
    if (letter > 0x7f || !isalnum(letter))
        return letter;
    if (strchr(letters, letter))
        return '\t' + (int32_t)(strchr(letters, letter) - letters);
    if (letter == '0' && !(has_more(parser) && isdigit((unsigned char)parser->text[parser->at])))
        return 0;
    if (isdigit(letter) || letter == 'k')
        fail(parser, "a backreference, which is not supported");
    else if (tolower(letter) == 'b')
        fail(parser, "a word boundary (\\b or \\B), which is not supported");
    else
        fail(parser, "an unknown escape");
    return 0;
}

/* One character or escape. Sets *SINGLE to the character, unless it is a class. */
static struct charset take_item(int32_t *single, struct parser *parser, bool wide)
{
    bool is_escape = take(parser, "\\");
    int32_t letter = take_character(parser);

    *single = NO_CHARACTER;
    if (is_escape && letter > 0 && letter < 0x80 && strchr("dwspDWSP", letter)) {
        bool inverts = isupper(letter);
        struct charset set = tolower(letter) == 'p'
                                 ? take_property(parser)
                                 : shorthand(parser, tolower(letter), wide != inverts);

        return inverts ? charset_invert(parser->shop, set) : set;
    }
    *single = is_escape ? escaped_character(parser, letter) : letter;
    return charset_range(parser->shop, *single, *single);
}

static struct charset take_class(struct parser *parser)
{
    bool inverts = take(parser, "^");
    struct charset set = {0};

    do {
        int32_t first, last;

        if (sees(parser, "[:"))
            fail(parser, "a POSIX class such as [:alpha:], which is not supported");

        struct charset item = take_item(&first, parser, inverts);

        if (first != NO_CHARACTER && !sees(parser, "-]") && take(parser, "-")) {
            take_item(&last, parser, inverts);
            if (last < first)
                fail(parser, "a range that runs backwards, or ends in a class");
            item = charset_range(parser->shop, first, last);
        }
        set = charset_union(parser->shop, set, item);
    } while (has_more(parser) && !sees(parser, "]"));
    if (!take(parser, "]"))
        fail(parser, "a [ that is never closed");
    return inverts ? charset_invert(parser->shop, set) : set;
}

static struct piece *new_piece(struct parser *parser, enum piece_kind kind)
{
    struct piece *piece = workshop_array(parser->shop, 1, sizeof *piece);

    piece->kind = kind;
    return piece;
}

static void add_part(struct piece *whole, struct piece *part)
{
    part->previous = whole->last_part;
    whole->last_part = part;
}

static struct piece *take_choice(struct parser *parser);

static struct piece *take_group(struct parser *parser)
{
    if (sees(parser, "?=") || sees(parser, "?!") || sees(parser, "?<=") || sees(parser, "?<!"))
        fail(parser, "a lookahead or lookbehind, which is not supported");
    else if (sees(parser, "?P="))
        fail(parser, "a backreference, which is not supported");
    else if (take(parser, "?P<") || take(parser, "?<"))
        while (has_more(parser) && take_character(parser) != '>')
            continue;
    else if (!take(parser, "?:") && sees(parser, "?"))
        fail(parser, "flags or another kind of (? group, which are not supported");
    if (++parser->depth > MAX_DEPTH)
        fail(parser, "groups nested over 100 deep");

    struct piece *inside = take_choice(parser);

    parser->depth--;
    if (!take(parser, ")"))
        fail(parser, "a ( that is never closed");
    return inside;
}

static bool take_number(uint32_t *out, struct parser *parser)
{
    size_t start = parser->at;

    for (*out = 0; has_more(parser) && isdigit((unsigned char)parser->text[parser->at]);) {
        *out = 10 * *out + (uint32_t)(parser->text[parser->at++] - '0');
        if (*out > MAX_COUNT)
            fail(parser, "a count above a million, which is too large");
    }
    return parser->at > start;
}

/* A brace that starts no count is a character. */
static bool take_count(uint32_t *min, uint32_t *max, struct parser *parser)
{
    size_t start = parser->at;

    *min = sees(parser, "+");
    *max = sees(parser, "?") ? 1 : UNBOUNDED;
    if (take(parser, "*") || take(parser, "+") || take(parser, "?"))
        return true;
    if (take(parser, "{")) {
        bool has_min = take_number(min, parser);
        bool has_comma = take(parser, ",");

        if (!take_number(max, parser))
            *max = has_comma ? UNBOUNDED : *min;
        if ((has_min || has_comma) && take(parser, "}"))
            return true;
    }
    parser->at = start;
    return false;
}

static struct piece *take_atom(struct parser *parser)
{
    uint32_t min, max;
    int32_t single;

    if (take_count(&min, &max, parser))
        fail(parser, "a count with nothing to repeat, or a possessive one, which is not supported");
    if (take(parser, "("))
        return take_group(parser);
    if (take(parser, "^") || take(parser, "\\A"))
        return new_piece(parser, PIECE_START);
    if (take(parser, "$") || take(parser, "\\Z") || take(parser, "\\z"))
        return new_piece(parser, PIECE_END);

    struct piece *piece = new_piece(parser, PIECE_CHARACTER);

    if (take(parser, "."))
        piece->set =
            charset_invert(parser->shop, CHARSET({'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}));
    else
        piece->set = take(parser, "[") ? take_class(parser) : take_item(&single, parser, false);
    return piece;
}

static struct piece *take_repeat(struct parser *parser)
{
    struct piece *atom = take_atom(parser);
    uint32_t min, max;

    if (!take_count(&min, &max, parser))
        return atom;
    if (min > max)
        fail(parser, "a count whose least is above its most");
    take(parser, "?"); /* a lazy count allows the same texts */

    struct piece *repeat = new_piece(parser, PIECE_REPEAT);

    repeat->min = min;
    repeat->max = max;
    add_part(repeat, atom);
    return repeat;
}

static struct piece *take_choice(struct parser *parser)
{
    struct piece *choice = new_piece(parser, PIECE_CHOICE);

    do {
        struct piece *sequence = new_piece(parser, PIECE_SEQUENCE);

        while (has_more(parser) && !sees(parser, "|") && !sees(parser, ")"))
            add_part(sequence, take_repeat(parser));
        add_part(choice, sequence);
    } while (has_more(parser) && take(parser, "|"));
    return choice;
}

const struct piece *pattern_parse(struct workshop *shop, const char *text, size_t length)
{
    struct parser parser = {shop, text, length};

    if (!utf8_is_valid(text, length))
        workshop_fail(shop, "the pattern is not UTF-8");

    const struct piece *whole = take_choice(&parser);

    if (has_more(&parser))
        fail(&parser, "a ) that closes nothing");
    return whole;
}
