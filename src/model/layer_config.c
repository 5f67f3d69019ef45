#include "model/layer_config.h"

#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"

#define OVERRIDES "per_layer_config"

static const char *const layer_names[] = {
    [LAYER_FULL] = "full_attention",
    [LAYER_WINDOWED] = "sliding_attention",
    [LAYER_RECURRENT] = "linear_attention",
};

/* 0 for none. */
static int read_window(const struct model_shape *shape, struct fields *fields)
{
    enum window_rule rule = shape->family->window;

    if (rule == WINDOW_SWITCHED && !fields_bool_or(fields, "use_sliding_window", false))
        return 0;
    if (rule != WINDOW_NEVER && !fields_get(fields, "sliding_window") &&
        !fields_knows(fields, "sliding_window"))
        fields_fail(fields, "sliding_window is missing, and a default might make another model; "
                            "add it, as null for no window");

    int window = fields_int_or(fields, "sliding_window", 1, INT_MAX, 0);
    if (rule != WINDOW_NEVER)
        return window < SHAPE_MAX_CONTEXT ? window : SHAPE_MAX_CONTEXT;
    if (window > 0 && window < shape->context_length &&
        fields_bool_or(fields, "use_sliding_window", true))
        fields_refuse(fields, "sliding_window", "this family has no window");
    return 0;
}

static enum layer_kind read_layer_kind(const struct model_shape *shape, struct fields *fields,
                                       const struct json *name)
{
    if (json_string_is(name, layer_names[LAYER_FULL]))
        return LAYER_FULL;
    if (json_string_is(name, layer_names[LAYER_WINDOWED]) && shape->window > 0)
        return LAYER_WINDOWED;
    if (json_string_is(name, layer_names[LAYER_RECURRENT]) && shape->family->recurrent)
        return LAYER_RECURRENT;
    if (json_string_is(name, layer_names[LAYER_WINDOWED]))
        fields_fail(fields, "layer_types has sliding_attention, but no sliding_window is in use");
    else
        fields_fail(fields, "layer_types has %s, which is not supported for %s",
                    json_is(name, JSON_STRING) ? name->text : json_describe(name),
                    shape->family->name);
    return LAYER_FULL;
}

/* In no_rope_layers, 1 marks a layer that does rotate. */
static void read_unrotated(struct model_shape *shape, struct fields *fields)
{
    const struct json *list = fields_get(fields, "no_rope_layers");
    int period = fields_int_or(fields, "no_rope_layer_interval", 1, INT_MAX, 1);

    for (int i = 0; i < shape->n_layers; i++) {
        int64_t rotates = (i + 1) % period != 0;

        if (!json_is_absent(list) && !json_to_int64(&rotates, json_at(list, (size_t)i)))
            fields_fail(fields, "no_rope_layers must have 0 or 1 for each of the %d layers",
                        shape->n_layers);
        shape->layers[i].unrotated = rotates == 0;
    }
}

/* As transformers lays them out for a config without layer_types. */
static void derive_kinds(struct model_shape *shape, struct fields *fields)
{
    const struct family *family = shape->family;
    int period =
        fields_int_option(fields, "sliding_window_pattern", 1, INT_MAX, family->full_period);
    enum layer_kind usual = shape->window > 0 ? LAYER_WINDOWED : LAYER_FULL;
    int first = 0;

    if (shape->window > 0 && fields_knows(fields, "max_window_layers"))
        first = fields_int(fields, "max_window_layers", 0, INT_MAX);
    if (family->recurrent) {
        period = fields_int_or(fields, "full_attention_interval", 1, INT_MAX, 4);
        usual = LAYER_RECURRENT;
    }
    for (int i = first; i < shape->n_layers; i++) {
        bool full = period > 0 && (i + 1) % period == 0;

        if (fields_knows(fields, "no_rope_layers"))
            full = !shape->layers[i].unrotated;
        shape->layers[i].kind = full ? LAYER_FULL : usual;
    }
}

static void read_kinds(struct model_shape *shape, struct fields *fields)
{
    const struct json *names = fields_get(fields, "layer_types");

    if (json_is_absent(names))
        derive_kinds(shape, fields);
    else if (names->type != JSON_ARRAY || names->count != (size_t)shape->n_layers)
        fields_fail(fields, "layer_types must list each of the %d layers", shape->n_layers);
    else
        for (int i = 0; i < shape->n_layers; i++)
            shape->layers[i].kind = read_layer_kind(shape, fields, &names->items[i]);
    if (shape->family->ends_full)
        shape->layers[shape->n_layers - 1].kind = LAYER_FULL;
}

static void read_heads(struct layer *layer, struct fields *fields, const char *dim_key,
                       const char *count_key)
{
    layer->head_dim = fields_int_or(fields, dim_key, 1, SHAPE_MAX_HEAD_DIM, 0);
    layer->n_kv_heads = fields_int_or(fields, count_key, 1, SHAPE_MAX_HEADS, 0);
}

/* ENTRY is a member of per_layer_config, named by the index of its layer. */
static void read_override(struct model_shape *shape, struct fields *fields,
                          const struct json *entry)
{
    struct fields own = {.object = entry, .err = fields->err, .failed = fields->failed};
    char *end = NULL;
    long index = entry->key ? strtol(entry->key, &end, 10) : -1;

    if (index < 0 || index >= shape->n_layers || *end || entry->type != JSON_OBJECT) {
        fields_fail(fields, OVERRIDES " must map the indices of layers to objects");
        return;
    }
    json_for_each (member, entry)
        if (!json_key_is(member, "head_dim") && !json_key_is(member, "num_key_value_heads"))
            fields_refuse(&own, member->key, OVERRIDES " may set head_dim and num_key_value_heads");
    read_heads(&shape->layers[index], &own, "head_dim", "num_key_value_heads");
    fields->failed = own.failed;
}

static void check_heads(const struct model_shape *shape, struct fields *fields)
{
    for (const struct layer *layer = shape->layers; layer < shape->layers + shape->n_layers;
         layer++) {
        const struct layer *first = shape_find_layer(shape, layer->kind);
        int n_kv_heads = shape_n_kv_heads(shape, layer);

        if (shape->n_heads % n_kv_heads != 0)
            fields_fail(fields, "%s (%d) is not a multiple of num_key_value_heads (%d)",
                        shape->family->keys->n_heads, shape->n_heads, n_kv_heads);
        if (n_kv_heads != shape_n_kv_heads(shape, first) ||
            shape_head_dim(shape, layer) != shape_head_dim(shape, first))
            fields_fail(fields, OVERRIDES " must give all %s layers the same heads",
                        layer_names[layer->kind]);
    }
}

/* Layers without a window have heads of their own. transformers saves these as per_layer_config. */
static void read_global_heads(struct model_shape *shape, struct fields *fields)
{
    const struct json *overrides = fields_get(fields, OVERRIDES);
    bool keys_as_values = fields_bool_or(fields, "attention_k_eq_v", false);

    for (struct layer *layer = shape->layers; layer < shape->layers + shape->n_layers; layer++) {
        if (layer->kind != LAYER_FULL)
            continue;
        layer->keys_as_values = keys_as_values;
        if (!overrides)
            read_heads(layer, fields, "global_head_dim",
                       keys_as_values ? "num_global_key_value_heads" : NULL);
    }
    json_for_each (entry, overrides)
        read_override(shape, fields, entry);
}

static void read_borrowing(struct model_shape *shape, struct fields *fields)
{
    int n_borrowing = fields_int_option(fields, "num_kv_shared_layers", 0, shape->n_layers, 0);
    struct layer *first = &shape->layers[shape->n_layers - n_borrowing];

    for (struct layer *layer = first; layer < first + n_borrowing; layer++) {
        layer->borrows = true;
        layer->double_mlp = fields_bool_or(fields, "use_double_wide_mlp", false);
        if (shape_find_layer(shape, layer->kind) >= first)
            fields_fail(fields, "num_kv_shared_layers (%d) leaves no %s layer with keys to share",
                        n_borrowing, layer_names[layer->kind]);
    }
}

void layer_config_read(struct model_shape *shape, struct fields *fields)
{
    shape->window = read_window(shape, fields);
    if (fields_knows(fields, "no_rope_layers"))
        read_unrotated(shape, fields);
    read_kinds(shape, fields);
    if (fields_knows(fields, "global_head_dim"))
        read_global_heads(shape, fields);
    check_heads(shape, fields);
    read_borrowing(shape, fields);
}
