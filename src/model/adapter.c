#include "model/adapter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "model/locate.h"

#define PEFT_WRAPPER "base_model.model."
#define COMPILED "_orig_mod."
#define DOWN ".lora_A.weight"
#define TOKENS ".trainable_tokens_delta"
#define MISFIT "; is this the adapter's base?"

/* peft's name for what ENTRY belongs to: the stored name up to END, or all of it. */
static char *path_of(struct adapter *adapter, const struct catalog_entry *entry, const char *end)
{
    const char *stored = entry->weight->tensor->name;
    const char *wrapped = strstr(stored, PEFT_WRAPPER);
    char *path = arena_strdup(&adapter->arena, wrapped ? wrapped + strlen(PEFT_WRAPPER) : stored);

    for (char *at = strstr(path, COMPILED); at; at = strstr(at, COMPILED))
        memmove(at, at + strlen(COMPILED), strlen(at + strlen(COMPILED)) + 1);
    for (const char *const *cut = (const char *const[]){ADAPTER_INNER, end, NULL}; *cut; cut++)
        if (strstr(path, *cut))
            *strstr(path, *cut) = '\0';
    return path;
}

static const char *find_prefix(struct adapter *adapter, const struct family *family)
{
    char layers[TENSOR_NAME_SIZE];
    size_t length = (size_t)snprintf(layers, sizeof layers, "%s.", family->modules->layers);

    for (size_t i = 0; i < adapter->catalog.n_entries; i++)
        if (strncmp(adapter->catalog.entries[i].name, layers, length) == 0)
            return path_of(adapter, &adapter->catalog.entries[i], layers);
    return family->prefix;
}

static int open_weights(struct adapter *adapter, struct error *err)
{
    const char *folder = adapter->folder;

    if (!folder_has(folder, ADAPTER_WEIGHTS) && folder_has(folder, ADAPTER_PICKLE))
        return error_set(err, STATUS_DATA,
                         "%s: the adapter is a PyTorch .bin file, which we do not read; load it "
                         "with peft and call save_pretrained, which writes safetensors",
                         folder);
    if (weights_open_file(&adapter->weights, folder, ADAPTER_WEIGHTS, err) < 0)
        return -1;
    if (adapter->weights->n_tensors == 0)
        return error_set(err, STATUS_DATA, "%s has no tensors; save the adapter again",
                         adapter->weights->files->path);
    return 0;
}

static int read_adapter(struct adapter *adapter, const struct model_shape *shape, struct error *err)
{
    if (folder_read_config(&adapter->json, adapter->folder, ADAPTER_CONFIG, err) < 0)
        return -1;
    if (adapter_config_read(&adapter->config, adapter->json, err) < 0)
        return error_prefix(err, "%s/" ADAPTER_CONFIG, adapter->folder);
    if (open_weights(adapter, err) < 0 ||
        catalog_open(&adapter->catalog, adapter->weights, shape, err) < 0)
        return -1;
    adapter->prefix = find_prefix(adapter, shape->family);
    return 0;
}

int adapter_open(struct adapter **out, const char *folder, const struct model_shape *shape,
                 struct error *err)
{
    struct adapter *adapter = xcalloc(1, sizeof *adapter);

    adapter->folder = xstrdup(folder);
    if (read_adapter(adapter, shape, err) < 0) {
        adapter_close(adapter);
        return -1;
    }
    *out = adapter;
    return 0;
}

void adapter_close(struct adapter *adapter)
{
    if (!adapter)
        return;
    arena_free(&adapter->arena);
    buffer_free(&adapter->readings);
    catalog_release(&adapter->catalog);
    weights_close(adapter->weights);
    adapter_config_release(&adapter->config);
    json_free(adapter->json);
    free(adapter->folder);
    free(adapter);
}

static int fail_missing(const struct adapter *adapter, const char *module, const char *suffix,
                        struct error *err)
{
    return error_set(err, STATUS_DATA,
                     "%s: tensor %s%s is missing, though " ADAPTER_CONFIG " calls for it" MISFIT,
                     adapter->weights->files->path, module, suffix);
}

/* The tensor [N_OUT][N_IN], or the vector [N_OUT] for an N_IN of 0. */
static int take(struct matrix_part *out, struct adapter *adapter, const char *module,
                const char *suffix, int n_out, int n_in, struct error *err)
{
    struct catalog_entry *entry = catalog_find(&adapter->catalog, module, suffix);

    if (!entry)
        return fail_missing(adapter, module, suffix, err);
    if (catalog_take(out, entry, (int[]){n_out, n_in}, n_in > 0 ? 2 : 1, err) < 0)
        return error_append(err, MISFIT);
    out->n_out = n_out;
    adapter->n_parameters += entry->weight->tensor->n_elements;
    return 0;
}

static void scale_part(struct matrix_part *part, double scale)
{
    part->factor = (float)scale;
    part->is_zero = part->factor == 0;
}

/* MODULE is the plain name, and PATH the one that the config's patterns are held against. */
static int take_factors(struct lora *out, struct adapter *adapter, const char *module,
                        const char *path, const struct lora_spec *spec, struct error *err)
{
    struct adapter_config *config = &adapter->config;
    bool embeds = spec->kind == LORA_EMBEDDINGS;
    int rank = adapter_config_rank(config, path);
    int n_ranks = rank * (spec->kind == LORA_STACK ? spec->n_experts : 1);

    out->has_bias = config->lora_bias && !embeds;
    out->has_magnitude = config->use_dora;
    if (take(&out->down, adapter, module, embeds ? ".lora_embedding_A" : DOWN, n_ranks, spec->n_in,
             err) < 0 ||
        take(&out->up, adapter, module, embeds ? ".lora_embedding_B" : ".lora_B.weight",
             spec->n_out, n_ranks, err) < 0 ||
        (out->has_bias &&
         take(&out->bias, adapter, module, ".lora_B.bias", spec->n_out, 0, err) < 0) ||
        (out->has_magnitude &&
         take(&out->magnitude, adapter, module, ".lora_magnitude_vector", spec->n_out, 0, err) < 0))
        return -1;
    out->rank = out->down.n_out = rank;
    scale_part(&out->down, adapter_config_scale(config, path));
    scale_part(&out->bias, adapter_config_scale(config, path));
    buffer_printf(&adapter->readings, "%.9g ", (double)out->down.factor);
    return 0;
}

/* peft stores a stack's B as [output][rank][expert]. Reading each expert's from there would read
 * them all each time, so they are sorted in memory, once. */
static int sort_by_expert(struct lora *lora, struct adapter *adapter, size_t n_experts,
                          struct error *err)
{
    struct matrix stored = matrix_of(lora->rank * (int)n_experts, &lora->up, 1);
    size_t size = dtype_bytes(stored.dtype);
    size_t n_each = (size_t)stored.n_out * (size_t)lora->rank;
    char *mixed = xcalloc(n_experts * n_each, size);
    char *sorted = arena_array(&adapter->arena, n_experts * n_each, size);
    int result = matrix_read(mixed, &stored, 0, stored.n_out, err);

    for (size_t i = 0; i < n_each; i++)
        for (size_t expert = 0; expert < n_experts; expert++)
            memcpy(sorted + (expert * n_each + i) * size, mixed + (i * n_experts + expert) * size,
                   size);
    lora->up.data = sorted;
    free(mixed);
    return result;
}

static bool has_size(const struct catalog_entry *entry, int dimension, int size)
{
    return entry && entry->weight->tensor->dims[dimension] == (uint64_t)size;
}

/* peft wraps the module once for each stack that it adapts, and names them only by how deep they
 * lie. Their shapes tell them apart. */
static int find_stack(struct lora *out, struct adapter *adapter, const struct lora_spec *spec,
                      struct error *err)
{
    char name[3 * TENSOR_NAME_SIZE];

    for (int depth = 0; depth < 2; depth++) {
        char module[2 * TENSOR_NAME_SIZE];

        snprintf(module, sizeof module, "%s%s", spec->module, depth ? ADAPTER_INNER : "");

        const struct catalog_entry *down = catalog_find(&adapter->catalog, module, DOWN);

        if (!has_size(down, 1, spec->n_in) ||
            !has_size(catalog_find(&adapter->catalog, module, ".lora_B.weight"), 0, spec->n_out))
            continue;
        snprintf(name, sizeof name, "%s.%s", path_of(adapter, down, ".lora_"), spec->parameter);
        if (take_factors(out, adapter, module, name, spec, err) < 0)
            return -1;
        return sort_by_expert(out, adapter, (size_t)spec->n_experts, err);
    }
    snprintf(name, sizeof name, "%s%s.%s", adapter->prefix, spec->module, spec->parameter);
    if (adapter_config_targets_tensor(&adapter->config, name))
        return error_set(err, STATUS_DATA,
                         "%s: no tensors fit %s, which target_parameters calls for" MISFIT,
                         adapter->weights->files->path, name);
    return 0;
}

/* Whether a module of a layer must have LoRA. Experts are modules only in transformers 4, so a
 * target such as up_proj need not mean them. */
static bool is_called_for(struct adapter *adapter, const struct lora_spec *spec)
{
    char path[3 * TENSOR_NAME_SIZE];

    snprintf(path, sizeof path, "%s%s", adapter->prefix, spec->module);
    return spec->kind == LORA_LAYER && !strstr(spec->module, "experts.") &&
           adapter_config_targets(&adapter->config, path);
}

static int find_single(struct lora *out, struct adapter *adapter, const struct lora_spec *spec,
                       struct error *err)
{
    struct adapter_config *config = &adapter->config;
    const char *suffix = spec->kind == LORA_EMBEDDINGS ? ".lora_embedding_A" : DOWN;
    const struct catalog_entry *down = catalog_find(&adapter->catalog, spec->module, suffix);
    char tensor[3 * TENSOR_NAME_SIZE];

    if (!down)
        return is_called_for(adapter, spec) ? fail_missing(adapter, spec->module, DOWN, err) : 0;

    const char *path = path_of(adapter, down, ".lora_");

    snprintf(tensor, sizeof tensor, "%s.weight", path);
    if (adapter_config_targets_tensor(config, tensor))
        path = tensor;
    else if (spec->kind == LORA_LAYER && adapter_config_names_targets(config) &&
             !adapter_config_targets(config, path))
        return catalog_fail(down, err,
                            "is of a module that " ADAPTER_CONFIG
                            " does not target, so peft would pass over it");
    return take_factors(out, adapter, spec->module, path, spec, err);
}

int adapter_find_lora(struct lora *out, struct adapter *adapter, const struct lora_spec *spec,
                      struct error *err)
{
    int result = spec->kind == LORA_STACK ? find_stack(out, adapter, spec, err)
                                          : find_single(out, adapter, spec, err);

    if (adapter->config.gave_up)
        return error_set(err, STATUS_DATA,
                         "%s/" ADAPTER_CONFIG ": a regular expression takes too long on %s",
                         adapter->folder, spec->module);
    return result;
}

static int compare_tokens(const void *left, const void *right)
{
    return ((const struct trained_token *)left)->id - ((const struct trained_token *)right)->id;
}

static bool list_tokens(struct trained_token *out, const struct json *ids, int n_vocab)
{
    for (size_t i = 0; i < ids->count; i++) {
        int64_t id = -1;

        if (!json_to_int64(&id, &ids->items[i]) || id < 0 || id >= n_vocab)
            return false;
        out[i] = (struct trained_token){(int)id, (int)i};
    }
    qsort(out, ids->count, sizeof *out, compare_tokens);
    for (size_t i = 1; i < ids->count; i++)
        if (out[i - 1].id == out[i].id)
            return false;
    return true;
}

bool adapter_has_tokens(const struct adapter *adapter, const char *module)
{
    return catalog_find(&adapter->catalog, module, TOKENS) != NULL;
}

int adapter_find_tokens(struct trained_tokens *out, struct adapter *adapter,
                        const struct lora_spec *spec, struct error *err)
{
    const struct catalog_entry *entry = catalog_find(&adapter->catalog, spec->module, TOKENS);
    const char *path = entry ? path_of(adapter, entry, ".token_adapter") : spec->module;
    const struct json *ids = adapter_config_tokens(&adapter->config, path);
    bool is_main = strcmp(spec->module, adapter->catalog.family->modules->embeddings) == 0;

    /* A bare list is for the embeddings alone. */
    if (json_count(ids) == 0 || (!entry && !is_main))
        return 0;
    if (take(&out->rows, adapter, spec->module, TOKENS, (int)ids->count, spec->n_in, err) < 0)
        return -1;
    out->list = arena_array(&adapter->arena, ids->count, sizeof *out->list);
    if (!list_tokens(out->list, ids, spec->n_out))
        return error_set(err, STATUS_DATA,
                         "%s/" ADAPTER_CONFIG
                         ": trainable_token_indices must be different ids below %d" MISFIT,
                         adapter->folder, spec->n_out);
    out->count = (int)ids->count;
    for (int i = 0; i < out->count; i++)
        buffer_printf(&adapter->readings, "%d=%d ", out->list[i].id, out->list[i].row);
    return 0;
}

/* The tensor NAME, in the module STEP of its own module. */
static struct catalog_entry *find_within(const struct adapter *adapter, const char *name,
                                         const char *step)
{
    const char *leaf = strrchr(name, '.');
    char module[2 * TENSOR_NAME_SIZE];

    snprintf(module, sizeof module, "%.*s%s", leaf ? (int)(leaf - name) : 0, name, step);
    return leaf ? catalog_find(&adapter->catalog, module, leaf) : NULL;
}

/* From the one that a module runs with, to the one that it started from. */
static const char *const saved_steps[] = {".modules_to_save", "", ADAPTER_INNER};

struct catalog_entry *adapter_find_saved(const struct adapter *adapter, const char *name,
                                         bool shared)
{
    struct catalog_entry *entry = NULL;

    if (shared && adapter_config_saves(&adapter->config, name))
        return find_within(adapter, name, ADAPTER_INNER);
    for (size_t i = 0; i < ARRAY_SIZE(saved_steps) && !entry; i++)
        entry = find_within(adapter, name, saved_steps[i]);
    return entry;
}

int adapter_use_saved(struct adapter *adapter, const char *name, struct error *err)
{
    bool found = false;

    for (size_t i = 0; i < ARRAY_SIZE(saved_steps); i++) {
        struct catalog_entry *entry = find_within(adapter, name, saved_steps[i]);

        if (entry)
            entry->used = found = true;
    }
    if (!found && adapter_config_saves(&adapter->config, name))
        return fail_missing(adapter, name, "", err);
    return 0;
}

int adapter_check_used(const struct adapter *adapter, struct error *err)
{
    const struct catalog_entry *unused = catalog_find_unused(&adapter->catalog);

    if (unused)
        return catalog_fail(unused, err, "has no place in this %s model" MISFIT,
                            adapter->catalog.family->name);
    return 0;
}
