#include "model/bind.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "model/adapter.h"
#include "model/config.h"
#include "model/forward.h"
#include "model/quantization.h"

#define SCORE_TENSOR FORWARD_SCORE ".weight"

enum {
    COMPARE_BYTES = 128 << 10,
    MAX_LABELS = 1 << 20,
    N_DTYPES = DTYPE_BF16 + 1,
};

struct binding {
    struct model *model;
    struct adapter *adapter; /* NULL for none */
    struct catalog catalog;
    struct quantization quantization;
    char embeddings[TENSOR_NAME_SIZE];
    bool tied;                                    /* in the base, whatever an adapter makes of it */
    uint64_t n_plain[N_DTYPES], n_coded[N_CODES]; /* parameters */
};

/* The base's tensor NAME, or its codes. */
static struct catalog_entry *find_stored(const struct binding *binding, const char *name)
{
    struct catalog_entry *codes =
        quantization_find(&binding->quantization, &binding->catalog, name);

    return codes ? codes : catalog_find(&binding->catalog, name, "");
}

/* The name of the tensor that NAME is tied to, or NULL. */
static const char *partner_of(const struct binding *binding, const char *name)
{
    if (binding->tied && strcmp(name, FORWARD_HEAD_TENSOR) == 0)
        return binding->embeddings;
    return binding->tied && strcmp(name, binding->embeddings) == 0 ? FORWARD_HEAD_TENSOR : NULL;
}

/* What the adapter puts in the place of the base's tensor NAME, or NULL. */
static struct catalog_entry *find_saved(const struct binding *binding, const char *name)
{
    const char *partner = partner_of(binding, name);

    if (!binding->adapter)
        return NULL;

    struct catalog_entry *own = adapter_find_saved(binding->adapter, name, false);

    return own || !partner ? own : adapter_find_saved(binding->adapter, partner, true);
}

static bool has_tensor(void *state, const char *name)
{
    return find_saved(state, name) || find_stored(state, name);
}

/* Names it with the prefix that the checkpoint's embeddings have. */
static int fail_missing(const struct binding *binding, const char *name, struct error *err)
{
    const struct catalog_entry *table = catalog_find(&binding->catalog, binding->embeddings, "");
    const char *prefix = table ? table->weight->tensor->name : binding->catalog.family->prefix;
    const char *end = strstr(prefix, binding->embeddings);
    bool is_head = strcmp(name, FORWARD_HEAD_TENSOR) == 0;
    bool is_bare = is_head || strcmp(name, SCORE_TENSOR) == 0 || strstr(name, "mtp.") == name;
    int length = (int)(end ? (size_t)(end - prefix) : strlen(prefix));

    return error_set(err, STATUS_DATA, "%s: tensor %.*s%s is missing%s",
                     binding->model->folders.base, is_bare ? 0 : length, prefix, name,
                     is_head ? ", and tie_word_embeddings is not true" : "");
}

/* Tied weights may be saved under either name. */
static int take_stored(struct matrix_part *out, struct binding *binding, struct tensor_spec spec,
                       struct error *err)
{
    const char *partner = partner_of(binding, spec.name);

    if (partner && !find_stored(binding, spec.name) && find_stored(binding, partner))
        snprintf(spec.name, sizeof spec.name, "%s", partner);
    if (quantization_find(&binding->quantization, &binding->catalog, spec.name))
        return quantization_take(out, &binding->quantization, &binding->catalog, &spec, err);

    struct catalog_entry *entry = catalog_find(&binding->catalog, spec.name, "");

    return entry ? catalog_take(out, entry, spec.dims, spec.n_dims, err)
                 : fail_missing(binding, spec.name, err);
}

static int bind_tensor(struct matrix_part *out, void *state, const struct tensor_spec *spec,
                       struct error *err)
{
    struct binding *binding = state;
    struct catalog_entry *saved = find_saved(binding, spec->name);

    if (binding->adapter && adapter_use_saved(binding->adapter, spec->name, err) < 0)
        return -1;
    if (saved) {
        quantization_drop(&binding->catalog, spec->name);
        if (spec->n_dims == 3)
            catalog_drop_experts(&binding->catalog, spec->name);
        if (catalog_take(out, saved, spec->dims, spec->n_dims, err) < 0)
            return error_append(err, "; is this the adapter's base?");
    } else if (take_stored(out, binding, *spec, err) < 0) {
        return -1;
    }
    if (out->packing.code == CODE_NONE)
        binding->n_plain[out->dtype] += tensor_spec_count(spec);
    else
        binding->n_coded[out->packing.code] += tensor_spec_count(spec);
    return 0;
}

static int compare_tensors(bool *equal, const struct weight *a, const struct weight *b,
                           struct error *err)
{
    char *bytes = xcalloc(2, COMPARE_BYTES);
    uint64_t n_bytes = a->tensor->n_bytes;
    int result = 0;

    *equal = strcmp(a->tensor->dtype, b->tensor->dtype) == 0 &&
             a->tensor->n_dims == b->tensor->n_dims &&
             memcmp(a->tensor->dims, b->tensor->dims, sizeof a->tensor->dims) == 0;
    for (uint64_t at = 0; at < n_bytes && *equal && result == 0; at += COMPARE_BYTES) {
        size_t size = size_min(n_bytes - at, COMPARE_BYTES);

        if (weight_read(bytes, a, at, size, err) < 0 ||
            weight_read(bytes + size, b, at, size, err) < 0)
            result = -1;
        *equal = memcmp(bytes, bytes + size, size) == 0;
    }
    free(bytes);
    return result;
}

/* Tied weights may also be saved under both names. */
static int settle_tying(struct binding *binding, struct error *err)
{
    const struct catalog_entry *head = find_stored(binding, FORWARD_HEAD_TENSOR);
    const struct catalog_entry *embeddings = find_stored(binding, binding->embeddings);
    struct model *model = binding->model;

    binding->tied = model->shape.tied;
    if (binding->tied && head && embeddings &&
        compare_tensors(&binding->tied, head->weight, embeddings->weight, err) < 0)
        return -1;
    if (binding->tied)
        quantization_drop(&binding->catalog, FORWARD_HEAD_TENSOR);
    else if (model->shape.tied)
        model_warn(model,
                   "%s: tie_word_embeddings is true, but " FORWARD_HEAD_TENSOR
                   " differs from the embeddings; using it as the head",
                   model->folders.base);
    model->shape.tied = binding->tied;
    return 0;
}

/* An adapter may have its own embeddings or head, with more tokens, and so untie them. */
static int settle_tables(struct binding *binding, struct error *err)
{
    struct model_shape *shape = &binding->model->shape;
    const struct catalog_entry *embeddings = find_saved(binding, binding->embeddings);
    const struct catalog_entry *head = find_saved(binding, FORWARD_HEAD_TENSOR);
    uint64_t n_rows = embeddings ? embeddings->weight->tensor->dims[0] : 0;

    if (n_rows > 0 && n_rows <= SHAPE_MAX_VOCAB)
        shape->n_vocab = (int)n_rows;
    if (!shape->tied || shape->n_labels > 0)
        return 0;
    shape->tied = !embeddings == !head && !adapter_has_tokens(binding->adapter, FORWARD_HEAD);
    if (shape->tied && embeddings != head &&
        compare_tensors(&shape->tied, head->weight, embeddings->weight, err) < 0)
        return -1;
    return shape->tied ? adapter_use_saved(binding->adapter, FORWARD_HEAD_TENSOR, err) : 0;
}

static bool is_classifier(const struct binding *binding)
{
    enum adapter_task task = binding->adapter ? binding->adapter->config.task : ADAPTER_ANY_TASK;

    if (task != ADAPTER_ANY_TASK)
        return task == ADAPTER_SEQ_CLS;
    json_for_each (name, json_get(binding->model->config, "architectures"))
        if (strstr(name->text, "ForSequenceClassification"))
            return true;
    return find_saved(binding, SCORE_TENSOR) != NULL;
}

static int settle_labels(struct binding *binding, struct error *err)
{
    const struct catalog_entry *saved = find_saved(binding, SCORE_TENSOR);
    const struct catalog_entry *score = saved ? saved : find_stored(binding, SCORE_TENSOR);
    size_t n_named = json_count(json_get(binding->model->config, "id2label"));

    if (!is_classifier(binding))
        return 0;
    if (!score)
        return error_set(err, STATUS_DATA,
                         "%s: tensor " SCORE_TENSOR ", the classifier's head, is missing%s",
                         binding->adapter ? binding->adapter->folder : binding->model->folders.base,
                         binding->adapter ? "; train with it in modules_to_save" : "");

    uint64_t n_labels = score->weight->tensor->dims[0];

    if (n_labels == 0 || n_labels > MAX_LABELS)
        return catalog_fail(score, err, "must have 1 to %d rows, one for each label", MAX_LABELS);
    if (!saved && n_named > 0 && n_named != n_labels)
        return catalog_fail(score, err, "has %d rows, but id2label has %zu labels", (int)n_labels,
                            n_named);
    binding->model->shape.n_labels = (int)n_labels;
    quantization_drop(&binding->catalog, FORWARD_HEAD_TENSOR);
    return 0;
}

static int check_all_used(const struct binding *binding, struct error *err)
{
    const struct catalog_entry *unused = catalog_find_unused(&binding->catalog);

    if (unused)
        return catalog_fail(unused, err,
                            "has no place in the %s model that the config describes; running "
                            "without it would give other results",
                            binding->catalog.family->name);
    return binding->adapter ? adapter_check_used(binding->adapter, err) : 0;
}

static void count_parameters(struct model *model, const struct binding *binding)
{
    enum code code = CODE_NONE;

    model->n_parameters = binding->adapter ? binding->adapter->n_parameters : 0;
    for (int i = 0; i < N_DTYPES; i++) {
        model->n_parameters += binding->n_plain[i];
        if (binding->n_plain[i] > binding->n_plain[model->dtype])
            model->dtype = (enum dtype)i;
    }
    for (int i = 0; i < N_CODES; i++) {
        model->n_parameters += binding->n_coded[i];
        if (binding->n_coded[i] > binding->n_coded[code])
            code = (enum code)i;
    }
    model->stored_as = code == CODE_NONE ? dtype_name(model->dtype) : code_name(code);
}

static int open_tensors(struct binding *binding, struct error *err)
{
    struct model *model = binding->model;

    if (quantization_read(&binding->quantization, model->config, err) < 0)
        return error_prefix(err, "%s/config.json", model->folders.base);
    if (weights_open(&model->weights, model->folders.base, err) < 0 ||
        catalog_open(&binding->catalog, model->weights, &model->shape, err) < 0)
        return -1;
    quantization_skip_activations(&binding->quantization, &binding->catalog);
    return settle_tying(binding, err);
}

static int bind_all(struct binding *binding, struct error *err)
{
    struct model *model = binding->model;
    struct tensor_source source = {bind_tensor, binding, has_tensor, binding->adapter};

    if (open_tensors(binding, err) < 0 || settle_labels(binding, err) < 0 ||
        (binding->adapter && settle_tables(binding, err) < 0) ||
        forward_build(&model->plan, &model->shape, &source, err) < 0)
        return -1;
    count_parameters(model, binding);
    return check_all_used(binding, err);
}

static void name_embeddings(struct binding *binding)
{
    snprintf(binding->embeddings, sizeof binding->embeddings, "%s.weight",
             binding->model->shape.family->modules->embeddings);
}

int bind_weights(struct model *model, struct error *err)
{
    struct binding binding = {model, model->adapter};

    name_embeddings(&binding);

    int result = bind_all(&binding, err);

    catalog_release(&binding.catalog);
    return result;
}

static int check_mtp(struct binding *binding, struct error *err)
{
    const struct model *model = binding->model;
    bool has_own_table = false;

    json_to_bool(&has_own_table,
                 json_get(config_text_part(model->config), "mtp_use_dedicated_embeddings"));
    if (!has_tensor(binding, FORWARD_MTP ".weight"))
        return error_set(err, STATUS_DATA,
                         "%s has no MTP head of Qwen3.5's kind: there is no tensor " FORWARD_MTP
                         ".weight, which transformers drops when it saves a model",
                         model->folders.base);
    if (has_tensor(binding, "mtp.layers.1.input_layernorm.weight") || has_own_table)
        return error_set(err, STATUS_DATA,
                         "%s: an MTP head with several layers, or with "
                         "mtp_use_dedicated_embeddings, is not supported",
                         model->folders.base);
    return 0;
}

int bind_mtp(struct model *model, struct error *err)
{
    struct binding binding = {model};
    struct tensor_source source = {bind_tensor, &binding, has_tensor};
    int result = -1;

    name_embeddings(&binding);
    if (open_tensors(&binding, err) == 0 && check_mtp(&binding, err) == 0)
        result = forward_build_mtp(&model->plan, &model->shape, &source, err);
    catalog_release(&binding.catalog);
    return result;
}

/* Whether the adapter's tensor SAVED, of a module that peft has wrapped, is just the base's. */
static int is_copy(bool *out, const struct binding *binding, const struct catalog_entry *saved,
                   struct error *err)
{
    const char *inner = strstr(saved->name, ADAPTER_INNER);
    char name[TENSOR_NAME_SIZE];

    *out = false;
    if (!inner)
        return 0;
    snprintf(name, sizeof name, "%.*s%s", (int)(inner - saved->name), saved->name,
             inner + strlen(ADAPTER_INNER));

    const struct catalog_entry *stored = catalog_find(&binding->catalog, name, "");

    if (!stored && partner_of(binding, name))
        stored = catalog_find(&binding->catalog, partner_of(binding, name), "");
    if (stored && compare_tensors(out, saved->weight, stored->weight, err) < 0)
        return -1;
    return weights_check_unchanged(binding->model->weights, err);
}

int bind_find_replacement(const struct catalog_entry **out, struct model *base,
                          const struct adapter *adapter, struct error *err)
{
    struct binding binding = {base, .tied = base->shape.tied};
    int result = catalog_open(&binding.catalog, base->weights, &base->shape, err);

    name_embeddings(&binding);
    *out = NULL;
    for (size_t i = 0; i < adapter->catalog.n_entries && result == 0 && !*out; i++) {
        const struct catalog_entry *entry = &adapter->catalog.entries[i];
        bool is_harmless = !entry->used || strstr(entry->name, ".lora_");

        if (!is_harmless)
            result = is_copy(&is_harmless, &binding, entry, err);
        *out = is_harmless ? NULL : entry;
    }
    catalog_release(&binding.catalog);
    return result;
}
