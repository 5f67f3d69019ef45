/* JSON Schema to a machine.
 *
 * Each rule stands for a list of terms that a value must all satisfy. $ref and allOf add terms to
 * the list, and anyOf, oneOf and enum make one rule for each branch. What is left is read keyword
 * by keyword over all the terms. Equal lists share a rule, which is how a schema can contain
 * itself. */
#ifndef ALIGN_GRAMMAR_SCHEMA_H
#define ALIGN_GRAMMAR_SCHEMA_H

#include "format/json.h"
#include "grammar/machine.h"

/* Builds and prunes the machine, and returns its first node. */
uint32_t schema_compile(struct machine *machine, const struct json *schema);

/* All that follows is shared by the files that do so. */

struct term {
    const struct json *json; /* a schema, or the one value that is allowed */
    uint32_t is_value;
    uint32_t n_chosen; /* of the keywords with branches, how many have had one chosen */
};

struct terms {
    struct term *items;
    size_t count, capacity;
};

struct compiler {
    struct machine *machine;
    struct workshop *shop;
    const struct json *root;
    struct map rules;          /* from a list of terms */
    struct map patterns;       /* from the address of their text to a struct dfa */
    uint32_t space, character; /* rules: the white space that may start a line; any character */
};

/* Refuses ROOT, naming the place, unless all that it reaches is well-formed and supported. */
void schema_check(struct workshop *shop, const struct json *root);

/* What a $ref points to, or NULL. */
const struct json *schema_resolve(struct workshop *shop, const struct json *root,
                                  const struct json *reference);

/* The pattern of a `format`; "" for one that allows any string, and NULL for an unknown one. */
const char *schema_format(const struct json *name);

/* JSON may be NULL, which adds nothing. */
void terms_add(struct compiler *compiler, struct terms *terms, const struct json *json,
               bool is_value);

/* The keyword NAME of term I; NULL if it has none, or is a value. */
const struct json *terms_get(const struct terms *terms, size_t i, const char *name);

/* What the counts MIN_NAME and MAX_NAME allow together; they default to 0 and UNBOUNDED. */
struct bounds {
    uint32_t min, max;
};

struct bounds terms_bounds(const struct terms *terms, const char *min_name, const char *max_name);

/* Frees TERMS, and returns their rule, which is built later. */
uint32_t schema_rule(struct compiler *compiler, struct terms *terms);

/* Each returns the rule for the values of one type that satisfy TERMS. */
uint32_t schema_number(struct compiler *compiler, const struct terms *terms, bool integers);
uint32_t schema_string(struct compiler *compiler, const struct terms *terms);
uint32_t schema_array(struct compiler *compiler, const struct terms *terms);
uint32_t schema_object(struct compiler *compiler, const struct terms *terms);

uint32_t schema_quoted(struct compiler *compiler, struct dfa texts, uint32_t next);

#endif
