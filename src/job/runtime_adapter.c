#include "job/runtime_adapter.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "chat/chat.h"
#include "model/bind.h"
#include "model/forward.h"

#define CANNOT_SHARE "cannot share steps with other requests"

/* Only the two factors and their bias leave the base's weights and operations as they are. */
static int check_form(struct model *base, const struct model *model, struct error *err)
{
    const struct catalog_entry *replacement;

    if (model->adapter->config.use_dora)
        return error_set(err, STATUS_DATA, "%s: an adapter with use_dora " CANNOT_SHARE,
                         model->folders.adapter);
    if (bind_find_replacement(&replacement, base, model->adapter, err) < 0)
        return -1;
    if (replacement)
        return catalog_fail(replacement, err,
                            "replaces weights of the base, so the adapter " CANNOT_SHARE);
    if (model->shape.tied != base->shape.tied)
        return error_set(err, STATUS_DATA,
                         "%s: unties the head from the embeddings, so it " CANNOT_SHARE,
                         model->folders.adapter);
    return 0;
}

static int refuse_own(const struct model *model, const char *what, struct error *err)
{
    return error_set(err, STATUS_DATA,
                     "%s: has another %s than the running model, so it " CANNOT_SHARE
                     "; remove that from the folder to use the running model's",
                     model->folders.adapter, what);
}

static int check_tokenizer(const struct runtime *runtime, const struct model *model,
                           const char *folder, struct error *err)
{
    const struct tokenizer *running = runtime->tokenizer;
    struct tokenizer *own;

    if (strcmp(folder, model->folders.adapter) != 0)
        return 0;
    if (tokenizer_open(&own, folder, err) < 0)
        return -1;

    bool same = strcmp(tokenizer_digest(own), tokenizer_digest(running)) == 0 &&
                tokenizer_bos(own) == tokenizer_bos(running) &&
                tokenizer_eos(own) == tokenizer_eos(running);

    tokenizer_close(own);
    return same ? 0 : refuse_own(model, CHECKPOINT_TOKENIZER, err);
}

static int check_template(const struct runtime *runtime, const struct model *model,
                          const char *folder, struct error *err)
{
    char own[DIGEST_HEX_SIZE] = "", running[DIGEST_HEX_SIZE] = "";

    if (strcmp(folder, model->folders.adapter) != 0)
        return 0;
    if (chat_template_digest(own, folder, err) < 0 ||
        chat_template_digest(running, runtime->folders.template, err) < 0)
        return -1;
    return strcmp(own, running) == 0 ? 0 : refuse_own(model, "chat template", err);
}

static int check_text(const struct runtime *runtime, const struct model *model, struct error *err)
{
    struct text_folders folders = {0};
    int result = 0;

    if (text_folders_locate(&folders, &model->folders, runtime->options.tokenizer, err) < 0 ||
        check_tokenizer(runtime, model, folders.tokenizer, err) < 0 ||
        check_template(runtime, model, folders.template, err) < 0)
        result = -1;
    text_folders_release(&folders);
    return result;
}

/* MODEL is the running checkpoint opened anew, with the adapter built in. */
static int read_adapter(struct runtime_adapter *out, const struct runtime *runtime,
                        const struct model *model, struct error *err)
{
    out->fingerprint = runtime->fingerprint;
    if (check_form(runtime->models[0], model, err) < 0 || check_text(runtime, model, err) < 0 ||
        fingerprint_finish(&out->fingerprint, model, 1, err) < 0)
        return -1;
    if (strcmp(out->fingerprint.config, runtime->fingerprint.config) != 0)
        return refuse_own(model, "generation_config.json, or a base with another config,", err);
    if (overlay_extract(&out->overlay, &runtime->models[0]->plan, &model->plan, err) < 0)
        return error_prefix(err, "%s", model->folders.adapter);
    return weights_check_unchanged(model->adapter->weights, err);
}

int runtime_adapter_open(struct runtime_adapter **out, const struct runtime *runtime,
                         const char *folder, struct error *err)
{
    const struct checkpoint_folders *running = &runtime->models[0]->folders;
    const struct guard_options *guard = &runtime->options.guard;
    struct model *model;

    if (running->adapter)
        return error_set(err, STATUS_DATA,
                         "the running model has the adapter %s built in; run its base instead, "
                         "and load both adapters",
                         running->adapter);
    if (model_open_adapted(&model, running->base, folder, err) < 0)
        return -1;
    for (int i = 0; guard->on_warning && i < model->n_warnings; i++)
        guard->on_warning(guard->context, model->warnings[i]);
    if (runtime->has_mtp)
        forward_export_hidden(&model->plan);

    struct runtime_adapter *adapter = xcalloc(1, sizeof *adapter);
    int result = read_adapter(adapter, runtime, model, err);

    model_close(model);
    if (result < 0)
        runtime_adapter_close(adapter);
    else
        *out = adapter;
    return result;
}

int runtime_adapter_attach(const struct runtime_adapter *adapter, const struct runtime *runtime,
                           struct error *err)
{
    struct backend *backend = runtime->loaded[0].backend;

    return backend->ops->attach(backend, &adapter->overlay, err);
}

void runtime_adapter_detach(const struct runtime_adapter *adapter, const struct runtime *runtime)
{
    struct backend *backend = runtime->loaded[0].backend;

    backend->ops->detach(backend, &adapter->overlay);
}

void runtime_adapter_close(struct runtime_adapter *adapter)
{
    if (!adapter)
        return;
    overlay_release(&adapter->overlay);
    free(adapter);
}
