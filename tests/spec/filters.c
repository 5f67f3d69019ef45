#include "tests/spec/spec.h"

#include <math.h>

#define LN2 0x1.62e43p-1F
#define LOG2E 0x1.715476p0F

enum term {
    ONE,
    Z,
    SQUARE_FROM_M,
    EXP,
    EXP_TIMES_Z
};

static float sum(struct vector z, enum term term, float m)
{
    struct vector terms = zeros(z.n);

    for (int id = 0; id < z.n; id++) {
        float x = z.x[id];
        float all[] = {1, x, (x - m) * (x - m), spec_exp(x), spec_exp(x) * x};

        terms.x[id] = isfinite(x) ? all[term] : 0;
    }
    return sum_in_parts(terms);
}

static struct vector less_maximum(struct vector x, float divisor)
{
    struct vector z = zeros(x.n);
    float m = maximum(x);

    for (int id = 0; id < x.n; id++)
        z.x[id] = (x.x[id] - m) / divisor;
    return z;
}

static void drop_below(struct vector z, float least)
{
    for (int id = 0; id < z.n; id++)
        z.x[id] = z.x[id] < least ? -INFINITY : z.x[id];
}

static struct vector largest(struct vector z, int max_count)
{
    struct vector best = {0, zeros(max_count).x};

    for (int id = next_greatest(z, -1); best.n < max_count && id >= 0 && isfinite(z.x[id]);
         id = next_greatest(z, id))
        best.x[best.n++] = z.x[id];
    return best;
}

static struct vector top_k(struct vector z, int k)
{
    struct vector kept = zeros(z.n);

    for (int id = 0; id < z.n; id++) {
        int n_larger = 0;

        for (int other = 0; other < z.n; other++)
            n_larger += z.x[other] > z.x[id];
        kept.x[id] = n_larger < k ? z.x[id] : -INFINITY;
    }
    return kept;
}

static int64_t mass(float z)
{
    return (int64_t)(spec_exp(z) * 0x1p30F);
}

static int k_of_tail_free(struct vector z, float share)
{
    struct vector best = largest(z, 4096);
    int64_t *running = allocate(FOR_TOKEN, (size_t)best.n, sizeof *running);
    int64_t total = 0;

    for (int i = 0; i + 2 < best.n; i++) {
        int64_t d = mass(best.x[i]) - 2 * mass(best.x[i + 1]) + mass(best.x[i + 2]);

        running[i] = total += d < 0 ? -d : d;
    }
    for (int i = 1; i + 2 < best.n; i++)
        if ((double)running[i] > floor((double)share * (double)total))
            return i;
    return best.n;
}

/* Top-p, which is typical-p about an M of 0. */
static struct vector nearest(struct vector z, float m, float p)
{
    struct vector kept = zeros(z.n);
    int64_t *masses = allocate(FOR_TOKEN, (size_t)z.n, sizeof *masses);
    int64_t total = 0;

    for (int id = 0; id < z.n; id++)
        total += masses[id] = mass(z.x[id]);

    int64_t limit = (int64_t)fmax(ceil((double)p * (double)total), 1);

    for (int id = 0; id < z.n; id++) {
        int64_t nearer = 0;

        for (int other = 0; other < z.n; other++)
            nearer += fabsf(z.x[other] - m) < fabsf(z.x[id] - m) ? masses[other] : 0;
        kept.x[id] = nearer < limit ? z.x[id] : -INFINITY;
    }
    return kept;
}

static int k_of_mirostat(struct vector z, float mu)
{
    struct vector best = largest(z, 100);
    float log_n = spec_log((float)z.n);
    float a = 0, b = 0;

    for (int i = 0; i + 1 < best.n; i++) {
        float t = spec_log((float)(i + 2) / (float)(i + 1));

        a = fmaf(t, best.x[i] - best.x[i + 1], a);
        b = fmaf(t, t, b);
    }
    if (a == 0)
        return z.n;

    float s = fminf(a / b, 0x1p100F);
    float u = (s - 1) * log_n;
    float r = fabsf(u) < 1.0F / 64 ? fmaf(u, 0.5F, 1) : u / (1 - spec_exp(-u));
    float l = fmaf(mu, LN2, spec_log(r / log_n)) / s;

    return l < log_n ? (int)spec_exp(fmaxf(l, 0)) : z.n;
}

struct vector filtered(struct vector x, const struct sampler *sampler)
{
    struct vector z = less_maximum(x, sampler->temperature);

    if (sampler->top_n_sigma > 0) {
        float squares = sum(z, SQUARE_FROM_M, sum(z, Z, 0) / sum(z, ONE, 0));

        drop_below(z, -(sampler->top_n_sigma * sqrtf(squares / sum(z, ONE, 0))));
    }
    if (sampler->top_k > 0)
        z = top_k(z, sampler->top_k);
    if (sampler->tail_free < 1)
        z = top_k(z, k_of_tail_free(z, sampler->tail_free));
    if (sampler->top_p < 1)
        z = nearest(z, 0, sampler->top_p);
    for (int id = 0; id < z.n; id++)
        if (spec_exp(z.x[id]) < sampler->min_p)
            z.x[id] = -INFINITY;
    if (sampler->typical_p < 1)
        z = less_maximum(nearest(z, sum(z, EXP_TIMES_Z, 0) / sum(z, EXP, 0), sampler->typical_p),
                         1);
    if (sampler->mirostat == 1)
        z = top_k(z, k_of_mirostat(z, sampler->mu));
    if (sampler->mirostat == 2)
        drop_below(z, fminf(fmaf(-sampler->mu, LN2, spec_log(sum(z, EXP, 0))), 0));
    return z;
}

float next_mu(struct vector z, int winner, const struct sampler *sampler)
{
    return fmaf(sampler->eta, fmaf(z.x[winner] - spec_log(sum(z, EXP, 0)), LOG2E, sampler->tau),
                sampler->mu);
}
