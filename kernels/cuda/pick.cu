/* Picks a token from each row of logits, as kernels/sample.h says. A block takes a row; plain
 * greedy picking reads it once. */
#include "kernels/cuda/select.h"
#include "kernels/sample.h"

/* With MUST_BE_FINITE, a row that is not comes back as an infinite value. */
template <bool MUST_BE_FINITE> DEVICE_FN struct candidate pick_largest(struct logit_row row)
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

DEVICE_FN void pick_adjust(float *adjusted, struct logit_row raw, const struct step_pick &own,
                           const struct step_adjustment *list)
{
    const uint32_t *mask = own.mask < 0 ? nullptr : (const uint32_t *)list + own.mask;

    for_each_quad(raw, [&](int first, const float *x) {
        uint32_t bits = mask ? mask[first / 32] >> first % 32 : ~0U;
        float allowed[4];

#pragma unroll
        for (int i = 0; i < 4; i++)
            allowed[i] = bits >> i & 1 ? x[i] : -INFINITY;
        *(float4 *)(adjusted + first) = pack4(allowed);
    });
    __syncthreads();
    for (int i = (int)threadIdx.x; i < own.n_adjustments; i += (int)blockDim.x) {
        struct step_adjustment entry = list[own.first_adjustment + i];

        adjusted[entry.id] =
            entry.n_output < 0 || adjusted[entry.id] == -INFINITY
                ? -INFINITY
                : sample_penalize(raw.x[entry.id], entry.n_output, own.repetition_penalty,
                                  own.presence_penalty, own.frequency_penalty);
    }
    __syncthreads();
}

/* The least z that top-k and top-p keep. Thresholds are found among the distances from the maximum,
 * which takes no division: z never rises with the distance, so both give the same set. */
DEVICE_FN float pick_floor(struct logit_row row, const struct step_pick &own, float maximum)
{
    float temperature = own.temperature;
    float least = -INFINITY;
    auto distance = [=](int, float x) { return exact_bits(maximum - x) << 1; };
    auto z_at = [=](struct threshold at) {
        return sample_temper(-exact_from_bits(at.key >> 1), 0.0F, temperature);
    };

    if (own.top_k > 0 && own.top_k < row.n)
        least = z_at(select_threshold(
            row, distance, [](int, float) { return 1U; },
            [&](uint64_t) { return (uint64_t)own.top_k; }));
    if (own.top_p >= 1.0F)
        return least;

    auto mass = [=](int, float x) {
        float z = sample_temper(x, maximum, temperature);

        return z >= least ? sample_mass(z) : 0U;
    };

    return z_at(select_threshold(
        row, distance, mass, [&](uint64_t total) { return sample_mass_limit(total, own.top_p); }));
}

/* No less than noise_gumbel(BITS), which is below -log(v) for a v of at least 2^-32 BITS. */
DEVICE_FN float pick_noise_bound(uint32_t bits)
{
    return fmaf((float)__clz((int)bits), 0.6932F, 0.7F);
}

DEVICE_FN uint32_t pick_word(struct noise_stream bits, int i)
{
    return i & 2 ? (i & 1 ? bits.words[3] : bits.words[2])
                 : (i & 1 ? bits.words[1] : bits.words[0]);
}

/* TOP is the largest logit, whose z is 0 and which every filter keeps. Its score spares most other
 * tokens the logarithms, and those far below it the random bits too. */
DEVICE_FN int32_t pick_sample(struct logit_row row, const struct step_pick &own,
                              struct candidate top, float floor)
{
    float least = fmaxf(floor, NOISE_GUMBEL_MIN - NOISE_GUMBEL_MAX);
    float temperature = own.temperature;
    float min_p = own.min_p;
    uint32_t step = own.step;
    struct noise_stream stream = noise_stream_of(own.seed, own.index, own.sample);
    struct candidate best = {noise_gumbel(pick_word(noise_bits(stream, step, top.id / 4), top.id)),
                             top.id};

    for_each_quad(row, [&](int first, const float *x) {
        float z[4];
        bool any = false;

#pragma unroll
        for (int i = 0; i < 4; i++) {
            z[i] = first + i < row.n ? sample_temper(x[i], top.value, temperature) : -INFINITY;
            any = any || z[i] >= least;
        }
        if (!any)
            return;

        struct noise_stream bits = noise_bits(stream, step, first / 4);

#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (!(z[i] >= least) || z[i] + pick_noise_bound(bits.words[i]) < best.value ||
                exact_exp(z[i]) < min_p)
                continue;

            struct candidate next = {z[i] + noise_gumbel(bits.words[i]), first + i};

            best = candidate_rank(next) > candidate_rank(best) ? next : best;
        }
    });
    return select_best(best).id;
}

/* Writes each z, or -INFINITY for what the filters drop. OUT may be the row itself. */
DEVICE_FN void pick_filter(float *out, struct logit_row row, const struct step_pick &own,
                           float maximum, float floor)
{
    for (int id = (int)threadIdx.x; id < row.n; id += (int)blockDim.x) {
        float z = sample_temper(row.x[id], maximum, own.temperature);

        out[id] = z >= floor && exact_exp(z) >= own.min_p ? z : -INFINITY;
    }
    __syncthreads();
}

/* Each half of a warp sums a chunk. */
DEVICE_FN float pick_partition(struct logit_row row, float maximum)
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
            sum += exact_exp(row.x[id] - maximum);
        sum = fold_lanes(sum);
        if (chunk < n_chunks && own_lane() % EXACT_LANES == 0)
            sums[chunk] = sum;
    }
    __syncthreads();
    return lane_sum(sums, n_chunks);
}

/* Lists the N best in any order, each with its logit for a log-probability. */
DEVICE_FN void pick_collect(struct step_token *list, struct logit_row row, int n)
{
    auto key_of = [](int, float x) { return ~to_ordered(x); };
    struct threshold last = select_threshold(
        row, key_of, [](int, float) { return 1U; }, [=](uint64_t) { return (uint64_t)n; });
    uint32_t last_id = UINT32_MAX;

    if (last.tied > last.missing)
        last_id = select_threshold(
                      row, [](int id, float) { return (uint32_t)id; },
                      [&](int id, float x) { return (uint32_t)(key_of(id, x) == last.key); },
                      [&](uint64_t) { return last.missing; })
                      .key;

    uint32_t *n_listed = &select_shared().n_listed;

    if (threadIdx.x == 0)
        *n_listed = 0;
    __syncthreads();
    for_each_logit(row, [&](int id, float x) {
        if (key_of(id, x) < last.key || (key_of(id, x) == last.key && (uint32_t)id <= last_id))
            list[atomicAdd(n_listed, 1U)] = {id, x};
    });
    __syncthreads();
}

/* A bitonic network whose comparisons all point one way, so that N need not be a power of two. */
DEVICE_FN void pick_sort(struct step_token *list, int n)
{
    for (int size = 2; size / 2 < n; size *= 2) {
        for (int distance = size / 2; distance > 0; distance /= 2) {
            for (int i = (int)threadIdx.x; i < n; i += (int)blockDim.x) {
                int j = i ^ (distance == size / 2 ? size - 1 : distance);

                if (j < i || j >= n)
                    continue;

                struct step_token first = list[i];
                struct step_token second = list[j];

                if (candidate_rank({first.logprob, first.id}) <
                    candidate_rank({second.logprob, second.id})) {
                    list[i] = second;
                    list[j] = first;
                }
            }
            __syncthreads();
        }
    }
}

/* Returns the log-probability of ID, and writes the top list. */
DEVICE_FN float pick_logprobs(struct step_token *top, struct logit_row row, int n_top,
                              float maximum, int32_t id)
{
    float partition = pick_partition(row, maximum);

    if (n_top > 0) {
        pick_collect(top, row, n_top);
        pick_sort(top, n_top);
    }
    for (int i = (int)threadIdx.x; i < n_top; i += (int)blockDim.x)
        top[i].logprob = sample_logprob(top[i].logprob, maximum, partition);
    return sample_logprob(row.x[id], maximum, partition);
}

/* From a finite row, whose largest logit is TOP. SCRATCH has room for a row. */
DEVICE_FN struct step_token pick_from(const struct pick_args &a, struct logit_row raw,
                                      struct candidate top, float *scratch)
{
    const struct step_pick &own = a.picks[blockIdx.x];
    struct logit_row row = raw;
    float raw_maximum = top.value;

    if (own.n_adjustments > 0 || own.mask >= 0) {
        pick_adjust(scratch, raw, own, a.adjustments);
        row.x = scratch;
        top = pick_largest<false>(row);
    }

    struct step_token result = {top.id, 0.0F};

    if (own.temperature > 0.0F) {
        float floor = pick_floor(row, own, top.value);

        result.id = pick_sample(row, own, top, floor);
        if (own.want_logprob && own.processed_logprobs) {
            pick_filter(scratch, row, own, top.value, floor);
            row.x = scratch;
            top.value = 0.0F;
        }
    }
    if (own.want_logprob)
        result.logprob = pick_logprobs(a.tops + own.first_top, own.processed_logprobs ? row : raw,
                                       own.n_top, own.processed_logprobs ? top.value : raw_maximum,
                                       own.target < 0 ? result.id : own.target);
    return result;
}

KERNEL(PICK_MAX_THREADS, 1) pick(const struct pick_args a)
{
    kernel_begin();
    if ((int)blockIdx.x >= *a.n_picks)
        return;

    struct logit_row raw = {matrix_row(a.logits, (int)blockIdx.x), a.logits.width};
    struct candidate top = pick_largest<true>(raw);
    struct step_token result = {-1, 0.0F};

    if (top.value < INFINITY)
        result = pick_from(a, raw, top, a.scratch + (size_t)blockIdx.x * a.logits.pitch);
    if (threadIdx.x == 0)
        a.results[blockIdx.x] = result;
}
