#include "cmd/opt_device.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cmd/cli.h"
#include "cmd/flags.h"
#include "runtime/numerics.h"

enum {
    MAX_THREADS = 1024,
    MAX_DEVICE = 1023
};

static const char *const kernel_names[] = {"generic", "avx2", "avx512", "neon", NULL};
static const char *numerics_names[N_NUMERICS + 1];

/* Before the flags are made, whose constructor has no priority. */
__attribute__((constructor(101))) static void list_numerics(void)
{
    for (int i = 0; i < N_NUMERICS; i++)
        numerics_names[i] = numerics_table[i].name;
}

static struct device_options *device_of(void *input)
{
    return &((struct opt_device *)input)->device;
}

static void add_card(struct device_options *device, const char *number)
{
    int card = (int)cli_integer("--device cuda:N", number, 0, MAX_DEVICE);

    for (int i = 0; i < device->backend.n_cards; i++)
        if (device->cards[i] == card)
            cli_usage_error("--device names card %d twice", card);
    if (device->backend.n_cards == BACKEND_MAX_CARDS)
        cli_usage_error("--device takes at most %d cards", BACKEND_MAX_CARDS);
    device->cards[device->backend.n_cards++] = card;
}

static void choose_cards(struct device_options *device, const char *list)
{
    if (strstr(list, "cuda"))
        cli_usage_error("--device takes the cards of one model as cuda:0,1; for a copy of the "
                        "model on each card, run a --shard on each");

    char *copy = xstrdup(list);

    for (char *rest = copy; rest;)
        add_card(device, strsep(&rest, ","));
    free(copy);
}

static void choose_device(void *input, const char *text)
{
    static const char *const kinds[] = {
        [DEVICE_AUTO] = "auto", [DEVICE_CPU] = "cpu", [DEVICE_CUDA] = "cuda", NULL};
    struct device_options *device = device_of(input);
    bool numbered = strncmp(text, "cuda:", 5) == 0;

    device->kind = numbered ? DEVICE_CUDA : (enum device_kind)cli_choice("--device", text, kinds);
    device->backend.n_cards = 0;
    if (numbered)
        choose_cards(device, text + 5);
    device->backend.device = numbered ? device->cards[0] : 0;
}

static void choose_kernels(void *input, const char *text)
{
    device_of(input)->backend.kernels = kernel_names[cli_choice("--kernels", text, kernel_names)];
}

static void choose_numerics(void *input, const char *text)
{
    struct device_options *device = device_of(input);

    device->backend.numerics = (enum numerics)cli_choice("--numerics", text, numerics_names);
    device->numerics_given = true;
}

#define BACKEND(member) FIELD(opt_device, device.backend.member)

static const struct option_row table[] = {
    {.help = "Device:", .group = HELP_DEVICE},
    {"device", OPTION_ACTION, NO_FIELD, "auto|cpu|cuda[:N,...]",
     "Where to run; cuda:0,1 spreads the model over two GPUs (default: auto, a GPU if there is "
     "one)",
     .act = choose_device},
    {"threads", OPTION_COUNT, BACKEND(n_threads), "N",
     "CPU threads (default: as many as affinity and quota allow)", .min = 1, .max = MAX_THREADS},
    {"kernels", OPTION_ACTION, NO_FIELD, NULL,
     "The instruction set; implies the CPU (default: the best)", .choices = kernel_names,
     .act = choose_kernels},
    {"attn", OPTION_CHOICE, BACKEND(reference_attention), NULL, "The attention kernel",
     CHOICES("paged", "reference")},

    /* These reach the job through the name of its numerics. */
    {.help = "Numerics:", .group = HELP_NUMERICS},
    {"numerics", OPTION_ACTION, NO_FIELD, NULL,
     "The arithmetic (default: $ALIGN_NUMERICS, else exact on a CPU and tensor on a GPU)",
     .choices = numerics_names, .act = choose_numerics},
    {"kv_dtype", OPTION_CHOICE, FIELD(opt_device, wide_kv), NULL, "How keys and values are stored",
     CHOICES("f16", "f32")},
    {"quantize", OPTION_CHOICE, BACKEND(int8), NULL, "Shrink the weights while loading",
     CHOICES("none", "int8")},

    {"gate_dir", OPTION_TEXT, FIELD(opt_device, gate_dir), "DIR",
     "Where gates are recorded (default: $ALIGN_GATE_DIR, else the XDG state folder)"},
    {0},
};

FLAGS_FROM(options, table, ARRAY_SIZE(table));

static void read_default_numerics(struct device_options *device)
{
    const char *name = cli_getenv("ALIGN_NUMERICS");

    if (!name || device->numerics_given)
        return;
    device->backend.numerics = (enum numerics)cli_choice("ALIGN_NUMERICS", name, numerics_names);
    device->has_default_numerics = true;
}

static void finish(struct opt_device *input)
{
    if (input->device.backend.kernels && input->device.kind == DEVICE_CUDA)
        cli_usage_error("--kernels chooses CPU kernels, so it cannot go with --device cuda");
    read_default_numerics(&input->device);
    input->device.backend.kv_dtype = input->wide_kv ? DTYPE_F32 : DTYPE_F16;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    if (key == ARGP_KEY_END)
        finish(state->input);
    return flags_parse(table, state->input, key, arg);
}

const struct argp opt_device_argp = {options, parse};
