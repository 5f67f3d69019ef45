/* The short convolution of a recurrent layer. A thread walks one channel of one span, with its
 * window in registers: the last n_taps entries of arrays of MAX_TAPS. */
#include "kernels/cuda/rows.h"

enum {
    CONVOLVE_BATCH = 8
}; /* rows that are fetched together */

/* Where the state keeps the input that the window holds at I, between rows. */
DEVICE_FN float *convolve_state(const struct convolve_args &a, int slot, int i, int channel)
{
    return a.states + slot * a.state_pitch + (size_t)(i - (MAX_TAPS - a.n_taps) - 1) * a.out.width +
           channel;
}

DEVICE_FN float convolve_step(float window[MAX_TAPS], const float taps[MAX_TAPS], int oldest,
                              float x)
{
    float sum = 0.0F;

#pragma unroll
    for (int i = 0; i < MAX_TAPS; i++) {
        window[i] = i + 1 < MAX_TAPS ? window[i + 1] : x;
        if (i >= oldest)
            sum = fmaf(window[i], taps[i], sum);
    }
    return exact_silu(sum);
}

KERNEL(ROW_THREADS, 1) convolve(const struct convolve_args a)
{
    kernel_begin();

    int channel = (int)(blockIdx.y * blockDim.x + threadIdx.x);

    if ((int)blockIdx.x >= *a.n_spans || channel >= a.out.width)
        return;

    struct step_span span = a.spans[blockIdx.x];
    int oldest = MAX_TAPS - a.n_taps;
    float window[MAX_TAPS], taps[MAX_TAPS];

#pragma unroll
    for (int i = 0; i < MAX_TAPS; i++) {
        taps[i] = i >= oldest ? a.taps[(i - oldest) * a.out.width + channel] : 0.0F;
        window[i] =
            i > oldest && span.state_in >= 0 ? *convolve_state(a, span.state_in, i, channel) : 0.0F;
    }
    for (int first = 0; first < span.n_rows; first += CONVOLVE_BATCH) {
        int n = span.n_rows - first;
        float x[CONVOLVE_BATCH];

#pragma unroll
        for (int t = 0; t < CONVOLVE_BATCH; t++)
            x[t] = t < n ? matrix_row(a.in, span.first_row + first + t)[channel] : 0.0F;
#pragma unroll
        for (int t = 0; t < CONVOLVE_BATCH; t++) {
            if (t < n)
                matrix_row(a.out, span.first_row + first + t)[channel] =
                    convolve_step(window, taps, oldest, x[t]);
#pragma unroll
            for (int i = 1; i < MAX_TAPS; i++)
                if (first + t + 1 == span.n_settled && i > oldest)
                    *convolve_state(a, span.state_out, i, channel) = window[i];
        }
    }
}
