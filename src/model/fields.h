/* Typed reading of a config's keys. The first fault is kept and later ones are dropped, and every
 * reader returns a value inside its range regardless, so a caller reads on and checks once. */
#ifndef ALIGN_MODEL_FIELDS_H
#define ALIGN_MODEL_FIELDS_H

#include "format/json.h"

struct fields {
    const struct json *object;
    struct error *err;
    bool failed;
    const struct json *options; /* as struct family has them, or NULL */
};

/* The value of KEY, or where there is no such key its default, or NULL. A NULL KEY is absent. */
const struct json *fields_get(const struct fields *fields, const char *key);

/* Whether KEY is among the options. */
bool fields_knows(const struct fields *fields, const char *key);

void fields_fail(struct fields *fields, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fails with "KEY VALUE is not supported; REASON". */
void fields_refuse(struct fields *fields, const char *key, const char *reason);

/* Whether KEY is there and is not null. */
bool fields_has(const struct fields *fields, const char *key);

/* Those without a fallback fail if KEY is absent or null. Ranges include their ends. */
int fields_int(struct fields *fields, const char *key, int min, int max);
int fields_int_or(struct fields *fields, const char *key, int min, int max, int fallback);
double fields_number(struct fields *fields, const char *key, double min, double max);
double fields_number_or(struct fields *fields, const char *key, double min, double max,
                        double fallback);
bool fields_bool_or(struct fields *fields, const char *key, bool fallback);
const char *fields_string_or(struct fields *fields, const char *key, const char *fallback);

/* For keys that only some families have. Others get OTHERWISE, whatever their config says. */
int fields_int_option(struct fields *fields, const char *key, int min, int max, int otherwise);
double fields_number_option(struct fields *fields, const char *key, double min, double max,
                            double otherwise);
bool fields_bool_option(struct fields *fields, const char *key, bool otherwise);

/* A key that asks for something that we do not do, unless it is absent, null, an empty list or
 * object, has the value `neutral`, or is among the options. */
struct unsupported_key {
    const char *key;
    const char *neutral; /* "true", "false", a number, a string's text, or NULL for none */
    const char *reason;
};

void fields_refuse_any(struct fields *fields, const struct unsupported_key *keys, size_t n_keys);

#endif
