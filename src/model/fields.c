#include "model/fields.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "format/json_writer.h"

enum {
    MAX_QUOTED_BYTES = 60
};

const struct json *fields_get(const struct fields *fields, const char *key)
{
    if (!key)
        return NULL;

    const struct json *value = json_get(fields->object, key);
    const struct json *usual = json_get(fields->options, key);

    return value || json_is_absent(usual) ? value : usual;
}

bool fields_knows(const struct fields *fields, const char *key)
{
    return json_get(fields->options, key) != NULL;
}

void fields_fail(struct fields *fields, const char *format, ...)
{
    va_list arguments;

    if (fields->failed)
        return;
    va_start(arguments, format);
    char *message = xvasprintf(format, arguments);
    va_end(arguments);
    error_format(fields->err, STATUS_DATA, "%s", message);
    free(message);
    fields->failed = true;
}

void fields_refuse(struct fields *fields, const char *key, const char *reason)
{
    struct buffer value = {0};

    json_write_value(&value, fields_get(fields, key));
    if (value.length > MAX_QUOTED_BYTES)
        fields_fail(fields, "%s is not supported; %s", key, reason);
    else
        fields_fail(fields, "%s %s is not supported; %s", key, buffer_string(&value), reason);
    buffer_free(&value);
}

bool fields_has(const struct fields *fields, const char *key)
{
    return !json_is_absent(fields_get(fields, key));
}

static void reject(struct fields *fields, const char *key, const char *kind, double min, double max)
{
    const struct json *value = fields_get(fields, key);

    if (!value)
        fields_fail(fields, "%s is missing, and a default might make another model; add it", key);
    else
        fields_fail(fields, "%s must be %s from %.10g to %.10g, not %s", key, kind, min, max,
                    value->type == JSON_NUMBER ? value->text : json_describe(value));
}

int fields_int(struct fields *fields, const char *key, int min, int max)
{
    int64_t value = 0;

    if (json_to_int64(&value, fields_get(fields, key)) && value >= min && value <= max)
        return (int)value;
    reject(fields, key, "a whole number", min, max);
    return min;
}

int fields_int_or(struct fields *fields, const char *key, int min, int max, int fallback)
{
    return fields_has(fields, key) ? fields_int(fields, key, min, max) : fallback;
}

double fields_number(struct fields *fields, const char *key, double min, double max)
{
    double value = 0;

    if (json_to_double(&value, fields_get(fields, key)) && value >= min && value <= max)
        return value;
    reject(fields, key, "a number", min, max);
    return min;
}

double fields_number_or(struct fields *fields, const char *key, double min, double max,
                        double fallback)
{
    return fields_has(fields, key) ? fields_number(fields, key, min, max) : fallback;
}

bool fields_bool_or(struct fields *fields, const char *key, bool fallback)
{
    const struct json *value = fields_get(fields, key);

    if (!json_is_absent(value) && !json_to_bool(&fallback, value))
        fields_fail(fields, "%s must be true or false, not %s", key, json_describe(value));
    return fallback;
}

const char *fields_string_or(struct fields *fields, const char *key, const char *fallback)
{
    const struct json *value = fields_get(fields, key);
    const char *text = json_c_string(value);

    if (!text && !json_is_absent(value))
        fields_fail(fields, "%s must be a name, not %s", key, json_describe(value));
    return text ? text : fallback;
}

int fields_int_option(struct fields *fields, const char *key, int min, int max, int otherwise)
{
    return fields_knows(fields, key) ? fields_int_or(fields, key, min, max, otherwise) : otherwise;
}

double fields_number_option(struct fields *fields, const char *key, double min, double max,
                            double otherwise)
{
    return fields_knows(fields, key) ? fields_number_or(fields, key, min, max, otherwise)
                                     : otherwise;
}

bool fields_bool_option(struct fields *fields, const char *key, bool otherwise)
{
    return fields_knows(fields, key) ? fields_bool_or(fields, key, false) : otherwise;
}

static bool is_neutral(const struct json *value, const char *neutral)
{
    double number = 0;
    char *end = NULL;

    if (json_is_absent(value))
        return true;
    if (value->type == JSON_ARRAY || value->type == JSON_OBJECT)
        return value->count == 0;
    if (!neutral)
        return false;
    if (value->type == JSON_BOOL)
        return strcmp(neutral, value->boolean ? "true" : "false") == 0;
    if (json_to_double(&number, value))
        return number == strtod(neutral, &end) && !*end;
    return json_string_is(value, neutral);
}

void fields_refuse_any(struct fields *fields, const struct unsupported_key *keys, size_t n_keys)
{
    for (size_t i = 0; i < n_keys; i++)
        if (!fields_knows(fields, keys[i].key) &&
            !is_neutral(fields_get(fields, keys[i].key), keys[i].neutral))
            fields_refuse(fields, keys[i].key, keys[i].reason);
}
