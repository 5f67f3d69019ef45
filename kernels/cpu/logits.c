/* The passes over a whole vocabulary that picking a token needs. */
#include "kernels/cpu/vec_math.h"
#include "kernels/sample.h"

/* The ids that one vector of Philox counters covers. */
enum {
    NOISE_IDS = 2 * LANES,
    NOISE_VECS = 4,
    NOISE_BLOCK = NOISE_VECS * NOISE_IDS
};

/* The ids from I on, with -INFINITY for those from N on. */
VEC_FN vec load_logits(const float *x, int i, int n)
{
    return vec_within(vec_load(x + i), 0, n - i, -INFINITY);
}

static bool all_finite(const float *x, int n)
{
    bit_vec carries = {0};

    /* Only an exponent of all ones carries into the sign. */
    for (int i = 0; i < n; i += LANES)
        carries |= ((bit_vec)vec_within(vec_load(x + i), 0, n - i, 0) & 0x7f800000U) + 0x00800000U;
    return !vec_any_less((vec)((carries & 0x80000000U) | 0x3f800000U), vec_splat(0));
}

static int next_above(const float *x, int from, int n, float floor)
{
    int i = from;

    while (i + LANES <= n && !vec_any_less(vec_splat(floor), vec_load(x + i)))
        i += LANES;
    while (i < n && !(x[i] > floor))
        i++;
    return i;
}

static int best(const float *x, int n)
{
    int first = 0;

    for (int i = 0; i < n; i = next_above(x, i + 1, n, x[i]))
        first = i;
    return first;
}

VEC_FN vec clamp(vec x)
{
    x = vec_if_less(vec_splat(FLT_MAX), x, vec_splat(FLT_MAX), x);
    return vec_if_less(x, vec_splat(-FLT_MAX), vec_splat(-FLT_MAX), x);
}

static void adjust(struct adjusted *some)
{
    const vec zero = {0};

    for (int i = 0; i < ADJUSTED_IDS; i += LANES) {
        vec raw = vec_load(some->x + i);
        vec bias = vec_load(some->bias + i);
        vec count = vec_load(some->n_output + i);
        vec loss = vec_fma(vec_splat(some->frequency), count, vec_splat(some->presence));
        vec x = vec_if_less(zero, vec_abs(bias), clamp(raw + bias), raw);
        vec scaled = clamp(vec_if_less(x, zero, x * some->repetition, x / some->repetition));

        x = vec_if_less(count, zero, x, vec_if_less(zero, count, clamp(scaled - loss), scaled));
        vec_store(some->x + i, vec_if_less(vec_splat(-INFINITY), raw, x, raw));
    }
}

/* The partition's term, beside those of enum sample_term. */
enum {
    TERM_EXP = -1
};

VEC_FN vec term_of(int term, vec z, float center)
{
    if (term == TERM_EXP)
        return vec_exp_bounded(z - center);

    vec value = z;

    if (term == SAMPLE_ONE)
        value = vec_splat(1);
    else if (term == SAMPLE_SQUARE)
        value = (z - center) * (z - center);
    else if (term == SAMPLE_WEIGHTED)
        value = vec_exp_bounded(z) * z;
    return vec_if_less(vec_splat(-INFINITY), z, value, (vec){0});
}

VEC_FN float sum_in_chunks(const float *x, int n, int term, float center)
{
    float chunks[EXACT_LANES] = {0};

    for (int start = 0; start < n; start += EXACT_LOGIT_CHUNK) {
        struct lanes lanes = {0};

        for (int i = start; i < n && i < start + EXACT_LOGIT_CHUNK; i += EXACT_LANES) {
            UNROLLED
            for (int v = 0; v < LINE_VECS; v++)
                lanes.part[v] += term_of(term, load_logits(x, i + v * LANES, n), center);
        }
        chunks[start / EXACT_LOGIT_CHUNK % EXACT_LANES] += lanes_fold(lanes);
    }
    return exact_fold_lanes(chunks);
}

static float partition(const float *x, int n, float maximum)
{
    return sum_in_chunks(x, n, TERM_EXP, maximum);
}

static float sum_terms(const float *z, int n, int term, float mean)
{
    return sum_in_chunks(z, n, term, mean);
}

static void temper(float *z, const float *x, int n, float maximum, float temperature)
{
    for (int i = 0; i < n; i += LANES)
        vec_store(z + i, (vec_load(x + i) - maximum) / temperature);
}

static void masses(uint32_t *out, const float *z, int n)
{
    for (int i = 0; i < n; i += LANES) {
        vec mass = vec_exp_bounded(load_logits(z, i, n)) * 0x1p30F;

        vec_store(out + i, (vec) __builtin_convertvector(mass, int_vec));
    }
}

static uint64_t mass_above(const uint32_t *masses, const float *z, int n, float floor)
{
    wide_vec sums = {0};
    uint64_t sum = 0;

    for (int i = 0; i < n; i += LANES) {
        vec mass = vec_load(masses + i);
        wide_vec pairs = (wide_vec)vec_if_less(vec_splat(floor), vec_load(z + i), mass, (vec){0});

        sums += (pairs & 0xffffffffU) + (pairs >> 32);
    }
    for (int i = 0; i < LANES / 2; i++)
        sum += sums[i];
    return sum;
}

static void filter(float *z, int n, float floor, float min_p)
{
    const vec dropped = vec_splat(-INFINITY);

    for (int i = 0; i < n; i += LANES) {
        vec x = load_logits(z, i, n);

        x = vec_if_less(vec_exp_bounded(x), vec_splat(min_p), dropped, x);
        vec_store(z + i, vec_if_less(vec_splat(floor), x, x, dropped));
    }
}

/* noise_bits for NOISE_BLOCK ids from FIRST on. Each counter takes a wide lane, whose high half
 * holds anything. BITS[v][w][lane] is word w of counter v * LANES / 2 + lane. */
VEC_FN void noise_block(wide_vec bits[NOISE_VECS][4], const struct draw *draw, int first)
{
    static const uint64_t numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    const wide_vec zero = {0};
    uint32_t key0 = draw->stream[0];
    uint32_t key1 = draw->stream[1];

    UNROLLED
    for (int v = 0; v < NOISE_VECS; v++) {
        bits[v][0] = (wide_vec)vec_load(numbers) + (uint64_t)(first + v * NOISE_IDS) / 4;
        bits[v][1] = zero + draw->step;
        bits[v][2] = zero + draw->stream[2];
        bits[v][3] = zero + draw->stream[3];
    }
    for (int round = 0; round < 10; round++, key0 += PHILOX_W32_0, key1 += PHILOX_W32_1) {
        UNROLLED
        for (int v = 0; v < NOISE_VECS; v++) {
            wide_vec product0 = wide_multiply(bits[v][0], zero + PHILOX_M4x32_0);
            wide_vec product1 = wide_multiply(bits[v][2], zero + PHILOX_M4x32_1);

            bits[v][0] = (product1 >> 32) ^ bits[v][1] ^ key0;
            bits[v][1] = product1;
            bits[v][2] = (product0 >> 32) ^ bits[v][3] ^ key1;
            bits[v][3] = product0;
        }
    }
}

/* The bits of the LANES ids from I on, within a block. */
VEC_FN bit_vec noise_of_ids(wide_vec bits[NOISE_VECS][4], int i)
{
    bit_vec words = {0};

    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        int id = i + lane;

        words[lane] = ((bit_vec)bits[id / NOISE_IDS][id % 4])[id % NOISE_IDS / 4 * 2];
    }
    return words;
}

/* At least noise_gumbel, at a fraction of its cost. With v as there, the noise is below -log(v);
 * and the bits of a float, read as a fixed-point number, are at most its binary logarithm. */
VEC_FN vec noise_bound(bit_vec bits)
{
    vec v = __builtin_convertvector((int_vec)(bits >> 1), vec) + 0.5F;
    vec logarithm = __builtin_convertvector((int_vec)v, vec) * 0x1p-23F - (127.0F + 31.0F);

    return 0.01F - logarithm * EXACT_LN2_HI;
}

struct leader {
    int id;
    float score;
};

/* Ids come in ascending order, so a tie stays with the leader. */
static void challenge(struct leader *leader, const struct draw *draw, int first, bit_vec bits)
{
    for (int id = first; id < first + LANES && id < draw->n; id++) {
        float z = draw->z[id];

        if (!(z > draw->floor) || z + noise_bound(bits)[id - first] < leader->score)
            continue;

        float score = z + noise_gumbel(bits[id - first]);

        if (score > leader->score && exact_exp(z) >= draw->min_p)
            *leader = (struct leader){id, score};
    }
}

/* Few ids come near the lead, so nearly all are dismissed by their logit or by noise_bound. */
static int draw(const struct draw *draw)
{
    struct leader leader = {draw->n, NOISE_GUMBEL_MIN};

    for (int first = 0; first < draw->n; first += NOISE_BLOCK) {
        int end = first + NOISE_BLOCK < draw->n ? first + NOISE_BLOCK : draw->n;
        float hopeless = leader.score - NOISE_GUMBEL_MAX;
        wide_vec bits[NOISE_VECS][4];

        if (next_above(draw->z, first, end, hopeless > draw->floor ? hopeless : draw->floor) == end)
            continue;
        noise_block(bits, draw, first);
        UNROLLED
        for (int i = 0; i < NOISE_BLOCK; i += LANES) {
            bit_vec words = noise_of_ids(bits, i);

            if (first + i < end && vec_any_less(vec_splat(leader.score),
                                                vec_load(draw->z + first + i) + noise_bound(words)))
                challenge(&leader, draw, first + i, words);
        }
    }
    return leader.id;
}

const struct logit_kernels OF_SET(logits) = {
    all_finite, best,   next_above, adjust, partition, sum_terms,
    temper,     masses, mass_above, filter, draw,
};
