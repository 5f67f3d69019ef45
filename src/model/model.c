#include "model/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "model/adapter.h"
#include "model/bind.h"
#include "model/config.h"

#define CONFIG "config.json"
#define GENERATION_CONFIG "generation_config.json"

static int read_config(struct model *model, struct error *err)
{
    const char *folder = model->folders.base;

    if (!folder_has(folder, CONFIG)) {
        if (weights_check_present(folder, err) < 0)
            return -1;
        return error_set(err, STATUS_DATA, "%s has no " CONFIG "; download or copy it too", folder);
    }
    if (folder_read_config(&model->config, folder, CONFIG, err) < 0)
        return -1;
    if (config_read(&model->shape, model->config, err) < 0)
        return error_prefix(err, "%s/" CONFIG, folder);
    model->architecture = json_c_string(json_get(model->config, "model_type"));
    return 0;
}

static int32_t read_pad_id(const struct model *model)
{
    int64_t id = MODEL_NO_ID;

    json_to_int64(&id, json_get(config_text_part(model->config), "pad_token_id"));
    return id >= 0 && id < model->shape.n_vocab ? (int32_t)id : MODEL_NO_ID;
}

/* After the weights, since an adapter may have more tokens than the config says. */
static int read_ids(struct model *model, struct error *err)
{
    const char *folder = checkpoint_folder_of(&model->folders, GENERATION_CONFIG);
    int n_vocab = model->shape.n_vocab;

    model->ids.bos = MODEL_NO_ID;
    model->pad_id = read_pad_id(model);
    if (generation_add_ids(&model->ids, model->config, n_vocab, err) < 0 ||
        generation_add_ids(&model->ids, config_text_part(model->config), n_vocab, err) < 0)
        return error_prefix(err, "%s/" CONFIG, model->folders.base);
    if (!folder_has(folder, GENERATION_CONFIG))
        return 0;
    if (folder_read_config(&model->generation_config, folder, GENERATION_CONFIG, err) < 0)
        return -1;
    if (generation_add_ids(&model->ids, model->generation_config, n_vocab, err) < 0)
        return error_prefix(err, "%s/" GENERATION_CONFIG, folder);
    return 0;
}

void model_warn(struct model *model, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    model->warnings[model->n_warnings++] = xvasprintf(format, arguments);
    va_end(arguments);
}

static bool is_one_folder(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && file_is_same(&first, &second);
}

static void warn_of_adapters(struct model *model)
{
    const struct catalog *catalog = &model->adapter->catalog;
    const char *base = model->folders.base;
    const char *adapter = model->adapter->folder;
    const char *first = NULL;
    size_t n_unused = 0;

    if (folder_has(base, ADAPTER_CONFIG) && !is_one_folder(base, adapter))
        model_warn(model, "%s: the adapter in this folder is not applied, since %s is", base,
                   adapter);
    if (!folder_has(adapter, CHECKPOINT_TOKENIZER) &&
        (folder_has(adapter, "tokenizer.model") || folder_has(adapter, "vocab.json")))
        model_warn(model, "%s: its tokenizer is not used, since it has no " CHECKPOINT_TOKENIZER,
                   adapter);
    for (size_t i = 0; i < catalog->n_entries; i++)
        if (!catalog->entries[i].used && n_unused++ == 0)
            first = catalog->entries[i].weight->tensor->name;
    if (first)
        model_warn(model, "%s: passing over %zu tensors that the text model does not use: %s%s",
                   adapter, n_unused, first, n_unused > 1 ? " and others" : "");
}

static void collect_warnings(struct model *model)
{
    const char *folder = model->folders.base;

    if (folder_has(folder, WEIGHTS_SINGLE) && folder_has(folder, WEIGHTS_INDEX))
        model_warn(model,
                   "%s: reading " WEIGHTS_SINGLE " and not " WEIGHTS_INDEX
                   ", as transformers does; remove the one that is out of date",
                   folder);
    if (json_count(json_get(model->config, "auto_map")) > 0)
        model_warn(model, "%s: the code that auto_map names is not run; this is the plain family",
                   folder);
    if (model->adapter)
        warn_of_adapters(model);
    else if (folder_has(folder, ADAPTER_CONFIG))
        model_warn(model, "%s: no adapter is applied, since there is no " ADAPTER_WEIGHTS, folder);
    else if (folder_has(folder, ADAPTER_WEIGHTS))
        model_warn(model, "%s: no adapter is applied, since there is no " ADAPTER_CONFIG, folder);
}

int model_open_adapted(struct model **out, const char *name, const char *adapter, struct error *err)
{
    struct model *model = xcalloc(1, sizeof *model);
    const struct checkpoint_folders *folders = &model->folders;

    if (checkpoint_locate(&model->folders, name, adapter, err) < 0 || read_config(model, err) < 0 ||
        (folders->adapter &&
         adapter_open(&model->adapter, folders->adapter, &model->shape, err) < 0) ||
        bind_weights(model, err) < 0 || read_ids(model, err) < 0) {
        model_close(model);
        return -1;
    }
    collect_warnings(model);
    *out = model;
    return 0;
}

int model_open_mtp(struct model **out, const struct model *model, struct error *err)
{
    struct model *head = xcalloc(1, sizeof *head);

    head->folders.named = head->folders.base = xstrdup(model->folders.base);
    if (read_config(head, err) < 0 || bind_mtp(head, err) < 0) {
        model_close(head);
        return -1;
    }
    *out = head;
    return 0;
}

void model_close(struct model *model)
{
    if (!model)
        return;
    for (int i = 0; i < model->n_warnings; i++)
        free(model->warnings[i]);
    plan_release(&model->plan);
    adapter_close(model->adapter);
    weights_close(model->weights);
    json_free(model->generation_config);
    json_free(model->config);
    checkpoint_release(&model->folders);
    free(model);
}

int model_generation_params(struct json **out, const struct model *model, struct error *err)
{
    const struct json *own = model->generation_config;

    if (generation_params(out, own ? own : model->config, err) < 0)
        return error_prefix(err, "%s/%s", checkpoint_folder_of(&model->folders, GENERATION_CONFIG),
                            own ? GENERATION_CONFIG : CONFIG);
    return 0;
}

int model_check_unchanged(const struct model *model, struct error *err)
{
    if (model->adapter && weights_check_unchanged(model->adapter->weights, err) < 0)
        return -1;
    return weights_check_unchanged(model->weights, err);
}
