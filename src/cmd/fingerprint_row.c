#include "cmd/fingerprint_row.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "chat/chat.h"
#include "format/json_writer.h"
#include "model/fingerprint.h"
#include "tokenizer/tokenizer.h"

static int write_tokenizer(struct buffer *line, const char *folder, bool required,
                           struct error *err)
{
    bool wanted = required || folder_has(folder, CHECKPOINT_TOKENIZER);
    struct tokenizer *tokenizer = NULL;

    if (wanted && tokenizer_open(&tokenizer, folder, err) < 0)
        return -1;
    json_member_string(line, "tokenizer", tokenizer ? tokenizer_digest(tokenizer) : NULL);
    tokenizer_close(tokenizer);
    return 0;
}

static int write_template(struct buffer *line, const char *folder, struct error *err)
{
    char hex[DIGEST_HEX_SIZE];
    int found = chat_template_digest(hex, folder, err);

    if (found < 0)
        return -1;
    json_member_string(line, "chat_template", found ? hex : NULL);
    return 0;
}

static int write_files(struct buffer *line, const struct model *model, int n_threads,
                       struct error *err)
{
    char *files = NULL;

    if (fingerprint_files_json(&files, model, n_threads, err) < 0)
        return -1;
    json_write_key(line, "files");
    json_write_raw(line, files, strlen(files));
    free(files);
    return 0;
}

static void write_gates(struct buffer *line, struct gate_key key, const char *fingerprint)
{
    bool usable = true;

    key.fingerprint = fingerprint;
    json_member_object(line, "gates");
    for (enum gate gate = 0; gate < N_GATES; gate++) {
        enum gate_status status = gate_store_status(&key, gate);

        json_member_string(line, gate_names[gate], gate_status_name(status));
        usable &= status == GATE_PASS;
    }
    json_end_object(line);
    json_member_bool(line, "engine_generated_numbers_usable", usable);
}

static int write_text(struct buffer *line, const struct model *model, const char *chosen,
                      struct error *err)
{
    struct text_folders folders = {0};
    bool failed = text_folders_locate(&folders, &model->folders, chosen, err) < 0 ||
                  write_tokenizer(line, folders.tokenizer, chosen != NULL, err) < 0 ||
                  write_template(line, folders.template, err) < 0;

    text_folders_release(&folders);
    return failed ? -1 : 0;
}

int fingerprint_row_write(struct buffer *line, const struct model *model,
                          const struct fingerprint_row_options *options, struct error *err)
{
    struct fingerprint digests;

    if (fingerprint_compute(&digests, model, options->n_threads, err) < 0)
        return -1;
    json_begin_object(line);
    json_member_string(line, "row_type", "fingerprint");
    json_member_string(line, "path", options->name);
    if (model->adapter) {
        json_member_string(line, "base", model->folders.base);
        json_member_string(line, "adapter", model->folders.adapter);
    }
    json_member_string(line, "fingerprint", digests.whole);
    json_member_string(line, "weights", digests.weights);
    json_member_string(line, "config", digests.config);
    if (model->adapter)
        json_member_string(line, "adapter_digest", digests.adapter);
    if (write_text(line, model, options->tokenizer_folder, err) < 0)
        return -1;
    json_member_string(line, "architecture", model->architecture);
    json_member_string(line, "dtype", model->stored_as);
    json_member_uint(line, "n_parameters", model->n_parameters);
    if (model->shape.n_labels > 0)
        json_member_int(line, "n_labels", model->shape.n_labels);
    if (options->hash_weights && write_files(line, model, options->n_threads, err) < 0)
        return -1;
    write_gates(line, options->gates, digests.whole);
    json_end_object(line);
    buffer_append_byte(line, '\n');
    return model_check_unchanged(model, err);
}
