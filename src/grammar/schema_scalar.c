/* The rules for numbers and strings. */
#include "grammar/schema.h"

#include <string.h>

#include "grammar/numeral.h"
#include "grammar/pattern.h"
#include "grammar/spell.h"

#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define DATE                                                                                       \
    "(" YEAR                                                                                       \
    "-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"         \
    "|" LEAP_YEAR "-02-29)"
#define HOUR_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[-+]" HOUR_MINUTE ")"
#define SPAN "\\d{1,6}"
#define TIME_SPAN "T(" SPAN "H(" SPAN "M(" SPAN "S)?)?|" SPAN "M(" SPAN "S)?|" SPAN "S)"
#define DATE_SPAN "(" SPAN "Y(" SPAN "M(" SPAN "D)?)?|" SPAN "M(" SPAN "D)?|" SPAN "D)"
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,19}"
#define HOST "(" LABEL "\\.){0,4}[a-zA-Z]{2,20}"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS(most) "(" GROUP "(:" GROUP "){0," #most "})?"
#define URI_PART "([-\\w.~!$&'()*+,;=:@/?]|%" HEX "{2})*"

/* Each allows the usual texts of its format, and no others. */
static const char *const formats[][2] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "T" TIME},
    {"duration", "P(" DATE_SPAN "(" TIME_SPAN ")?|" TIME_SPAN "|" SPAN "W)"},
    {"email", "[-\\w+]{1,20}(\\.[-\\w+]{1,20}){0,2}@" LABEL "\\." HOST},
    {"hostname", HOST},
    {"ipv4", OCTET "(\\." OCTET "){3}"},
    {"ipv6",
     "(" GROUP ":){7}" GROUP "|" GROUPS(0) "::" GROUPS(5) "|" GROUPS(1) "::" GROUPS(4) "|"  //
     GROUPS(2) "::" GROUPS(3) "|" GROUPS(3) "::" GROUPS(2) "|" GROUPS(4) "::" GROUPS(1) "|" //
     GROUPS(5) "::" GROUPS(0)},
    {"uuid", HEX "{8}(-" HEX "{4}){3}-" HEX "{12}"},
    {"uuid4", HEX "{8}-" HEX "{4}-4" HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}"},
    {"uri", "(https?|ftp)://" HOST "(:[1-9]\\d{0,3})?([/?]" URI_PART ")?(#" URI_PART ")?"},
    {"path", ""},
    {"password", ""},
    {"binary", ""},
    {"int32", ""},
    {"int64", ""},
    {"float", ""},
    {"double", ""},
};

const char *schema_format(const struct json *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        if (json_string_is(name, formats[i][0]))
            return formats[i][1];
    return NULL;
}

uint32_t schema_number(struct compiler *compiler, const struct terms *terms, bool integers)
{
    static const struct {
        const char *name;
        unsigned outcomes;
    } bounds[] = {
        {"minimum", NUMERAL_ABOVE | NUMERAL_EQUAL},
        {"maximum", NUMERAL_BELOW | NUMERAL_EQUAL},
        {"exclusiveMinimum", NUMERAL_ABOVE},
        {"exclusiveMaximum", NUMERAL_BELOW},
    };
    struct workshop *shop = compiler->shop;
    bool is_bounded = false;
    uint64_t divisor;

    for (size_t i = 0; i < terms->count; i++) {
        integers |= terms_get(terms, i, "multipleOf") != NULL;
        for (size_t j = 0; j < ARRAY_SIZE(bounds); j++)
            is_bounded |= terms_get(terms, i, bounds[j].name) != NULL;
    }

    struct dfa dfa = numeral_syntax(shop, integers     ? NUMERAL_INTEGER
                                          : is_bounded ? NUMERAL_DECIMAL
                                                       : NUMERAL_ANY);

    for (size_t i = 0; i < terms->count; i++) {
        if (terms->items[i].is_value)
            dfa = dfa_intersect(shop, dfa, numeral_of(shop, terms->items[i].json));
        for (size_t j = 0; j < ARRAY_SIZE(bounds); j++) {
            const struct json *bound = terms_get(terms, i, bounds[j].name);

            if (bound)
                dfa = dfa_intersect(shop, dfa,
                                    numeral_bound(shop, bound, bounds[j].outcomes, integers));
        }
        if (json_to_uint64(&divisor, terms_get(terms, i, "multipleOf")))
            dfa = dfa_intersect(shop, dfa, numeral_multiples(shop, (uint32_t)divisor));
    }
    return spell_dfa(compiler->machine, dfa, SPELL_PLAIN, MACHINE_RETURN);
}

/* A pattern or a format is compiled once, however many rules have it. */
static struct dfa compile_once(struct compiler *compiler, const char *text, size_t length,
                               enum pattern_reach reach)
{
    struct map_entry *entry = map_insert(&compiler->patterns, &text, sizeof text, NULL);

    if (!entry->pointer) {
        entry->pointer = workshop_array(compiler->shop, 1, sizeof(struct dfa));
        *(struct dfa *)entry->pointer = pattern_compile(compiler->shop, text, length, reach);
    }
    return *(struct dfa *)entry->pointer;
}

/* An automaton without states stands for any text. */
static void narrow(struct workshop *shop, struct dfa *texts, struct dfa more)
{
    *texts = texts->n_states ? dfa_intersect(shop, *texts, more) : more;
}

/* The strings that satisfy TERMS, their lengths aside. */
static struct dfa string_texts(struct compiler *compiler, const struct terms *terms)
{
    struct workshop *shop = compiler->shop;
    struct dfa texts = {0};

    for (size_t i = 0; i < terms->count; i++) {
        const struct json *json = terms->items[i].json;
        const struct json *pattern = terms_get(terms, i, "pattern");
        const char *format = schema_format(terms_get(terms, i, "format"));

        if (terms->items[i].is_value)
            narrow(shop, &texts, dfa_of_text(shop, json->text, json->length));
        if (pattern)
            narrow(shop, &texts,
                   compile_once(compiler, pattern->text, pattern->length, PATTERN_ANYWHERE));
        if (format && *format)
            narrow(shop, &texts, compile_once(compiler, format, strlen(format), PATTERN_WHOLE));
    }
    return texts;
}

uint32_t schema_quoted(struct compiler *compiler, struct dfa texts, uint32_t next)
{
    struct machine *machine = compiler->machine;
    uint32_t close = machine_text(machine, "\"", next);

    return machine_text(machine, "\"", spell_dfa(machine, texts, SPELL_JSON, close));
}

uint32_t schema_string(struct compiler *compiler, const struct terms *terms)
{
    struct machine *machine = compiler->machine;
    struct bounds length = terms_bounds(terms, "minLength", "maxLength");
    struct dfa texts = string_texts(compiler, terms);

    if (texts.n_states > 0)
        return schema_quoted(compiler,
                             dfa_limit_length(compiler->shop, texts, length.min, length.max),
                             MACHINE_RETURN);

    uint32_t close = machine_text(machine, "\"", MACHINE_RETURN);

    return machine_text(machine, "\"",
                        machine_call(machine, compiler->character, length.min, length.max, close));
}
