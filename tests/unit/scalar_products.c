/* The operations that read a matrix, and those around the experts. */
#include "kernels/block.h"
#include "kernels/quant.h"
#include "kernels/route.h"
#include "tests/unit/scalar_run.h"

static float *read_row(const struct matrix *matrix, int row)
{
    void *stored = xcalloc(matrix->n_in, dtype_bytes(matrix->dtype));
    float *out = xcalloc(matrix->n_in, sizeof *out);

    if (matrix_read(stored, matrix, row, 1, NULL) < 0)
        abort();
    dtype_widen(out, stored, matrix->dtype, matrix->n_in);
    free(stored);
    return out;
}

static bool is_int8(const struct run *run, const struct matrix *matrix)
{
    return run->options->int8 && !matrix->precise;
}

struct group {
    int8_t values[QUANT_GROUP];
    float scale;
};

static struct group *quantize(const float *rows, int n_rows, int width)
{
    struct group *groups = xcalloc(n_rows * size_ceil_div(width, QUANT_GROUP), sizeof *groups);
    struct group *next = groups;

    for (int row = 0; row < n_rows; row++, rows += width)
        for (int k = 0; k < width; k += QUANT_GROUP, next++)
            next->scale = exact_from_bf16(
                quant_group(next->values, rows + k, (int)size_min(QUANT_GROUP, width - k)));
    return groups;
}

/* Replaces N_ROWS of X by their values under `block`. */
static void round_blocks(float *x, int n_rows, int width)
{
    for (int row = 0; row < n_rows; row++, x += width) {
        for (int k = 0; k < width; k += BLOCK_DEPTH) {
            int n = (int)size_min(BLOCK_DEPTH, width - k);
            float step = block_round_run(x + k, x + k, n, BLOCK_BF16_DIGITS);

            for (int i = k; i < k + n; i++)
                x[i] *= step;
        }
    }
}

static float *look_up(const struct run *run, int index, int row)
{
    const struct matrix *matrix = &run->plan->matrices[index];
    float *out = read_row(matrix, row);
    struct group *groups = quantize(out, 1, matrix->n_in);

    for (int k = 0; is_int8(run, matrix) && k < matrix->n_in; k++) {
        const struct group *group = &groups[k / QUANT_GROUP];

        out[k] = (float)group->values[k % QUANT_GROUP] * group->scale;
    }
    if (backend_rounds_matrix(run->options, matrix))
        round_blocks(out, 1, matrix->n_in);
    free(groups);
    return out;
}

void scalar_embed(const struct run *run, const struct op *op, int row)
{
    bool placed = op->embed.positions != PLAN_NONE;
    float *token = look_up(run, op->embed.table, run->tokens[row]);
    float *position = placed ? look_up(run, op->embed.positions, row) : NULL;

    for (int i = 0; i < width_of(run, op->out); i++)
        row_of(run, op->out, row)[i] = placed ? token[i] + position[i] : token[i];
    free(token);
    free(position);
}

static float quantized_product(const struct group *weights, const struct group *in, size_t n_groups)
{
    float sum = 0;

    for (size_t g = 0; g < n_groups; g++) {
        int32_t dot = 0;

        for (int i = 0; i < QUANT_GROUP; i++)
            dot += weights[g].values[i] * in[g].values[i];
        sum = quant_fold(sum, dot, weights[g].scale, in[g].scale);
    }
    return sum;
}

/* A chain for each DEPTH values. Under `block` no link of it rounds. */
static float float_product(const float *weights, const float *in, int n, int depth)
{
    float sum = chain(in, weights, 1, (int)size_min(depth, n));

    for (int k = depth; k < n; k += depth)
        sum += chain(in + k, weights + k, 1, (int)size_min(depth, n - k));
    return sum;
}

static int expert_of(const struct run *run, const struct op *op, int row)
{
    int n_slots = run->plan->buffers[op->out].n_slots;

    return op->kind == OP_EXPERTS
               ? (int)row_of(run, op->matmul.routes, row / n_slots)[row % n_slots]
               : 0;
}

void scalar_multiply(const struct run *run, const struct op *op)
{
    const struct matrix *matrix = &run->plan->matrices[op->matmul.matrix];
    const float *bias = vector_of(run, op->matmul.bias);
    bool rounds = backend_rounds_matrix(run->options, matrix);
    int width = width_of(run, op->out);
    int n_in = matrix->n_in;
    int n_rows = n_rows_of(run, op->in);
    size_t n_groups = size_ceil_div(n_in, QUANT_GROUP);
    float *in = xmemdup(row_of(run, op->in, 0), sizeof *in * n_rows * n_in);
    struct group *in_groups = quantize(in, n_rows, n_in);

    round_blocks(in, rounds ? n_rows : 0, n_in);
    for (int n = 0; n < matrix->n_out; n++) {
        float *weights = read_row(matrix, n);
        struct group *groups = quantize(weights, 1, n_in);

        round_blocks(weights, rounds, n_in);
        for (int row = 0; row < n_rows_of(run, op->out); row++) {
            if (expert_of(run, op, row) != n / width)
                continue;

            size_t from = row / (n_rows_of(run, op->out) / n_rows);
            float *out = row_of(run, op->out, row) + n % width;
            float y =
                is_int8(run, matrix)
                    ? quantized_product(groups, in_groups + from * n_groups, n_groups)
                    : float_product(weights, in + from * n_in, n_in, rounds ? BLOCK_DEPTH : n_in);

            y = bias ? y + bias[n] : y;
            *out = op->matmul.accumulate ? *out + y : y;
        }
        free(weights);
        free(groups);
    }
    free(in);
    free(in_groups);
}

/* How many of the N KEYS beat number I. A NaN is out of the running. */
static int rank_of(const float *keys, int n, int i)
{
    int rank = 0;

    for (int other = 0; other < n; other++)
        rank += keys[other] > keys[i] || (keys[other] == keys[i] && other < i);
    return isnan(keys[i]) ? n : rank;
}

/* Puts NaN for the keys of the groups that are not open. */
static void close_groups(float *keys, int n, const struct op_route *route)
{
    int size = n / route->n_groups;
    float *sums = xcalloc(route->n_groups, sizeof *sums);

    for (int e = 0; e < n; e++)
        if (rank_of(keys + e - e % size, size, e % size) < 2)
            sums[e / size] = route_rank(sums[e / size] + keys[e]);
    for (int e = 0; e < n; e++)
        if (rank_of(sums, route->n_groups, e / size) >= route->n_open_groups)
            keys[e] = NAN;
    free(sums);
}

void scalar_route(const struct run *run, const struct op *op, int row)
{
    const struct op_route *route = &op->route;
    const float *logits = row_of(run, op->in, row);
    const float *scales = vector_of(run, route->scales);
    int n = width_of(run, op->in);
    int n_slots = width_of(run, op->out) / 2;
    float *experts = row_of(run, op->out, row);
    float *keys = xcalloc(n, sizeof *keys);
    float *scores = xcalloc(n, sizeof *scores);
    float greatest = -INFINITY;
    float total = 0;

    for (int e = 0; e < n; e++) {
        keys[e] = route_rank(
            route->sigmoid ? exact_sigmoid(logits[e]) + vector_of(run, route->bias)[e] : logits[e]);
        greatest = fmaxf(greatest, keys[e]);
    }
    if (route->n_groups > 1)
        close_groups(keys, n, route);
    for (int e = 0, slot = 0; e < n; e++) {
        scores[e] = route->sigmoid ? exact_sigmoid(logits[e]) : exact_exp(logits[e] - greatest);
        if (rank_of(keys, n, e) < n_slots) {
            experts[slot++] = (float)e;
            total += scores[e];
        }
    }
    if (route->normalized)
        total += 1e-20F;
    else
        total = route->sigmoid ? 1 : lane_sum(scores, n, false);
    for (int slot = 0; slot < n_slots; slot++)
        experts[n_slots + slot] =
            scores[(int)experts[slot]] / total * (scales ? scales[(int)experts[slot]] : 1);
    free(keys);
    free(scores);
}

void scalar_combine(const struct run *run, const struct op *op, int row)
{
    int n_slots = run->plan->buffers[op->in].n_slots;
    int width = width_of(run, op->in);
    float *out = row_of(run, op->out, row);

    for (int i = 0; i < width; i++) {
        float y = chain(row_of(run, op->combine.routes, row) + n_slots,
                        row_of(run, op->in, row * n_slots) + i, width, n_slots);

        out[i] = op->combine.accumulate ? out[i] + y : y;
    }
}
