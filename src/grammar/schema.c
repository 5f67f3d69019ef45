/* Lists of terms, their branches, and their rules. */
#include "grammar/schema.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "grammar/spell.h"

enum {
    STEPS_PER_RULE = 600,
    MAX_INDENT = 32,
};

static const char *const branching[] = {"enum", "anyOf", "oneOf"};

/* Rules that must turn out to be dead: each stands for the values that fit two branches of a oneOf.
 */
struct overlaps {
    uint32_t *rules;
    size_t count, capacity;
};

static void add_one(struct compiler *compiler, struct terms *terms, struct term term)
{
    if (!term.json || !workshop_spend(compiler->shop, terms->count + term.json->count))
        return;
    for (size_t i = 0; i < terms->count; i++)
        if (terms->items[i].json == term.json && terms->items[i].is_value == term.is_value)
            return;
    ARRAY_GROW(terms->items, terms->capacity, terms->count + 1);
    terms->items[terms->count++] = term;
}

void terms_add(struct compiler *compiler, struct terms *terms, const struct json *json,
               bool is_value)
{
    size_t i = terms->count;

    for (add_one(compiler, terms, (struct term){json, is_value}); i < terms->count; i++) {
        const struct json *reference = terms_get(terms, i, "$ref");

        add_one(compiler, terms, (struct term){terms_get(terms, i, "const"), true});
        if (reference)
            add_one(compiler, terms,
                    (struct term){schema_resolve(compiler->shop, compiler->root, reference)});
        json_for_each (part, terms_get(terms, i, "allOf"))
            add_one(compiler, terms, (struct term){part});
    }
}

const struct json *terms_get(const struct terms *terms, size_t i, const char *name)
{
    return terms->items[i].is_value ? NULL : json_get(terms->items[i].json, name);
}

struct bounds terms_bounds(const struct terms *terms, const char *min_name, const char *max_name)
{
    struct bounds bounds = {0, UNBOUNDED};
    uint64_t count;

    for (size_t i = 0; i < terms->count; i++) {
        if (json_to_uint64(&count, terms_get(terms, i, min_name)))
            bounds.min = (uint32_t)MAX(bounds.min, MIN(count, UNBOUNDED - 1));
        if (json_to_uint64(&count, terms_get(terms, i, max_name)))
            bounds.max = (uint32_t)MIN(bounds.max, count);
    }
    return bounds;
}

uint32_t schema_rule(struct compiler *compiler, struct terms *terms)
{
    size_t size = terms->count * sizeof *terms->items;
    uint32_t rule = MACHINE_DEAD;
    bool is_new;

    if (workshop_spend(compiler->shop, size)) {
        struct map_entry *entry =
            map_insert(&compiler->rules, size ? (const void *)terms->items : "", size, &is_new);

        if (is_new)
            entry->number = machine_reserve(compiler->machine);
        rule = (uint32_t)entry->number;
    }
    free(terms->items);
    return rule;
}

/* The rule of TERMS with the branch A, and B unless it is NULL. */
static uint32_t branch_rule(struct compiler *compiler, const struct terms *terms,
                            const struct json *a, const struct json *b, bool are_values)
{
    struct terms longer = {xmemdup(terms->items, terms->count * sizeof *terms->items), terms->count,
                           terms->count};

    terms_add(compiler, &longer, a, are_values);
    terms_add(compiler, &longer, b, are_values);
    return schema_rule(compiler, &longer);
}

static uint32_t build_branches(struct compiler *compiler, struct overlaps *overlaps,
                               const struct terms *terms, const struct json *branches)
{
    uint32_t start = MACHINE_DEAD;

    json_for_each (branch, branches) {
        start = machine_either(
            compiler->machine, start,
            branch_rule(compiler, terms, branch, NULL, json_key_is(branches, "enum")));
        for (const struct json *other = branches->items;
             json_key_is(branches, "oneOf") && other < branch && !compiler->shop->failed; other++) {
            ARRAY_GROW(overlaps->rules, overlaps->capacity, overlaps->count + 1);
            overlaps->rules[overlaps->count++] = branch_rule(compiler, terms, other, branch, false);
        }
    }
    return start;
}

/* Whether every term allows some values of TYPE, which a schema calls NAME or else OTHER_NAME. */
static bool allows(const struct terms *terms, enum json_type type, const char *name,
                   const char *other_name)
{
    for (size_t i = 0; i < terms->count; i++) {
        const struct term *term = &terms->items[i];
        const struct json *types = terms_get(terms, i, "type");
        bool is_named = !types || json_string_is(types, name) || json_string_is(types, other_name);

        json_for_each (item, types)
            is_named |= json_string_is(item, name) || json_string_is(item, other_name);
        if (term->is_value ? term->json->type != type
                           : !is_named || (term->json->type == JSON_BOOL && !term->json->boolean))
            return false;
    }
    return true;
}

static uint32_t build_boolean(struct compiler *compiler, const struct terms *terms, bool value)
{
    for (size_t i = 0; i < terms->count; i++)
        if (terms->items[i].is_value && terms->items[i].json->boolean != value)
            return MACHINE_DEAD;
    return machine_text(compiler->machine, value ? "true" : "false", MACHINE_RETURN);
}

static uint32_t build_types(struct compiler *compiler, const struct terms *terms)
{
    struct machine *machine = compiler->machine;
    uint32_t start = MACHINE_DEAD;

    if (allows(terms, JSON_NULL, "null", ""))
        start = machine_text(machine, "null", MACHINE_RETURN);
    for (int value = 0; value < 2 && allows(terms, JSON_BOOL, "boolean", ""); value++)
        start = machine_either(machine, start, build_boolean(compiler, terms, value));
    if (allows(terms, JSON_NUMBER, "number", "integer"))
        start = machine_either(
            machine, start,
            schema_number(compiler, terms, !allows(terms, JSON_NUMBER, "number", "")));
    if (allows(terms, JSON_STRING, "string", ""))
        start = machine_either(machine, start, schema_string(compiler, terms));
    if (allows(terms, JSON_ARRAY, "array", ""))
        start = machine_either(machine, start, schema_array(compiler, terms));
    if (allows(terms, JSON_OBJECT, "object", ""))
        start = machine_either(machine, start, schema_object(compiler, terms));
    return start;
}

static uint32_t build(struct compiler *compiler, struct overlaps *overlaps, struct terms *terms)
{
    for (size_t i = 0; i < terms->count; i++) {
        while (terms->items[i].n_chosen < ARRAY_SIZE(branching)) {
            const struct json *branches =
                terms_get(terms, i, branching[terms->items[i].n_chosen++]);

            if (branches)
                return build_branches(compiler, overlaps, terms, branches);
        }
    }
    return build_types(compiler, terms);
}

/* One space, or a new line and its indent. */
static uint32_t build_space(struct machine *machine)
{
    uint32_t blank = spell_rule(machine, CHARSET({'\t', '\t'}, {' ', ' '}), SPELL_PLAIN);
    uint32_t indent = machine_call(machine, blank, 0, MAX_INDENT, MACHINE_RETURN);
    uint32_t line = machine_text(machine, "\n", indent);

    return machine_either(machine, line, machine_text(machine, " ", MACHINE_RETURN));
}

uint32_t schema_compile(struct machine *machine, const struct json *schema)
{
    struct workshop *shop = machine->shop;
    struct compiler compiler = {machine, shop, schema, .space = build_space(machine)};
    struct overlaps overlaps = {0};
    struct terms root = {0};

    schema_check(shop, schema);
    compiler.character = spell_rule(machine, CHARSET({0, MAX_CHARACTER}), SPELL_JSON);
    terms_add(&compiler, &root, schema, false);

    uint32_t start = schema_rule(&compiler, &root);

    for (size_t i = 0; i < compiler.rules.count && workshop_spend(shop, STEPS_PER_RULE); i++) {
        struct map_entry entry = compiler.rules.entries[i];
        struct terms terms = {xmemdup(entry.key, entry.key_length),
                              entry.key_length / sizeof(struct term)};

        for (size_t j = 0; j < terms.count; j++)
            workshop_spend(shop, 20 * terms.items[j].json->count);
        machine_define(machine, (uint32_t)entry.number, build(&compiler, &overlaps, &terms));
        free(terms.items);
    }
    machine_prune(machine);
    for (size_t i = 0; i < overlaps.count && !shop->failed; i++)
        if (!machine_is_dead(machine, overlaps.rules[i]))
            workshop_fail(shop, "a oneOf whose branches can fit the same value is not supported; "
                                "write anyOf, or give each branch a const that tells it apart");
    free(overlaps.rules);
    map_free(&compiler.rules);
    map_free(&compiler.patterns);
    return start;
}
