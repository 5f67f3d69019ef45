/* The rules for arrays and objects. An object's keys come in the order in which the schema lists
 * them, and others only where it asks for them or lists none. */
#include "grammar/schema.h"

#include <stdlib.h>
#include <sys/param.h>

#include "grammar/pattern.h"

static const struct json nothing = {JSON_BOOL, false};

static uint32_t after_space(struct compiler *compiler, uint32_t next)
{
    return machine_call(compiler->machine, compiler->space, 0, 1, next);
}

static uint32_t after_comma(struct compiler *compiler, uint32_t next)
{
    return machine_text(compiler->machine, ",", after_space(compiler, next));
}

static uint32_t once(struct compiler *compiler, uint32_t rule, uint32_t next)
{
    return machine_call(compiler->machine, rule, 1, 1, next);
}

/* What COUNT allows after N_DONE have come. */
static struct bounds remaining(struct bounds count, uint32_t n_done)
{
    return (struct bounds){count.min - MIN(count.min, n_done),
                           count.max == UNBOUNDED ? UNBOUNDED : count.max - MIN(count.max, n_done)};
}

static uint32_t repeat_after_commas(struct compiler *compiler, uint32_t rule, struct bounds count,
                                    uint32_t next)
{
    return machine_call(compiler->machine, after_comma(compiler, rule), count.min, count.max, next);
}

/* The items that term I speaks of one by one. */
static const struct json *listed_items(const struct terms *terms, size_t i)
{
    return terms->items[i].is_value ? terms->items[i].json : terms_get(terms, i, "prefixItems");
}

static uint32_t item_rule(struct compiler *compiler, const struct terms *terms, size_t position)
{
    struct terms item = {0};

    for (size_t i = 0; i < terms->count; i++) {
        const struct json *listed = json_at(listed_items(terms, i), position);

        if (listed)
            terms_add(compiler, &item, listed, terms->items[i].is_value);
        else
            terms_add(compiler, &item, terms_get(terms, i, "items"), false);
    }
    return schema_rule(compiler, &item);
}

uint32_t schema_array(struct compiler *compiler, const struct terms *terms)
{
    struct machine *machine = compiler->machine;
    struct bounds count = terms_bounds(terms, "minItems", "maxItems");
    uint32_t n_listed = 1; /* the first has no comma before it, so it stands apart in any case */

    for (size_t i = 0; i < terms->count; i++) {
        uint32_t n_items = (uint32_t)json_count(listed_items(terms, i));

        n_listed = MAX(n_listed, n_items);
        if (terms->items[i].is_value)
            count = (struct bounds){MAX(count.min, n_items), MIN(count.max, n_items)};
    }
    if (count.min > count.max)
        return MACHINE_DEAD;
    n_listed = MIN(n_listed, count.max);

    uint32_t bracket = machine_text(machine, "]", MACHINE_RETURN);
    uint32_t close = n_listed > 0 ? after_space(compiler, bracket) : bracket;
    uint32_t rest = close;

    if (count.max > n_listed)
        rest = repeat_after_commas(compiler, item_rule(compiler, terms, n_listed),
                                   remaining(count, n_listed), close);
    for (uint32_t i = n_listed; i-- > 0;) {
        rest = once(compiler, item_rule(compiler, terms, i), rest);
        if (i > 0)
            rest = after_comma(compiler, rest);
        if (i >= count.min)
            rest = machine_either(machine, rest, i > 0 ? close : bracket);
    }
    return machine_text(machine, "[", after_space(compiler, rest));
}

/* The keys that TERMS name, in order; the number of each is whether it is required. */
static void list_keys(struct map *keys, struct compiler *compiler, const struct terms *terms)
{
    for (size_t i = 0; i < terms->count; i++) {
        const struct term *term = &terms->items[i];

        json_for_each (member, term->is_value ? term->json : terms_get(terms, i, "properties"))
            map_insert(keys, member->key, member->key_length, NULL)->number |= term->is_value;
    }
    for (size_t i = 0; i < terms->count; i++)
        json_for_each (name, terms_get(terms, i, "required"))
            map_insert(keys, name->text, name->length, NULL)->number = true;

    /* Each is looked up in lists of them all. */
    workshop_spend(compiler->shop, keys->count * (keys->count + 100) * terms->count);
}

/* KEY is NULL for one that no term names. */
static uint32_t value_rule(struct compiler *compiler, const struct terms *terms,
                           const struct map_entry *key)
{
    struct terms value = {0};

    for (size_t i = 0; i < terms->count; i++) {
        const struct term *term = &terms->items[i];
        const struct json *members =
            term->is_value ? term->json : terms_get(terms, i, "properties");
        const struct json *named = key ? json_get_n(members, key->key, key->key_length)
                                       : json_at(terms_get(terms, i, "patternProperties"), 0);

        if (named)
            terms_add(compiler, &value, named, term->is_value);
        else
            terms_add(compiler, &value,
                      term->is_value ? &nothing : terms_get(terms, i, "additionalProperties"),
                      false);
    }
    return schema_rule(compiler, &value);
}

static uint32_t after_key(struct compiler *compiler, uint32_t value, uint32_t next)
{
    struct machine *machine = compiler->machine;
    uint32_t start = once(compiler, value, next);

    return machine_text(machine, ":",
                        machine_either(machine, start, machine_text(machine, " ", start)));
}

/* The rule for a key that is not among KEYS. */
static uint32_t other_key_rule(struct compiler *compiler, const struct terms *terms,
                               const struct map *keys)
{
    static const struct json string = {JSON_STRING, .text = "string", 6, .key = "type", 4};
    static const struct json any_string = {JSON_OBJECT, .items = &string, 1};
    struct workshop *shop = compiler->shop;
    struct dfa texts = {0};
    struct terms names = {0};

    for (size_t i = 0; i < keys->count; i++) {
        struct dfa key = dfa_of_text(shop, keys->entries[i].key, keys->entries[i].key_length);

        texts = i ? dfa_intersect(shop, texts, dfa_invert(shop, key)) : dfa_invert(shop, key);
    }
    terms_add(compiler, &names, &any_string, false);
    for (size_t i = 0; i < terms->count; i++) {
        const struct json *patterns = terms_get(terms, i, "patternProperties");
        const struct json *pattern = json_at(patterns, 0);

        terms_add(compiler, &names, terms_get(terms, i, "propertyNames"), false);
        if (json_count(patterns) + (texts.n_states > 0) > 1 || (pattern && names.count > 1) ||
            (texts.n_states > 0 && names.count > 1))
            workshop_fail(shop, "patternProperties and propertyNames are supported only with one "
                                "pattern, and without each other, properties or required");
        if (pattern)
            texts = pattern_compile(shop, pattern->key, pattern->key_length, PATTERN_ANYWHERE);
    }

    uint32_t rule = schema_rule(compiler, &names);

    return texts.n_states > 0 ? schema_quoted(compiler, texts, MACHINE_RETURN) : rule;
}

/* The rule for a member that no term names; dead unless the schema asks for such. */
static uint32_t other_member_rule(struct compiler *compiler, const struct terms *terms,
                                  const struct map *keys)
{
    bool lists_keys = false, speaks_of_others = false;

    for (size_t i = 0; i < terms->count; i++) {
        const struct json *others = terms_get(terms, i, "additionalProperties");

        lists_keys |= terms->items[i].is_value || terms_get(terms, i, "properties");
        speaks_of_others |= terms_get(terms, i, "patternProperties") ||
                            terms_get(terms, i, "propertyNames") ||
                            (others && (others->type != JSON_BOOL || others->boolean));
    }
    if (lists_keys && !speaks_of_others)
        return MACHINE_DEAD;

    uint32_t key = other_key_rule(compiler, terms, keys);

    return once(compiler, key,
                after_key(compiler, value_rule(compiler, terms, NULL), MACHINE_RETURN));
}

/* How many members there may be besides those of KEYS. Nothing keeps such a key from being
 * repeated, so only one of them is sure to count. */
static struct bounds count_others(struct compiler *compiler, const struct terms *terms,
                                  const struct map *keys)
{
    struct bounds count = terms_bounds(terms, "minProperties", "maxProperties");
    uint32_t n_required = 0;

    for (size_t i = 0; i < keys->count; i++)
        n_required += (uint32_t)keys->entries[i].number;
    if (count.min > (keys->count ? n_required : 1))
        workshop_fail(compiler->shop, "a minProperties above the number of required keys is not "
                                      "supported, but for 1 where no key is named");
    if (count.max < keys->count)
        workshop_fail(compiler->shop,
                      "a maxProperties below the number of named keys is not supported");
    return remaining(count, (uint32_t)keys->count);
}

uint32_t schema_object(struct compiler *compiler, const struct terms *terms)
{
    struct machine *machine = compiler->machine;
    struct map keys = {0};

    list_keys(&keys, compiler, terms);

    struct bounds others = count_others(compiler, terms, &keys);
    uint32_t other = other_member_rule(compiler, terms, &keys);
    uint32_t brace = machine_text(machine, "}", MACHINE_RETURN);
    uint32_t close = after_space(compiler, brace);

    /* Where to go on from once a member has been written, and while none has. */
    uint32_t later = repeat_after_commas(compiler, other, others, close);
    uint32_t first = others.min == 0 ? brace : MACHINE_DEAD;

    if (others.max > 0) {
        uint32_t more = repeat_after_commas(compiler, other, remaining(others, 1), close);

        first = machine_either(machine, first, once(compiler, other, more));
    }
    for (size_t i = keys.count; i-- > 0 && !compiler->shop->failed;) {
        const struct map_entry *key = &keys.entries[i];
        uint32_t value = after_key(compiler, value_rule(compiler, terms, key), later);
        uint32_t member =
            schema_quoted(compiler, dfa_of_text(compiler->shop, key->key, key->key_length), value);

        later = machine_either(machine, key->number ? MACHINE_DEAD : later,
                               after_comma(compiler, member));
        first = machine_either(machine, key->number ? MACHINE_DEAD : first, member);
    }
    map_free(&keys);
    return machine_text(machine, "{", after_space(compiler, first));
}
