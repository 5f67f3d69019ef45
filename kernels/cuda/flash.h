/* Paged attention on tensor cores, for prefill, decoding and drafts alike: what `tensor` and
 * `block` share.
 *
 * A thread block takes a tile of tokens and one KV head. Query i of the block is head i % group of
 * token i / group, so the whole group shares each key that is read; a warp has 16 queries, and a
 * lane two of them, 8 apart. Keys that a query does not see get the weight 0, and a block or a
 * segment of such keys leaves its sums as they were. So a row's bits do not depend on its tile. */
#ifndef ALIGN_KERNELS_CUDA_FLASH_H
#define ALIGN_KERNELS_CUDA_FLASH_H

#include "kernels/cuda/tile.h"

/* A lane's share of the results of 16 queries. */
template <int DIM> struct flash_result {
    float sums[FLASH_VALUE_DIM(DIM) / 8][4];
    struct softmax softmax[2];
};

template <int DIM> DEVICE_FN void flash_clear_sums(flash_result<DIM> *result)
{
#pragma unroll
    for (int i = 0; i < FLASH_VALUE_DIM(DIM) / 2; i++)
        result->sums[i / 4][i % 4] = 0.0F;
}

template <int DIM> DEVICE_FN void flash_clear(flash_result<DIM> *result, float maximum)
{
    flash_clear_sums(result);
    result->softmax[0] = result->softmax[1] = {maximum, 0.0F};
}

/* Folds the sums of the lane's query Q. */
template <int DIM>
DEVICE_FN void flash_fold(flash_result<DIM> *running, float kept, const flash_result<DIM> &segment,
                          float added, int q)
{
#pragma unroll
    for (int i = 0; i < FLASH_VALUE_DIM(DIM) / 4; i++) {
        float *sum = &running->sums[i / 2][2 * q + i % 2];

        *sum = exact_chunk_fold(*sum, kept, segment.sums[i / 2][2 * q + i % 2], added);
    }
}

/* What a thread block works on. It reads the keys from first_key to before end_key. */
struct flash_task {
    struct step_tile tile;
    int kv_head, group, first_key, end_key;
    int first_slot, end_slot; /* this warp's share in fetching each block of keys */
};

enum {
    FETCH_SLOTS = FLASH_KEYS / (FLASH_THREADS / WARP)
};

DEVICE_FN struct flash_task flash_find_task(const struct attend_args &a)
{
    struct flash_task task;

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

template <int DIM, bool HAS_STEPS> struct flash {
    static constexpr int VALUE_DIM = FLASH_VALUE_DIM(DIM), STAGES = FLASH_STAGES(DIM);
    static constexpr int KEY_LINE = FLASH_LINE_BYTES(DIM), VALUE_LINE = FLASH_LINE_BYTES(VALUE_DIM);

    /* A stage is keys, then values, then the struct page_steps of their two pages. */
    static constexpr int VALUES = FLASH_KEYS * KEY_LINE, STEPS = VALUES + FLASH_KEYS * VALUE_LINE;
    static constexpr int STAGE = STEPS + (HAS_STEPS ? FLASH_STEP_BYTES : 0);

    /* A warp copies WIDTH dimensions, from FIRST_DIM, of FETCH_SLOTS keys or values that begin at
     * POSITION; zeros where there are none. */
    template <int WIDTH>
    DEVICE_FN void fetch_slots(char *lines, const uint16_t *from, int first_dim, int position,
                               const struct flash_task &task, int head_dim)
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
    DEVICE_FN int look_up(const struct attend_args &a, const struct flash_task &task, int block)
    {
        int position =
            max(min(block * FLASH_KEYS + task.first_slot, task.end_key - 1), task.first_key);

        return cache_page(&a.cache, a.pages, task.tile.tables, position);
    }

    DEVICE_FN void fetch(char *ring, const struct attend_args &a, const struct flash_task &task,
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
            fetch_slots<VALUE_DIM>(stage + VALUES + slot * VALUE_LINE, keys + PAGE_SLOTS * head_dim,
                                   blockIdx.y * VALUE_DIM, position, task, head_dim);
            if (HAS_STEPS && slot % PAGE_SLOTS == 0 && 16 * own_lane() < FLASH_STEP_BYTES / 2)
                copy_async(
                    stage + STEPS + slot / PAGE_SLOTS * (FLASH_STEP_BYTES / 2) + 16 * own_lane(),
                    (const char *)cache_steps(&a.cache, page, task.kv_head) + 16 * own_lane(),
                    true);
        }
        copy_commit();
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

    /* Copies the partial results of the lane's two queries to memory, or their sums back. */
    template <bool WRITES>
    DEVICE_FN void move(flash_result<DIM> *result, const struct attend_args &a,
                        const struct flash_task &task)
    {
#pragma unroll
        for (int q = 0; q < 2; q++) {
            int query = own_warp() * 16 + 8 * q + own_lane() / 4;
            int first = blockIdx.y * VALUE_DIM + threadIdx.x % 4 * 2;
            size_t at =
                tile_partial(a, task.tile, tile_find_query(a, task.tile, task.kv_head, query));
            float2 *pairs = (float2 *)(a.sums + at * a.cache.head_dim + first);

            if (query >= task.tile.n_rows * task.group)
                continue;
            if (WRITES && first == 0)
                a.softmaxes[at] = result->softmax[q];
#pragma unroll
            for (int d = 0; d < VALUE_DIM / 8; d++) {
                float *sums = result->sums[d] + 2 * q;

                if (WRITES && first + 8 * d < a.cache.head_dim)
                    pairs[4 * d] = make_float2(sums[0], sums[1]);
                else if (first + 8 * d < a.cache.head_dim)
                    sums[0] = pairs[4 * d].x, sums[1] = pairs[4 * d].y;
            }
        }
    }

    /* Steps leave no registers for the running sums, which then wait in the partial results. */
    template <class Segment>
    DEVICE_FN void end_segment(flash_result<DIM> *running, Segment *segment,
                               const struct attend_args &a, const struct flash_task &task,
                               bool is_first)
    {
        if (HAS_STEPS)
            flash_clear_sums(running);
        if (HAS_STEPS && !is_first)
            move<false>(running, a, task);
        Segment::end(running, segment);
        if (HAS_STEPS)
            move<true>(running, a, task);
    }

    /* SEGMENT is a lane's state within a segment, and the arithmetic that moves it on. */
    template <class Segment, partials_fold FOLD> DEVICE_FN void run(const struct attend_args &a)
    {
        if ((int)blockIdx.x >= a.counts->n_tiles * a.cache.n_kv_heads)
            return kernel_begin();

        struct flash_task task = flash_find_task(a);
        int first_query = own_warp() * 16, query = first_query + own_lane() / 4;
        int positions[2] = {
            a.rows[tile_find_query(a, task.tile, task.kv_head, query).row].position,
            a.rows[tile_find_query(a, task.tile, task.kv_head, query + 8).row].position};
        int first_block = task.first_key / FLASH_KEYS;
        int end_block = ceil_div(task.end_key, FLASH_KEYS);
        bool has_queries = first_query < task.tile.n_rows * task.group;
        char *queries = dynamic_shared() + first_query * KEY_LINE;
        char *ring = dynamic_shared() + FLASH_QUERIES * KEY_LINE;
        flash_result<DIM> running;
        Segment segment;
        int pages[STAGES];

#pragma unroll
        for (int i = 0; i < STAGES; i++)
            pages[i] = look_up(a, task, first_block + i);
        kernel_begin();
#pragma unroll
        for (int i = 0; i < STAGES - 1; i++)
            fetch(ring, a, task, first_block + i, pages[i]);
        if (has_queries)
            Segment::load_queries(queries, a, task);
        flash_clear(&running, -INFINITY);
        Segment::clear(&segment);
        for (int block = first_block; block < end_block; block++) {
            copy_wait<STAGES - 2>();
            __syncthreads();
            fetch(ring, a, task, block + STAGES - 1, pages[STAGES - 1]);
            pages[STAGES - 1] = look_up(a, task, block + STAGES);
            if (!has_queries)
                continue;
            Segment::add_block(&segment, queries, ring + block % STAGES * STAGE, block, positions,
                               a);
            if (block + 1 == end_block || (block + 1) % (SEGMENT_KEYS / FLASH_KEYS) == 0)
                end_segment(&running, &segment, a, task,
                            block * FLASH_KEYS / SEGMENT_KEYS == task.first_key / SEGMENT_KEYS);
        }
        if (HAS_STEPS)
            flash_clear(&running, -INFINITY);
        if (!HAS_STEPS || first_block >= end_block)
            move<true>(&running, a, task);
        tile_finish<FOLD>(a, task.tile, task.kv_head);
    }
};

#endif
