#include "tests/spec/spec.h"

#include <math.h>
#include <string.h>

static struct memory *memories; /* [layer] */

int n_layers(void)
{
    return count(family_is("gpt2") ? "n_layer" : "num_hidden_layers");
}

const char *name_in(const struct place *at, const char *part)
{
    return text("%s.%d.%s", family_is("gpt2") ? "h" : "layers", at->layer, part);
}

struct vector weights_in(const struct place *at, const char *part)
{
    return values_of(tensor(name_in(at, part)));
}

struct vector norm_by(const char *name, struct vector v)
{
    struct vector weight = values_of(tensor(text("%s.weight", name)));
    bool stored_less_one = family_is(QWEN3_5 " gemma2 gemma3_text");

    if (stored_less_one)
        weight = plus(weight, filled(v.n, 1));
    return plus(norm(v, weight, family_is("gpt2 gpt_neox")),
                values_of(tensor_or_none(text("%s.bias", name))));
}

static struct vector normed(const struct place *at, const char *part, struct vector v)
{
    return part ? norm_by(name_in(at, part), v) : v;
}

/* The names of a layer's norms, NULL where it has none, and of its sublayers' last products. */
struct layout {
    const char *before_attention, *after_attention, *before_mlp, *after_mlp;
    const char *attention_out, *mlp_out;
};

static struct layout layout(void)
{
    const char *first = "input_layernorm";
    const char *second = "post_attention_layernorm";
    const char *last = "post_feedforward_layernorm";
    const char *o = "self_attn.o_proj";
    const char *down = "mlp.down_proj";

    if (family_is("gpt2"))
        return (struct layout){"ln_1", NULL, "ln_2", NULL, "attn.c_proj", "mlp.c_proj"};
    if (family_is("gpt_neox"))
        return (struct layout){first, NULL, second, NULL, "attention.dense", "mlp.dense_4h_to_h"};
    if (family_is("olmo2 olmo3"))
        return (struct layout){NULL, second, NULL, last, o, down};
    if (family_is(GEMMA))
        return (struct layout){first, second, "pre_feedforward_layernorm", last, o, down};
    return (struct layout){first, NULL, second, NULL, o, down};
}

static struct vector join(const struct place *at, struct vector x, const char *norm_part,
                          struct vector y)
{
    float r = (float)number(setting("residual_multiplier"), 1);

    return plus(x, scaled(normed(at, norm_part, y), r));
}

static struct vector join_product(const struct place *at, struct vector x, const char *norm_part,
                                  const char *part, struct vector in)
{
    struct linear layer = linear_named(name_in(at, part));

    if (norm_part || setting("residual_multiplier"))
        return join(at, x, norm_part, linear_apply(&layer, in, NO_RESIDUAL));
    return linear_apply(&layer, in, x);
}

static struct vector whole_mlp(const char *name, struct vector in)
{
    return linear(text("%s.down_proj", name), mlp_hidden(name, in));
}

static struct vector mlp_beside_experts(const struct place *at, struct vector x, struct vector in)
{
    struct vector weights = copy_of(FOR_TOKEN, weights_in(at, "router.scale"));

    for (int i = 0; i < x.n; i++)
        weights.x[i] /= sqrtf((float)x.n);

    struct vector routed =
        experts(at, norm(x, weights, false), normed(at, "pre_feedforward_layernorm_2", x));

    return plus(normed(at, "post_feedforward_layernorm_1", whole_mlp(name_in(at, "mlp"), in)),
                normed(at, "post_feedforward_layernorm_2", routed));
}

static struct vector feed_forward(const struct place *at, struct vector x, struct vector in)
{
    if (!router_of(at))
        return join_product(at, x, layout().after_mlp, layout().mlp_out,
                            mlp_hidden(name_in(at, "mlp"), in));
    if (family_is(GEMMA4))
        return join(at, x, layout().after_mlp, mlp_beside_experts(at, x, in));
    x = join(at, x, NULL, experts(at, in, in));
    if (family_is("glm4_moe"))
        return join_product(at, x, NULL, "mlp.shared_experts.down_proj",
                            mlp_hidden(name_in(at, "mlp.shared_experts"), in));
    if (family_is(QWEN3_5))
        return plus(x,
                    scaled(whole_mlp(name_in(at, "mlp.shared_expert"), in),
                           sigmoid(*precise_linear(name_in(at, "mlp.shared_expert_gate"), in).x)));
    return x;
}

static struct vector run_layer(const struct place *at, struct vector before)
{
    struct layout names = layout();
    struct vector in = normed(at, names.before_attention, before);
    struct vector x =
        tensor_or_none(name_in(at, "linear_attn.A_log")).x
            ? join_product(at, before, NULL, "linear_attn.out_proj", delta_net(at, in))
            : join_product(at, before, names.after_attention, names.attention_out,
                           self_attention(at, in));
    bool parallel = flag(setting("use_parallel_residual"), family_is("gpt_neox"));

    return feed_forward(at, x, normed(at, names.before_mlp, parallel ? before : x));
}

/* What Gemma 4 does after a layer's MLP. EMBEDDED is the first layer's input. */
static struct vector end_gemma4_layer(const struct place *at, struct vector x, int token,
                                      struct vector embedded)
{
    int n = count("hidden_size_per_layer_input");

    if (n > 0) {
        struct vector all = linear("per_layer_model_projection", embedded);
        struct vector p = norm_by("per_layer_projection_norm",
                                  scaled(slice(all, at->layer, n), 1 / sqrtf((float)x.n)));
        struct vector e = slice(embedding("embed_tokens_per_layer", token), at->layer, n);
        struct vector input = scaled(plus(p, scaled(e, sqrtf((float)n))), sqrtf(0.5F));
        struct vector gate = each(gelu, linear(name_in(at, "per_layer_input_gate"), x));

        x = join_product(at, x, "post_per_layer_input_norm", "per_layer_projection",
                         times(gate, input));
    }
    return scaled(x, *weights_in(at, "layer_scalar").x);
}

static const char *table_name(void)
{
    return family_is("gpt2") ? "wte" : family_is("gpt_neox") ? "embed_in" : "embed_tokens";
}

void model_start(int n_positions)
{
    memories = allocate(FOR_SEQUENCE, (size_t)n_layers(), sizeof *memories);
    for (int i = 0; i < n_layers(); i++) {
        memories[i].keys = allocate(FOR_SEQUENCE, (size_t)n_positions, sizeof(struct vector));
        memories[i].values = allocate(FOR_SEQUENCE, (size_t)n_positions, sizeof(struct vector));
        memories[i].channels = allocate(FOR_SEQUENCE, (size_t)n_positions, sizeof(struct vector));
    }
}

struct vector model_run(int token, int position)
{
    struct vector embedded = embedding(table_name(), token);

    if (family_is("gpt2"))
        embedded = plus(embedded, embedding("wpe", position));
    embedded =
        scaled(embedded, family_is(GEMMA) ? sqrtf((float)embedded.n)
                                          : (float)number(setting("embedding_multiplier"), 1));

    struct vector x = embedded;

    for (int layer = 0; layer < n_layers(); layer++) {
        struct place at = {layer, position, memories};

        x = run_layer(&at, x);
        if (family_is(GEMMA4))
            x = end_gemma4_layer(&at, x, token, embedded);
    }
    return norm_by(family_is("gpt2")       ? "ln_f"
                   : family_is("gpt_neox") ? "final_layer_norm"
                                           : "norm",
                   x);
}

static const char *head_name(void)
{
    return family_is("gpt_neox") ? "embed_out" : "lm_head";
}

static const char *stored_head_name(void)
{
    return tensor_or_none(text("%s.weight", head_name())).x ? head_name() : table_name();
}

bool is_also_head(const char *table)
{
    bool tied =
        strcmp(stored_head_name(), table) == 0 || flag(setting("tie_word_embeddings"), false);

    return tied && strcmp(table, table_name()) == 0 && !tensor_or_none("score.weight").x;
}

struct vector model_logits(struct vector hidden)
{
    struct linear head = {stored_matrix(stored_head_name()), .update = update_of_layer(head_name()),
                          .is_head = true};
    struct vector logits = scaled(linear_apply(&head, hidden, NO_RESIDUAL),
                                  1 / (float)number(setting("logits_scaling"), 1));
    float c = (float)number(setting("final_logit_softcapping"), 0);

    for (int i = 0; c > 0 && i < logits.n; i++)
        logits.x[i] = cap(logits.x[i], c);
    return logits;
}
