#include "cmd/opt_checkpoint.h"

#include "base/file.h"
#include "cmd/flags.h"

#define OWN(member) FIELD(opt_checkpoint, member)

static const struct option_row table[] = {
    {.help = "Checkpoint:", .group = HELP_CHECKPOINT},
    {"checkpoint", OPTION_TEXT, OWN(checkpoint), "DIR",
     "A Hugging Face folder, or ORG/NAME in the local hub cache (default: $ALIGN_CHECKPOINT)",
     .letter = 'c', .variable = "ALIGN_CHECKPOINT"},
    {"adapter", OPTION_TEXT, OWN(adapter), "DIR",
     "Apply the PEFT adapter in DIR to the checkpoint"},
    {"tokenizer", OPTION_TEXT, OWN(tokenizer), "DIR",
     "Take tokenizer.json and the chat template from DIR (default: the checkpoint)"},
    {0},
};

FLAGS_FROM(flags, table, ARRAY_SIZE(table));

static error_t parse(int key, char *argument, struct argp_state *state)
{
    return flags_parse(table, state->input, key, argument);
}

const struct argp opt_checkpoint_argp = {flags, parse};

/* An adapter that has its own tokenizer can do without its base. */
static int locate(struct checkpoint_folders *out, const struct opt_checkpoint *options,
                  struct error *err)
{
    if (!options->checkpoint)
        return error_set(err, STATUS_USAGE,
                         "no checkpoint; name one with -c DIR, or set ALIGN_CHECKPOINT");
    if (checkpoint_locate(out, options->checkpoint, options->adapter, err) == 0)
        return 0;
    if (out->base || !out->adapter || !folder_has(out->adapter, CHECKPOINT_TOKENIZER))
        return -1;
    out->base = xstrdup(out->adapter);
    return 0;
}

int opt_checkpoint_text_folders(struct text_folders *out, const struct opt_checkpoint *options,
                                struct error *err)
{
    struct checkpoint_folders folders = {0};
    bool failed = (!options->tokenizer && locate(&folders, options, err) < 0) ||
                  text_folders_locate(out, &folders, options->tokenizer, err) < 0;

    checkpoint_release(&folders);
    return failed ? -1 : 0;
}
