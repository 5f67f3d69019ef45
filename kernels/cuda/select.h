/* What a block does with one row of logits: walk it, sum it, find its best, and find a threshold
 * without sorting. Every thread of the block calls each of these, and gets the same result. */
#ifndef ALIGN_KERNELS_CUDA_SELECT_H
#define ALIGN_KERNELS_CUDA_SELECT_H

#include "kernels/cuda/rows.h"

struct logit_row {
    const float *x; /* padded to a multiple of 4, with anything */
    int n;
};

DEVICE_FN struct pick_shared &select_shared()
{
    return *(struct pick_shared *)dynamic_shared();
}

/* Calls VISIT(the first id, four logits) for this thread's share, ascending. Several loads are on
 * their way at once, since one block must draw a multiprocessor's whole bandwidth. */
template <class Visit> DEVICE_FN void for_each_quad(struct logit_row row, Visit visit)
{
    constexpr int BATCH = 4;
    int stride = 4 * (int)blockDim.x;

    for (int first = 4 * (int)threadIdx.x; first < row.n; first += BATCH * stride) {
        float x[BATCH][4] = {};

#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * stride < row.n)
                unpack4(x[i], *(const float4 *)(row.x + first + i * stride));
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * stride < row.n)
                visit(first + i * stride, x[i]);
    }
}

/* Calls VISIT(id, logit). */
template <class Visit> DEVICE_FN void for_each_logit(struct logit_row row, Visit visit)
{
    for_each_quad(row, [&](int first, const float *x) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (first + i < row.n)
                visit(first + i, x[i]);
    });
}

DEVICE_FN struct candidate select_best(struct candidate own)
{
    uint64_t *of_warp = select_shared().of_warp;
    uint64_t rank = warp_largest(candidate_rank(own));

    if (own_lane() == 0)
        of_warp[own_warp()] = rank;
    __syncthreads();
    rank = warp_largest(own_lane() < (int)blockDim.x / WARP ? of_warp[own_lane()] : 0);
    __syncthreads();
    return candidate_of(rank);
}

/* With MUST_BE_FINITE, a row that is not comes back as an infinite value. */
template <bool MUST_BE_FINITE> DEVICE_FN struct candidate select_largest(struct logit_row row)
{
    struct candidate best = {-INFINITY, 0};
    float zero_or_nan = 0.0F;

    for_each_logit(row, [&](int id, float x) {
        zero_or_nan = fmaf(x, 0.0F, zero_or_nan);
        if (x > best.value)
            best = {x, id};
    });
    if (MUST_BE_FINITE && zero_or_nan != 0.0F)
        best.value = INFINITY;
    return select_best(best);
}

/* Of TERM_OF(each logit), in the order of the partition. Each half of a warp sums a chunk. */
template <class Term> DEVICE_FN float select_sum(struct logit_row row, Term term_of)
{
    float *sums = (float *)(&select_shared() + 1);
    int n_chunks = ceil_div(row.n, EXACT_LOGIT_CHUNK);

    for (int pair = 2 * own_warp(); pair < n_chunks; pair += (int)blockDim.x / EXACT_LANES) {
        int chunk = pair + own_lane() / EXACT_LANES;
        int end = min((chunk + 1) * EXACT_LOGIT_CHUNK, row.n);
        float sum = 0.0F;

#pragma unroll 16
        for (int id = chunk * EXACT_LOGIT_CHUNK + own_lane() % EXACT_LANES; id < end;
             id += EXACT_LANES)
            sum += term_of(row.x[id]);
        sum = fold_lanes(sum);
        if (chunk < n_chunks && own_lane() % EXACT_LANES == 0)
            sums[chunk] = sum;
    }
    __syncthreads();

    float total = lane_sum(sums, n_chunks);

    __syncthreads();
    return total;
}

DEVICE_FN float select_partition(struct logit_row row, float maximum)
{
    return select_sum(row, [=](float x) { return exact_exp(x - maximum); });
}

/* What WORK gives, which only one thread runs. */
template <class Work> DEVICE_FN float select_once(Work work)
{
    if (threadIdx.x == 0)
        select_shared().told = work();
    __syncthreads();
    return select_shared().told;
}

/* Highest RANK_OF first. A bitonic network whose comparisons all point one way, so that N need not
 * be a power of two. */
template <class Item, class Rank> DEVICE_FN void select_sort(Item *list, int n, Rank rank_of)
{
    for (int size = 2; size / 2 < n; size *= 2) {
        for (int distance = size / 2; distance > 0; distance /= 2) {
            for (int i = (int)threadIdx.x; i < n; i += (int)blockDim.x) {
                int j = i ^ (distance == size / 2 ? size - 1 : distance);

                if (j < i || j >= n)
                    continue;

                Item first = list[i];
                Item second = list[j];

                if (rank_of(first) < rank_of(second)) {
                    list[i] = second;
                    list[j] = first;
                }
            }
            __syncthreads();
        }
    }
}

/* The sum of OWN over the threads before this one, and in *TOTAL over all. */
DEVICE_FN uint64_t select_scan(uint64_t *total, uint64_t own)
{
    uint64_t *of_warp = select_shared().of_warp;
    uint64_t through = warp_sum_through(own);

    if (own_lane() == WARP - 1)
        of_warp[own_warp()] = through;
    __syncthreads();
    *total = 0;
    for (int warp = 0; warp < (int)blockDim.x / WARP; warp++) {
        through += warp < own_warp() ? of_warp[warp] : 0;
        *total += of_warp[warp];
    }
    return through - own;
}

/* Shared memory adds 64 bits only by a loop, so carry by hand. */
DEVICE_FN void select_add(struct pick_shared &s, uint32_t bin, uint32_t weight)
{
    if (weight > 0 && atomicAdd(&s.low[bin], weight) + weight < weight)
        atomicAdd(&s.high[bin], 1U);
}

DEVICE_FN uint64_t select_bin(const struct pick_shared &s, int bin)
{
    return (uint64_t)s.high[bin] << 32 | s.low[bin];
}

/* Leaves in shared memory the bin where the running weight reaches LIMIT_OF(the total), what is
 * left of that limit there, and the bin's weight. */
template <class Limit> DEVICE_FN void select_digit(struct pick_shared &s, Limit limit_of)
{
    int n_bins = PICK_BINS / (int)blockDim.x;
    int first = (int)threadIdx.x * n_bins;
    uint64_t own = 0;
    uint64_t total;

    for (int bin = first; bin < first + n_bins; bin++)
        own += select_bin(s, bin);

    uint64_t before = select_scan(&total, own);
    uint64_t limit = limit_of(total);

    if (before < limit && limit <= before + own) {
        int bin = first;

        for (; before + select_bin(s, bin) < limit; bin++)
            before += select_bin(s, bin);
        s.digit = bin;
        s.limit = limit - before;
        s.tied = select_bin(s, bin);
    }
    __syncthreads();
}

struct threshold {
    uint32_t key;
    uint64_t missing, tied; /* what the smaller keys leave of the limit; the weight of this one */
};

/* The least key at which the weights of the keys up to it reach LIMIT_OF(all weights), which must
 * be from 1 to that total. KEY_OF and WEIGHT_OF take an id and its logit. Each pass over the row
 * settles a digit of the key, from a histogram of integers, whose order cannot matter. */
template <class Key, class Weight, class Limit>
DEVICE_FN struct threshold select_threshold(struct logit_row row, Key key_of, Weight weight_of,
                                            Limit limit_of)
{
    struct pick_shared &s = select_shared();
    struct threshold found = {};
    uint32_t settled = 0; /* a mask */

#pragma unroll 1
    for (int n_open = 32; n_open > 0; n_open -= PICK_DIGIT_BITS) {
        int shift = max(n_open - PICK_DIGIT_BITS, 0);

        for (int bin = (int)threadIdx.x; bin < PICK_BINS; bin += (int)blockDim.x)
            s.low[bin] = s.high[bin] = 0;
        __syncthreads();
        for_each_logit(row, [&](int id, float x) {
            uint32_t key = key_of(id, x);

            if ((key & settled) == found.key)
                select_add(s, (key & ~settled) >> shift, weight_of(id, x));
        });
        __syncthreads();
        select_digit(s, [&](uint64_t total) { return settled ? found.missing : limit_of(total); });
        found = {found.key | s.digit << shift, s.limit, s.tied};
        settled = ~0U << shift;
    }
    return found;
}

#endif
