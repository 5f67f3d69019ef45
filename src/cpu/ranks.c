#include "cpu/ranks.h"

#include "kernels/sample.h"

/* For more than this many, a search over the whole row is quicker than a heap. */
enum {
    MAX_HEAP = 2048
};

static bool ranks_below(struct top_logprob a, struct top_logprob b)
{
    return a.logprob < b.logprob || (a.logprob == b.logprob && a.id > b.id);
}

/* Puts ENTRY at AT or further down, in a heap of N that has its lowest rank first. */
static void sift_down(struct top_logprob *heap, int n, int at, struct top_logprob entry)
{
    for (int child; (child = 2 * at + 1) < n; at = child) {
        child += child + 1 < n && ranks_below(heap[child + 1], heap[child]);
        if (!ranks_below(heap[child], entry))
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

/* Makes such a heap of the K best of X. Few pass its lowest, so the scan is most of the work. */
static void heap_of_best(struct top_logprob *heap, const struct sampler *sampler, const float *x,
                         int k)
{
    int n = sampler->n_vocab;

    for (int id = k - 1; id >= 0; id--)
        sift_down(heap, k, id, (struct top_logprob){id, x[id]});
    for (int id = k; (id = sampler->kernels->next_above(x, id, n, heap[0].logprob)) < n; id++)
        sift_down(heap, k, 0, (struct top_logprob){id, x[id]});
}

void ranks_list_best(struct top_logprob *top, const struct sampler *sampler, const float *x, int k)
{
    heap_of_best(top, sampler, x, k);
    for (int n = k - 1; n > 0; n--) {
        struct top_logprob lowest = top[0];

        sift_down(top, n, 0, top[n]);
        top[n] = lowest;
    }
}

float ranks_floor_of_count(const struct sampler *sampler, const float *z, int k)
{
    if (k == 0 || k >= sampler->n_vocab)
        return -INFINITY;
    if (k > MAX_HEAP) {
        uint32_t *masses = sampler_row(sampler, 1);

        for (size_t id = 0; id < size_round_up(sampler->n_vocab, LINE_FLOATS); id++)
            masses[id] = id < (size_t)sampler->n_vocab;
        return ranks_floor_of_mass(sampler, z, -INFINITY, k);
    }

    struct top_logprob *heap = sampler_row(sampler, 1);

    heap_of_best(heap, sampler, z, k);
    return nextafterf(heap[0].logprob, -INFINITY);
}

uint64_t ranks_weigh(const struct sampler *sampler, const float *z, float floor, float share)
{
    const struct logit_kernels *kernels = sampler->kernels;
    uint32_t *masses = sampler_row(sampler, 1);

    kernels->masses(masses, z, sampler->n_vocab);
    return sample_mass_limit(kernels->mass_above(masses, z, sampler->n_vocab, floor), share);
}

bool ranks_is_within(const struct sampler *sampler, const float *keys, float key, uint64_t limit)
{
    return sampler->kernels->mass_above(sampler_row(sampler, 1), keys, sampler->n_vocab, key) <
           limit;
}

/* The bits of negative floats are in the order of their magnitudes, so the search halves a range of
 * integers. */
float ranks_floor_of_mass(const struct sampler *sampler, const float *keys, float floor,
                          uint64_t limit)
{
    uint32_t inside = exact_bits(-0.0F);
    uint32_t outside = exact_bits(floor);

    while (outside - inside > 1) {
        uint32_t middle = inside + (outside - inside) / 2;

        if (ranks_is_within(sampler, keys, exact_from_bits(middle), limit))
            inside = middle;
        else
            outside = middle;
    }
    return exact_from_bits(outside);
}
