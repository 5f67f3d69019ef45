/* What works on one row, or one head, at a time: norms, activations, sums and rotations. */
#include "kernels/cpu/vec_math.h"

static void centre(float *out, const float *in, int n)
{
    float mean = lanes_sum(in, n, false) / (float)n;

    for (int i = 0; i < n; i += LANES)
        vec_store_first(out + i, vec_load_first(in + i, n - i) - mean, n - i);
}

static void norm(float *out, const float *in, const float *weight, const float *bias, int n,
                 float epsilon, bool centred)
{
    if (centred) {
        centre(out, in, n);
        in = out;
    }

    float factor = exact_norm_factor(lanes_sum(in, n, true), n, epsilon);

    for (int i = 0; i < n; i += LANES) {
        vec y = vec_load_first(in + i, n - i) * factor * vec_load_first(weight + i, n - i);

        vec_store_first(out + i, bias ? y + vec_load_first(bias + i, n - i) : y, n - i);
    }
}

static void silu_times(float *out, const float *gate, const float *up, int n)
{
    for (int i = 0; i < n; i += LANES) {
        vec factor = vec_silu(vec_load_first(gate + i, n - i));

        vec_store_first(out + i, factor * vec_load_first(up + i, n - i), n - i);
    }
}

static void sigmoid_times(float *out, const float *gate, const float *up, int n)
{
    for (int i = 0; i < n; i += LANES) {
        vec factor = vec_sigmoid(vec_load_first(gate + i, n - i));

        vec_store_first(out + i, factor * vec_load_first(up + i, n - i), n - i);
    }
}

static void clamped_times(float *out, const float *gate, const float *up, int n, float slope,
                          float limit)
{
    for (int i = 0; i < n; i += LANES) {
        vec y = vec_clamped_swiglu(vec_load_first(gate + i, n - i), vec_load_first(up + i, n - i),
                                   slope, vec_splat(limit));

        vec_store_first(out + i, y, n - i);
    }
}

static void gelu_times(float *out, const float *gate, const float *up, int n, bool erf)
{
    for (int i = 0; i < n; i += LANES) {
        vec x = vec_load_first(gate + i, n - i);
        vec y = erf ? vec_gelu_erf(x) : vec_gelu(x);

        vec_store_first(out + i, up ? y * vec_load_first(up + i, n - i) : y, n - i);
    }
}

/* Stores Y at I of a row of N, after adding ADDEND unless that is NULL. */
VEC_FN void store_sum(float *out, vec y, const float *addend, int i, int n)
{
    vec_store_first(out + i, addend ? y + vec_load_first(addend + i, n - i) : y, n - i);
}

static void scale(float *out, const float *in, float scalar, const float *addend, int n)
{
    for (int i = 0; i < n; i += LANES)
        store_sum(out, vec_load_first(in + i, n - i) * scalar, addend, i, n);
}

static void times(float *out, const float *in, const float *factors, const float *addend, int n)
{
    for (int i = 0; i < n; i += LANES) {
        vec x = vec_load_first(in + i, n - i);

        store_sum(out, factors ? x * vec_load_first(factors + i, n - i) : x, addend, i, n);
    }
}

static void soft_cap(float *out, const float *in, float cap, int n)
{
    for (int i = 0; i < n; i += LANES)
        vec_store_first(out + i, vec_soft_cap(vec_load_first(in + i, n - i), cap), n - i);
}

static void combine(float *out, const float *weights, const float *rows, size_t stride, int n_rows,
                    const float *addend, int n)
{
    for (int i = 0; i < n; i += LANES) {
        vec sum = vec_splat(0);

        for (int r = 0; r < n_rows; r++)
            sum = vec_fma(vec_splat(weights[r]), vec_load_first(rows + r * stride + i, n - i), sum);
        store_sum(out, sum, addend, i, n);
    }
}

static void rotation(float *out, int32_t position, const float *frequencies, int n_pairs,
                     float scale)
{
    for (int i = 0; i < n_pairs; i++)
        exact_rotation(&out[i], &out[n_pairs + i], position, frequencies[i], scale);
}

static void rotate(float *head, const float *rotation, int n_pairs)
{
    for (int i = 0; i < n_pairs; i += LANES) {
        int n = n_pairs - i;
        vec cosine = vec_load_first(rotation + i, n);
        vec sine = vec_load_first(rotation + n_pairs + i, n);
        vec low = vec_load_first(head + i, n);
        vec high = vec_load_first(head + n_pairs + i, n);

        vec_store_first(head + i, vec_fma(low, cosine, -(high * sine)), n);
        vec_store_first(head + n_pairs + i, vec_fma(high, cosine, low * sine), n);
    }
}

const struct row_kernels OF_SET(rows) = {
    norm,  silu_times, sigmoid_times, clamped_times, gelu_times, scale,
    times, soft_cap,   combine,       rotation,      rotate,
};
