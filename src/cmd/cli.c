#include "cmd/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/number.h"
#include "base/utf8.h"
#include "base/version.h"

static bool is_quiet;

/* One write a line, so that the messages of shards on one terminal do not mix. */
PRINTF_LIKE(2, 0) static void print_line(const char *label, const char *format, va_list arguments)
{
    char *message = xvasprintf(format, arguments);
    struct buffer line = {0};

    buffer_printf(&line, "%s: %s", program_invocation_short_name, label);
    utf8_escape(&line, message, strlen(message), false);
    buffer_append_byte(&line, '\n');
    fwrite(line.data, 1, line.length, stderr);
    buffer_free(&line);
    free(message);
}

void cli_note(const char *format, ...)
{
    va_list arguments;

    if (is_quiet)
        return;
    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

void cli_warn(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line("warning: ", format, arguments);
    va_end(arguments);
}

void cli_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
}

void cli_usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line("", format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try `%s --help' for more information.\n", program_invocation_short_name);
    exit(STATUS_USAGE);
}

void cli_on_note(void *context, const char *message)
{
    (void)context;
    cli_note("%s", message);
}

void cli_on_warning(void *context, const char *message)
{
    (void)context;
    cli_warn("%s", message);
}

int cli_report(const struct error *err)
{
    cli_error("%s", err->message);
    return err->status;
}

bool cli_is_quiet(void)
{
    return is_quiet;
}

/* Closing, unlike flushing, also brings out the errors that NFS holds back. */
static void close_stdout(void)
{
    bool failed_earlier = ferror(stdout);

    if (fclose(stdout) != 0)
        cli_error("cannot write to standard output: %s", strerror(errno));
    else if (failed_earlier)
        cli_error("cannot write to standard output");
    else
        return;
    _exit(STATUS_IO);
}

/* A file opened later must not become stdout or stderr.  The stand-in is opened
 * the wrong way round, so that using it still fails. */
static void fill_closed_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static void print_version(FILE *stream, struct argp_state *state)
{
    (void)state;
    fprintf(stream, "%s (%s) %s\n", program_invocation_short_name, PACKAGE_NAME, align_version);
}

static error_t parse_common_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->input;
    else if (key == 'q')
        is_quiet = true;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

void cli_parse(const struct argp *argp, int argc, char **argv, void *input)
{
    static const struct argp_option options[] = {
        {.doc = "General:", .group = HELP_GENERAL},
        {"quiet", 'q', NULL, 0, "Print only warnings and errors on stderr"},
        {0},
    };
    const struct argp_child children[] = {{argp}, {0}};
    const struct argp common = {options, parse_common_option, .children = children};

    fill_closed_descriptors();
    atexit(close_stdout);

    /* Passing `ulimit -f` is then a failed write like any other. */
    signal(SIGXFSZ, SIG_IGN);

    /* getopt starts its messages with argv[0]. */
    argv[0] = program_invocation_short_name;
    argp_program_version_hook = print_version;
    argp_err_exit_status = STATUS_USAGE;

    error_t failure = argp_parse(&common, argc, argv, 0, NULL, input);

    if (failure)
        cli_usage_error("%s", strerror(failure));
}

int64_t cli_integer(const char *option, const char *text, int64_t min, int64_t max)
{
    int64_t value;

    if (!number_parse_int64(&value, text) || value < min || value > max)
        cli_usage_error("%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option,
                        min, max, text);
    return value;
}

double cli_real(const char *option, const char *text, double min, double max)
{
    double value;

    if (number_parse_double(&value, text) && value >= min && value <= max)
        return value;
    if (max >= FLT_MAX)
        cli_usage_error("%s takes a number of at least %g, not '%s'", option, min, text);
    cli_usage_error("%s takes a number from %g to %g, not '%s'", option, min, max, text);
}

uint64_t cli_size(const char *option, const char *text)
{
    uint64_t n_bytes;

    if (!number_parse_size(&n_bytes, text))
        cli_usage_error("%s takes a size such as 512M or 2GiB, not '%s'", option, text);
    return n_bytes;
}

int cli_choice(const char *option, const char *text, const char *const *choices)
{
    static struct buffer list; /* static, so that it is no leak at the exit */

    for (int i = 0; choices[i]; i++)
        if (strcmp(text, choices[i]) == 0)
            return i;
    for (int i = 0; choices[i]; i++)
        buffer_printf(&list, "%s%s", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    cli_usage_error("%s takes %s, not '%s'", option, buffer_string(&list), text);
}

const char *cli_getenv(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}
