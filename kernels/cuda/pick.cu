/* Picks a token from each row of logits, as kernels/sample.h says. A block takes a row; plain
 * greedy picking reads it once. */
#include "kernels/cuda/filters.h"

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
            entry.n_output == STEP_BAN || adjusted[entry.id] == -INFINITY
                ? -INFINITY
                : sample_adjust(raw.x[entry.id], entry.bias, entry.n_output, own.repetition_penalty,
                                own.presence_penalty, own.frequency_penalty);
    }
    __syncthreads();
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

/* The id TOP has a z of 0, and every filter keeps it. Its score spares most other
 * tokens the logarithms, and those far below it the random bits too. */
DEVICE_FN int32_t pick_sample(struct tempered t, const struct step_pick &own, int32_t top,
                              float floor, float min_p)
{
    float least = fmaxf(floor, NOISE_GUMBEL_MIN - NOISE_GUMBEL_MAX);
    uint32_t step = own.step;
    struct noise_stream stream = noise_stream_of(own.seed, own.index, own.sample);
    struct candidate best = {noise_gumbel(pick_word(noise_bits(stream, step, top / 4), top)), top};

    for_each_quad(t.row, [&](int first, const float *x) {
        float z[4];
        bool any = false;

#pragma unroll
        for (int i = 0; i < 4; i++) {
            z[i] = first + i < t.row.n ? z_of(t, x[i]) : -INFINITY;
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

/* Returns the log-probability of ID, and writes the top list. */
DEVICE_FN float pick_logprobs(struct step_token *top, struct logit_row row, int n_top,
                              float maximum, int32_t id)
{
    float partition = select_partition(row, maximum);

    if (n_top > 0) {
        pick_collect(top, row, n_top);
        select_sort(top, n_top, [](struct step_token t) {
            return candidate_rank({t.logprob, t.id});
        });
    }
    for (int i = (int)threadIdx.x; i < n_top; i += (int)blockDim.x)
        top[i].logprob = sample_logprob(top[i].logprob, maximum, partition);
    return sample_logprob(row.x[id], maximum, partition);
}

/* Draws from ROW, whose largest is TOP. If the filtered row is needed, it is written to SCRATCH,
 * and those two then stand for it. */
DEVICE_FN int32_t pick_draw(struct logit_row &row, struct candidate &top,
                            const struct step_pick &own, float *scratch)
{
    struct tempered t = {row, top.value, own.temperature};
    float least = filter_least(t, own);
    float min_p = own.min_p;

    if ((own.want_logprob && own.processed_logprobs) || own.typical_p > 0.0F || own.mirostat > 0) {
        filter_rest(scratch, t, own, least);
        row.x = scratch;
        top = select_largest<false>(row);
        t = {row, 0.0F, 1.0F};
        least = -INFINITY;
        min_p = 0.0F;
    }
    return pick_sample(t, own, top.id, least, min_p);
}

DEVICE_FN void pick_steer(struct logit_row z, const struct step_pick &own, int32_t id)
{
    float logprob = sample_logprob(z.x[id], 0.0F, select_partition(z, 0.0F));
    float &mu = select_shared().mu;

    if (threadIdx.x == 0)
        mu = sample_next_mu(mu, logprob, own.mirostat_tau, own.mirostat_eta);
}

/* Makes pick I, from a finite row whose largest logit is TOP. */
DEVICE_FN struct step_token pick_from(const struct pick_args &a, int i, struct logit_row raw,
                                      struct candidate top)
{
    const struct step_pick &own = a.picks[i];
    float *scratch = a.scratch + (size_t)i * a.logits.pitch;
    struct logit_row row = raw;
    float raw_maximum = top.value;

    if (own.n_adjustments > 0 || own.mask >= 0) {
        pick_adjust(scratch, raw, own, a.adjustments);
        row.x = scratch;
        top = select_largest<false>(row);
    }

    struct step_token result = {top.id, 0.0F};

    if (own.temperature > 0.0F)
        result.id = pick_draw(row, top, own, scratch);
    if (own.mirostat > 0)
        pick_steer(row, own, result.id);
    if (own.want_logprob)
        result.logprob = pick_logprobs(a.tops + own.first_top, own.processed_logprobs ? row : raw,
                                       own.n_top, own.processed_logprobs ? top.value : raw_maximum,
                                       own.target < 0 ? result.id : own.target);
    return result;
}

/* Picks that follow one another are made in turn, by the block of the first. */
KERNEL(PICK_MAX_THREADS, 1) pick(const struct pick_args a)
{
    int i = (int)blockIdx.x;

    kernel_begin();
    if (i >= *a.n_picks || a.picks[i].follows)
        return;
    if (threadIdx.x == 0)
        select_shared().mu = a.picks[i].mu;
    do {
        struct logit_row raw = {matrix_row(a.logits, i), a.logits.width};
        struct candidate top = select_largest<true>(raw);
        struct step_token result = {-1, 0.0F};

        if (top.value < INFINITY)
            result = pick_from(a, i, raw, top);
        if (threadIdx.x == 0)
            a.results[i] = {result.id, result.logprob, select_shared().mu};
    } while (++i < *a.n_picks && a.picks[i].follows);
}
