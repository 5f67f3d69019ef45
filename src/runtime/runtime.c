#include "runtime/runtime.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "model/forward.h"
#include "runtime/cards.h"

enum {
    CPU_SLOTS = 32,
    CPU_PREFILL_CHUNK = 256,
    GPU_PREFILL_CHUNK = 2048,
    HOST_OVERHEAD_BYTES = 64 << 20, /* activations, staging and the first pages */
    MAX_HASH_THREADS = 8,
};

static void warn(const struct runtime *runtime, const char *message)
{
    const struct guard_options *guard = &runtime->options.guard;

    if (message && guard->on_warning)
        guard->on_warning(guard->context, message);
}

static int open_model(struct runtime *runtime, const char *name, const char *adapter,
                      struct error *err)
{
    struct model **model = &runtime->models[runtime->n_models];

    if (model_open_adapted(model, name, adapter, err) < 0)
        return -1;
    runtime->n_models++;
    for (int i = 0; i < (*model)->n_warnings; i++)
        warn(runtime, (*model)->warnings[i]);
    return 0;
}

/* Embeddings are padded to various sizes, so the tokenizers decide where the draft has one. */
static int check_vocabulary(const struct runtime *runtime, const struct model *draft,
                            struct error *err)
{
    const char *folder = checkpoint_folder_of(&draft->folders, CHECKPOINT_TOKENIZER);
    bool same = draft->plan.n_vocab == runtime->models[0]->plan.n_vocab;
    struct tokenizer *tokenizer = NULL;

    if (draft->shape.n_labels > 0)
        return error_set(err, STATUS_DATA, "%s is a classifier, so it cannot draft tokens",
                         draft->folders.named);
    if (folder_has(folder, CHECKPOINT_TOKENIZER)) {
        if (tokenizer_open(&tokenizer, folder, err) < 0)
            return -1;
        same = tokenizer_same_vocabulary(tokenizer, runtime->tokenizer) &&
               (same || (size_t)draft->plan.n_vocab >= tokenizer_size(tokenizer));
        tokenizer_close(tokenizer);
    }
    if (!same)
        return error_set(err, STATUS_DATA,
                         "%s: the draft model has another vocabulary than the model; use one with "
                         "the same tokenizer, or --draft ngram",
                         draft->folders.named);
    return 0;
}

static int open_mtp(struct runtime *runtime, struct error *err)
{
    if (model_open_mtp(&runtime->models[runtime->n_models], runtime->models[0], err) < 0)
        return error_prefix(err, "--draft mtp");
    forward_export_hidden(&runtime->models[0]->plan);
    runtime->loaded[runtime->n_models++].head_width = runtime->models[0]->shape.width;
    runtime->has_mtp = true;
    return 0;
}

static int open_drafts(struct runtime *runtime, struct error *err)
{
    const struct runtime_options *options = &runtime->options;

    runtime->engine = options->engine;
    for (int i = 0; i < options->engine.n_stages; i++) {
        bool is_model = options->drafts[i].kind == DRAFT_MODEL;
        bool is_mtp = options->drafts[i].kind == DRAFT_MTP;

        runtime->engine.stages[i] = is_model || is_mtp ? &runtime->loaded[runtime->n_models] : NULL;
        if (is_mtp && open_mtp(runtime, err) < 0)
            return -1;
        if (is_model &&
            (open_model(runtime, options->drafts[i].path, NULL, err) < 0 ||
             check_vocabulary(runtime, runtime->models[runtime->n_models - 1], err) < 0))
            return -1;
    }
    return draft_streams_open(&runtime->draft_streams, options->drafts, options->engine.n_stages,
                              err);
}

int runtime_open(struct runtime **out, const struct runtime_options *options, struct error *err)
{
    struct runtime *runtime = xcalloc(1, sizeof *runtime);

    runtime->options = *options;
    if (open_model(runtime, options->checkpoint, options->adapter, err) < 0 ||
        text_folders_locate(&runtime->folders, &runtime->models[0]->folders, options->tokenizer,
                            err) < 0 ||
        tokenizer_open(&runtime->tokenizer, runtime->folders.tokenizer, err) < 0 ||
        open_drafts(runtime, err) < 0) {
        runtime_close(runtime);
        return -1;
    }
    *out = runtime;
    return 0;
}

static int check_successor(const struct runtime *runtime, struct error *err)
{
    const struct model *model = runtime->models[0], *old = runtime->first->models[0];
    const char *folder = checkpoint_folder_of(&model->folders, CHECKPOINT_TOKENIZER);
    bool same = model->plan.n_vocab == old->plan.n_vocab &&
                model->shape.n_labels == old->shape.n_labels &&
                model->shape.context_length == old->shape.context_length;
    struct tokenizer *tokenizer = NULL;

    if (same && !runtime->options.tokenizer && folder_has(folder, CHECKPOINT_TOKENIZER)) {
        if (tokenizer_open(&tokenizer, folder, err) < 0)
            return -1;
        same = tokenizer_same_vocabulary(tokenizer, runtime->tokenizer);
        tokenizer_close(tokenizer);
    }
    if (!same)
        return error_set(err, STATUS_DATA,
                         "%s: has another vocabulary, head or context length than the model that "
                         "it would replace",
                         model->folders.named);
    return 0;
}

int runtime_open_successor(struct runtime **out, const struct runtime *first,
                           const char *checkpoint, struct error *err)
{
    struct runtime *runtime = xcalloc(1, sizeof *runtime);
    struct runtime_options *options = &runtime->options;

    *runtime = (struct runtime){first->options, first->folders, first->tokenizer, first};
    options->checkpoint = checkpoint;
    options->adapter = NULL;
    options->guard.heavy_lock = HEAVY_LOCK_OFF;
    if (options->device.kind != DEVICE_CPU)
        options->kv_memory = &first->kv_bytes;
    if (open_model(runtime, checkpoint, NULL, err) < 0 || check_successor(runtime, err) < 0 ||
        open_drafts(runtime, err) < 0) {
        runtime_close(runtime);
        return -1;
    }
    *out = runtime;
    return 0;
}

/* Under `block` a GPU keeps packed weights packed, so there they take at most what is stored. */
static enum weight_form weight_form_of(const struct runtime *runtime)
{
    const struct device_options *device = &runtime->options.device;
    enum weight_form form = backend_weight_form(&device->backend);

    return form == WEIGHTS_BLOCK && device->kind != DEVICE_CPU ? WEIGHTS_STORED : form;
}

static int pass_guards(struct runtime *runtime, struct error *err)
{
    const struct runtime_options *options = &runtime->options;
    const struct checkpoint_folders *folders = &runtime->models[0]->folders;
    struct guard_job job = {folders->adapter ? folders->adapter : folders->base, 0,
                            MAX(options->n_shards, 1)};
    uint64_t needed_bytes = HOST_OVERHEAD_BYTES;

    for (int i = 0; i < runtime->n_models; i++) {
        const struct plan *plan = &runtime->models[i]->plan;

        job.weight_bytes += plan_weight_bytes(plan, WEIGHTS_STORED);
        if (options->device.kind == DEVICE_CPU)
            needed_bytes += plan_weight_bytes(plan, weight_form_of(runtime));
    }
    if (options->device.kind == DEVICE_CPU && options->kv_memory)
        needed_bytes += MIN(*options->kv_memory, UINT64_MAX / 2);
    if (guard_take_lock(&runtime->lock, &options->guard, &job, err) < 0)
        return -1;
    return guard_check_memory(&options->guard, needed_bytes, err);
}

static int choose_slots(struct runtime *runtime, struct cards *cards, struct error *err)
{
    bool on_gpu = runtime->options.device.kind == DEVICE_CUDA;

    if (on_gpu && cards_survey(cards, err) < 0)
        return -1;
    if (runtime->first)
        runtime->engine.n_slots = runtime->first->engine.n_slots;
    else if (runtime->engine.n_slots == 0)
        runtime->engine.n_slots = on_gpu ? cards_n_slots(cards) : CPU_SLOTS;
    return 0;
}

static int open_backends(struct runtime *runtime, struct cards *cards, int max_top,
                         struct error *err)
{
    const struct device_options *device = &runtime->options.device;

    for (int i = 0; i < runtime->n_models; i++) {
        struct device_options own = *device;

        if (runtime->loaded[i].head_width > 0 && device->backend.n_cards > 1)
            own = device_card(device, device->backend.n_cards - 1);
        if (device_open(&runtime->loaded[i].backend, &own, err) < 0)
            return -1;
    }
    if (choose_slots(runtime, cards, err) < 0)
        return -1;
    for (int i = 0; i < runtime->n_models; i++) {
        const struct model *model = runtime->models[i];
        struct engine_model *loaded = &runtime->loaded[i];

        loaded->n_vocab = model->plan.n_vocab;
        loaded->n_labels = model->shape.n_labels;
        loaded->cost = plan_cost(&model->plan, weight_form_of(runtime));
        loaded->limits =
            engine_limits(&runtime->engine, model->shape.context_length, i == 0 ? max_top : 0);
    }
    runtime->numerics = device_numerics(runtime->loaded[0].backend, device);
    return 0;
}

static int load_backends(struct runtime *runtime, struct cards *cards, int max_top,
                         struct error *err)
{
    const struct device_options *device = &runtime->options.device;

    if (open_backends(runtime, cards, max_top, err) < 0 ||
        (device->kind == DEVICE_CUDA && cards_check(cards, err) < 0))
        return -1;
    for (int i = 0; i < runtime->n_models; i++) {
        struct backend *backend = runtime->loaded[i].backend;

        if (backend->ops->load(backend, &runtime->models[i]->plan, &runtime->loaded[i].limits,
                               err) < 0)
            return -1;
    }
    if (MAX(runtime->loaded[0].backend->info.n_cards, 1) < device->backend.n_cards)
        warn(runtime, "the model cannot be cut in as many parts as there are cards, so the last of "
                      "those stay idle");
    return 0;
}

static int hash_weights(struct runtime *runtime, struct error *err)
{
    int n_threads = MIN(MAX_HASH_THREADS, (host_n_cpus() + 1) / 2);

    if (fingerprint_compute(&runtime->fingerprint, runtime->models[0], n_threads, err) < 0)
        return -1;
    if (!runtime->options.hash_weights)
        return 0;
    return fingerprint_files_json(&runtime->files, runtime->models[0], n_threads, err);
}

struct hashing {
    struct runtime *runtime;
    int result;
    struct error err;
};

static void *hash_on_thread(void *argument)
{
    struct hashing *hashing = argument;

    hashing->result = hash_weights(hashing->runtime, &hashing->err);
    return NULL;
}

/* Side by side, the second reader of a cold file finds it in the page cache. */
static int load_and_hash(struct runtime *runtime, struct cards *cards, int max_top,
                         struct error *err)
{
    struct hashing hashing = {.runtime = runtime};
    pthread_t thread;
    bool threaded = pthread_create(&thread, NULL, hash_on_thread, &hashing) == 0;
    int result = load_backends(runtime, cards, max_top, err);

    if (threaded)
        pthread_join(thread, NULL);
    else if (result == 0)
        hash_on_thread(&hashing);
    if (result < 0)
        return -1;
    if (hashing.result < 0) {
        *err = hashing.err;
        return -1;
    }
    return model_check_unchanged(runtime->models[0], err);
}

/* The weights take UNLOADED_BYTES of what is free now. */
static int divide_memory(struct runtime *runtime, int max_seq_len, size_t unloaded_bytes,
                         struct error *err)
{
    struct backend *first = runtime->loaded[0].backend;
    struct kv_demand demand = {&runtime->engine, max_seq_len};
    int n_cards = runtime->options.device.backend.n_cards;
    size_t free_bytes = 0;

    if (!runtime->options.kv_memory && first->ops->free_bytes(&free_bytes, first, err) < 0)
        return -1;
    free_bytes -= size_min(free_bytes, unloaded_bytes);
    if (runtime->options.has_successors && !first->info.host_memory) {
        for (int i = 0; i < runtime->n_models; i++) {
            const struct plan *plan = &runtime->models[i]->plan;
            size_t bytes = plan_weight_bytes(plan, weight_form_of(runtime));

            free_bytes -= size_min(free_bytes, bytes + runtime->loaded[i].backend->info.work_bytes);
        }
        free_bytes /= 2;
    }
    demand.max_bytes = runtime->options.kv_memory ? *runtime->options.kv_memory : free_bytes;
    if (n_cards > 1 && !runtime->options.kv_memory)
        return cards_divide_memory(&runtime->kv_bytes, runtime->loaded, runtime->n_models, n_cards,
                                   demand, err);
    return kv_budget_divide(&runtime->kv_bytes, runtime->loaded, runtime->n_models, &demand, err);
}

static int reserve(const struct engine_model *loaded, struct error *err)
{
    struct backend *backend = loaded->backend;

    if (backend->ops->reserve(backend, loaded->n_pages, loaded->n_states, err) < 0)
        return -1;
    if (loaded->n_window_pages == 0)
        return 0;
    return backend->ops->reserve_window(backend, loaded->n_window_pages, err);
}

static void choose_device(struct runtime *runtime)
{
    struct device_options *device = &runtime->options.device;
    struct engine_config *engine = &runtime->engine;

    warn(runtime, device_resolve(device));
    if (engine->prefill_chunk == 0)
        engine->prefill_chunk = device->kind == DEVICE_CUDA ? GPU_PREFILL_CHUNK : CPU_PREFILL_CHUNK;
}

static int fill_device(struct runtime *runtime, struct cards *cards, int max_top, struct error *err)
{
    if (load_and_hash(runtime, cards, max_top, err) < 0 ||
        divide_memory(runtime, cards->max_seq_len, 0, err) < 0)
        return -1;
    for (int i = 0; i < runtime->n_models; i++)
        if (reserve(&runtime->loaded[i], err) < 0)
            return -1;
    if (!runtime->options.kv_memory)
        runtime->loaded[0].card_bytes = cards_most_free(cards);
    return 0;
}

int runtime_load(struct runtime *runtime, int max_seq_len, int max_top, struct error *err)
{
    struct cards cards = {runtime, max_seq_len};

    choose_device(runtime);
    for (int i = 0; i < runtime->n_models; i++)
        warn(runtime, forward_fit_length(&runtime->models[i]->plan, &runtime->models[i]->shape,
                                         max_seq_len));
    if (runtime->options.takes_adapters && !runtime->models[0]->adapter)
        overlay_add_sites(&runtime->models[0]->plan);
    if (pass_guards(runtime, err) < 0)
        return -1;
    return fill_device(runtime, &cards, max_top, err) < 0 ? cards_advise(&cards, err) : 0;
}

int runtime_preview(struct runtime *runtime, int max_seq_len, struct error *err)
{
    const struct backend_options *options = &runtime->options.device.backend;
    struct cards cards = {runtime, max_seq_len};
    size_t weight_bytes = 0;

    choose_device(runtime);
    if (open_backends(runtime, &cards, 0, err) < 0 || hash_weights(runtime, err) < 0)
        return -1;
    for (int i = 0; i < runtime->n_models; i++) {
        const struct plan *plan = &runtime->models[i]->plan;

        backend_size_cache(&runtime->loaded[i].backend->info, plan, options->kv_dtype);
        weight_bytes += plan_weight_bytes(plan, weight_form_of(runtime));
    }

    /* Memory that is short now may be free when the run starts, so that is no failure. */
    divide_memory(runtime, max_seq_len, weight_bytes, NULL);
    return model_check_unchanged(runtime->models[0], err);
}

void runtime_unload(struct runtime *runtime)
{
    for (int i = 0; i < runtime->n_models; i++) {
        backend_close(runtime->loaded[i].backend);
        runtime->loaded[i].backend = NULL;
    }
}

void runtime_close(struct runtime *runtime)
{
    if (!runtime)
        return;
    runtime_unload(runtime);
    for (int i = 0; i < runtime->n_models; i++)
        model_close(runtime->models[i]);
    draft_streams_close(&runtime->draft_streams);
    lock_close(runtime->lock);
    if (!runtime->first) {
        tokenizer_close(runtime->tokenizer);
        text_folders_release(&runtime->folders);
    }
    free(runtime->files);
    free(runtime->numerics);
    free(runtime);
}

struct gate_key runtime_gate_key(const struct runtime *runtime)
{
    return (struct gate_key){
        .folder = runtime->options.gate_dir,
        .fingerprint = runtime->fingerprint.whole,
        .numerics = runtime->numerics,
        .device = runtime->loaded[0].backend->info.kind,
    };
}
