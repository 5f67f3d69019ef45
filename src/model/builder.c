#include "model/builder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

#define VECTOR_SPREAD 0.25F

/* Vectors are read before the host's memory is checked. Most models have a few million, and the
 * biases of gpt-oss-120b's experts are 40 million. */
enum {
    MAX_VECTOR_VALUES = 48 << 20
};

void builder_name(char out[TENSOR_NAME_SIZE], const struct builder *builder, const char *module,
                  const char *name)
{
    int length = 0;

    if (builder->layer != PLAN_NONE)
        length = snprintf(out, TENSOR_NAME_SIZE, "%s.%d.", builder->shape->family->modules->layers,
                          builder->layer);
    snprintf(out + length, (size_t)(TENSOR_NAME_SIZE - length), "%s%s%s", module ? module : "",
             module && name ? "." : "", name ? name : "");
}

bool builder_has(const struct builder *builder, const char *module, const char *name)
{
    const struct tensor_source *source = builder->source;
    char whole[TENSOR_NAME_SIZE];

    builder_name(whole, builder, module, name);
    return source->has && source->has(source->state, whole);
}

struct matrix_part builder_find(struct builder *builder, const char *module, const char *name,
                                struct tensor_spec spec, int n_out)
{
    const struct tensor_source *source = builder->source;
    struct matrix_part part = {.fd = -1, .n_out = n_out};

    builder_name(spec.name, builder, module, name);
    if (!builder->failed)
        builder_passes(builder, source->find(&part, source->state, &spec, builder->err));
    part.transposed = spec.transposed && part.packing.code == CODE_NONE;
    return part;
}

static struct matrix_part find_vector(struct builder *builder, const char *module, const char *name,
                                      int n, float mean)
{
    struct tensor_spec spec = {.n_dims = 1, .dims = {n}, .mean = mean, .spread = VECTOR_SPREAD};

    return builder_find(builder, module, name, spec, n);
}

int builder_read_vector(struct builder *builder, struct matrix_part *parts, int n_parts, int n_in)
{
    struct matrix matrix = matrix_of(n_in, parts, n_parts);
    size_t count = (size_t)matrix.n_out * (size_t)n_in;

    builder->n_vector_values += count;
    if (!builder->failed && builder->n_vector_values > MAX_VECTOR_VALUES)
        builder_passes(builder,
                       error_set(builder->err, STATUS_DATA,
                                 "the model's norms, biases and convolutions have over %d values",
                                 MAX_VECTOR_VALUES));
    if (builder->failed)
        return PLAN_NONE;

    float *values = xcalloc(count, sizeof *values);

    matrix.dtype = DTYPE_F32;
    builder_passes(builder, matrix_read(values, &matrix, 0, matrix.n_out, builder->err));
    return plan_take_vector(builder->plan, values, (int)count);
}

struct lora builder_lora(struct builder *builder, const char *module, enum lora_kind kind, int n_in,
                         int n_out)
{
    struct adapter *adapter = builder->source->adapter;
    struct lora_spec spec = {.kind = kind, .n_in = n_in, .n_out = n_out};
    struct lora lora = {0};

    builder_name(spec.module, builder, module, NULL);
    if (adapter && !builder->failed)
        builder_passes(builder, adapter_find_lora(&lora, adapter, &spec, builder->err));
    return lora;
}

struct linear builder_linear(struct builder *builder, const char *module, int n_in, int n_out,
                             bool has_bias)
{
    bool in_layer = builder->layer != PLAN_NONE;
    bool transposed = builder->shape->family->transposed && in_layer;
    struct tensor_spec spec = {
        .n_dims = 2,
        .dims = {transposed ? n_in : n_out, transposed ? n_out : n_in},
        .transposed = transposed,
        .spread = 1 / sqrtf((float)n_in),
    };
    struct linear linear = {.n_in = n_in, .has_bias = has_bias};

    linear.weight = builder_find(builder, module, "weight", spec, n_out);
    if (has_bias)
        linear.bias = find_vector(builder, module, "bias", n_out, 0);
    linear.lora = builder_lora(builder, module, in_layer ? LORA_LAYER : LORA_HEAD, n_in, n_out);
    return linear;
}

static struct linear linear_view(struct linear whole, int first, int n_out, int skip)
{
    struct matrix_part *parts[] = {&whole.weight, &whole.bias, &whole.lora.up, &whole.lora.bias,
                                   &whole.lora.magnitude};

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        *parts[i] = matrix_part_view(*parts[i], first, n_out, skip);
    return whole;
}

struct linear linear_slice(struct linear whole, int first, int n_out)
{
    return linear_view(whole, first, n_out, 0);
}

struct linear linear_every_other(struct linear whole, int first)
{
    return linear_view(whole, first, (whole.weight.n_out - first + 1) / 2, 1);
}

int builder_vector(struct builder *builder, const char *module, const char *name, int n, float mean)
{
    struct matrix_part part = find_vector(builder, module, name, n, mean);

    return builder_read_vector(builder, &part, 1, 1);
}

int builder_taps(struct builder *builder, const char *module, int n_channels, int n_taps)
{
    struct tensor_spec spec = {
        .n_dims = 3,
        .dims = {n_channels, 1, n_taps},
        .transposed = true,
        .spread = 1 / sqrtf((float)n_taps),
    };
    struct matrix_part part = builder_find(builder, module, "weight", spec, n_taps);

    return builder_read_vector(builder, &part, 1, n_channels);
}
