/* An option, declared once as a row of a table. Its flag, its line of --help, its default, the
 * check of its range and its JSON form all follow from that row.
 *
 * A table describes the fields of one struct, and ends with a zeroed row. job/params.c has the one
 * of the options that decide results; those in src/cmd say where and how a job runs. */
#ifndef ALIGN_JOB_OPTION_H
#define ALIGN_JOB_OPTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "format/json.h"
#include "job/stop.h"
#include "plan/batch.h"

enum option_kind {
    OPTION_SWITCH,  /* bool */
    OPTION_COUNT,   /* a signed integer of 32 or 64 bits; below `min` it stands for none */
    OPTION_SEED,    /* uint64_t */
    OPTION_REAL,    /* float or double */
    OPTION_CHOICE,  /* a place in `choices`, as an enum or a bool */
    OPTION_STRING,  /* struct string, whose text is NULL for none */
    OPTION_SCHEMA,  /* the same, of compact JSON; the flag names a file */
    OPTION_STRINGS, /* struct string_list; each flag adds one */
    OPTION_IDS,     /* struct id_list; likewise */
    OPTION_BIASES,  /* struct bias_list; likewise, as ID=BIAS */
    OPTION_TEXT,    /* const char *, not empty; for flags only */
    OPTION_ACTION,  /* no field: the flag calls `act` */
};

enum option_trait {
    IN_JOB = 1 << 0,     /* changes results, so it is in the receipt and in the job's digest */
    IN_RECORD = 1 << 1,  /* a record's `params` may set it, so it is in the request's digest */
    IN_SCORING = 1 << 2, /* also applies where nothing is generated */
    EXTENDS = 1 << 3,    /* only says how far to go, so that --extend may change it */

    /* Left out of receipts and digests while it has its default. Every option that joins a job
     * from now on needs this, or no stored stream would match its job any more. */
    WHEN_SET = 1 << 4,

    MINUS_ONE_IS_OFF = 1 << 5, /* -1 is read as 0 */
    CONSTRAINS = 1 << 6,       /* a layer that sets one of these unsets the others */
};

/* The groups of --help, in order. A row that names none stays in that of the row before it. */
enum help_group {
    HELP_COMMAND = 1, /* and up to nine more, for a command's own options */
    HELP_CHECKPOINT = HELP_COMMAND + 10,
    HELP_OUTPUT,
    HELP_PROMPTS,
    HELP_CHAT,
    HELP_SCORING,
    HELP_LENGTH,
    HELP_STOPPING,
    HELP_SAMPLING,
    HELP_CONSTRAINTS,
    HELP_REPLIES,
    HELP_SHARDING,
    HELP_ENGINE,
    HELP_DEVICE,
    HELP_NUMERICS,
    HELP_GUARDS,
    HELP_GENERAL = -1, /* with argp's own */
};

struct id_list {
    int32_t *ids;
    size_t count;
};

/* By ascending id, and without zeros, so that the same biases are the same job. */
struct bias_list {
    struct logit_bias *items;
    size_t count;
};

struct option_row {
    const char *name; /* "top_p" is the flag --top-p; NULL makes `help` the heading of a group */
    enum option_kind kind;
    size_t offset, size; /* of its field */

    /* The bash completion reads --help, so an argument is called FILE or DIR if it is one. A choice
     * spells itself out, as "a|b". */
    const char *argument;
    const char *help; /* NULL for one that is no flag */

    double standard; /* the default */
    double min, max;
    const char *const *choices; /* ends with NULL */
    const char *variable;       /* of the environment, which gives a text its default */
    void (*act)(void *values, const char *text);
    unsigned traits;
    int group;
    char letter;
};

/* A row's `offset` and `size`. */
#define FIELD(type, member) offsetof(struct type, member), sizeof(((struct type *)NULL)->member)
#define NO_FIELD 0, 0
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

static inline bool option_is_end(const struct option_row *row)
{
    return !row->name && !row->help;
}

/* In all that follows, VALUES is the struct that the table describes. Lists go into ARENA. */

void options_set_defaults(void *values, const struct option_row *table);
bool option_has_default(const void *values, const struct option_row *row);

/* From a flag's TEXT, which is NULL for a switch and must outlive VALUES. Adds to a list. Returns
 * false for a value that the option does not take. */
bool option_set_text(void *values, struct arena *arena, const struct option_row *row,
                     const char *text);

/* The same from JSON. Replaces a list, with one item or an array of them. */
bool option_set_json(void *values, struct arena *arena, const struct option_row *row,
                     const struct json *value);

void option_copy(void *values, const void *other, const struct option_row *row);

/* Appends its value as JSON. option_set_json reads that back exactly. */
void option_write(struct buffer *out, const void *values, const struct option_row *row);

/* Appends what it takes, such as "a whole number from 1 to 32". */
void option_describe(struct buffer *out, const struct option_row *row);

#endif
