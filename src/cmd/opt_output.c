#include "cmd/opt_output.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cmd/cli.h"

static const struct argp_option options[] = {
    {.doc = "Output:", .group = HELP_OUTPUT},
    {"out", 'o', "FILE", 0,
     "Write to FILE, which appears only on success (default: standard output)"},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    const char **path = state->input;

    if (key != 'o')
        return ARGP_ERR_UNKNOWN;
    if (!*argument)
        cli_usage_error("--out needs a file name");
    *path = argument;
    return 0;
}

const struct argp opt_output_argp = {options, parse_option};

int opt_output_open(struct output **out, const char *path, struct error *err)
{
    if (output_open(out, path, err) < 0)
        return -1;
    if (output_is_unlocked(*out))
        cli_warn("%s: its file system has no locks; make sure that no other run writes this file",
                 path);
    return 0;
}

void opt_output_spare(const char *out, const char *input)
{
    struct stat written, source;

    if (!out || !input || strcmp(out, "-") == 0 || stat(out, &written) < 0 ||
        !S_ISREG(written.st_mode))
        return;
    if ((strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &source) : stat(input, &source)) == 0 &&
        file_is_same(&written, &source))
        cli_usage_error("%s is an input too, and would be lost; give --out another name", out);
}
