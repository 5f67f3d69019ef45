#include "tests/spec/spec.h"

#include <math.h>

enum {
    GROUP = 32
};

bool use_int8;

struct group {
    float scale;
    int integers[GROUP];
};

/* The group of V that starts at FIRST. */
static struct group quantize(struct vector v, int first)
{
    struct group group = {0};
    float m = 0;

    for (int i = first; i < first + GROUP && i < v.n; i++) {
        if (!isfinite(v.x[i]))
            return (struct group){.scale = NAN};
        m = fmaxf(m, fabsf(v.x[i]));
    }
    if (m < 0x1p-100F)
        return group;
    group.scale = round_up_to_bf16(m / 127);
    for (int i = first; i < first + GROUP && i < v.n; i++)
        group.integers[i - first] = (int)(fmaf(v.x[i], 1 / group.scale, 0x1.8p23F) - 0x1.8p23F);
    return group;
}

static struct vector int8_product(struct tensor matrix, struct vector in)
{
    struct vector out = zeros(matrix.n_rows);

    for (int first = 0; first < in.n; first += GROUP) {
        struct group x = quantize(in, first);

        for (int row = 0; row < out.n; row++) {
            struct group w = quantize(row_of(matrix, row), first);
            int dot = 0;

            for (int i = 0; i < GROUP; i++)
                dot += w.integers[i] * x.integers[i];
            out.x[row] = fmaf((float)dot, w.scale * x.scale, out.x[row]);
        }
    }
    return out;
}

static struct vector float_product(struct tensor matrix, struct vector in)
{
    struct vector out = zeros(matrix.n_rows);

    for (int row = 0; row < out.n; row++)
        out.x[row] = chain(in, row_of(matrix, row));
    return out;
}

static bool is_in_blocks(struct tensor matrix, bool is_head)
{
    return use_block && !use_int8 && (matrix.is_bf16 || !is_head);
}

static struct vector base_product(const struct linear *layer, struct vector in)
{
    if (!layer->precise && use_int8)
        return int8_product(layer->weights, in);
    if (!layer->precise && is_in_blocks(layer->weights, layer->is_head))
        return block_product(layer->weights, in);
    return float_product(layer->weights, in);
}

struct linear linear_named(const char *name)
{
    struct tensor weights = stored_matrix(name);

    return (struct linear){
        .weights = family_is("gpt2") ? transposed(weights) : weights,
        .bias = values_of(tensor_or_none(text("%s.bias", name))),
        .update = update_of_layer(name),
    };
}

struct vector linear_apply(const struct linear *layer, struct vector in, struct vector residual)
{
    const struct update *update = &layer->update;
    struct vector y = base_product(layer, in);

    if (!update->a.x)
        return plus(plus(y, layer->bias), residual);

    struct vector u = plus(float_product(update->b, float_product(update->a, in)), update->bias);

    if (!update->magnitude.x)
        return plus(plus(plus(y, layer->bias), residual), u);
    return plus(plus(times(plus(y, u), dora_gains(update, layer->weights)), layer->bias), residual);
}

struct vector linear(const char *name, struct vector in)
{
    struct linear layer = linear_named(name);

    return linear_apply(&layer, in, NO_RESIDUAL);
}

struct vector precise_linear(const char *name, struct vector in)
{
    struct linear layer = linear_named(name);

    layer.precise = true;
    return linear_apply(&layer, in, NO_RESIDUAL);
}

struct vector embedding(const char *name, int id)
{
    struct vector stored = row_of(stored_matrix(name), id);
    struct vector row = is_in_blocks(stored_matrix(name), is_also_head(name))
                            ? block_embedding(stored)
                            : copy_of(FOR_TOKEN, stored);
    struct tensor a = tensor_or_none(text("%s.lora_embedding_A", name));

    for (int i = 0; use_int8 && i < row.n; i++) {
        struct group group = quantize(stored, i - i % GROUP);

        row.x[i] = (float)group.integers[i % GROUP] * group.scale;
    }
    if (!a.x)
        return row;

    struct update update =
        update_of(name, a, tensor(text("%s.lora_embedding_B", name)), (struct vector){0});

    return plus(row, float_product(update.b, every(values_of(update.a), 1, a.n_columns, id)));
}
