/* What every command shares: option parsing, messages and the check of stdout.
 *
 *     int main(int argc, char **argv)
 *     {
 *         struct options options = {...};
 *         struct error err;
 *
 *         cli_parse(&argp, argc, argv, &options);
 *         return work(&options, &err) < 0 ? cli_report(&err) : STATUS_OK;
 *     }
 */
#ifndef ALIGN_CMD_CLI_H
#define ALIGN_CMD_CLI_H

#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "job/option.h"

/* Call first.  Runs ARGP with INPUT as its state->input, and adds --help,
 * --version and -q/--quiet; bad usage exits with status 64.  From here on, output
 * that stdout failed to take turns any exit status into 74. */
void cli_parse(const struct argp *argp, int argc, char **argv, void *input);

bool cli_is_quiet(void);

/* Messages are one line on stderr, "align-x: ...", with control characters spelled
 * out.  Any thread may print one.  --quiet drops notes, and keeps the other two. */
void cli_note(const char *format, ...) PRINTF_LIKE(1, 2);
void cli_warn(const char *format, ...) PRINTF_LIKE(1, 2);
void cli_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* cli_note and cli_warn as callbacks for a library.  CONTEXT is not used. */
void cli_on_note(void *context, const char *message);
void cli_on_warning(void *context, const char *message);

/* Prints ERR and returns its status. */
int cli_report(const struct error *err);

/* Prints the message and a pointer to --help, and exits with status 64. */
__attribute__((noreturn)) void cli_usage_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* The value of TEXT, the argument of OPTION ("--seed"), or a usage error.  Bounds are inclusive. */
int64_t cli_integer(const char *option, const char *text, int64_t min, int64_t max);
double cli_real(const char *option, const char *text, double min, double max);
uint64_t cli_size(const char *option, const char *text);

/* The position of TEXT in CHOICES, which ends with NULL. */
int cli_choice(const char *option, const char *text, const char *const *choices);

/* The value of an environment variable; NULL if it is unset or empty. */
const char *cli_getenv(const char *name);

#endif
