#include "cmd/opt_guard.h"

#include "cmd/cli.h"
#include "cmd/flags.h"

static void take_lock(void *guard, const char *text)
{
    (void)text;
    ((struct guard_options *)guard)->heavy_lock = HEAVY_LOCK_ON;
}

static void leave_lock(void *guard, const char *text)
{
    (void)text;
    ((struct guard_options *)guard)->heavy_lock = HEAVY_LOCK_OFF;
}

#define GUARD(member) FIELD(guard_options, member)

static const struct option_row table[] = {
    {.help = "Guards:", .group = HELP_GUARDS},
    {"heavy_lock", OPTION_ACTION, NO_FIELD, NULL,
     "Take the heavy-job lock (the default from 1 GiB of weights)", .act = take_lock},
    {"no_heavy_lock", OPTION_ACTION, NO_FIELD, NULL, "Do not take the heavy-job lock",
     .act = leave_lock},
    {"lock_file", OPTION_TEXT, GUARD(lock_file), "FILE",
     "The lock (default: $ALIGN_LOCK_FILE, else /run/lock/align-heavy.lock)",
     .variable = "ALIGN_LOCK_FILE"},
    {"wait_lock", OPTION_SWITCH, GUARD(wait_lock), NULL,
     "Wait for the lock when another job has it"},
    {"job_name", OPTION_TEXT, GUARD(job_name), "NAME",
     "Share the lock with other runs of this name"},
    {"no_strict_host_check", OPTION_SWITCH, GUARD(lenient_host_check), NULL,
     "Only warn of too little memory or disk"},
    {"out_root", OPTION_TEXT, GUARD(out_root), "DIR",
     "Refuse an output that leads outside DIR (default: $ALIGN_OUT_ROOT)",
     .variable = "ALIGN_OUT_ROOT"},
    {0},
};

FLAGS_FROM(options, table, ARRAY_SIZE(table));

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct guard_options *guard = state->input;

    if (key == ARGP_KEY_INIT)
        *guard = (struct guard_options){.on_note = cli_on_note, .on_warning = cli_on_warning};
    return flags_parse(table, guard, key, arg);
}

const struct argp opt_guard_argp = {options, parse};
