/* align-fingerprint: identifies checkpoints by their contents. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/host.h"
#include "cmd/cli.h"
#include "cmd/fingerprint_check.h"
#include "cmd/fingerprint_row.h"
#include "cmd/flags.h"
#include "cmd/opt_device.h"
#include "cmd/opt_output.h"
#include "model/locate.h"
#include "stream/output.h"

struct options {
    const char **names; /* [n_names] checkpoints */
    size_t n_names, capacity;
    const char *adapter, *tokenizer, *check, *out;
    bool hash_weights;
    bool names_are_recorded;  /* they are the paths of the rows of --check, in order */
    struct opt_device target; /* whose gates are shown */
};

struct session {
    struct recorded recorded;
    struct output *output;
    struct backend *backend; /* opened only to learn which gate records count */
    char *numerics, *tokenizer_folder;
    struct fingerprint_row_options identity;
    int n_differences;
};

static void add_name(void *values, const char *name)
{
    struct options *options = values;

    ARRAY_GROW(options->names, options->capacity, options->n_names + 1);
    options->names[options->n_names++] = name;
}

static const struct option_row table[] = {
    {.help = "Checkpoints:", .group = HELP_COMMAND},
    {"checkpoint", OPTION_ACTION, NO_FIELD, "DIR",
     "A folder, or ORG/NAME in the hub cache; repeatable", .letter = 'c', .act = add_name},
    {"adapter", OPTION_TEXT, FIELD(options, adapter), "DIR",
     "Apply the PEFT adapter in DIR to each checkpoint"},
    {"tokenizer", OPTION_TEXT, FIELD(options, tokenizer), "DIR",
     "Take the tokenizer and chat template from DIR"},
    {"hash_weights", OPTION_SWITCH, FIELD(options, hash_weights), NULL,
     "Add the SHA-256 of each weight file"},
    {"check", OPTION_TEXT, FIELD(options, check), "FILE",
     "Compare with saved rows or a receipt; exit 1 if they differ"},
    {0},
};

FLAGS_FROM(flags, table, ARRAY_SIZE(table));

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
    struct options *options = state->input;

    if (key == ARGP_KEY_ARG) {
        add_name(options, arg);
        return 0;
    }
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &options->out;
        state->child_inputs[1] = &options->target;
    } else if (key == ARGP_KEY_END) {
        opt_output_spare(options->out, options->check);
    }
    return flags_parse(table, options, key, arg);
}

static const struct argp_child children[] = {{&opt_output_argp}, {&opt_device_argp}, {0}};

static const struct argp argp = {
    .options = flags,
    .parser = parse_option,
    .args_doc = "[CHECKPOINT...]",
    .doc = "Identify checkpoints by their contents, one JSON row each.\v"
           "The checkpoint defaults to $ALIGN_CHECKPOINT. The device and numerics options choose "
           "whose gate status is shown.",
    .children = children,
};

static int default_names(struct options *options, const struct recorded *recorded,
                         struct error *err)
{
    if (options->n_names > 0)
        return 0;

    const char *usual = cli_getenv("ALIGN_CHECKPOINT");
    if (usual)
        add_name(options, usual);
    options->names_are_recorded = !usual;
    for (size_t i = 0; i < recorded->count && !usual; i++) {
        if (!recorded->entries[i].path)
            return error_set(err, STATUS_USAGE, "%s has no path; name a checkpoint",
                             options->check);
        add_name(options, recorded->entries[i].path);
    }
    if (options->n_names == 0)
        return error_set(err, STATUS_USAGE, "name a checkpoint, or set ALIGN_CHECKPOINT");
    return 0;
}

static int start(struct session *session, struct options *options, struct error *err)
{
    struct device_options *device = &options->target.device;
    int n_threads = device->backend.n_threads;

    device_resolve(device);
    if ((options->check && recorded_read(&session->recorded, options->check, err) < 0) ||
        default_names(options, &session->recorded, err) < 0 ||
        (options->tokenizer &&
         model_locate(&session->tokenizer_folder, options->tokenizer, err) < 0) ||
        opt_output_open(&session->output, options->out, err) < 0 ||
        device_open(&session->backend, device, err) < 0)
        return -1;
    session->numerics = device_numerics(session->backend, device);
    session->identity = (struct fingerprint_row_options){
        .tokenizer_folder = session->tokenizer_folder,
        .hash_weights = options->hash_weights,
        .n_threads = n_threads > 0 ? n_threads : host_n_cpus(),
        .gates = {options->target.gate_dir, NULL, session->numerics, session->backend->info.kind},
    };
    return 0;
}

static int identify(struct buffer *line, const char *name, const char *adapter,
                    const struct fingerprint_row_options *options, struct error *err)
{
    struct model *model = NULL;
    bool failed = model_open_adapted(&model, name, adapter, err) < 0 ||
                  fingerprint_row_write(line, model, options, err) < 0;

    for (int i = 0; model && i < model->n_warnings; i++)
        cli_warn("%s", model->warnings[i]);
    model_close(model);
    return failed ? -1 : 0;
}

static void report_difference(void *context, const char *message)
{
    (void)context;
    cli_error("%s", message);
}

static int check(struct session *session, const struct recorded_entry *entry,
                 const struct buffer *line, struct error *err)
{
    struct json *row = NULL;

    if (json_parse(&row, NULL, line->data, line->length, NULL, err) < 0)
        return -1;
    session->n_differences += recorded_compare(entry, row, report_difference, NULL);
    json_free(row);
    return 0;
}

static int run_one(struct session *session, const struct options *options, size_t position,
                   struct error *err)
{
    struct fingerprint_row_options identity = session->identity;
    const struct recorded_entry *entry = NULL;
    const char *name = options->names[position];
    const char *adapter = options->adapter;
    struct buffer line = {0};

    identity.name = name;
    if (options->check) {
        entry = recorded_find(&session->recorded, identity.name, position, options->n_names);
        if (!entry)
            return error_set(err, STATUS_DATA,
                             "%s has several rows and none for %s; pick one with jq",
                             options->check, identity.name);
        identity.hash_weights |= recorded_has_files(entry);
    }

    if (entry && entry->base && options->names_are_recorded && !adapter) {
        name = entry->base;
        adapter = entry->adapter;
    }

    bool failed = identify(&line, name, adapter, &identity, err) < 0 ||
                  output_write(session->output, line.data, line.length, err) < 0 ||
                  (entry && check(session, entry, &line, err) < 0);
    buffer_free(&line);
    return failed ? -1 : 0;
}

static int run(struct session *session, struct options *options, struct error *err)
{
    if (start(session, options, err) < 0)
        return -1;
    for (size_t i = 0; i < options->n_names; i++)
        if (run_one(session, options, i, err) < 0)
            return -1;
    return session->n_differences > 0 ? 0 : output_commit(session->output, err);
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct session session = {0};
    struct error err;
    int status = STATUS_OK;

    cli_parse(&argp, argc, argv, &options);
    if (run(&session, &options, &err) < 0)
        status = cli_report(&err);
    else if (session.n_differences > 0)
        status = STATUS_CHECK_FAILED;
    output_close(session.output);
    backend_close(session.backend);
    recorded_release(&session.recorded);
    free(session.tokenizer_folder);
    free(session.numerics);
    free(options.names);
    return status;
}
