#include "model/synthetic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A tensor draws its values from a palette, which is many times faster than making each anew. */
enum {
    PALETTE_BITS = 12,
    PALETTE_SIZE = 1 << PALETTE_BITS,
    DRAWS_PER_WORD = 4
};

enum {
    MINIATURE_WINDOW = 24,
    MINIATURE_EXPERTS = 8
};

/* SplitMix64. */
static uint64_t next_word(uint64_t *state)
{
    uint64_t word = *state += 0x9e3779b97f4a7c15U;

    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
    word = (word ^ word >> 27) * 0x94d049bb133111ebU;
    return word ^ word >> 31;
}

/* The sum of four uniform numbers, with mean 0 and variance 1. */
static float next_bell(uint64_t *state)
{
    uint64_t word = next_word(state);
    int sum = 0;

    for (int i = 0; i < 4; i++, word >>= 16)
        sum += (int)(word & 0xffff);
    return (float)(sum - 2 * 0xffff) / 37837;
}

/* Rounds toward zero, which does for random values. VALUE is far inside the range of f16. */
static uint32_t encode(float value, enum dtype dtype)
{
    uint32_t bits = 0;

    memcpy(&bits, &value, sizeof bits);
    if (dtype != DTYPE_F16)
        return dtype == DTYPE_F32 ? bits : bits >> 16;

    uint32_t sign = bits >> 16 & 0x8000;
    if (fabsf(value) < 0x1p-14F)
        return sign | (uint32_t)(fabsf(value) * 0x1p24F);
    return sign | ((bits & 0x7fffffff) - 0x38000000) >> 13;
}

void synthetic_fill(void *out, const struct tensor_spec *spec, enum dtype dtype, uint64_t seed)
{
    size_t count = tensor_spec_count(spec);
    uint32_t palette[PALETTE_SIZE];
    uint64_t state = seed;
    uint64_t word = 0;

    for (const char *name = spec->name; *name; name++)
        state = next_word(&state) + (unsigned char)*name;

    /* In opposite pairs, or the palette's small mean would add up along a wide row. */
    for (int i = 0; i < PALETTE_SIZE; i += 2) {
        float deviation = next_bell(&state) * spec->spread;

        palette[i] = encode(spec->mean + deviation, dtype);
        palette[i + 1] = encode(spec->mean - deviation, dtype);
    }
    for (size_t i = 0; i < count; i++, word >>= PALETTE_BITS) {
        if (i % DRAWS_PER_WORD == 0)
            word = next_word(&state);
        if (dtype == DTYPE_F32)
            memcpy((float *)out + i, &palette[word % PALETTE_SIZE], sizeof(float));
        else
            ((uint16_t *)out)[i] = (uint16_t)palette[word % PALETTE_SIZE];
    }
}

struct maker {
    struct arena *weights;
    enum dtype dtype;
    uint64_t seed;
};

static int make_tensor(struct matrix_part *out, void *source, const struct tensor_spec *spec,
                       struct error *err)
{
    const struct maker *maker = source;
    void *data = arena_array(maker->weights, tensor_spec_count(spec), dtype_bytes(maker->dtype));

    (void)err;
    synthetic_fill(data, spec, maker->dtype, maker->seed);
    out->data = data;
    out->path = "a synthetic model";
    out->dtype = maker->dtype;
    return 0;
}

struct synthetic *synthetic_new(const struct model_shape *shape, enum dtype dtype, uint64_t seed)
{
    struct synthetic *model = xcalloc(1, sizeof *model);
    struct maker maker = {&model->weights, dtype, seed};

    /* Nothing is missing and no file is read, so this cannot fail for a real model's shape. */
    (void)forward_build(&model->plan, shape, &(struct tensor_source){make_tensor, &maker}, NULL);
    return model;
}

void synthetic_free(struct synthetic *model)
{
    if (!model)
        return;
    plan_release(&model->plan);
    arena_free(&model->weights);
    free(model);
}

static int common_divisor(int a, int b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

/* COUNT is made of N_GROUPS equal groups. Returns that of two of them at most. */
static int two_groups(int count, int n_groups)
{
    return n_groups > 2 ? count / n_groups * 2 : count;
}

static void keep_few_heads(struct model_shape *shape)
{
    struct plan_recurrence *recurrence = &shape->recurrence;
    int n_groups = shape->n_kv_heads;

    for (int i = 0; i < shape->n_layers; i++)
        n_groups = common_divisor(n_groups, shape->layers[i].n_kv_heads);
    for (int i = 0; i < shape->n_layers; i++)
        shape->layers[i].n_kv_heads = two_groups(shape->layers[i].n_kv_heads, n_groups);
    shape->n_heads = two_groups(shape->n_heads, n_groups);
    shape->n_kv_heads = two_groups(shape->n_kv_heads, n_groups);
    recurrence->n_value_heads = two_groups(recurrence->n_value_heads, recurrence->n_key_heads);
    recurrence->n_key_heads = MIN(recurrence->n_key_heads, 2);
}

static bool has_layer_like(const struct model_shape *shape, const struct layer *other)
{
    for (const struct layer *layer = shape->layers; layer < shape->layers + shape->n_layers;
         layer++)
        if (layer->kind == other->kind && layer->unrotated == other->unrotated &&
            layer->borrows == other->borrows && layer->has_experts == other->has_experts)
            return true;
    return false;
}

static void keep_few_layers(struct model_shape *shape)
{
    int n_layers = shape->n_layers;

    shape->n_layers = 0;
    for (int i = 0; i < n_layers; i++)
        if (!has_layer_like(shape, &shape->layers[i]))
            shape->layers[shape->n_layers++] = shape->layers[i];
    if (shape->n_layers == 1)
        shape->layers[shape->n_layers++] = shape->layers[0];
}

/* At most LIMIT and a little, with the same remainder over every tile size up to 64. */
static int shrink(int size, int limit)
{
    return size <= limit ? size : limit + size % 64;
}

static void keep_few_experts(struct model_experts *experts)
{
    experts->n = MIN(experts->n, MINIATURE_EXPERTS);
    experts->n_chosen = MIN(experts->n_chosen, MINIATURE_EXPERTS / 2 - 1);
    experts->width = shrink(experts->width, 64);
    experts->shared_width = shrink(experts->shared_width, 64);
    if (experts->n_groups > 1) {
        experts->n = MINIATURE_EXPERTS;
        experts->n_groups = 4;
        experts->n_open_groups = 2;
    }
}

/* Scalars that suit trained weights would drown random ones, or make attention chaotic. */
static void soften_scalars(struct model_shape *shape)
{
    shape->embedding_scale = fminf(shape->embedding_scale, 2);
    shape->update_scale = fmaxf(shape->update_scale, 0.75F);
    shape->logit_scale = fmaxf(shape->logit_scale, 0.75F);
    shape->score_scale = 0;
    shape->query_period = MIN(shape->query_period, MINIATURE_WINDOW);
}

void synthetic_miniature(struct model_shape *out, const struct model_shape *shape)
{
    *out = *shape;
    out->n_vocab = shrink(out->n_vocab, 1152);
    out->width = shrink(out->width, 128);
    out->mlp_width = shrink(out->mlp_width, 192);
    out->layer_input_width = shrink(out->layer_input_width, 64);
    out->layer_input_vocab = out->n_vocab;
    out->context_length = 1024;
    out->window = out->window > 0 ? MINIATURE_WINDOW : 0;
    keep_few_heads(out);
    keep_few_layers(out);
    keep_few_experts(&out->experts);
    soften_scalars(out);
}
