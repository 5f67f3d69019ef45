/* The gated delta rule. A block takes one value head of one span, and a thread keeps one column of
 * its state in registers. Only the update is serial: the norms before and after it are done for
 * RECUR_TOKENS tokens at a time, a warp to a token. */
#include "kernels/cuda/rows.h"

/* Key dimensions go in runs of this many, with zeros past key_dim, which add nothing to a chain. */
enum {
    RECUR_RUN = 16
};

/* One warp scales a query or a key to unit length, and then by SCALE. */
DEVICE_FN void recur_normalize(float *to, const float *from, int n, float scale)
{
    float factor = 1.0F / sqrtf(lane_squares(from, n, 0.0F) + 1e-6F);

#pragma unroll 4
    for (int i = own_lane(); i < padded(n, RECUR_RUN); i += WARP)
        to[i] = i < n ? (from[i] * factor) * scale : 0.0F;
}

DEVICE_FN void recur_prepare(struct recur_shared &s, const struct recur_args &a, int first_row,
                             int n)
{
    int head = (int)blockIdx.y;
    int key_width = a.n_key_heads * a.key_dim;
    int key_column = head / (a.n_value_heads / a.n_key_heads) * a.key_dim;

    for (int i = own_warp(); i < 2 * n; i += (int)blockDim.x / WARP) {
        const float *query = matrix_row(a.convolved, first_row + i / 2) + key_column;

        if (i % 2)
            recur_normalize(s.keys[i / 2], query + key_width, a.key_dim, 1.0F);
        else
            recur_normalize(s.queries[i / 2], query, a.key_dim, 1.0F / sqrtf((float)a.key_dim));
    }
    if ((int)threadIdx.x < a.value_dim) {
#pragma unroll 4
        for (int t = 0; t < n; t++)
            s.values[t][threadIdx.x] = matrix_row(
                a.convolved, first_row + t)[2 * key_width + head * a.value_dim + threadIdx.x];
    }
    if ((int)threadIdx.x < n) {
        const float *b =
            matrix_row(a.in, first_row + (int)threadIdx.x) + a.convolved.width + a.out.width + head;
        float rate = exact_softplus(b[a.n_value_heads] + a.dt_bias[head]);

        s.beta[threadIdx.x] = exact_sigmoid(*b);
        s.decay[threadIdx.x] = exact_exp(-exact_exp(a.a_log[head]) * rate);
    }
}

/* Calls VISIT(i, the key at i, the query at i) for the runs that hold key dimensions. */
template <class Visit>
DEVICE_FN void recur_for_each(const struct recur_shared &s, int t, int key_dim, Visit visit)
{
#pragma unroll
    for (int run = 0; run < MAX_KEY_DIM; run += RECUR_RUN) {
        if (run >= key_dim)
            continue;
#pragma unroll
        for (int i = run; i < run + RECUR_RUN; i += 4) {
            float key[4], query[4];

            widen_run<FORMAT_F32, 4>(key, &s.keys[t][i]);
            widen_run<FORMAT_F32, 4>(query, &s.queries[t][i]);
#pragma unroll
            for (int j = 0; j < 4; j++)
                visit(i + j, key[j], query[j]);
        }
    }
}

DEVICE_FN void recur_advance(float state[MAX_KEY_DIM], struct recur_shared &s, int t, int key_dim)
{
    float decay = s.decay[t];
    float recalled = 0.0F;
    float out = 0.0F;

    recur_for_each(s, t, key_dim, [&](int i, float key, float) {
        state[i] *= decay;
        recalled = fmaf(state[i], key, recalled);
    });

    float delta = (s.values[t][threadIdx.x] - recalled) * s.beta[t];

    recur_for_each(s, t, key_dim, [&](int i, float key, float query) {
        state[i] = fmaf(key, delta, state[i]);
        out = fmaf(state[i], query, out);
    });
    s.values[t][threadIdx.x] = out;
}

DEVICE_FN void recur_write(const struct recur_shared &s, const struct recur_args &a, int first_row,
                           int n)
{
    int first_column = (int)blockIdx.y * a.value_dim;

    for (int t = own_warp(); t < n; t += (int)blockDim.x / WARP) {
        const float *gates = matrix_row(a.in, first_row + t) + a.convolved.width + first_column;
        float *out = matrix_row(a.out, first_row + t) + first_column;
        float factor =
            exact_norm_factor(lane_squares(s.values[t], a.value_dim, 0.0F), a.value_dim, a.epsilon);

        for (int d = own_lane(); d < a.value_dim; d += WARP)
            out[d] = ((s.values[t][d] * factor) * a.norm[d]) * exact_silu(gates[d]);
    }
}

/* Moves this thread's column from or to a state slot. */
template <bool SAVE>
DEVICE_FN void recur_move(float state[MAX_KEY_DIM], const struct recur_args &a, int slot)
{
    float *at =
        a.states + slot * a.state_pitch + blockIdx.y * a.key_dim * a.value_dim + threadIdx.x;

#pragma unroll
    for (int i = 0; i < MAX_KEY_DIM; i++, at += a.value_dim) {
        if (SAVE && i < a.key_dim)
            *at = state[i];
        else if (i < a.key_dim)
            state[i] = *at;
    }
}

KERNEL(MAX_VALUE_DIM, 1) recur(const struct recur_args a)
{
    kernel_begin();
    if ((int)blockIdx.x >= *a.n_spans)
        return;

    struct recur_shared &s = *(struct recur_shared *)dynamic_shared();
    struct step_span span = a.spans[blockIdx.x];
    bool has_column = (int)threadIdx.x < a.value_dim;
    float state[MAX_KEY_DIM] = {};

    if (has_column && span.state_in >= 0)
        recur_move<false>(state, a, span.state_in);
    /* A batch ends where the settled rows do, so that the state is saved between two batches. */
    for (int first = 0, n = 0; first < span.n_rows; first += n) {
        n = min((first < span.n_settled ? span.n_settled : span.n_rows) - first, (int)RECUR_TOKENS);
        recur_prepare(s, a, span.first_row + first, n);
        __syncthreads();
        for (int t = 0; has_column && t < n; t++)
            recur_advance(state, s, t, a.key_dim);
        if (has_column && first + n == span.n_settled)
            recur_move<true>(state, a, span.state_out);
        __syncthreads();
        recur_write(s, a, span.first_row + first, n);
        __syncthreads();
    }
}
