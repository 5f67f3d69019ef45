#include "job/option.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/number.h"
#include "base/utf8.h"
#include "format/json_writer.h"

enum {
    MAX_LIST = 4096,
    MAX_SCHEMA_DEPTH = 150, /* so that a receipt can hold it */
};

static void *field_of(const void *values, const struct option_row *row)
{
    return (char *)values + row->offset;
}

static void store_integer(void *field, const struct option_row *row, int64_t value)
{
    if (row->size == sizeof(bool))
        *(bool *)field = value;
    else if (row->size == sizeof(int32_t))
        *(int32_t *)field = (int32_t)value;
    else
        *(int64_t *)field = value;
}

static int64_t load_integer(const void *field, const struct option_row *row)
{
    if (row->size == sizeof(bool))
        return *(const bool *)field;
    return row->size == sizeof(int32_t) ? *(const int32_t *)field : *(const int64_t *)field;
}

static void store_real(void *field, const struct option_row *row, double value)
{
    if (row->size == sizeof(float))
        *(float *)field = (float)value;
    else
        *(double *)field = value;
}

static void set_default(void *field, const struct option_row *row)
{
    const char *text = row->variable ? getenv(row->variable) : NULL;

    memset(field, 0, row->size);
    if (text && *text)
        *(const char **)field = text;
    else if (row->kind == OPTION_REAL)
        store_real(field, row, row->standard);
    else if (row->standard != 0)
        store_integer(field, row, (int64_t)row->standard);
}

void options_set_defaults(void *values, const struct option_row *table)
{
    for (const struct option_row *row = table; !option_is_end(row); row++)
        set_default(field_of(values, row), row);
}

bool option_has_default(const void *values, const struct option_row *row)
{
    union {
        struct string_list stops;
        struct id_list ids;
        double real;
    } standard;
    const void *field = field_of(values, row);

    if (row->kind == OPTION_STRINGS)
        return ((const struct string_list *)field)->count == 0;
    if (row->kind == OPTION_IDS)
        return ((const struct id_list *)field)->count == 0;
    if (row->kind == OPTION_BIASES)
        return ((const struct bias_list *)field)->count == 0;
    set_default(&standard, row);
    return memcmp(field, &standard, row->size) == 0;
}

static bool read_count(int64_t *out, const struct option_row *row, const struct json *value)
{
    if (!json_to_int64(out, value))
        return false;
    if (*out == -1 && (row->traits & MINUS_ONE_IS_OFF))
        *out = 0;
    return (double)*out >= row->min && (double)*out <= row->max;
}

/* A float is rounded once, from its spelling. */
static bool read_real(void *field, const struct option_row *row, const struct json *value)
{
    float narrow = 0;
    double real = 0;

    if (row->size == sizeof(float) ? !json_to_float(&narrow, value) : !json_to_double(&real, value))
        return false;
    real += narrow; /* and no longer -0, which would be another job */
    if (real == -1 && (row->traits & MINUS_ONE_IS_OFF))
        real = 0;
    store_real(field, row, real);
    return real >= row->min && real <= row->max;
}

static bool read_choice(int64_t *out, const struct option_row *row, const struct json *value)
{
    for (*out = 0; row->choices[*out]; ++*out)
        if (json_string_is(value, row->choices[*out]))
            return true;
    return false;
}

/* A copy of the COUNT ITEMS with room for N_MORE. */
static void *extend(struct arena *arena, const void *items, size_t count, size_t n_more,
                    size_t size)
{
    void *longer = arena_array(arena, count + n_more, size);

    return count > 0 ? memcpy(longer, items, count * size) : longer;
}

static bool add_strings(struct string_list *list, struct arena *arena, const struct json *items,
                        size_t count)
{
    if (list->count + count > MAX_LIST)
        return false;
    list->items = extend(arena, list->items, list->count, count, sizeof *list->items);
    for (size_t i = 0; i < count; i++) {
        const struct json *item = &items[i];

        if (item->type != JSON_STRING || item->length == 0 ||
            !utf8_is_valid(item->text, item->length))
            return false;
        list->items[list->count++] =
            (struct string){arena_memdup(arena, item->text, item->length), item->length};
    }
    return true;
}

static bool add_ids(struct id_list *list, struct arena *arena, const struct option_row *row,
                    const struct json *items, size_t count)
{
    int64_t id;

    if (list->count + count > MAX_LIST)
        return false;
    list->ids = extend(arena, list->ids, list->count, count, sizeof *list->ids);
    for (size_t i = 0; i < count; i++) {
        if (!read_count(&id, row, &items[i]))
            return false;
        list->ids[list->count++] = (int32_t)id;
    }
    return true;
}

/* LIST must have room for one more. A later bias of an id replaces the earlier. */
static bool put_bias(struct bias_list *list, const char *id_text, const struct json *value)
{
    uint64_t id;
    float bias;

    if (!number_parse_uint64(&id, id_text) || id > INT32_MAX || !json_to_float(&bias, value) ||
        !(bias >= -FLT_MAX && bias <= FLT_MAX))
        return false;

    size_t at = list->count;

    while (at > 0 && list->items[at - 1].id >= (int32_t)id)
        at--;

    size_t next = at + (at < list->count && list->items[at].id == (int32_t)id);

    memmove(list->items + at + (bias != 0), list->items + next,
            (list->count - next) * sizeof *list->items);
    list->count = at + (bias != 0) + list->count - next;
    if (bias != 0)
        list->items[at] = (struct logit_bias){(int32_t)id, bias};
    return true;
}

static bool add_biases(struct bias_list *list, struct arena *arena, const struct json *object)
{
    if (object->type != JSON_OBJECT || list->count + object->count > MAX_LIST)
        return false;
    list->items = extend(arena, list->items, list->count, object->count, sizeof *list->items);
    json_for_each (member, object)
        if (strlen(member->key) != member->key_length || !put_bias(list, member->key, member))
            return false;
    return true;
}

static bool read_string(struct string *out, struct arena *arena, const struct json *value)
{
    *out = (struct string){arena_memdup(arena, value->text, value->length), value->length};
    return value->type == JSON_STRING && utf8_is_valid(value->text, value->length);
}

/* Data sets keep a schema as JSON text, so that their columns have one type. */
static bool read_schema(struct string *out, struct arena *arena, const struct json *value)
{
    static const struct json_options options = {.max_depth = MAX_SCHEMA_DEPTH};
    struct buffer text = {0};
    struct json *parsed;

    if (value->type == JSON_STRING)
        buffer_append(&text, value->text, value->length);
    else
        json_write_value(&text, value);
    json_parse(&parsed, NULL, buffer_string(&text), text.length, &options, NULL);

    bool valid = json_is(parsed, JSON_OBJECT);

    buffer_clear(&text);
    json_write_value(&text, parsed);
    *out = (struct string){arena_memdup(arena, text.data, text.length), text.length};
    json_free(parsed);
    buffer_free(&text);
    return valid;
}

static bool read_value(void *field, struct arena *arena, const struct option_row *row,
                       const struct json *value)
{
    const struct json *items = value->type == JSON_ARRAY ? value->items : value;
    size_t count = value->type == JSON_ARRAY ? value->count : 1;
    int64_t whole;

    switch (row->kind) {
    case OPTION_SWITCH:
        return json_to_bool(field, value);
    case OPTION_COUNT:
    case OPTION_CHOICE:
        if (!(row->kind == OPTION_COUNT ? read_count : read_choice)(&whole, row, value))
            return false;
        store_integer(field, row, whole);
        return true;
    case OPTION_SEED:
        return json_to_uint64(field, value);
    case OPTION_REAL:
        return read_real(field, row, value);
    case OPTION_STRING:
        return read_string(field, arena, value);
    case OPTION_SCHEMA:
        return read_schema(field, arena, value);
    case OPTION_STRINGS:
        return add_strings(field, arena, items, count);
    case OPTION_IDS:
        return add_ids(field, arena, row, items, count);
    case OPTION_BIASES:
        return add_biases(field, arena, value);
    default:
        return false;
    }
}

bool option_set_json(void *values, struct arena *arena, const struct option_row *row,
                     const struct json *value)
{
    memset(field_of(values, row), 0, row->size);
    return read_value(field_of(values, row), arena, row, value);
}

/* The JSON value that TEXT stands for. People write numbers more freely than JSON does. */
static struct json flag_value(struct buffer *spelling, const struct option_row *row,
                              const char *text)
{
    uint64_t whole;
    int64_t negative;
    double real;

    if (row->kind == OPTION_SWITCH)
        return (struct json){.type = JSON_BOOL, .boolean = true, .text = ""};
    if (row->kind == OPTION_CHOICE || row->kind == OPTION_STRING || row->kind == OPTION_STRINGS)
        return (struct json){.type = JSON_STRING, .text = text, .length = strlen(text)};
    if (number_parse_uint64(&whole, text))
        json_write_uint(spelling, whole);
    else if (number_parse_int64(&negative, text))
        json_write_int(spelling, negative);
    else if ((row->kind == OPTION_REAL || row->kind == OPTION_BIASES) &&
             number_parse_double(&real, text))
        json_write_double(spelling, real);
    else
        return (struct json){.type = JSON_NULL, .text = ""};
    return (struct json){.type = JSON_NUMBER, .text = spelling->data, .length = spelling->length};
}

/* ID=BIAS stands for an object of one member. */
static bool add_bias_flag(struct bias_list *list, struct arena *arena, const struct option_row *row,
                          const char *text)
{
    const char *equals = strchr(text, '=');

    if (!equals)
        return false;

    struct buffer spelling = {0};
    struct json member = flag_value(&spelling, row, equals + 1);

    member.key_length = (size_t)(equals - text);
    member.key = arena_memdup(arena, text, member.key_length);

    bool valid =
        add_biases(list, arena, &(struct json){.type = JSON_OBJECT, .items = &member, .count = 1});

    buffer_free(&spelling);
    return valid;
}

bool option_set_text(void *values, struct arena *arena, const struct option_row *row,
                     const char *text)
{
    if (row->kind == OPTION_ACTION) {
        row->act(values, text);
        return true;
    }
    if (row->kind == OPTION_TEXT) {
        *(const char **)field_of(values, row) = text;
        return *text != '\0'; /* most often a shell variable that was never set */
    }
    if (row->kind == OPTION_BIASES)
        return add_bias_flag(field_of(values, row), arena, row, text);

    struct buffer spelling = {0};
    struct json value = flag_value(&spelling, row, text);
    bool valid = read_value(field_of(values, row), arena, row, &value);

    buffer_free(&spelling);
    return valid;
}

void option_copy(void *values, const void *other, const struct option_row *row)
{
    memcpy(field_of(values, row), field_of(other, row), row->size);
}

static void write_strings(struct buffer *out, const struct string_list *list)
{
    json_begin_array(out);
    for (size_t i = 0; i < list->count; i++)
        json_write_string_n(out, list->items[i].text, list->items[i].length);
    json_end_array(out);
}

static void write_biases(struct buffer *out, const struct bias_list *list)
{
    json_begin_object(out);
    for (size_t i = 0; i < list->count; i++) {
        char id[sizeof "-2147483648"];

        snprintf(id, sizeof id, "%" PRId32, list->items[i].id);
        json_write_key(out, id);
        json_write_float(out, list->items[i].bias);
    }
    json_end_object(out);
}

void option_write(struct buffer *out, const void *values, const struct option_row *row)
{
    const void *field = field_of(values, row);
    const struct id_list *ids = field;
    const struct string *string = field;

    if (row->kind == OPTION_SWITCH)
        json_write_bool(out, *(const bool *)field);
    else if (row->kind == OPTION_COUNT && (double)load_integer(field, row) >= row->min)
        json_write_int(out, load_integer(field, row));
    else if (row->kind == OPTION_SEED)
        json_write_uint(out, *(const uint64_t *)field);
    else if (row->kind == OPTION_REAL && row->size == sizeof(float))
        json_write_float(out, *(const float *)field);
    else if (row->kind == OPTION_CHOICE)
        json_write_string(out, row->choices[load_integer(field, row)]);
    else if (row->kind == OPTION_STRING)
        json_write_string_n(out, string->text, string->length);
    else if (row->kind == OPTION_SCHEMA && string->text)
        json_write_raw(out, string->text, string->length);
    else if (row->kind == OPTION_STRINGS)
        write_strings(out, field);
    else if (row->kind == OPTION_IDS)
        json_write_int32_array(out, ids->ids, ids->count);
    else if (row->kind == OPTION_BIASES)
        write_biases(out, field);
    else
        json_write_null(out);
}

static void describe_real(struct buffer *out, const struct option_row *row)
{
    buffer_append_string(out, "a number");
    if (row->min == FLT_MIN)
        buffer_append_string(out, " above 0");
    else if (row->min > -FLT_MAX)
        buffer_printf(out, " from %g", row->min);
    if (row->max < FLT_MAX)
        buffer_printf(out, row->min == FLT_MIN ? " and at most %g" : " to %g", row->max);
}

void option_describe(struct buffer *out, const struct option_row *row)
{
    switch (row->kind) {
    case OPTION_SWITCH:
        buffer_append_string(out, "true or false");
        break;
    case OPTION_COUNT:
        buffer_printf(out, "a whole number from %.0f", row->min);
        if (row->max <= INT32_MAX)
            buffer_printf(out, " to %.0f", row->max);
        break;
    case OPTION_SEED:
        buffer_printf(out, "a whole number from 0 to %" PRIu64, UINT64_MAX);
        break;
    case OPTION_REAL:
        describe_real(out, row);
        break;
    case OPTION_CHOICE:
        for (const char *const *choice = row->choices; *choice; choice++)
            buffer_printf(out, "%s%s",
                          choice == row->choices ? ""
                          : choice[1]            ? ", "
                                                 : " or ",
                          *choice);
        break;
    case OPTION_STRING:
        buffer_append_string(out, "UTF-8 text");
        break;
    case OPTION_SCHEMA:
        buffer_printf(out, "a JSON object, nested %d deep at most", MAX_SCHEMA_DEPTH);
        break;
    case OPTION_STRINGS:
        buffer_printf(out, "UTF-8 text that is not empty, %d times at most", MAX_LIST);
        break;
    case OPTION_IDS:
        buffer_printf(out, "a token id, %d times at most", MAX_LIST);
        break;
    case OPTION_BIASES:
        buffer_printf(out,
                      "ID=BIAS as a flag, or {\"ID\": BIAS} in params, for %d token ids at most",
                      MAX_LIST);
        break;
    default:
        buffer_append_string(out, "a value that is not empty");
    }
}
