#include "tests/spec/spec.h"

#include <math.h>
#include <string.h>

#define QWEN3_5 "qwen3_5_text"

/* One layer at one position. */
struct place {
    int layer, position;
    struct memory *memory;
};

static struct memory *memories; /* [layer] */

static int count(const char *key)
{
    if (!setting(key))
        fail("the config has no %s", key);
    return setting(key)->valueint;
}

static int n_layers(void)
{
    return count(family_is("gpt2") ? "n_layer" : "num_hidden_layers");
}

static float epsilon(void)
{
    return (float)number(setting("rms_norm_eps") ?: setting("layer_norm_epsilon"), NAN);
}

static const char *name_in(const struct place *at, const char *part)
{
    return text("%s.%d.%s", family_is("gpt2") ? "h" : "layers", at->layer, part);
}

static struct vector weights_in(const struct place *at, const char *part)
{
    return values_of(tensor(name_in(at, part)));
}

static struct vector norm_by(const char *name, struct vector v)
{
    struct vector weight = copy_of(FOR_TOKEN, values_of(tensor(text("%s.weight", name))));
    struct tensor bias = tensor_or_none(text("%s.bias", name));
    bool stored_less_one = family_is(QWEN3_5);

    for (int i = 0; stored_less_one && i < weight.n; i++)
        weight.x[i] += 1;
    v = norm(v, weight, epsilon(), family_is("gpt2"));
    return bias.x ? add(v, values_of(bias)) : v;
}

static void put(struct vector into, struct vector v)
{
    memcpy(into.x, v.x, (size_t)v.n * sizeof *v.x);
}

static struct vector apply(float (*function)(float), struct vector v)
{
    struct vector out = zeros(v.n);

    for (int i = 0; i < v.n; i++)
        out.x[i] = function(v.x[i]);
    return out;
}

static struct vector times(struct vector a, struct vector b)
{
    struct vector out = zeros(a.n);

    for (int i = 0; i < a.n; i++)
        out.x[i] = a.x[i] * b.x[i];
    return out;
}

static int window_of(int layer)
{
    int window = (int)number(setting("sliding_window"), 0);

    if (family_is("qwen2 qwen3"))
        return number(setting("use_sliding_window"), false) && layer >= count("max_window_layers")
                   ? window
                   : 0;
    return window;
}

/* Norms each of the HEADS where the layer has that norm, and rotates it. */
static void prepare_heads(const struct place *at, struct vector heads, int size, const char *part)
{
    const char *name = name_in(at, part);

    for (int i = 0; i < heads.n / size; i++) {
        struct vector head = slice(heads, i, size);

        if (tensor_or_none(text("%s.weight", name)).x)
            put(head, norm_by(name, head));
        rotate(head, at->position);
    }
}

/* Run WHICH of every N_KINDS runs of SIZE values. */
static struct vector every(struct vector v, int size, int n_kinds, int which)
{
    struct vector out = zeros(v.n / n_kinds);

    for (int i = 0; i < out.n / size; i++)
        put(slice(out, i, size), slice(v, i * n_kinds + which, size));
    return out;
}

static struct vector self_attention(const struct place *at, struct vector in)
{
    int usual_size = in.n / count("num_attention_heads");
    int size = (int)number(setting("head_dim"), usual_size);
    struct attention attention = {size, window_of(at->layer), (float)(1 / sqrt(size))};
    bool gated = family_is(QWEN3_5);
    struct vector projected = linear(name_in(at, "self_attn.q_proj"), in);
    struct vector queries = gated ? every(projected, size, 2, 0) : projected;
    struct vector keys = linear(name_in(at, "self_attn.k_proj"), in);

    prepare_heads(at, queries, size, "self_attn.q_norm");
    prepare_heads(at, keys, size, "self_attn.k_norm");
    remember(at->memory, at->position, keys, linear(name_in(at, "self_attn.v_proj"), in));

    struct vector out = attend(at->memory, at->position, queries, &attention);

    if (gated)
        out = times(out, apply(sigmoid, every(projected, size, 2, 1)));
    return linear(name_in(at, "self_attn.o_proj"), out);
}

static struct vector delta_net(const struct place *at, struct vector in)
{
    int n_keys = count("linear_num_key_heads");
    int n_values = count("linear_num_value_heads");
    int key_size = count("linear_key_head_dim");
    int value_size = count("linear_value_head_dim");
    struct vector channels =
        convolve(at->memory, at->position, linear(name_in(at, "linear_attn.in_proj_qkv"), in),
                 tensor(name_in(at, "linear_attn.conv1d.weight")));
    struct vector out = zeros(n_values * value_size);
    struct vector values = {out.n, channels.x + channels.n - out.n};
    struct vector a = add(linear(name_in(at, "linear_attn.in_proj_a"), in),
                          weights_in(at, "linear_attn.dt_bias"));
    struct vector b = linear(name_in(at, "linear_attn.in_proj_b"), in);

    if (at->position == 0)
        at->memory->state = copy_of(FOR_SEQUENCE, zeros(out.n * key_size));
    for (int head = 0; head < n_values; head++) {
        int key_head = head / (n_values / n_keys);
        float a_log = weights_in(at, "linear_attn.A_log").x[head];
        struct vector o =
            recur(slice(at->memory->state, head, value_size * key_size),
                  slice(channels, key_head, key_size), slice(channels, n_keys + key_head, key_size),
                  slice(values, head, value_size), sigmoid(b.x[head]),
                  spec_exp(-spec_exp(a_log) * softplus(a.x[head])));

        put(slice(out, head, value_size),
            norm(o, weights_in(at, "linear_attn.norm.weight"), epsilon(), false));
    }
    out = times(out, apply(silu, linear(name_in(at, "linear_attn.in_proj_z"), in)));
    return linear(name_in(at, "linear_attn.out_proj"), out);
}

static struct vector mlp(const struct place *at, struct vector in)
{
    struct vector gate = linear(name_in(at, "mlp.gate_proj"), in);
    struct vector up = linear(name_in(at, "mlp.up_proj"), in);

    return linear(name_in(at, "mlp.down_proj"), times(apply(silu, gate), up));
}

static struct vector llama_layer(const struct place *at, struct vector x)
{
    bool recurrent = tensor_or_none(name_in(at, "linear_attn.A_log")).x;
    struct vector in = norm_by(name_in(at, "input_layernorm"), x);

    x = add(recurrent ? delta_net(at, in) : self_attention(at, in), x);
    return add(mlp(at, norm_by(name_in(at, "post_attention_layernorm"), x)), x);
}

static struct vector gpt2_layer(const struct place *at, struct vector x)
{
    int size = x.n / count("n_head");
    double scale = number(setting("scale_attn_weights"), true) ? 1 / sqrt(size) : 1;
    struct vector all = linear(name_in(at, "attn.c_attn"), norm_by(name_in(at, "ln_1"), x));

    if (number(setting("scale_attn_by_inverse_layer_idx"), false))
        scale /= at->layer + 1;
    remember(at->memory, at->position, slice(all, 1, x.n), slice(all, 2, x.n));

    struct attention attention = {.head_size = size, .scale = (float)scale};
    struct vector seen = attend(at->memory, at->position, slice(all, 0, x.n), &attention);

    x = add(linear(name_in(at, "attn.c_proj"), seen), x);

    struct vector wide = linear(name_in(at, "mlp.c_fc"), norm_by(name_in(at, "ln_2"), x));

    return add(linear(name_in(at, "mlp.c_proj"), apply(gelu, wide)), x);
}

void model_start(int n_positions)
{
    if (!family_is("llama mistral qwen2 qwen3 gpt2 " QWEN3_5))
        fail("%s is not one of the families here", setting("model_type")->valuestring);
    memories = allocate(FOR_SEQUENCE, (size_t)n_layers(), sizeof *memories);
    for (int i = 0; i < n_layers(); i++) {
        memories[i].keys = allocate(FOR_SEQUENCE, (size_t)n_positions, sizeof(struct vector));
        memories[i].values = allocate(FOR_SEQUENCE, (size_t)n_positions, sizeof(struct vector));
        memories[i].channels = allocate(FOR_SEQUENCE, (size_t)n_positions, sizeof(struct vector));
    }
}

struct vector model_logits(int token, int position, bool wanted)
{
    bool gpt2 = family_is("gpt2");
    struct tensor table = tensor(gpt2 ? "wte.weight" : "embed_tokens.weight");
    struct tensor head = tensor_or_none("lm_head.weight");
    struct vector x = embedding(table, token);

    if (gpt2)
        x = add(x, embedding(tensor("wpe.weight"), position));
    for (int layer = 0; layer < n_layers(); layer++) {
        struct place at = {layer, position, &memories[layer]};

        x = gpt2 ? gpt2_layer(&at, x) : llama_layer(&at, x);
    }
    if (!wanted)
        return zeros(0);
    return product(head.x ? head : table, norm_by(gpt2 ? "ln_f" : "norm", x));
}
