/* Exact attention. A block takes one row and up to ATTEND_HEADS query heads of a group, a chunk at
 * a time: a thread scores a key, a warp makes a head's weights, and a thread sums two outputs.
 * Either the block folds all the chunks itself, or blocks divide them and attend_fold follows. */
#include "kernels/cuda/attend.h"

struct attend_block {
    struct attend_shared *shared;
    float *queries, *outputs; /* [head][head_pitch] */
    int row, kv_head, first_head, n_heads;
};

DEVICE_FN float *attend_partial(const struct attend_args &a, int row, int head, int chunk)
{
    return a.partials + (((size_t)row * a.n_heads + head) * attend_max_chunks(&a) + chunk) *
                            (a.cache.head_pitch + 2);
}

DEVICE_FN struct attend_block attend_begin(const struct attend_args &a)
{
    int group = a.n_heads / a.cache.n_kv_heads;
    int n_parts = ceil_div(group, ATTEND_HEADS);
    int skipped = (int)blockIdx.y % n_parts * ATTEND_HEADS;
    struct attend_block b;

    b.shared = (struct attend_shared *)dynamic_shared();
    b.queries = (float *)(b.shared + 1);
    b.outputs = b.queries + ATTEND_HEADS * a.cache.head_pitch;
    b.row = (int)blockIdx.x;
    b.kv_head = (int)blockIdx.y / n_parts;
    b.first_head = b.kv_head * group + skipped;
    b.n_heads = min(group - skipped, (int)ATTEND_HEADS);
    for (int i = (int)threadIdx.x; i < ATTEND_HEADS * a.cache.head_pitch; i += (int)blockDim.x) {
        int h = i / a.cache.head_pitch;
        int d = i % a.cache.head_pitch;
        bool inside = h < b.n_heads && d < a.cache.head_dim;

        b.queries[i] =
            inside ? matrix_row(a.in, b.row)[(b.first_head + h) * a.cache.head_dim + d] : 0.0F;
        b.outputs[i] = 0.0F;
    }
    if (threadIdx.x < ATTEND_HEADS)
        b.shared->running[threadIdx.x] = {-INFINITY, 0.0F};
    return b;
}

template <int FORMAT>
DEVICE_FN void attend_score(const struct attend_args &a, const struct attend_block &b,
                            size_t offset)
{
    constexpr int RUN = FORMAT == FORMAT_F32 ? 4 : 8;
    const char *key = (const char *)a.cache.pages + offset * format_bytes(FORMAT);
    float sums[ATTEND_HEADS] = {};

#pragma unroll 4
    for (int d = 0; d < a.cache.head_pitch; d += RUN) {
        float k[RUN];

        widen_run<FORMAT, RUN>(k, key + d * format_bytes(FORMAT));
#pragma unroll
        for (int h = 0; h < ATTEND_HEADS; h++) {
#pragma unroll
            for (int i = 0; i < RUN; i += 4) {
                float q[4];

                widen_run<FORMAT_F32, 4>(q, b.queries + h * a.cache.head_pitch + d + i);
                for (int j = 0; j < 4; j++)
                    sums[h] = fmaf(q[j], k[i + j], sums[h]);
            }
        }
    }
    b.shared->key_offsets[threadIdx.x] = offset;
#pragma unroll
    for (int h = 0; h < ATTEND_HEADS; h++)
        b.shared->weights[h][threadIdx.x] = attend_scaled(a, sums[h]);
}

/* One warp turns a head's scores into weights. A NaN is no maximum, but spoils the total. */
DEVICE_FN struct attend_chunk_sums attend_weigh(float *scores, struct key_range keys)
{
    float maximum = -INFINITY;

    for (int j = keys.first + own_lane(); j < keys.end; j += WARP)
        maximum = scores[j] > maximum ? scores[j] : maximum;
    maximum = from_ordered(__reduce_max_sync(ALL_LANES, to_ordered(maximum)));
    __syncwarp();
    for (int j = own_lane(); j < keys.end; j += WARP)
        scores[j] = j >= keys.first ? exact_exp(scores[j] - maximum) : 0.0F;
    __syncwarp();
    return {maximum, lane_sum(scores, keys.end)};
}

DEVICE_FN void attend_keep_sums(const struct attend_args &a, const struct attend_block &b, int h,
                                int chunk, struct attend_chunk_sums sums)
{
    struct attend_shared &s = *b.shared;

    if (attend_is_split(&a)) {
        float *partial = attend_partial(a, b.row, b.first_head + h, chunk);

        *(struct attend_chunk_sums *)(partial + a.cache.head_pitch) = sums;
        return;
    }
    exact_chunk_weights(&s.kept[h], &s.added[h], &s.running[h].maximum, sums.maximum);
    s.running[h].total = exact_chunk_fold(s.running[h].total, s.kept[h], sums.total, s.added[h]);
}

template <int FORMAT>
DEVICE_FN void attend_sum_values(const struct attend_args &a, const struct attend_block &b,
                                 int chunk, struct key_range keys)
{
    const struct attend_shared &s = *b.shared;
    int pitch = a.cache.head_pitch;

    for (int i = 2 * (int)threadIdx.x; i < b.n_heads * pitch; i += 2 * (int)blockDim.x) {
        int h = i / pitch;
        const char *values =
            (const char *)a.cache.pages + (PAGE_SLOTS * pitch + i % pitch) * format_bytes(FORMAT);
        float sums[2] = {};

#pragma unroll 16
        for (int j = keys.first; j < keys.end; j++) {
            float v[2];

            widen_run<FORMAT, 2>(v, values + s.key_offsets[j] * format_bytes(FORMAT));
            sums[0] = fmaf(s.weights[h][j], v[0], sums[0]);
            sums[1] = fmaf(s.weights[h][j], v[1], sums[1]);
        }
        for (int d = 0; d < 2; d++) {
            if (attend_is_split(&a))
                attend_partial(a, b.row, b.first_head + h, chunk)[i % pitch + d] = sums[d];
            else
                b.outputs[i + d] =
                    exact_chunk_fold(b.outputs[i + d], s.kept[h], sums[d], s.added[h]);
        }
    }
}

template <int FORMAT>
DEVICE_FN void attend_chunk(const struct attend_args &a, const struct attend_block &b,
                            struct step_row row, int chunk)
{
    struct key_range keys = attend_within(attend_visible(a, row.position), chunk);
    int j = (int)threadIdx.x;

    __syncthreads();
    if (j >= keys.first && j < keys.end)
        attend_score<FORMAT>(a, b,
                             attend_key_offset(a, row, b.kv_head, chunk * EXACT_ATTEND_CHUNK + j));
    __syncthreads();
    if (own_warp() < b.n_heads) {
        struct attend_chunk_sums sums = attend_weigh(b.shared->weights[own_warp()], keys);

        if (own_lane() == 0)
            attend_keep_sums(a, b, own_warp(), chunk, sums);
    }
    __syncthreads();
    attend_sum_values<FORMAT>(a, b, chunk, keys);
}

KERNEL(EXACT_ATTEND_CHUNK, 2) attend(const struct attend_args a)
{
    kernel_begin();
    if ((int)blockIdx.x >= *a.n_rows)
        return;

    struct step_row row = a.rows[blockIdx.x];
    int first = attend_visible(a, row.position).first / EXACT_ATTEND_CHUNK + (int)blockIdx.z;
    int last = row.position / EXACT_ATTEND_CHUNK;

    if (first > last)
        return;

    struct attend_block b = attend_begin(a);

    for (int chunk = first; chunk <= last; chunk += (int)gridDim.z) {
        if (a.cache.format == FORMAT_F16)
            attend_chunk<FORMAT_F16>(a, b, row, chunk);
        else
            attend_chunk<FORMAT_F32>(a, b, row, chunk);
    }
    if (attend_is_split(&a))
        return;
    __syncthreads();
    for (int i = (int)threadIdx.x; i < b.n_heads * a.cache.head_dim; i += (int)blockDim.x) {
        int h = i / a.cache.head_dim;

        attend_write(a, b.row, b.first_head * a.cache.head_dim + i,
                     b.outputs[h * a.cache.head_pitch + i % a.cache.head_dim],
                     b.shared->running[h]);
    }
}

KERNEL(ROW_THREADS, 1) attend_fold(const struct attend_args a)
{
    kernel_begin();

    int row = (int)blockIdx.x;
    int column = (int)(blockIdx.y * blockDim.x + threadIdx.x);

    if (row >= *a.n_rows || column >= a.out.width)
        return;

    struct key_range visible = attend_visible(a, a.rows[row].position);
    struct attend_chunk_sums running = {-INFINITY, 0.0F};
    float sum = 0.0F;

#pragma unroll 4
    for (int chunk = visible.first / EXACT_ATTEND_CHUNK; chunk * EXACT_ATTEND_CHUNK < visible.end;
         chunk++) {
        const float *partial = attend_partial(a, row, column / a.cache.head_dim, chunk);
        struct attend_chunk_sums sums =
            *(const struct attend_chunk_sums *)(partial + a.cache.head_pitch);
        float kept, added;

        exact_chunk_weights(&kept, &added, &running.maximum, sums.maximum);
        running.total = exact_chunk_fold(running.total, kept, sums.total, added);
        sum = exact_chunk_fold(sum, kept, partial[column % a.cache.head_dim], added);
    }
    attend_write(a, row, column, sum, running);
}
