/* Chooses a token's experts. One warp does it, and all its lanes call each function. */
#include "kernels/cuda/expert_args.h"
#include "kernels/cuda/rows.h"
#include "kernels/route.h"

/* No key is NaN, which so marks those that are out of the running. */
#define ROUTE_OUT NAN

/* The best of N KEYS that are in the running, but for number SKIPPED. */
DEVICE_FN struct candidate route_best(const float *keys, int n, int skipped)
{
    uint64_t best = 0;

    for (int i = own_lane(); i < n; i += WARP)
        if (keys[i] == keys[i] && i != skipped)
            best = max(best, candidate_rank({keys[i], i}));
    return candidate_of(warp_largest(best));
}

/* Takes the N_WINNERS best out of the running, and lists them in ascending order. */
DEVICE_FN void route_select(int32_t *winners, int n_winners, float *keys, int n)
{
    for (int n_listed = 0; n_listed < n_winners; n_listed++) {
        int32_t winner = route_best(keys, n, -1).id;
        int at = n_listed;

        __syncwarp();
        if (own_lane() == 0) {
            keys[winner] = ROUTE_OUT;
            for (; at > 0 && winners[at - 1] > winner; at--)
                winners[at] = winners[at - 1];
            winners[at] = winner;
        }
        __syncwarp();
    }
}

/* Leaves only the experts of the best groups in the running. SCRATCH has two words a group. */
DEVICE_FN void route_close_groups(float *keys, float *scratch, const struct route_args &a)
{
    int size = a.in.width / a.n_groups;

    for (int group = 0; group < a.n_groups; group++) {
        struct candidate first = route_best(keys + group * size, size, -1);
        struct candidate second = route_best(keys + group * size, size, first.id);

        if (own_lane() == 0)
            scratch[group] = route_rank(first.value + second.value);
    }
    __syncwarp();
    route_select((int32_t *)(scratch + a.n_groups), a.n_open_groups, scratch, a.n_groups);
    for (int e = own_lane(); e < a.in.width; e += WARP)
        if (scratch[e / size] == scratch[e / size])
            keys[e] = ROUTE_OUT;
    __syncwarp();
}

DEVICE_FN float route_total(const struct route_args &a, const float *scores, const int32_t *winners)
{
    float total = 0.0F;

    if (!a.normalized)
        return a.sigmoid ? 1.0F : lane_sum(scores, a.in.width);
    for (int slot = 0; slot < a.out.width / 2; slot++)
        total += scores[winners[slot]];
    return total + ROUTE_TINY;
}

KERNEL(WARP, 1) route(const struct route_args a)
{
    kernel_begin();
    if ((int)blockIdx.x >= *a.n_rows)
        return;

    int n_experts = a.in.width, n_slots = a.out.width / 2;
    const float *logits = matrix_row(a.in, (int)blockIdx.x);
    float *out = matrix_row(a.out, (int)blockIdx.x);
    float *keys = (float *)dynamic_shared();
    float *scores = keys + n_experts;
    int32_t *winners = (int32_t *)(scores + n_experts);

    for (int e = own_lane(); e < n_experts; e += WARP)
        keys[e] = route_key(logits[e], a.sigmoid, a.sigmoid ? a.bias[e] : 0.0F);
    __syncwarp();

    float greatest = route_best(keys, n_experts, -1).value;

    for (int e = own_lane(); e < n_experts; e += WARP)
        scores[e] = route_score(logits[e], a.sigmoid, greatest);
    if (a.n_groups > 1)
        route_close_groups(keys, (float *)(winners + n_slots), a);
    route_select(winners, n_slots, keys, n_experts);

    float total = route_total(a, scores, winners);

    for (int slot = own_lane(); slot < n_slots; slot += WARP) {
        int expert = winners[slot];
        float weight = scores[expert] / total;

        out[slot] = (float)expert;
        out[n_slots + slot] = a.scales ? weight * a.scales[expert] : weight;
    }
}
