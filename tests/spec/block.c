#include "tests/spec/spec.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    DEPTH = 128,
    RUN = 32
};

bool use_block;

struct rounded {
    struct vector integers;
    float step;
};

/* Only values that are finite and in range are implemented. */
static float least_step(double measure, double limit, bool squared)
{
    int e = measure > 0 ? MAX(-63, ilogb(measure / limit) / (1 + squared) - 1) : -63;

    while (e <= 51 && !(measure <= ldexp(limit, (1 + squared) * e)))
        e++;
    if (e > 51 || isnan(measure))
        fail("a block is too large or not finite");
    return ldexpf(1, e);
}

static struct rounded rounded_by(struct vector v, float step, int digits)
{
    struct rounded out = {zeros(v.n), step};

    for (int i = 0; i < v.n; i++) {
        float y = v.x[i] / step;
        float unit = fabsf(y) < (float)(1 << digits) ? 1 : ldexpf(1, ilogbf(y) + 1 - digits);

        out.integers.x[i] = rintf(y / unit) * unit + 0.0F;
    }
    return out;
}

static struct rounded round_by_norm(struct vector v, int digits)
{
    return rounded_by(v, least_step(lane_sum_of_squares(v), 4064 * 4064, true), digits);
}

static struct rounded round_values(struct vector v)
{
    return rounded_by(v, least_step(maximum(each(fabsf, v)), 1024, false), 11);
}

/* In integers. It also holds the page to its promise that no order of the sum can round. */
static float dot(struct vector x, struct vector y)
{
    long sum = 0;
    long bound = 0;

    for (int i = 0; i < x.n; i++) {
        sum += (long)x.x[i] * (long)y.x[i];
        bound += labs((long)x.x[i] * (long)y.x[i]);
    }
    if (bound >= 1L << 24)
        fail("a partial sum could reach %ld", bound);
    return (float)sum;
}

static struct rounded block_at(struct vector v, int first)
{
    return round_by_norm((struct vector){MIN(DEPTH, v.n - first), v.x + first}, 8);
}

struct vector block_product(struct tensor matrix, struct vector in)
{
    struct vector out = zeros(matrix.n_rows);

    for (int first = 0; first < in.n; first += DEPTH) {
        struct rounded x = block_at(in, first);

        for (int row = 0; row < out.n; row++) {
            struct rounded w = block_at(row_of(matrix, row), first);

            out.x[row] += dot(w.integers, x.integers) * w.step * x.step;
        }
    }
    return out;
}

struct vector block_embedding(struct vector row)
{
    struct vector out = zeros(row.n);

    for (int first = 0; first < row.n; first += DEPTH) {
        struct rounded w = block_at(row, first);

        put((struct vector){w.integers.n, out.x + first}, scaled(w.integers, w.step));
    }
    return out;
}

/* Takes in the keys from FIRST to LAST, which lie in one run. */
static void attend_run(struct softmax *chunk, struct vector l, const struct look *look, int first,
                       int last)
{
    int size = look->query.n;
    struct rounded q = round_by_norm(look->query, 11);
    struct vector s = zeros(last + 1 - first);
    struct vector e = zeros(RUN);
    struct vector u = zeros(RUN);
    struct tensor values = shaped(zeros(RUN * size), size);

    for (int j = first; j <= last; j++) {
        struct rounded k = round_by_norm(slice(look->memory->keys[j], look->kv_head, size), 11);
        float score = dot(q.integers, k.integers) * k.step * (q.step * look->attention->scale);

        s.x[j - first] = look->attention->cap > 0 ? cap(score, look->attention->cap) : score;
    }

    float n = fmaxf(chunk->top, maximum(s));
    float kept = spec_exp(chunk->top - n);

    chunk->top = n;
    for (int j = first; j <= last; j++) {
        struct rounded v = round_values(slice(look->memory->values[j], look->kv_head, size));

        e.x[j % RUN] = spec_exp(s.x[j - first] - n);
        u.x[j % RUN] = e.x[j % RUN] * v.step;
        put(row_of(values, j % RUN), v.integers);
    }

    struct rounded w = rounded_by(u, least_step(lane_sum(u), 16352, false), 11);

    values = transposed(values);
    for (int i = 0; i < l.n; i++)
        l.x[i] = fmaf(l.x[i], kept, e.x[i] + e.x[i + l.n]);
    for (int d = 0; d < size; d++)
        chunk->out.x[d] = chunk->out.x[d] * kept + dot(w.integers, row_of(values, d)) * w.step;
}

struct softmax block_chunk(const struct look *look, int first, int last)
{
    struct softmax chunk = {-FLT_MAX, 0, zeros(look->query.n)};
    struct vector l = zeros(16);

    for (int start = first - first % RUN; start <= last; start += RUN)
        attend_run(&chunk, l, look, MAX(start, first), MIN(start + RUN - 1, last));
    chunk.total = lane_sum(l);
    return chunk;
}
