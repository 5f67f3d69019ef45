#include "tests/spec/spec.h"

#include <math.h>

static struct vector gated(struct vector gate, struct vector up)
{
    float limit = (float)number(setting("swiglu_limit"), 7);
    float alpha = (float)number(setting("swiglu_alpha"), 1.702);
    struct vector out = zeros(gate.n);

    if (!family_is("gpt_oss"))
        return times(each(family_is(GEMMA) ? gelu : silu, gate), up);
    for (int i = 0; i < out.n; i++) {
        float g = fminf(gate.x[i], limit);

        out.x[i] = g / (1 + spec_exp(-(g * alpha))) * (fminf(fmaxf(up.x[i], -limit), limit) + 1);
    }
    return out;
}

/* Gate and up from one product: one after the other, or in gpt-oss in turns. */
static struct vector gated_halves(struct vector both)
{
    int size = family_is("gpt_oss") ? 1 : both.n / 2;

    return gated(every(both, size, 2, 0), every(both, size, 2, 1));
}

struct vector mlp_hidden(const char *name, struct vector in)
{
    if (family_is("gpt2"))
        return each(gelu, linear(text("%s.c_fc", name), in));
    if (family_is("gpt_neox"))
        return each(gelu_erf, linear(text("%s.dense_h_to_4h", name), in));
    if (family_is("phi3"))
        return gated_halves(linear(text("%s.gate_up_proj", name), in));
    return gated(linear(text("%s.gate_proj", name), in), linear(text("%s.up_proj", name), in));
}

/* One expert of a tensor that holds all. UPDATE is the name that peft gives its adapter. */
static struct vector stacked_product(const char *name, const char *update, int expert,
                                     int n_experts, struct vector in)
{
    struct linear layer = {
        .weights = stored_expert(name, expert, n_experts, in.n),
        .bias = share_of(text("%s_bias", name), expert, n_experts),
        .update = update_of_expert(update, expert, n_experts),
    };

    return linear_apply(&layer, in, NO_RESIDUAL);
}

static struct vector run_expert(const struct place *at, int expert, int n_experts, struct vector in)
{
    bool granite = family_is("granitemoe");
    const char *all = name_in(at, granite                ? "block_sparse_moe"
                                  : family_is("mixtral") ? "block_sparse_moe.experts"
                                  : family_is(GEMMA4)    ? "experts"
                                                         : "mlp.experts");
    const char *own = text("%s.%d", all, expert);

    if (family_is("mixtral"))
        return linear(text("%s.w2", own),
                      gated(linear(text("%s.w1", own), in), linear(text("%s.w3", own), in)));
    if (family_is("glm4_moe olmoe qwen3_moe"))
        return linear(text("%s.down_proj", own), mlp_hidden(own, in));

    const char *first = text("%s.%s", all, granite ? "input_linear.weight" : "gate_up_proj");
    const char *last = text("%s.%s", all, granite ? "output_linear.weight" : "down_proj");
    struct vector both = stacked_product(first, text("%s.base_layer", all), expert, n_experts, in);

    return stacked_product(last, all, expert, n_experts, gated_halves(both));
}

/* 1 for the N greatest of KEYS, else 0. */
static struct vector winners_of(struct vector keys, int n)
{
    struct vector won = zeros(keys.n);

    for (int i = 0, winner = -1; i < n; i++) {
        winner = next_greatest(keys, winner);
        won.x[winner] = 1;
    }
    return won;
}

static struct vector in_the_best_groups(struct vector keys)
{
    struct vector sums = zeros(count("n_group"));
    int size = keys.n / sums.n;

    for (int i = 0; i < sums.n; i++) {
        struct vector group = slice(keys, i, size);
        int best = next_greatest(group, -1);

        sums.x[i] = group.x[best] + group.x[next_greatest(group, best)];
    }

    struct vector won = winners_of(sums, count("topk_group"));
    struct vector left = zeros(keys.n);

    for (int i = 0; i < keys.n; i++)
        left.x[i] = won.x[i / size] ? keys.x[i] : -INFINITY;
    return left;
}

static struct vector weights_of(const struct place *at, struct vector logits, struct vector won)
{
    bool glm = family_is("glm4_moe");
    struct vector scores = glm ? each(sigmoid, logits)
                               : each(spec_exp, plus(logits, filled(logits.n, -maximum(logits))));
    struct tensor per_expert = tensor_or_none(name_in(at, "router.per_expert_scale"));
    float total = 0;

    for (int i = 0; i < won.n; i++)
        total += won.x[i] ? scores.x[i] : 0;
    total += 1e-20F;
    if (!flag(setting("norm_topk_prob"), !family_is("olmoe qwen3_moe")))
        total = glm ? 1 : lane_sum(scores);
    for (int i = 0; i < scores.n; i++)
        scores.x[i] /= total;
    return per_expert.x ? times(scores, values_of(per_expert))
                        : scaled(scores, (float)number(setting("routed_scaling_factor"), 1));
}

const char *router_of(const struct place *at)
{
    static const char *const parts[] = {"mlp.gate", "mlp.router", "block_sparse_moe.gate",
                                        "block_sparse_moe.router.layer", "router.proj"};

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (tensor_or_none(text("%s.weight", name_in(at, parts[i]))).x)
            return name_in(at, parts[i]);
    return NULL;
}

struct vector experts(const struct place *at, struct vector to_route, struct vector in)
{
    struct vector logits = precise_linear(router_of(at), to_route);
    struct vector keys = logits;

    if (family_is("glm4_moe"))
        keys = in_the_best_groups(
            plus(each(sigmoid, logits), weights_in(at, "mlp.gate.e_score_correction_bias")));

    int n_chosen = count(family_is(GEMMA4) ? "top_k_experts" : "num_experts_per_tok");
    struct vector won = winners_of(keys, n_chosen);
    struct vector weights = weights_of(at, logits, won);
    struct vector out = zeros(in.n);

    for (int expert = 0; expert < won.n; expert++) {
        struct vector y = won.x[expert] ? run_expert(at, expert, won.n, in) : zeros(0);

        for (int i = 0; i < y.n; i++)
            out.x[i] = fmaf(weights.x[expert], y.x[i], out.x[i]);
    }
    return out;
}
