#include "tests/spec/spec.h"

#include <math.h>
#include <string.h>

static bool is_sliding(int layer)
{
    const cJSON *type = cJSON_GetArrayItem(setting("layer_types"), layer);
    bool switched_on = flag(setting("use_sliding_window"), false);

    if (type)
        return strcmp(type->valuestring, "sliding_attention") == 0;
    if (family_is("qwen2 qwen3"))
        return switched_on && layer >= count("max_window_layers");
    if (family_is("smollm3"))
        return switched_on && !cJSON_GetArrayItem(setting("no_rope_layers"), layer)->valueint;
    if (family_is("gemma2 gemma3_text gpt_oss olmo3"))
        return (layer + 1) %
               (int)number(setting("sliding_window_pattern"), family_is("olmo3") ? 4 : 2);
    return setting("sliding_window");
}

static int head_size(const struct place *at, int width)
{
    int usual = width / count(family_is("gpt2") ? "n_head" : "num_attention_heads");

    if (setting("global_head_dim") && !is_sliding(at->layer))
        return count("global_head_dim");
    return (int)number(setting("head_dim"), usual);
}

static float score_scale(const struct place *at, int size)
{
    double scale = 1 / sqrt(number(setting("query_pre_attn_scalar"), size));

    if (family_is(GEMMA4) || !flag(setting("scale_attn_weights"), true))
        scale = 1;
    if (flag(setting("scale_attn_by_inverse_layer_idx"), false))
        scale /= at->layer + 1;
    return (float)number(setting("attention_multiplier"), scale);
}

/* Queries, keys and values as they leave their products, and the gates if there are any. */
struct heads {
    struct vector q, k, v, gates;
};

static struct heads from_one_product(struct vector all, int n_query_values)
{
    int n = (all.n - n_query_values) / 2;
    struct vector rest = {2 * n, all.x + n_query_values};

    return (struct heads){slice(all, 0, n_query_values), slice(rest, 0, n), slice(rest, 1, n)};
}

static struct heads project_neox(const struct place *at, struct vector in, int size)
{
    struct linear layer = linear_named(name_in(at, "attention.query_key_value"));

    layer.bias = copy_of(FOR_TOKEN, layer.bias);
    for (int head = 0; head < in.n / size; head++)
        for (int d = n_rotating(size); d < size; d++)
            slice(layer.bias, 3 * head + 1, size).x[d] = 0;

    struct vector all = linear_apply(&layer, in, NO_RESIDUAL);

    return (struct heads){every(all, size, 3, 0), every(all, size, 3, 1), every(all, size, 3, 2)};
}

static struct heads project(const struct place *at, struct vector in, int size, bool with_keys)
{
    if (family_is("gpt_neox"))
        return project_neox(at, in, size);
    if (family_is("gpt2 phi3"))
        return from_one_product(
            linear(name_in(at, family_is("gpt2") ? "attn.c_attn" : "self_attn.qkv_proj"), in),
            in.n);

    struct heads heads = {.q = linear(name_in(at, "self_attn.q_proj"), in)};
    bool keys_are_values = flag(setting("attention_k_eq_v"), false) && !is_sliding(at->layer);

    if (family_is(QWEN3_5)) {
        heads.gates = every(heads.q, size, 2, 1);
        heads.q = every(heads.q, size, 2, 0);
    }
    if (with_keys) {
        heads.k = linear(name_in(at, "self_attn.k_proj"), in);
        heads.v =
            linear(name_in(at, keys_are_values ? "self_attn.k_proj" : "self_attn.v_proj"), in);
    }
    return heads;
}

/* The norm, if the layer has it, is as wide as a head or as all of them. */
static void norm_and_rotate(const struct place *at, struct vector v, int size, const char *part)
{
    const char *name = name_in(at, part);
    int width = tensor_or_none(text("%s.weight", name)).n_columns;
    const cJSON *rotates = cJSON_GetArrayItem(setting("no_rope_layers"), at->layer);

    for (int i = 0; width > 0 && i < v.n / width; i++)
        put(slice(v, i, width), norm_by(name, slice(v, i, width)));
    for (int i = 0; !family_is("gpt2") && flag(rotates, true) && i < v.n / size; i++)
        rotate(slice(v, i, size), at->position, is_sliding(at->layer));
}

/* Gemma 4's last layers read the keys and values of the last earlier layer of their kind. */
static int whose_keys(int layer)
{
    int n_own = n_layers() - (int)number(setting("num_kv_shared_layers"), 0);
    int source = layer;

    while (source >= n_own || is_sliding(source) != is_sliding(layer))
        source--;
    return source;
}

struct vector self_attention(const struct place *at, struct vector in)
{
    int source = whose_keys(at->layer);
    int size = head_size(at, in.n);
    struct heads heads = project(at, in, size, source == at->layer);
    struct attention attention = {
        .head_size = size,
        .window = is_sliding(at->layer) ? count("sliding_window") : 0,
        .scale = score_scale(at, size),
        .cap = (float)number(setting("attn_logit_softcapping"), 0),
        .sinks = tensor_or_none(name_in(at, "self_attn.sinks")).x,
    };

    norm_and_rotate(at, heads.q, size, "self_attn.q_norm");
    if (source == at->layer) {
        norm_and_rotate(at, heads.k, size, "self_attn.k_norm");
        for (int i = 0; family_is(GEMMA4) && i < heads.v.n / size; i++)
            put(slice(heads.v, i, size), norm(slice(heads.v, i, size), filled(size, 1), false));
        remember(&at->memories[source], at->position, heads.k, heads.v);
    }

    struct vector queries = scaled(heads.q, query_factor(at->position));
    struct vector out = attend(&at->memories[source], at->position, queries, &attention);

    return heads.gates.x ? times(out, each(sigmoid, heads.gates)) : out;
}

struct vector delta_net(const struct place *at, struct vector in)
{
    struct memory *memory = &at->memories[at->layer];
    int n_keys = count("linear_num_key_heads");
    int n_values = count("linear_num_value_heads");
    int key_size = count("linear_key_head_dim");
    int value_size = count("linear_value_head_dim");
    struct vector channels =
        convolve(memory, at->position, linear(name_in(at, "linear_attn.in_proj_qkv"), in),
                 tensor(name_in(at, "linear_attn.conv1d.weight")));
    struct vector out = zeros(n_values * value_size);
    struct vector values = {out.n, channels.x + channels.n - out.n};
    struct vector a = plus(linear(name_in(at, "linear_attn.in_proj_a"), in),
                           weights_in(at, "linear_attn.dt_bias"));
    struct vector b = linear(name_in(at, "linear_attn.in_proj_b"), in);

    if (at->position == 0)
        memory->state = copy_of(FOR_SEQUENCE, zeros(out.n * key_size));
    for (int head = 0; head < n_values; head++) {
        int key_head = head / (n_values / n_keys);
        float a_log = weights_in(at, "linear_attn.A_log").x[head];
        struct vector o = recur(
            slice(memory->state, head, value_size * key_size), slice(channels, key_head, key_size),
            slice(channels, n_keys + key_head, key_size), slice(values, head, value_size),
            sigmoid(b.x[head]), spec_exp(-spec_exp(a_log) * softplus(a.x[head])));

        put(slice(out, head, value_size),
            norm(o, weights_in(at, "linear_attn.norm.weight"), false));
    }
    return times(out, each(silu, linear(name_in(at, "linear_attn.in_proj_z"), in)));
}
