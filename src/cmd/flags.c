#include "cmd/flags.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "cmd/cli.h"

enum {
    FIRST_KEY = 0x100, /* above every letter */
    MAX_SCHEMA_BYTES = 16 << 20,
};

/* Names, help texts and lists, which argp and the commands use until they exit. */
static struct arena lasting;

static const char *make_lasting(struct buffer *text)
{
    const char *copy = arena_strdup(&lasting, buffer_string(text));

    buffer_free(text);
    return copy;
}

static int key_of(const struct option_row *table, const struct option_row *row)
{
    return row->letter ? row->letter : FIRST_KEY + (int)(row - table);
}

static const char *flag_of(const struct option_row *row)
{
    char *flag = arena_strdup(&lasting, row->name);

    for (char *underscore = flag; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return flag;
}

static const char *argument_of(const struct option_row *row)
{
    struct buffer text = {0};

    if (!row->choices)
        return row->argument;
    for (const char *const *choice = row->choices; *choice; choice++)
        buffer_printf(&text, "%s%s", text.length ? "|" : "", *choice);
    return make_lasting(&text);
}

/* A default that depends on something else is for the help itself to explain. */
static const char *help_of(const struct option_row *row)
{
    struct buffer text = {0};

    if (row->kind == OPTION_CHOICE && !strstr(row->help, "default"))
        buffer_printf(&text, "%s (default: %s)", row->help, row->choices[(int)row->standard]);
    else if (row->kind != OPTION_CHOICE && row->standard > 0)
        buffer_printf(&text, "%s (default: %g)", row->help, row->standard);
    else
        return row->help;
    return make_lasting(&text);
}

void flags_describe(struct argp_option *out, const struct option_row *table)
{
    for (const struct option_row *row = table; !option_is_end(row); row++) {
        if (!row->name)
            *out++ = (struct argp_option){.doc = row->help, .group = row->group};
        else if (row->help)
            *out++ = (struct argp_option){flag_of(row), key_of(table, row), argument_of(row), 0,
                                          help_of(row), row->group};
    }
}

const struct option_row *flags_find(const struct option_row *table, int key)
{
    for (const struct option_row *row = table; !option_is_end(row); row++)
        if (row->name && key_of(table, row) == key)
            return row;
    return NULL;
}

static bool set_from_file(void *values, const struct option_row *row, const char *path)
{
    static const struct json_options options = {.skip_bom = true};
    static struct buffer text; /* static, so that it is no leak at the exit */
    struct json *value;
    struct error err;

    if (file_read_any(&text, path, MAX_SCHEMA_BYTES, &err) < 0)
        exit(cli_report(&err));
    if (json_parse(&value, NULL, text.data, text.length, &options, &err) < 0) {
        error_format_prefix(&err, "%s", path);
        exit(cli_report(&err));
    }

    bool valid = option_set_json(values, &lasting, row, value);

    json_free(value);
    buffer_free(&text);
    return valid;
}

void flags_set(void *values, const struct option_row *row, const char *text)
{
    struct buffer wanted = {0};

    if (row->kind == OPTION_SCHEMA ? set_from_file(values, row, text)
                                   : option_set_text(values, &lasting, row, text))
        return;
    option_describe(&wanted, row);
    cli_usage_error("--%s takes %s, not '%s'", flag_of(row), make_lasting(&wanted), text);
}

error_t flags_parse(const struct option_row *table, void *values, int key, const char *text)
{
    const struct option_row *row = flags_find(table, key);

    if (key == ARGP_KEY_INIT)
        options_set_defaults(values, table);
    else if (row)
        flags_set(values, row, text);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}
