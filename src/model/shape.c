#include "model/shape.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

const struct layer *shape_find_layer(const struct model_shape *shape, enum layer_kind kind)
{
    for (int i = 0; i < shape->n_layers; i++)
        if (shape->layers[i].kind == kind)
            return &shape->layers[i];
    return NULL;
}

int shape_context(const struct model_shape *shape, int max_seq_len)
{
    const struct rope *rope = &shape->rope;
    bool has_short_factors = rope->kind == ROPE_LONG && max_seq_len <= rope->original_context;

    return has_short_factors ? MIN((int)rope->original_context, shape->context_length)
                             : shape->context_length;
}

/* The layers that predict further tokens, and the keys and values of a layer that borrows them. */
static bool is_left_over_in_layer(const struct model_shape *shape, const char *name)
{
    const char *layers = strstr(name, "layers.");
    char *rest = NULL;
    long index = layers ? strtol(layers + strlen("layers."), &rest, 10) : -1;

    if (index >= shape->n_layers)
        return index < shape->n_layers + shape->n_unused_layers;
    return index >= 0 && shape->layers[index].borrows && fnmatch(".self_attn.[kv]_*", rest, 0) == 0;
}

bool shape_skips(const struct model_shape *shape, const char *name)
{
    for (const char *const *pattern = shape->family->extras; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return is_left_over_in_layer(shape, name);
}
