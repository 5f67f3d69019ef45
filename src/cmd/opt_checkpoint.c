#include "cmd/opt_checkpoint.h"

#include "cmd/flags.h"
#include "model/locate.h"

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

int opt_checkpoint_tokenizer_folder(char **out, const struct opt_checkpoint *options,
                                    struct error *err)
{
    struct checkpoint_folders folders = {0};

    if (options->tokenizer)
        return model_locate(out, options->tokenizer, err);
    if (!options->checkpoint)
        return error_set(err, STATUS_USAGE,
                         "no checkpoint; name one with -c DIR, or set ALIGN_CHECKPOINT");

    int result = checkpoint_locate(&folders, options->checkpoint, options->adapter, err);

    if (result == 0)
        *out = xstrdup(checkpoint_folder_of(&folders, CHECKPOINT_TOKENIZER));
    checkpoint_release(&folders);
    return result;
}
