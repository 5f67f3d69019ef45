/* Attention under `block`, on tensor cores. Both of its products are of integers in f16, and start
 * from 0. The results fold as those of `attend` do. */
#include "kernels/cuda/attend.h"
#include "kernels/cuda/flash.h"

static_assert((int)FLASH_KEYS == (int)BLOCK_KEYS, "a stage is one block of keys");

/* Of a block's keys, thread t of four has OWN_KEYS: its key i is i / 2 * 8 + 2 t + i % 2. So keys i
 * and i + OWN_LANES go to one lane of a lane sum. */
enum {
    OWN_KEYS = BLOCK_KEYS / 4,
    OWN_LANES = EXACT_LANES / 4
};

DEVICE_FN int own_first_key()
{
    return own_lane() % 4 * 2;
}

/* From the first. */
DEVICE_FN int own_key(int i)
{
    return i / 2 * 8 + i % 2;
}

/* exact_fold_lanes over those. */
DEVICE_FN float fold_lanes_of_keys(const float lanes[OWN_LANES])
{
    float pair[2] = {lanes[0] + lanes[2], lanes[1] + lanes[3]};

#pragma unroll
    for (int i = 0; i < 2; i++) {
        pair[i] += __shfl_xor_sync(ALL_LANES, pair[i], 2);
        pair[i] += __shfl_xor_sync(ALL_LANES, pair[i], 1);
    }
    return pair[0] + pair[1];
}

template <int DIM> struct block_segment {
    using tiling = flash<DIM, true>;

    flash_result<DIM> result; /* without its totals, which are these lanes' */
    float lanes[2][OWN_LANES];

    DEVICE_FN void clear(block_segment *own)
    {
        flash_clear(&own->result, -FLT_MAX);
#pragma unroll
        for (int i = 0; i < 2 * OWN_LANES; i++)
            own->lanes[i / OWN_LANES][i % OWN_LANES] = 0.0F;
    }

    /* Four threads round a query into its LINE, whose padding takes the step. */
    DEVICE_FN void load_query(char *line, const float *query, int n)
    {
        float x[DIM / EXACT_LANES][4] = {}, squares[4] = {};
        int first = own_lane() % 4 * 4;

#pragma unroll
        for (int run = 0; run < DIM / EXACT_LANES; run++) {
            if (first + run * EXACT_LANES < n)
                unpack4(x[run], *(const float4 *)(query + first + run * EXACT_LANES));
#pragma unroll
            for (int i = 0; i < 4; i++)
                squares[i] = fmaf(x[run][i], x[run][i], squares[i]);
        }

        float step = block_step(fold_lanes_of_four(squares));

#pragma unroll
        for (int run = 0; run < DIM / EXACT_LANES; run++) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                x[run][i] = block_round(x[run][i], block_inverse(step), BLOCK_F16_DIGITS);
            *(uint2 *)(line + 2 * (first + run * EXACT_LANES)) =
                make_uint2(pack_f16(x[run][0], x[run][1]), pack_f16(x[run][2], x[run][3]));
        }
        if (first == 0)
            *(float *)(line + 2 * DIM) = step;
    }

    DEVICE_FN void load_queries(char *lines, const struct attend_args &a,
                                const struct flash_task &task)
    {
#pragma unroll
        for (int q = 0; q < 2; q++) {
            int line = 8 * q + own_lane() / 4;
            struct tile_query query =
                tile_find_query(a, task.tile, task.kv_head, own_warp() * 16 + line);

            load_query(lines + line * tiling::KEY_LINE,
                       matrix_row(a.in, query.row) + query.head * a.cache.head_dim,
                       a.cache.head_dim);
        }
    }

    /* Turns the dot products of both queries into scores. */
    DEVICE_FN void scale(float scores[BLOCK_KEYS / 8][4], const char *queries,
                         const struct page_steps *steps, const struct attend_scores &layer)
    {
#pragma unroll
        for (int i = 0; i < 2 * OWN_KEYS; i++) {
            int key = i / 2, q = i % 2;
            const char *query = queries + (8 * q + own_lane() / 4) * tiling::KEY_LINE;
            float *s = &scores[key / 2][2 * q + key % 2];

            *s = block_score(
                *s, steps[key / OWN_LANES].keys[own_first_key() + own_key(key % OWN_LANES)],
                *(const float *)(query + 2 * DIM), layer.scale);
        }
        if (layer.cap > 0.0F) {
#pragma unroll
            for (int i = 0; i < 2 * OWN_KEYS; i++)
                scores[i / 4][i % 4] = exact_soft_cap(scores[i / 4][i % 4], layer.cap);
        }
    }

    /* SEEN counts from the thread's first key. Most blocks are seen whole. */
    DEVICE_FN void mask(float scores[BLOCK_KEYS / 8][4], int q, struct key_range seen)
    {
        if (seen.first <= 0 && seen.end > own_key(OWN_KEYS - 1))
            return;
#pragma unroll
        for (int i = 0; i < OWN_KEYS; i++)
            if (own_key(i) < seen.first || own_key(i) >= seen.end)
                scores[i / 2][2 * q + i % 2] = -INFINITY;
    }

    /* Turns the scores of query Q into weights, scales its sums down to the new maximum, and
     * returns the weights' step. The steps of masked keys may be anything. */
    DEVICE_FN float weigh(float scores[BLOCK_KEYS / 8][4], block_segment *own, int q,
                          const struct page_steps *steps)
    {
        float before = own->result.softmax[q].maximum, maximum = before;
        float e[OWN_KEYS], u[OWN_KEYS], totals[OWN_LANES];

#pragma unroll
        for (int i = 0; i < OWN_KEYS; i++)
            maximum = fmaxf(maximum, scores[i / 2][2 * q + i % 2]);
        maximum = fmaxf(maximum, __shfl_xor_sync(ALL_LANES, maximum, 1));
        maximum = fmaxf(maximum, __shfl_xor_sync(ALL_LANES, maximum, 2));
        own->result.softmax[q].maximum = maximum;

        float kept = exact_exp(before - maximum);

#pragma unroll
        for (int i = 0; i < OWN_KEYS; i++) {
            float value_step =
                steps[i / OWN_LANES].values[own_first_key() + own_key(i % OWN_LANES)];

            e[i] = exact_exp(scores[i / 2][2 * q + i % 2] - maximum);
            u[i] = e[i] > 0.0F ? e[i] * value_step : 0.0F;
        }
#pragma unroll
        for (int i = 0; i < OWN_LANES; i++) {
            own->lanes[q][i] = fmaf(own->lanes[q][i], kept, e[i] + e[i + OWN_LANES]);
            totals[i] = u[i] + u[i + OWN_LANES];
        }

        float step = block_weight_step(fold_lanes_of_keys(totals));

#pragma unroll
        for (int i = 0; i < OWN_KEYS; i++)
            scores[i / 2][2 * q + i % 2] = block_round(u[i], block_inverse(step), BLOCK_F16_DIGITS);
        if (__ballot_sync(ALL_LANES, kept != 1.0F)) {
#pragma unroll
            for (int i = 0; i < tiling::VALUE_DIM / 4; i++)
                own->result.sums[i / 2][2 * q + i % 2] *= kept;
        }
        return step;
    }

    /* Stops after N dimensions. That test also keeps the compiler from starting more products at
     * once than it has registers for. */
    DEVICE_FN void add_values(flash_result<DIM> *result, float weights[BLOCK_KEYS / 8][4],
                              const float weight_steps[2], const char *values, int n)
    {
        uint32_t w[2][4];

#pragma unroll
        for (int i = 0; i < 8; i++)
            w[i / 4][i % 4] = pack_f16(weights[i / 2][i % 2 * 2], weights[i / 2][i % 2 * 2 + 1]);
        values += own_lane() * tiling::VALUE_LINE;
#pragma unroll
        for (int d = 0; d < tiling::VALUE_DIM / 8; d++) {
            float dots[4] = {};
            uint32_t v[4];

            if (d % 4 == 0 && 8 * d >= n)
                return;
            load_matrices_transposed(v, values + 16 * d);
            mma_f16(dots, w[0], v[0], v[1]);
            mma_f16(dots, w[1], v[2], v[3]);
#pragma unroll
            for (int i = 0; i < 4; i++)
                result->sums[d][i] = block_fold(result->sums[d][i], dots[i], weight_steps[i / 2]);
        }
    }

    DEVICE_FN void add_block(block_segment *own, const char *queries, const char *stage, int block,
                             const int positions[2], const struct attend_args &a)
    {
        const struct page_steps *steps = (const struct page_steps *)(stage + tiling::STEPS);
        float scores[BLOCK_KEYS / 8][4] = {};
        int first = block * BLOCK_KEYS + own_first_key();
        float weight_steps[2];

        tiling::score(scores, queries, stage);
        scale(scores, queries, steps, a.scores);
#pragma unroll
        for (int q = 0; q < 2; q++) {
            struct key_range seen = attend_visible(a, positions[q]);

            mask(scores, q, {seen.first - first, seen.end - first});
        }
#pragma unroll
        for (int q = 0; q < 2; q++)
            weight_steps[q] = weigh(scores, own, q, steps);
        add_values(&own->result, scores, weight_steps, stage + tiling::VALUES,
                   a.cache.head_dim - (int)blockIdx.y * tiling::VALUE_DIM);
    }

    DEVICE_FN void end(flash_result<DIM> *running, block_segment *own)
    {
#pragma unroll
        for (int q = 0; q < 2; q++) {
            struct softmax *softmax = &running->softmax[q];
            float kept, added;

            exact_chunk_weights(&kept, &added, &softmax->maximum, own->result.softmax[q].maximum);
            softmax->total =
                exact_chunk_fold(softmax->total, kept, fold_lanes_of_keys(own->lanes[q]), added);
            flash_fold(running, kept, own->result, added, q);
        }
        clear(own);
    }
};

KERNEL(FLASH_THREADS, 3) block_flash_64(const struct attend_args a)
{
    flash<64, true>::run<block_segment<64>, attend_fold>(a);
}

KERNEL(FLASH_THREADS, 2) block_flash_128(const struct attend_args a)
{
    flash<128, true>::run<block_segment<128>, attend_fold>(a);
}

KERNEL(FLASH_THREADS, 2) block_flash_256(const struct attend_args a)
{
    flash<256, true>::run<block_segment<256>, attend_fold>(a);
}
