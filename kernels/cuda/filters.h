/* Steps 3 to 9 of kernels/sample.h. Every thread of the block calls each of these. */
#ifndef ALIGN_KERNELS_CUDA_FILTERS_H
#define ALIGN_KERNELS_CUDA_FILTERS_H

#include "kernels/cuda/select.h"
#include "kernels/sample.h"

static_assert((int)SAMPLE_TAIL_RANKS <= (int)PICK_BINS, "the best are listed in the histogram");

/* A row whose z are worked out as they are needed. Thresholds are found among the distances from
 * the maximum, which takes no division: z never rises with the distance, so both give one set. */
struct tempered {
    struct logit_row row;
    float maximum, temperature;
};

DEVICE_FN float z_of(struct tempered t, float x)
{
    return sample_temper(x, t.maximum, t.temperature);
}

DEVICE_FN uint32_t distance_key(float from, float x)
{
    return exact_bits(from - x) << 1;
}

DEVICE_FN float z_at(struct tempered t, struct threshold at)
{
    return sample_temper(-exact_from_bits(at.key >> 1), 0.0F, t.temperature);
}

DEVICE_FN float filter_sum(struct tempered t, enum sample_term term, float mean)
{
    return select_sum(t.row, [=](float x) { return sample_term_of(term, z_of(t, x), mean); });
}

/* Each least_ function gives the least z that its filter keeps. */

DEVICE_FN float least_by_sigmas(struct tempered t, float n_sigmas)
{
    float count = filter_sum(t, SAMPLE_ONE, 0.0F);
    float mean = filter_sum(t, SAMPLE_VALUE, 0.0F) / count;

    return sample_least_by_sigmas(filter_sum(t, SAMPLE_SQUARE, mean), count, n_sigmas);
}

DEVICE_FN float least_by_count(struct tempered t, int k)
{
    if (k == 0 || k >= t.row.n)
        return -INFINITY;
    return z_at(t, select_threshold(
                       t.row, [=](int, float x) { return distance_key(t.maximum, x); },
                       [](int, float) { return 1U; }, [=](uint64_t) { return (uint64_t)k; }));
}

/* Where the masses of the z from LEAST up reach their SHARE, by distance of the logit from FROM. */
DEVICE_FN struct threshold threshold_of_mass(struct tempered t, float from, float least,
                                             float share)
{
    return select_threshold(
        t.row, [=](int, float x) { return distance_key(from, x); },
        [=](int, float x) { return z_of(t, x) >= least ? sample_mass(z_of(t, x)) : 0U; },
        [=](uint64_t total) { return sample_mass_limit(total, share); });
}

DEVICE_FN float *filter_best()
{
    return (float *)select_shared().low;
}

/* Lists in filter_best() the largest MAX_COUNT of the finite z from LEAST up, or all, and returns
 * their number. */
DEVICE_FN int filter_list(struct tempered t, float least, int max_count)
{
    int n = 0;
    struct threshold last = select_threshold(
        t.row, [=](int, float x) { return distance_key(t.maximum, x); },
        [=](int, float x) { return (uint32_t)(z_of(t, x) >= fmaxf(least, -FLT_MAX)); },
        [&](uint64_t total) { return (uint64_t)(n = min((int)total, max_count)); });
    uint32_t *n_listed = &select_shared().n_listed;
    float *best = filter_best();

    for (int i = (int)threadIdx.x; i < n; i += (int)blockDim.x)
        best[i] = z_at(t, last);
    if (threadIdx.x == 0)
        *n_listed = 0;
    __syncthreads();
    for_each_logit(t.row, [&](int, float x) {
        if (distance_key(t.maximum, x) < last.key)
            best[atomicAdd(n_listed, 1U)] = z_of(t, x);
    });
    __syncthreads();
    select_sort(best, n, [](float z) { return z; });
    return n;
}

DEVICE_FN float least_before_tail(struct tempered t, float least, float share)
{
    int n = filter_list(t, least, SAMPLE_TAIL_RANKS);
    uint32_t *masses = select_shared().high;

    for (int i = (int)threadIdx.x; i < n; i += (int)blockDim.x)
        masses[i] = sample_mass(filter_best()[i]);
    __syncthreads();
    return select_once(
        [=] { return filter_best()[sample_count_before_tail(masses, n, share) - 1]; });
}

/* Of all the filters before min-p. */
DEVICE_FN float filter_least(struct tempered t, const struct step_pick &own)
{
    float least = least_by_count(t, own.top_k);

    if (own.top_n_sigma > 0.0F)
        least = fmaxf(least, least_by_sigmas(t, own.top_n_sigma));
    if (own.tail_free > 0.0F)
        least = least_before_tail(t, least, own.tail_free);
    if (own.top_p < 1.0F)
        least = z_at(t, threshold_of_mass(t, t.maximum, least, own.top_p));
    return least;
}

/* Writes each z that KEEPS, and -INFINITY for the others. OUT may be the row itself. */
template <class Keeps> DEVICE_FN void filter_write(float *out, struct tempered t, Keeps keeps)
{
    for (int id = (int)threadIdx.x; id < t.row.n; id += (int)blockDim.x) {
        float z = z_of(t, t.row.x[id]);

        out[id] = keeps(z) ? z : -INFINITY;
    }
    __syncthreads();
}

/* A token's surprise is as far from the entropy as its z is from the mean z. */
DEVICE_FN void filter_typical(float *out, int n, float share)
{
    struct tempered t = {{out, n}, 0.0F, 1.0F};
    float weighted = filter_sum(t, SAMPLE_WEIGHTED, 0.0F);
    float mean = weighted / select_partition(t.row, 0.0F);
    uint32_t farthest = threshold_of_mass(t, mean, -INFINITY, share).key;

    filter_write(out, t, [=](float z) { return distance_key(mean, z) <= farthest; });
    t.maximum = select_largest<false>(t.row).value;
    filter_write(out, t, [](float) { return true; });
}

DEVICE_FN float least_by_mirostat(struct tempered t, int version)
{
    const float &mu = select_shared().mu;

    if (version == 2)
        return sample_least_by_surprise(select_partition(t.row, 0.0F), mu);

    int n = filter_list(t, -INFINITY, SAMPLE_ZIPF_RANKS);
    float k =
        select_once([&] { return (float)sample_count_by_zipf(filter_best(), n, t.row.n, mu); });

    return least_by_count(t, (int)k);
}

/* Goes on from filter_least, and leaves in OUT the row of the processed log-probabilities. */
DEVICE_FN void filter_rest(float *out, struct tempered t, const struct step_pick &own, float least)
{
    filter_write(out, t, [&](float z) { return z >= least && exact_exp(z) >= own.min_p; });
    t = {{out, t.row.n}, 0.0F, 1.0F};
    if (own.typical_p > 0.0F)
        filter_typical(out, t.row.n, own.typical_p);
    if (own.mirostat > 0) {
        least = least_by_mirostat(t, own.mirostat);
        filter_write(out, t, [=](float z) { return z >= least; });
    }
}

#endif
