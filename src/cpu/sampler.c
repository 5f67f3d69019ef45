#include "cpu/sampler.h"

#include "base/alloc.h"
#include "kernels/sample.h"

size_t sampler_scratch_bytes(int n_vocab)
{
    return size_round_up(n_vocab, LINE_FLOATS) * (sizeof(float) + sizeof(struct top_logprob));
}

/* The scratch is a row of floats, and then room for masses or for a heap. */
static void *second_scratch(const struct sampler *sampler)
{
    return (float *)sampler->scratch + size_round_up(sampler->n_vocab, LINE_FLOATS);
}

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

/* Leaves logits in the list, not yet log-probabilities. */
static void list_best(struct top_logprob *top, const struct sampler *sampler, const float *x, int k)
{
    heap_of_best(top, sampler, x, k);
    for (int n = k - 1; n > 0; n--) {
        struct top_logprob lowest = top[0];

        sift_down(top, n, 0, top[n]);
        top[n] = lowest;
    }
}

/* Most words of a mask allow all of their ids or none. */
static void copy_allowed(float *x, const float *logits, const uint32_t *mask, int n)
{
    for (int id = 0; id < n; id++)
        x[id] = -INFINITY;
    for (int first = 0; first < n; first += 32) {
        uint32_t bits = mask[first / 32] & UINT32_MAX >> (first + 32 > n ? first + 32 - n : 0);

        if (bits == UINT32_MAX)
            memcpy(x + first, logits + first, 32 * sizeof *x);
        else
            for (; bits != 0; bits &= bits - 1)
                x[first + __builtin_ctz(bits)] = logits[first + __builtin_ctz(bits)];
    }
}

/* Returns LOGITS, or their copy in the scratch if some must change. */
static const float *adjust(const struct sampler *sampler, const float *logits,
                           const struct pick *pick, const struct adjustment *adjustments)
{
    const struct sampling *sampling = &pick->sampling;
    float *x = sampler->scratch;

    if (pick->n_adjustments == 0 && !pick->mask)
        return logits;
    if (pick->mask)
        copy_allowed(x, logits, pick->mask, sampler->n_vocab);
    else
        memcpy(x, logits, sampler->n_vocab * sizeof *logits);
    for (int i = 0; i < pick->n_adjustments; i++) {
        struct adjustment adjustment = adjustments[pick->first_adjustment + i];

        x[adjustment.id] =
            adjustment.n_output == ADJUSTMENT_BAN || x[adjustment.id] == -INFINITY
                ? -INFINITY
                : sample_penalize(x[adjustment.id], adjustment.n_output,
                                  sampling->repetition_penalty, sampling->presence_penalty,
                                  sampling->frequency_penalty);
    }
    return x;
}

/* What top-k keeps is above this. */
static float floor_of_top_k(const struct sampler *sampler, const float *z, int k)
{
    struct top_logprob *heap = second_scratch(sampler);

    if (k == 0 || k >= sampler->n_vocab)
        return -INFINITY;
    heap_of_best(heap, sampler, z, k);
    return nextafterf(heap[0].logprob, -INFINITY);
}

/* Leaves the masses of Z in the scratch, and returns top-p's limit for those above FLOOR. */
static uint64_t weigh(const struct sampler *sampler, const float *z, float floor, float top_p)
{
    const struct logit_kernels *kernels = sampler->kernels;
    uint32_t *masses = second_scratch(sampler);

    kernels->masses(masses, z, sampler->n_vocab);
    return sample_mass_limit(kernels->mass_above(masses, z, sampler->n_vocab, floor), top_p);
}

/* Whether top-p would keep VALUE, once Z has been weighed. */
static bool is_in_nucleus(const struct sampler *sampler, const float *z, float value,
                          uint64_t limit)
{
    return sampler->kernels->mass_above(second_scratch(sampler), z, sampler->n_vocab, value) <
           limit;
}

/* What top-p keeps of the Z above FLOOR is above this. The bits of negative floats are in the order
 * of their magnitudes, so the search halves a range of integers. */
static float floor_of_top_p(const struct sampler *sampler, const float *z, float floor, float top_p)
{
    uint64_t limit = weigh(sampler, z, floor, top_p);
    uint32_t inside = exact_bits(-0.0F);
    uint32_t outside = exact_bits(floor);

    while (outside - inside > 1) {
        uint32_t middle = inside + (outside - inside) / 2;

        if (is_in_nucleus(sampler, z, exact_from_bits(middle), limit))
            inside = middle;
        else
            outside = middle;
    }
    return exact_from_bits(outside);
}

/* A draw can do without that search. An id's noise is fixed, so a winner that lies inside the
 * nucleus also wins among those inside; and one outside rules out all that are no larger. The
 * first draw succeeds with probability top_p, and each failure halves the rest, on average. */
static int draw_in_nucleus(const struct sampler *sampler, struct draw *draw, float top_p)
{
    uint64_t limit = weigh(sampler, draw->z, draw->floor, top_p);

    for (;;) {
        int id = sampler->kernels->draw(draw);

        if (is_in_nucleus(sampler, draw->z, draw->z[id], limit))
            return id;
        draw->floor = draw->z[id];
    }
}

/* Leaves the row of the processed log-probabilities in the scratch, if those are wanted. */
static int sample(const struct sampler *sampler, const float *x, float maximum,
                  const struct pick *pick)
{
    const struct sampling *sampling = &pick->sampling;
    struct noise_stream stream = noise_stream_of(sampling->seed, sampling->index, sampling->sample);
    float *z = sampler->scratch;
    struct draw draw = {
        .z = z, .n = sampler->n_vocab, .min_p = sampling->min_p, .step = pick->step};

    memcpy(draw.stream, stream.words, sizeof draw.stream);
    sampler->kernels->temper(z, x, draw.n, maximum, sampling->temperature);
    draw.floor = floor_of_top_k(sampler, z, sampling->top_k);
    if (pick->want_logprob && pick->processed_logprobs) {
        if (sampling->top_p < 1.0F)
            draw.floor = floor_of_top_p(sampler, z, draw.floor, sampling->top_p);
        sampler->kernels->filter(z, draw.n, draw.floor, draw.min_p);
    } else if (sampling->top_p < 1.0F) {
        return draw_in_nucleus(sampler, &draw, sampling->top_p);
    }
    return sampler->kernels->draw(&draw);
}

/* Returns the log-probability of TARGET in ROW, whose largest is MAXIMUM, and lists N_TOP. */
static float read_logprobs(struct top_logprob *top, int n_top, const struct sampler *sampler,
                           const float *row, float maximum, int target)
{
    float partition = sampler->kernels->partition(row, sampler->n_vocab, maximum);

    if (n_top > 0)
        list_best(top, sampler, row, n_top);
    for (int i = 0; i < n_top; i++)
        top[i].logprob = sample_logprob(top[i].logprob, maximum, partition);
    return sample_logprob(row[target], maximum, partition);
}

struct pick_result sampler_pick(struct top_logprob *top, const struct sampler *sampler,
                                const float *logits, const struct pick *pick,
                                const struct adjustment *adjustments)
{
    const struct logit_kernels *kernels = sampler->kernels;
    struct pick_result result = {.token = TOKEN_INVALID, .top = top};
    bool sampled = pick->sampling.temperature > 0.0F;

    if (!kernels->finite(logits, sampler->n_vocab))
        return result;

    const float *x = adjust(sampler, logits, pick, adjustments);
    const float *row = sampled ? sampler->scratch : x;
    int best = kernels->best(x, sampler->n_vocab);

    result.token = sampled ? sample(sampler, x, x[best], pick) : best;
    if (!pick->want_logprob)
        return result;
    if (!pick->processed_logprobs) {
        row = logits;
        best = x == logits ? best : kernels->best(logits, sampler->n_vocab);
    }
    result.logprob = read_logprobs(top, pick->n_top, sampler, row, row[best],
                                   pick->target == TARGET_PICKED ? result.token : pick->target);
    return result;
}
