#include "model/rope_config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define ORIGINAL_CONTEXT "original_max_position_embeddings"
#define QUERY_GROWTH "llama_4_scaling_beta"
#define MIN_FACTOR 1e-3
#define MAX_FACTOR 1e9

static const char *const kind_names[] = {
    [ROPE_DEFAULT] = "default", [ROPE_LINEAR] = "linear",   [ROPE_LLAMA3] = "llama3",
    [ROPE_YARN] = "yarn",       [ROPE_DYNAMIC] = "dynamic", [ROPE_PROPORTIONAL] = "proportional",
    [ROPE_LONG] = "longrope",
};

/* The last four change nothing for text. */
static const char *const known_keys[] = {
    "rope_type",
    "type",
    "rope_theta",
    "partial_rotary_factor",
    "factor",
    ORIGINAL_CONTEXT,
    "low_freq_factor",
    "high_freq_factor",
    "attention_factor",
    "beta_fast",
    "beta_slow",
    "mscale",
    "mscale_all_dim",
    "truncate",
    "short_factor",
    "long_factor",
    "max_position_embeddings",
    "finetuned",
    "mrope_section",
    "mrope_interleaved",
};

static void check_keys(struct fields *fields, const struct fields *config)
{
    json_for_each (member, fields->object) {
        bool known = json_is_absent(member) ||
                     (json_key_is(member, QUERY_GROWTH) && fields_knows(config, QUERY_GROWTH));

        for (size_t i = 0; i < ARRAY_SIZE(known_keys); i++)
            known |= json_key_is(member, known_keys[i]);
        if (!known)
            fields_refuse(fields, member->key, "this family's RoPE has no such key");
    }
}

static enum rope_kind read_kind(struct fields *fields, const struct family *family)
{
    const char *key = fields_has(fields, "rope_type") ? "rope_type" : "type";
    const char *name = fields_string_or(fields, key, NULL);

    if (!name && fields_has(fields, "factor"))
        fields_fail(fields, "there is a factor but no rope_type; add it");
    if (!name)
        return ROPE_DEFAULT;
    if (family->longrope_only && (strcmp(name, "su") == 0 || strcmp(name, "yarn") == 0))
        return ROPE_LONG;
    for (size_t i = 0; i < ARRAY_SIZE(kind_names); i++)
        if (strcmp(name, kind_names[i]) == 0)
            return (enum rope_kind)i;
    fields_refuse(
        fields, key,
        "the kinds are default, linear, llama3, yarn, dynamic, proportional and longrope");
    return ROPE_DEFAULT;
}

static void read_llama3(struct rope *rope, struct fields *fields)
{
    rope->slow_turns = fields_number(fields, "low_freq_factor", MIN_FACTOR, MAX_FACTOR);
    rope->fast_turns = fields_number(fields, "high_freq_factor", MIN_FACTOR, MAX_FACTOR);
    if (rope->fast_turns < rope->slow_turns)
        fields_fail(fields, "high_freq_factor is below low_freq_factor");
}

static void read_yarn(struct rope *rope, struct fields *fields)
{
    double mscale = fields_number_or(fields, "mscale", 0, 100, 0);
    double mscale_all = fields_number_or(fields, "mscale_all_dim", 0, 100, 0);
    double scale = rope_yarn_scale(rope->factor, 1);

    if (mscale != 0 && mscale_all != 0)
        scale = rope_yarn_scale(rope->factor, mscale) / rope_yarn_scale(rope->factor, mscale_all);
    rope->scale = fields_number_or(fields, "attention_factor", MIN_FACTOR, 100, scale);
    rope->slow_turns = fields_number_or(fields, "beta_slow", MIN_FACTOR, MAX_FACTOR, 1);
    rope->fast_turns = fields_number_or(fields, "beta_fast", MIN_FACTOR, MAX_FACTOR, 32);
    rope->truncate = fields_bool_or(fields, "truncate", true);
}

static void read_factors(float *out, struct fields *fields, const char *key, int n_pairs)
{
    const struct json *list = fields_get(fields, key);
    bool valid = json_is(list, JSON_ARRAY) && list->count == (size_t)n_pairs;

    for (int i = 0; valid && i < n_pairs; i++)
        valid = json_to_float(&out[i], &list->items[i]) && out[i] >= MIN_FACTOR;
    if (!valid)
        fields_fail(fields, "longrope needs %s to list %d positive numbers", key, n_pairs);
}

static void read_longrope(struct rope *rope, struct fields *fields, int context_length)
{
    double factor = fields_number_or(fields, "factor", MIN_FACTOR, MAX_FACTOR,
                                     context_length / rope->original_context);

    read_factors(rope->short_factors, fields, "short_factor", rope->n_rotary / 2);
    read_factors(rope->long_factors, fields, "long_factor", rope->n_rotary / 2);
    rope->scale = fields_number_or(fields, "attention_factor", MIN_FACTOR, 100,
                                   rope_long_scale(factor, rope->original_context));
    rope->is_long = context_length > rope->original_context;
}

static void read_scaling(struct rope *rope, struct fields *fields, int context_length)
{
    if (rope->original_context == 0)
        rope->original_context =
            fields_int_or(fields, ORIGINAL_CONTEXT, 1, SHAPE_MAX_CONTEXT, context_length);
    switch (rope->kind) {
    case ROPE_DEFAULT:
    case ROPE_DYNAMIC:
        return;
    case ROPE_LONG:
        read_longrope(rope, fields, context_length);
        return;
    case ROPE_PROPORTIONAL:
        rope->factor = fields_number_or(fields, "factor", MIN_FACTOR, MAX_FACTOR, 1);
        return;
    default:
        break;
    }
    if (rope->kind == ROPE_YARN && json_is(fields_get(fields, "factor"), JSON_NULL))
        rope->factor = context_length / rope->original_context;
    else
        rope->factor = fields_number(fields, "factor", MIN_FACTOR, MAX_FACTOR);
    if (rope->kind == ROPE_LLAMA3)
        read_llama3(rope, fields);
    if (rope->kind == ROPE_YARN)
        read_yarn(rope, fields);
}

/* Where one RoPE is described: the objects of transformers 4 and of 5, either of which may be
 * NULL, and the config around them. */
struct sources {
    const struct json *scaling, *parameters;
    struct fields *config;
    const char *theta_key; /* in the config */
};

/* KEY in the objects, or else OUTER_KEY in the config. */
static double read_number(const struct sources *from, const char *key, const char *outer_key,
                          double min, double max)
{
    struct fields fields = *from->config;

    fields.options = NULL;
    fields.object = json_is_absent(json_get(from->scaling, key)) ? from->parameters : from->scaling;
    if (!fields_has(&fields, key))
        return fields_number(from->config, outer_key, min, max);

    double number = fields_number(&fields, key, min, max);
    from->config->failed = fields.failed;
    return number;
}

static bool is_given(const struct sources *from, const char *key, const char *outer_key)
{
    return !json_is_absent(json_get(from->scaling, key)) ||
           !json_is_absent(json_get(from->parameters, key)) || fields_has(from->config, outer_key);
}

/* Before transformers 4.33 the base was fixed at 10,000, as for Llama 1 and 2. */
static bool written_before_theta(const struct json *config)
{
    const char *version = json_c_string(json_get(config, "transformers_version"));

    return version && strncmp(version, "4.", 2) == 0 && strtol(version + 2, NULL, 10) < 33;
}

static double read_theta(const struct sources *from, const struct family *family)
{
    if (family->predates_theta && !is_given(from, "rope_theta", from->theta_key) &&
        written_before_theta(from->config->object))
        return 10000;
    return read_number(from, "rope_theta", from->theta_key, 2, 1e30);
}

static void read_share(struct rope *rope, const struct sources *from, const struct family *family,
                       int head_dim)
{
    const char *key = "partial_rotary_factor";
    const char *outer_key = family->keys->rotary_share;

    rope->share = is_given(from, key, outer_key) ? read_number(from, key, outer_key, 0, 1) : 1;
    rope->n_rotary = rope->kind == ROPE_PROPORTIONAL ? head_dim : (int)(head_dim * rope->share);
    if (rope->n_rotary != head_dim && !fields_knows(from->config, outer_key))
        fields_fail(from->config, "%s %g is not supported; this family rotates the whole head", key,
                    rope->share);
    if (rope->n_rotary == 0 || rope->n_rotary % 2 != 0)
        fields_fail(from->config,
                    "with %s %g, RoPE would rotate %d of a head_dim of %d; it needs pairs",
                    outer_key, rope->share, rope->n_rotary, head_dim);
}

/* Where transformers reads it beside the RoPE's object, it wins over the one inside. 0 for none. */
static int read_outer_context(struct fields *config, const struct family *family,
                              enum rope_kind kind)
{
    bool is_read = kind == ROPE_LLAMA3 || kind == ROPE_YARN || kind == ROPE_LONG;

    return is_read && !family->rope_by_kind
               ? fields_int_or(config, ORIGINAL_CONTEXT, 1, SHAPE_MAX_CONTEXT, 0)
               : 0;
}

/* rope_scaling wins, as in transformers: beside rope_parameters, someone has added it by hand. */
static int read_rope(struct rope *rope, struct model_shape *shape, const struct sources *from,
                     int head_dim)
{
    struct fields *config = from->config;
    bool scaled = json_count(from->scaling) > 0;
    struct fields object = {.object = scaled ? from->scaling : from->parameters,
                            .err = config->err};

    *rope = (struct rope){.kind = read_kind(&object, shape->family), .factor = 1, .scale = 1};
    check_keys(&object, config);
    if (!object.failed) {
        rope->original_context = read_outer_context(config, shape->family, rope->kind);
        rope->theta = read_theta(from, shape->family);
        read_share(rope, from, shape->family, head_dim);
        if (config->failed)
            return -1;
        read_scaling(rope, &object, shape->context_length);
    }
    if (rope->kind == ROPE_LONG && shape->family->rope_by_kind)
        fields_fail(&object, "longrope is not supported for this family");
    if (fields_knows(config, QUERY_GROWTH)) {
        shape->query_growth = (float)fields_number(&object, QUERY_GROWTH, 0, 100);
        shape->query_period = (int)rope->original_context;
    }
    return object.failed ? error_prefix(config->err, scaled ? "rope_scaling" : "rope_parameters")
                         : 0;
}

static const struct json *read_object(struct fields *fields, const char *key)
{
    const struct json *object = fields_get(fields, key);

    if (!json_is_absent(object) && object->type != JSON_OBJECT)
        fields_fail(fields, "%s must be an object or null", key);
    return object;
}

/* rope_parameters has an object for each kind of layer, and rope_scaling is for full attention. */
static int read_by_kind(struct model_shape *shape, const struct sources *whole)
{
    const struct layer *full = shape_find_layer(shape, LAYER_FULL);
    const struct layer *windowed = shape_find_layer(shape, LAYER_WINDOWED);
    struct fields kinds = {.object = whole->parameters, .err = whole->config->err};
    struct sources of_full = {whole->scaling, read_object(&kinds, "full_attention"), whole->config,
                              whole->theta_key};
    struct sources of_windowed = {NULL, read_object(&kinds, "sliding_attention"), whole->config,
                                  "rope_local_base_freq"};

    if (json_count(kinds.object) > 0 && !of_full.parameters && !of_windowed.parameters)
        fields_fail(&kinds, "this family needs objects for full_attention and sliding_attention");
    if (kinds.failed)
        return error_prefix(kinds.err, "rope_parameters");
    if (full && read_rope(&shape->rope, shape, &of_full, shape_head_dim(shape, full)) < 0)
        return -1;
    return windowed ? read_rope(&shape->window_rope, shape, &of_windowed,
                                shape_head_dim(shape, windowed))
                    : 0;
}

int rope_config_read(struct model_shape *shape, struct fields *config)
{
    const struct rope *rope = &shape->rope;
    struct sources from = {read_object(config, "rope_scaling"),
                           read_object(config, "rope_parameters"), config,
                           shape->family->keys->theta};

    if (config->failed ||
        (shape->family->rope_by_kind ? read_by_kind(shape, &from)
                                     : read_rope(&shape->rope, shape, &from, shape->head_dim)) < 0)
        return -1;

    /* Qwen's model cards switch yarn on and leave max_position_embeddings as it was. */
    double stretched = fmin(rope->original_context * rope->factor, SHAPE_MAX_CONTEXT);
    if (rope->kind == ROPE_YARN && stretched > shape->context_length)
        shape->context_length = (int)stretched;
    return 0;
}
