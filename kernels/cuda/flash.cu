/* Paged attention on tensor cores, with one arithmetic for prefill, decoding and drafts.
 *
 * A thread block takes a tile of tokens and one KV head. Query i of the block is head i % group of
 * token i / group, so the whole group shares each key that is read; a warp has 16 queries, and a
 * lane two of them, 8 apart. Keys that a query does not see get the weight 0, and a block or a
 * segment of such keys leaves its sums as they were. So a row's bits do not depend on its tile. */
#include "kernels/cuda/tile.h"

/* Raises *MAXIMUM to at least OTHER. Returns what to take from exponents: never -INFINITY. */
DEVICE_FN float softmax_raise(float *maximum, float other)
{
    *maximum = fmaxf(*maximum, other);
    return *maximum == -INFINITY ? 0.0F : *maximum;
}

/* Folds a segment's softmax into the running one, and gives exact_chunk_fold's weights. */
DEVICE_FN void softmax_fold(float *kept, float *added, struct softmax *running,
                            struct softmax segment)
{
    float before = running->maximum;
    float base = softmax_raise(&running->maximum, segment.maximum);

    *kept = approximate_exp2(before - base);
    *added = approximate_exp2(segment.maximum - base);
    running->total = exact_chunk_fold(running->total, *kept, segment.total, *added);
}

DEVICE_FN float4 fold_partials(const struct attend_args &a, int first, int n_partials, int column)
{
    int head = column / a.cache.head_dim;
    struct softmax running = {-INFINITY, 0.0F};
    float4 sum = make_float4(0.0F, 0.0F, 0.0F, 0.0F);

#pragma unroll 4
    for (int i = 0; i < n_partials; i++) {
        size_t heads = (size_t)(first + i) * a.n_heads;
        float4 part = *(const float4 *)(a.sums + heads * a.cache.head_dim + column);
        float kept, added;

        softmax_fold(&kept, &added, &running, a.softmaxes[heads + head]);
        sum = make_float4(exact_chunk_fold(sum.x, kept, part.x, added),
                          exact_chunk_fold(sum.y, kept, part.y, added),
                          exact_chunk_fold(sum.z, kept, part.z, added),
                          exact_chunk_fold(sum.w, kept, part.w, added));
    }

    if (a.scores.sinks)
        running.total += approximate_exp2(a.scores.sinks[head] * EXACT_LOG2E - running.maximum);

    float inverse = 1.0F / running.total;

    return make_float4(sum.x * inverse, sum.y * inverse, sum.z * inverse, sum.w * inverse);
}

template <int DIM> struct flash {
    static constexpr int VALUE_DIM = FLASH_VALUE_DIM(DIM), STAGES = FLASH_STAGES(DIM);
    static constexpr int KEY_LINE = FLASH_LINE_BYTES(DIM), VALUE_LINE = FLASH_LINE_BYTES(VALUE_DIM);
    static constexpr int STAGE = FLASH_KEYS * (KEY_LINE + VALUE_LINE); /* keys, then values */

    static constexpr int FETCH_SLOTS = FLASH_KEYS / (FLASH_THREADS / WARP);

    /* A lane's share of 16 queries' results. Within a segment a total is the lane's own part. */
    struct result {
        float sums[VALUE_DIM / 8][4];
        struct softmax softmax[2];
    };

    /* What a thread block works on. It reads the keys from first_key to before end_key. */
    struct task {
        struct step_tile tile;
        int kv_head, group, first_key, end_key;
        int first_slot, end_slot; /* this warp's share in fetching each block of keys */
    };

    DEVICE_FN struct task find_task(const struct attend_args &a)
    {
        struct task task;

        task.tile = a.tiles[blockIdx.x / a.cache.n_kv_heads];
        task.kv_head = blockIdx.x % a.cache.n_kv_heads;
        task.group = a.n_heads / a.cache.n_kv_heads;
        task.first_key = tile_keys(a, task.tile).first;
        task.end_key = tile_keys(a, task.tile).end;
        task.first_slot = own_warp() * FETCH_SLOTS;
        task.end_slot = task.first_slot + FETCH_SLOTS;
        if (task.tile.n_rows * task.group <= FLASH_QUERIES / 2) { /* Idle warps do it all. */
            task.first_slot = own_warp() % 2 * PAGE_SLOTS;
            task.end_slot = task.first_slot + own_warp() / 2 * PAGE_SLOTS;
        }
        return task;
    }

    DEVICE_FN void clear(struct result *result)
    {
#pragma unroll
        for (int i = 0; i < VALUE_DIM / 2; i++)
            result->sums[i / 4][i % 4] = 0.0F;
        result->softmax[0] = result->softmax[1] = {-INFINITY, 0.0F};
    }

    /* A warp copies WIDTH dimensions, from FIRST_DIM, of FETCH_SLOTS keys or values that begin at
     * POSITION; zeros where there are none. */
    template <int WIDTH>
    DEVICE_FN void fetch_slots(char *lines, const uint16_t *from, int first_dim, int position,
                               const struct task &task, int head_dim)
    {
        const int across = WIDTH / 8;
        int dim = own_lane() % across * 8;

#pragma unroll
        for (int i = 0; i < FETCH_SLOTS; i += WARP / across) {
            int slot = i + own_lane() / across;

            copy_async(lines + slot * FLASH_LINE_BYTES(WIDTH) + 2 * dim,
                       from + slot * head_dim + first_dim + dim,
                       position + slot >= task.first_key && position + slot < task.end_key &&
                           first_dim + dim < head_dim);
        }
    }

    /* The page that this warp's share of BLOCK lies in, or else one that the tile sees. */
    DEVICE_FN int look_up(const struct attend_args &a, const struct task &task, int block)
    {
        int position =
            max(min(block * FLASH_KEYS + task.first_slot, task.end_key - 1), task.first_key);

        return cache_page(&a.cache, a.pages, task.tile.tables, position);
    }

    DEVICE_FN void fetch(char *ring, const struct attend_args &a, const struct task &task,
                         int block, int page)
    {
        char *stage = ring + block % STAGES * STAGE;
        int head_dim = a.cache.head_dim;

        for (int slot = task.first_slot; slot < task.end_slot && block * FLASH_KEYS < task.end_key;
             slot += FETCH_SLOTS) {
            int position = block * FLASH_KEYS + slot;
            const uint16_t *keys =
                (const uint16_t *)a.cache.pages +
                cache_key_offset(&a.cache, page, task.kv_head, slot % PAGE_SLOTS);

            fetch_slots<DIM>(stage + slot * KEY_LINE, keys, 0, position, task, head_dim);
            fetch_slots<VALUE_DIM>(stage + FLASH_KEYS * KEY_LINE + slot * VALUE_LINE,
                                   keys + PAGE_SLOTS * head_dim, blockIdx.y * VALUE_DIM, position,
                                   task, head_dim);
        }
        copy_commit();
    }

    /* Rounds the warp's 16 queries to f16. */
    DEVICE_FN void load_queries(char *lines, const struct attend_args &a, const struct task &task)
    {
        const int across = DIM / 4;

#pragma unroll 16
        for (int i = own_lane(); i < 16 * across; i += WARP) {
            int index = own_warp() * 16 + i / across;
            struct tile_query query = tile_find_query(a, task.tile, task.kv_head, index);
            int dim = i % across * 4;
            float4 q = make_float4(0.0F, 0.0F, 0.0F, 0.0F);

            if (index < task.tile.n_rows * task.group && dim < a.cache.head_dim)
                q = *(const float4 *)(matrix_row(a.in, query.row) + query.head * a.cache.head_dim +
                                      dim);
            *(uint2 *)(lines + i / across * KEY_LINE + 2 * dim) =
                make_uint2(pack_f16(q.x, q.y), pack_f16(q.z, q.w));
        }
    }

    DEVICE_FN void score(float scores[FLASH_KEYS / 8][4], const char *queries, const char *keys)
    {
        int lane = own_lane();

        queries += lane % 16 * KEY_LINE + lane / 16 * 16;
        keys += (lane % 8 + lane / 16 * 8) * KEY_LINE + lane / 8 % 2 * 16;
#pragma unroll
        for (int dim = 0; dim < DIM; dim += 16) {
            uint32_t q[4], k[4];

            load_matrices(q, queries + 2 * dim);
#pragma unroll
            for (int n = 0; n < FLASH_KEYS / 8; n += 2) {
                load_matrices(k, keys + 8 * n * KEY_LINE + 2 * dim);
                mma_f16(scores[n], q, k[0], k[1]);
                mma_f16(scores[n + 1], q, k[2], k[3]);
            }
        }
    }

    /* Turns the scores of the lane's query Q into weights. It sees the block's keys FIRST to LAST.
     */
    DEVICE_FN void weigh(float scores[FLASH_KEYS / 8][4], struct result *result, int q, int first,
                         int last, float scale)
    {
        struct softmax *softmax = &result->softmax[q];
        float before = softmax->maximum;
        float largest = -INFINITY;

#pragma unroll
        for (int i = 0; i < FLASH_KEYS / 4; i++) {
            int key = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
            float *s = &scores[i / 2][2 * q + i % 2];

            *s = key >= first && key <= last ? *s * scale : -INFINITY;
            largest = fmaxf(largest, *s);
        }
        largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
        largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 2));

        float base = softmax_raise(&softmax->maximum, largest);
        float kept = approximate_exp2(before - base);

        softmax->total *= kept;
#pragma unroll
        for (int i = 0; i < FLASH_KEYS / 4; i++) {
            float *s = &scores[i / 2][2 * q + i % 2];

            *s = approximate_exp2(*s - base);
            softmax->total += *s;
        }
#pragma unroll
        for (int i = 0; i < VALUE_DIM / 4; i++)
            result->sums[i / 2][2 * q + i % 2] *= kept;
    }

    DEVICE_FN void add_values(struct result *result, float weights[FLASH_KEYS / 8][4],
                              const char *values)
    {
        int lane = own_lane();

        values += lane % 16 * VALUE_LINE + lane / 16 * 16;
#pragma unroll
        for (int n = 0; n < FLASH_KEYS / 8; n += 2) {
            uint32_t p[4], v[4];

#pragma unroll
            for (int i = 0; i < 4; i++)
                p[i] = pack_f16(weights[n + i / 2][i % 2 * 2], weights[n + i / 2][i % 2 * 2 + 1]);
#pragma unroll
            for (int d = 0; d < VALUE_DIM / 8; d += 2) {
                load_matrices_transposed(v, values + 8 * n * VALUE_LINE + 16 * d);
                mma_f16(result->sums[d], p, v[0], v[1]);
                mma_f16(result->sums[d + 1], p, v[2], v[3]);
            }
        }
    }

    DEVICE_FN void attend_block(struct result *result, const char *queries, const char *stage,
                                int block, const int positions[2], const struct attend_args &a)
    {
        float scores[FLASH_KEYS / 8][4] = {};
        float scale = a.scores.scale;

        score(scores, queries, stage);
        if (a.scores.cap > 0.0F) {
#pragma unroll
            for (int i = 0; i < FLASH_KEYS / 2; i++)
                scores[i / 4][i % 4] = approximate_tanh(scores[i / 4][i % 4] * a.scale_over_cap);
            scale = a.scores.cap;
        }
#pragma unroll
        for (int q = 0; q < 2; q++)
            weigh(scores, result, q,
                  first_visible_key(positions[q], a.cache.window) - block * FLASH_KEYS,
                  positions[q] - block * FLASH_KEYS, scale * EXACT_LOG2E);
        add_values(result, scores, stage + FLASH_KEYS * KEY_LINE);
    }

    DEVICE_FN void end_segment(struct result *running, struct result *segment)
    {
#pragma unroll
        for (int q = 0; q < 2; q++) {
            struct softmax softmax = segment->softmax[q];
            float kept, added;

            softmax.total += __shfl_xor_sync(ALL_LANES, softmax.total, 1);
            softmax.total += __shfl_xor_sync(ALL_LANES, softmax.total, 2);
            softmax_fold(&kept, &added, &running->softmax[q], softmax);
#pragma unroll
            for (int i = 0; i < VALUE_DIM / 4; i++) {
                float *sum = &running->sums[i / 2][2 * q + i % 2];

                *sum = exact_chunk_fold(*sum, kept, segment->sums[i / 2][2 * q + i % 2], added);
            }
        }
        clear(segment);
    }

    DEVICE_FN void write(const struct attend_args &a, const struct task &task,
                         const struct result &result, int q, int query)
    {
        size_t at = tile_partial(a, task.tile, tile_find_query(a, task.tile, task.kv_head, query));

        if (query >= task.tile.n_rows * task.group)
            return;
        if (threadIdx.x % 4 == 0 && blockIdx.y == 0)
            a.softmaxes[at] = result.softmax[q];
#pragma unroll
        for (int d = 0; d < VALUE_DIM / 8; d++) {
            int dim = blockIdx.y * VALUE_DIM + 8 * d + threadIdx.x % 4 * 2;

            if (dim < a.cache.head_dim)
                *(float2 *)(a.sums + at * a.cache.head_dim + dim) =
                    make_float2(result.sums[d][2 * q], result.sums[d][2 * q + 1]);
        }
    }

    DEVICE_FN void run(const struct attend_args &a)
    {
        if ((int)blockIdx.x >= a.counts->n_tiles * a.cache.n_kv_heads)
            return kernel_begin();

        struct task task = find_task(a);
        int first_query = own_warp() * 16, query = first_query + own_lane() / 4;
        int positions[2] = {
            a.rows[tile_find_query(a, task.tile, task.kv_head, query).row].position,
            a.rows[tile_find_query(a, task.tile, task.kv_head, query + 8).row].position};
        int first_block = task.first_key / FLASH_KEYS;
        int end_block = ceil_div(task.end_key, FLASH_KEYS);
        bool has_queries = first_query < task.tile.n_rows * task.group;
        char *queries = dynamic_shared() + first_query * KEY_LINE;
        char *ring = dynamic_shared() + FLASH_QUERIES * KEY_LINE;
        struct result running, segment;
        int pages[STAGES];

#pragma unroll
        for (int i = 0; i < STAGES; i++)
            pages[i] = look_up(a, task, first_block + i);
        kernel_begin();
#pragma unroll
        for (int i = 0; i < STAGES - 1; i++)
            fetch(ring, a, task, first_block + i, pages[i]);
        if (has_queries)
            load_queries(queries, a, task);
        clear(&running);
        clear(&segment);
        for (int block = first_block; block < end_block; block++) {
            copy_wait<STAGES - 2>();
            __syncthreads();
            fetch(ring, a, task, block + STAGES - 1, pages[STAGES - 1]);
            pages[STAGES - 1] = look_up(a, task, block + STAGES);
            if (!has_queries)
                continue;
            attend_block(&segment, queries, ring + block % STAGES * STAGE, block, positions, a);
            if (block + 1 == end_block || (block + 1) % (SEGMENT_KEYS / FLASH_KEYS) == 0)
                end_segment(&running, &segment);
        }
        write(a, task, running, 0, query);
        write(a, task, running, 1, query + 8);
        tile_finish<fold_partials>(a, task.tile, task.kv_head);
    }
};

KERNEL(FLASH_THREADS, 3) flash_64(const struct attend_args a)
{
    flash<64>::run(a);
}

KERNEL(FLASH_THREADS, 2) flash_128(const struct attend_args a)
{
    flash<128>::run(a);
}

KERNEL(FLASH_THREADS, 2) flash_256(const struct attend_args a)
{
    flash<256>::run(a);
}

KERNEL(ROW_THREADS, 1) flash_finish(const struct attend_args a)
{
    tile_finish_rows<fold_partials>(a);
}
