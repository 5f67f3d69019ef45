/* Which keywords a schema may have, and what each must hold. */
#include "grammar/schema.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

enum {
    MAX_DEPTH = 1000, /* of schemas within schemas, through references too */
    MAX_PATH_SHOWN = 200,
    STEPS_PER_KEYWORD = 200,
};

enum {
    VISIT_NONE,
    VISIT_OPEN,
    VISIT_DONE
};

enum shape {
    SHAPE_ANY,
    SHAPE_LIST,
    SHAPE_NAMES,
    SHAPE_STRING,
    SHAPE_NUMBER,
    SHAPE_COUNT,
    SHAPE_DIVISOR,
    SHAPE_FALSE,
    SHAPE_TYPE,
    SHAPE_REFERENCE,
    SHAPE_SCHEMA,
    SHAPE_BRANCHES, /* from here on, each item is a schema */
    SHAPE_SCHEMAS,
    SHAPE_SCHEMA_MAP,
};

static const char *const shape_names[] = {
    [SHAPE_LIST] = "a list",
    [SHAPE_NAMES] = "a list of strings",
    [SHAPE_STRING] = "a string",
    [SHAPE_NUMBER] = "a number",
    [SHAPE_COUNT] = "a whole number from 0",
    [SHAPE_DIVISOR] = "a whole number from 1 to 100000; no other is supported",
    [SHAPE_FALSE] = "false; true is not supported",
    [SHAPE_TYPE] = "null, boolean, integer, number, string, array or object, or a list of those",
    [SHAPE_REFERENCE] = "a pointer into this schema, such as #/$defs/Name",
    [SHAPE_BRANCHES] = "a list of schemas that is not empty",
    [SHAPE_SCHEMAS] = "a list of schemas",
    [SHAPE_SCHEMA_MAP] = "an object of schemas",
};

static const struct {
    enum shape shape;
    const char *names;
} keywords[] = {
    {SHAPE_ANY,
     "const $schema $id id $comment $defs definitions title description default examples "
     "example deprecated readOnly writeOnly discriminator nullable contentEncoding "
     "contentMediaType"},
    {SHAPE_LIST, "enum"},
    {SHAPE_NAMES, "required"},
    {SHAPE_STRING, "pattern format"},
    {SHAPE_NUMBER, "minimum maximum exclusiveMinimum exclusiveMaximum"},
    {SHAPE_COUNT, "minLength maxLength minItems maxItems minProperties maxProperties"},
    {SHAPE_DIVISOR, "multipleOf"},
    {SHAPE_FALSE, "uniqueItems"},
    {SHAPE_TYPE, "type"},
    {SHAPE_REFERENCE, "$ref"},
    {SHAPE_BRANCHES, "allOf anyOf oneOf"},
    {SHAPE_SCHEMA, "items additionalProperties propertyNames"},
    {SHAPE_SCHEMAS, "prefixItems"},
    {SHAPE_SCHEMA_MAP, "properties patternProperties"},
};

struct checker {
    struct workshop *shop;
    const struct json *root;
    struct map seen; /* from a schema's address to how far the search for cycles has come */
    struct buffer path;
    int depth;
};

static bool has_word(const char *words, const char *word, size_t length)
{
    for (const char *at = words; *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");

        if (size == length && memcmp(at, word, length) == 0)
            return true;
        at += size;
    }
    return false;
}

static void refuse(struct checker *checker, const char *what, const char *detail)
{
    size_t n_hidden = checker->path.length - size_min(checker->path.length, MAX_PATH_SHOWN);

    while (n_hidden > 0 && n_hidden < checker->path.length && checker->path.data[n_hidden] != '/')
        n_hidden++;
    workshop_fail(checker->shop, "%s%s %s%s", n_hidden ? "..." : "",
                  buffer_string(&checker->path) + n_hidden, what, detail);
}

/* Reads one step of a JSON Pointer in a URI fragment. */
static const char *read_step(struct buffer *step, const char *at)
{
    buffer_clear(step);
    for (; *at && *at != '/'; at++) {
        char byte = *at;

        if (byte == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            byte = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else if (byte == '~' && (at[1] == '0' || at[1] == '1')) {
            byte = *++at == '0' ? '~' : '/';
        }
        buffer_append_byte(step, byte);
    }
    return at;
}

const struct json *schema_resolve(struct workshop *shop, const struct json *root,
                                  const struct json *reference)
{
    const char *at = json_c_string(reference);
    const struct json *target = at && *at++ == '#' ? root : NULL;
    struct buffer step = {0};

    while (target && *at == '/' && workshop_spend(shop, target->count)) {
        at = read_step(&step, at + 1);
        target = target->type == JSON_ARRAY
                     ? json_at(target, strtoul(buffer_string(&step), NULL, 10))
                     : json_get_n(target, buffer_string(&step), step.length);
    }
    buffer_free(&step);
    return target && !*at ? target : NULL;
}

static bool is_type(const struct json *name)
{
    return name->type == JSON_STRING &&
           has_word("null boolean integer number string array object", name->text, name->length);
}

static bool has_shape(const struct checker *checker, const struct json *value, enum shape shape)
{
    bool all_fit = value->type == JSON_ARRAY;
    uint64_t count;

    switch (shape) {
    case SHAPE_NAMES:
    case SHAPE_TYPE:
        json_for_each (item, value)
            all_fit &= shape == SHAPE_TYPE ? is_type(item) : item->type == JSON_STRING;
        return all_fit || (shape == SHAPE_TYPE && is_type(value));
    case SHAPE_STRING:
        return value->type == JSON_STRING;
    case SHAPE_NUMBER:
        return value->type == JSON_NUMBER;
    case SHAPE_COUNT:
        return json_to_uint64(&count, value);
    case SHAPE_DIVISOR:
        return json_to_uint64(&count, value) && count >= 1 && count <= 100000;
    case SHAPE_FALSE:
        return value->type == JSON_BOOL && !value->boolean;
    case SHAPE_REFERENCE:
        return schema_resolve(checker->shop, checker->root, value) != NULL;
    case SHAPE_LIST:
    case SHAPE_SCHEMAS:
    case SHAPE_BRANCHES:
        return all_fit && (shape != SHAPE_BRANCHES || value->count > 0);
    case SHAPE_SCHEMA_MAP:
        return value->type == JSON_OBJECT;
    default:
        return true;
    }
}

static void check(struct checker *checker, const struct json *schema);

static void check_each(struct checker *checker, const struct json *schemas)
{
    size_t length = checker->path.length;

    json_for_each (schema, schemas) {
        if (schema->key)
            buffer_printf(&checker->path, "/%.60s", schema->key);
        else
            buffer_printf(&checker->path, "/%td", schema - schemas->items);
        check(checker, schema);
        buffer_truncate(&checker->path, length);
    }
}

static void check_keyword(struct checker *checker, const struct json *member)
{
    size_t i = 0;

    while (i < ARRAY_SIZE(keywords) &&
           !has_word(keywords[i].names, member->key, member->key_length))
        i++;
    if (i == ARRAY_SIZE(keywords)) {
        if (strncmp(member->key, "x-", 2) != 0)
            refuse(checker, "is not supported", "");
        return;
    }

    enum shape shape = keywords[i].shape;

    if (!has_shape(checker, member, shape))
        refuse(checker, "must be ", shape_names[shape]);
    else if (json_key_is(member, "format") && !schema_format(member))
        refuse(checker, "is not supported for ", member->text);
    else if (shape == SHAPE_REFERENCE)
        check(checker, schema_resolve(checker->shop, checker->root, member));
    else if (shape == SHAPE_SCHEMA)
        check(checker, member);
    else if (shape >= SHAPE_BRANCHES)
        check_each(checker, member);
}

static void check(struct checker *checker, const struct json *schema)
{
    size_t length = checker->path.length;
    bool is_new;

    map_insert(&checker->seen, &schema, sizeof schema, &is_new);
    if (!is_new || schema->type == JSON_BOOL)
        return;
    if (schema->type != JSON_OBJECT)
        refuse(checker, "must be a schema, not ", json_describe(schema));
    if (++checker->depth > MAX_DEPTH)
        refuse(checker, "is nested too deeply", "");
    json_for_each (member, schema) {
        buffer_printf(&checker->path, "/%.60s", member->key);
        if (workshop_spend(checker->shop, STEPS_PER_KEYWORD))
            check_keyword(checker, member);
        buffer_truncate(&checker->path, length);
    }
    checker->depth--;
}

/* A schema may contain itself only inside an array or an object: else it says nothing. */
static void check_cycles(struct checker *checker, const struct json *schema)
{
    static const char *const branching[] = {"allOf", "anyOf", "oneOf"};
    size_t number = map_find(&checker->seen, &schema, sizeof schema) - checker->seen.entries;
    const struct json *reference = json_get(schema, "$ref");

    if (checker->seen.entries[number].number == VISIT_OPEN || checker->depth > MAX_DEPTH)
        workshop_fail(checker->shop,
                      "a $ref leads back to itself, or through too many others, with "
                      "no array or object in between");
    if (checker->seen.entries[number].number != VISIT_NONE || checker->shop->failed)
        return;
    checker->seen.entries[number].number = VISIT_OPEN;
    checker->depth++;
    if (reference && (reference = schema_resolve(checker->shop, checker->root, reference)))
        check_cycles(checker, reference);
    for (size_t i = 0; i < ARRAY_SIZE(branching); i++)
        json_for_each (branch, json_get(schema, branching[i]))
            check_cycles(checker, branch);
    checker->depth--;
    checker->seen.entries[number].number = VISIT_DONE;
}

void schema_check(struct workshop *shop, const struct json *root)
{
    struct checker checker = {shop, root};

    buffer_append_byte(&checker.path, '#');
    check(&checker, root);
    for (size_t i = 0; i < checker.seen.count && !shop->failed; i++)
        check_cycles(&checker, *(const struct json *const *)checker.seen.entries[i].key);
    map_free(&checker.seen);
    buffer_free(&checker.path);
}
