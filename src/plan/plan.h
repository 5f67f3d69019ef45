/* A model as a flat list of coarse operations. The forward pass writes it once, at load; a backend
 * runs it for every step. The comments give the order of operations under `exact` numerics, in the
 * terms of kernels/math.h:
 *
 *   chain      a = fmaf(x[i], y[i], a) from a = 0, i ascending
 *   lane sum   16 lanes from 0; lane i % 16 takes element i, ascending, by an addition or, for
 *              squares, by fmaf; then exact_fold_lanes
 *
 * Every other product or sum is rounded on its own, in the order of its brackets. */
#ifndef ALIGN_PLAN_PLAN_H
#define ALIGN_PLAN_PLAN_H

#include "plan/matrix.h"

#define PLAN_NONE (-1)

/* Activations: f32 [row][width], with a row for each token of the step, for each pick, or for each
 * expert that a token is routed to. Layers reuse the same few buffers. */
struct plan_buffer {
    int width;
    bool per_pick;
    int n_slots; /* 1, or the experts of a token: slot s of token t is row t * n_slots + s */
};

/* out = table[token], plus positions[position] where there is such a matrix. */
struct op_embed {
    int table, positions;
};

/* Norms n_runs runs of a row, each on its own. They are as long as the weight and follow one
 * another from column `first`. Either they cover the row, or `in` is `out` and the rest is kept.
 *
 * With f = exact_norm_factor(lane sum of the squares of x, length, epsilon):
 * out = (x * f) * weight, then + bias. A centred norm first takes (lane sum of x) / length from x.
 */
struct op_norm {
    int weight, bias;
    float epsilon;
    bool centred;
    int first, n_runs;
};

/* y = chain over k of in[k] and matrix[n][k], then + bias; out = y, or out + y to accumulate.
 *
 * OP_EXPERTS does the same for each slot of each token, with the expert that the buffer `routes`
 * names for it. The matrix is [n_experts][width of `out`][n_in], and the bias likewise. `out` has
 * slots. If `in` has none, all the slots of a token read its one row.
 *
 * An adapter is two more products of the same kind. One narrows `in` to a few values. The other,
 * the update, accumulates those into the `out` of the product or embedding just before it. Most of
 * an update's weights may be 0, and a backend may skip those. */
struct op_matmul {
    int matrix, bias;
    bool accumulate, is_update;
    int n_experts, routes; /* OP_EXPERTS only */
};

/* Element by element, over the width of `out`, with x = in[first + i]. `in` may be `out`. */
enum mix_kind {
    MIX_SCALE, /* out = x * scalar */
    MIX_ADD,   /* out = out + x * scalar */
    MIX_TIMES, /* out = out * x */
    MIX_GATE,  /* out = out * exact_sigmoid(in[first]), one gate for the whole row */
    MIX_CAP,   /* out = exact_soft_cap(x, scalar) */

    /* This one runs over the width of `in`, and keeps the rest of `out`:
     * out[first + i] = in[i], then * gain[i], then + bias[i]. */
    MIX_PUT,
};

struct op_mix {
    enum mix_kind kind;
    int first;
    float scalar;
    int gain, bias; /* MIX_PUT only */
};

/* One attention layer, whose n_kv_heads, head_dim and window are those of its cache. A row of `in`
 * is [n_heads | n_kv_heads | n_kv_heads][head_dim] for queries, keys and values, then
 * [n_heads][head_dim] gates if it is gated. A layer that borrows the cache of an earlier one has
 * only the queries, and stores nothing.
 *
 * OP_STORE norms each query and key head as op_norm does, where there are such weights; rotates
 * the pairs (i, i + n_rotary / 2) of each with exact_rotation and exact_rotate, where there is a
 * rotation; and stores keys and values, rounded to the cache's dtype. With a query_period it then
 * multiplies the queries of position p by
 *   1 + query_growth * exact_log((float)(1 + p / query_period)), the quotient rounded down.
 * It has no `out`, and may leave anything in the keys and values of `in`.
 *
 * OP_ATTEND follows it at once, and reads every key and value back from the cache. Query head h
 * uses KV head h / (n_heads / n_kv_heads). Position p sees the keys j <= p with j > p - window;
 * other slots of a page may hold anything, NaN too. For each EXACT_ATTEND_CHUNK of absolute
 * positions that has a visible key:
 *   s[j] = (chain over d of q[d] and k[j][d]) * scale, then exact_soft_cap(s[j], cap) with a cap
 *   e[j] = exact_exp(s[j] - m), where m is the maximum of s;  l = lane sum of e, in lane j % 16
 *   o[d] = chain over j of e[j] and v[j][d]
 * The chunks fold by exact_chunk_weights and exact_chunk_fold into the maximum M, and L and O.
 * With sinks, L = L + exact_exp(sinks[h] - M). Then
 * out[h][d] = O[d] / L, then * exact_sigmoid(gate[h][d]) if it is gated. */
struct op_attention {
    int cache, rotation;
    int n_heads;
    int query_norm, key_norm, sinks;
    float epsilon, scale;
    float cap;        /* 0 for none */
    int query_period; /* 0 for none */
    float query_growth;
    bool gated, borrows;
};

enum function {
    FUNCTION_SILU,     /* exact_silu; always gated */
    FUNCTION_GELU,     /* exact_gelu, the tanh form */
    FUNCTION_GELU_ERF, /* exact_gelu_erf */
    FUNCTION_CLAMPED,  /* always gated */
};

/* out = function(in). If it is gated, a row of `in` is [gate | up], and out = function(gate) * up.
 *
 * FUNCTION_CLAMPED holds gate to at most `limit` and up to within `limit` of 0, by comparisons that
 * keep a NaN. Then out = (gate / (1 + exact_exp(-(gate * slope)))) * (up + 1). */
struct op_activate {
    enum function function;
    bool gated;
    float slope, limit;
};

/* Chooses a token's experts from their logits, a row of `in`. A row of `out` is [n_slots] experts,
 * ascending and held as floats, then their [n_slots] weights.
 *
 * An expert's key is its logit, or exact_sigmoid(logit) + bias under `sigmoid`. A key that is NaN
 * counts as INFINITY, so its expert is chosen and the NaN shows. The greatest keys win, and of
 * equal keys the lowest index. With n_groups above 1, the experts are cut into that many equal
 * groups, each with the sum of its two greatest keys for a key, and only the experts of the best
 * n_open_groups groups can win. Then
 *   s[e] = exact_sigmoid(logit) under `sigmoid`, else exact_exp(logit - the greatest key)
 *   total = (sum of the winners' s, from 0 and ascending) + 1e-20F if `normalized`;
 *           otherwise 1 under `sigmoid`, else the lane sum of all s
 *   weight = s[e] / total, then * scales[e] where there is such a vector */
struct op_route {
    bool sigmoid, normalized;
    int bias, scales; /* vectors [n_experts]; there is a bias under `sigmoid`, and only then */
    int n_groups, n_open_groups;
};

/* y = chain over a token's slots of their weights in `routes` and their rows of `in`;
 * out = y, or out + y to accumulate. */
struct op_combine {
    int routes;
    bool accumulate;
};

/* One gated DeltaNet layer, token by token. A row of `in` is [n_key_heads][key_dim] twice, for
 * queries and keys, [n_value_heads][value_dim] twice, for values and gates, then [n_value_heads]
 * twice, for b and a. Queries, keys and values are the layer's channels.
 *
 * OP_CONVOLVE writes the channels to `out`: exact_silu of the chain over the last n_taps inputs,
 * oldest first, and taps[tap][channel]. Inputs before position 0 are 0.
 *
 * OP_RECUR follows it at once, and reads those channels from the buffer `convolved`, the rest from
 * `in`. Value head h uses key head h / (n_value_heads / n_key_heads), with
 *   k = k * (1 / sqrtf(lane sum of its squares + 1e-6F)); q likewise, then * (1 / sqrtf(key_dim))
 *   beta = exact_sigmoid(b);  decay = exact_exp(-exact_exp(a_log) * exact_softplus(a + dt_bias))
 * and for each column S[key_dim] of its state, with the value v of that column:
 *   S[i] = S[i] * decay;  d = (v - chain of S and k) * beta;  S[i] = fmaf(k[i], d, S[i])
 *   o = chain of S and q
 * out[h] = (o normed over value_dim as op_norm does) * exact_silu(gate). */
struct op_recurrence {
    int layer; /* among the recurrent layers */
    int convolved;
    int taps, a_log, dt_bias, norm;
    float epsilon;
};

enum op_kind {
    OP_EMBED,
    OP_NORM,
    OP_MATMUL,
    OP_STORE,
    OP_ATTEND,
    OP_ACTIVATE,
    OP_CONVOLVE,
    OP_RECUR,
    OP_MIX,
    OP_ROUTE,
    OP_EXPERTS,
    OP_COMBINE,
    OP_ADAPT,  /* adds to `out` what an overlay adds at `site`; see plan/overlay.h */
    OP_ENTER,  /* only at the start: `out` arrives from the slice before, or from the batch */
    OP_LEAVE,  /* `in`, which nothing writes again, goes to the next slice, in the order that it
                * enters there, or to the batch */
    OP_GATHER, /* out[pick] = in[that pick's row] */
    OP_PICK,   /* picks from the logits in `in`, as kernels/sample.h says; always the last */
    N_OP_KINDS,
};

/* Buffers, matrices and vectors are named by their index in the plan, or PLAN_NONE. Only OP_NORM
 * and OP_MIX may have the same buffer for `in` and `out`. */
struct op {
    enum op_kind kind;
    int in, out;
    union {
        struct op_embed embed;
        struct op_norm norm;
        struct op_matmul matmul;
        struct op_attention attention;
        struct op_recurrence recurrence;
        struct op_activate activate;
        struct op_mix mix;
        struct op_route route;
        struct op_combine combine;
        int site;
    };
};

struct plan_vector {
    int n;
    float *values;
};

/* The keys and values of one layer. All the windows of a plan are of one length. */
struct plan_cache {
    int n_kv_heads, head_dim;
    int window; /* 0 for none */
};

/* Layers that rotate alike share one of these, so that a step works out its angles once. */
struct plan_rotation {
    int n_rotary;    /* even, and at least 2 */
    int frequencies; /* vector [n_rotary / 2] */
    float scale;     /* of cosine and sine */
};

/* What all recurrent layers share. */
struct plan_recurrence {
    int n_layers, n_key_heads, n_value_heads, key_dim, value_dim, n_taps;
};

/* A matrix may serve two operations: tied embeddings are also the head. */
struct plan {
    int n_vocab; /* the ids that can be embedded */
    struct plan_recurrence recurrence;
    int n_ops, n_buffers, n_matrices, n_vectors, n_caches, n_rotations;
    struct op *ops;
    struct plan_buffer *buffers;
    struct matrix *matrices;
    struct plan_vector *vectors;
    struct plan_cache *caches;
    struct plan_rotation *rotations;
};

/* Building, from a zeroed plan. Those that return an int return the new index. */
void plan_add_op(struct plan *plan, struct op op);
int plan_add_buffer(struct plan *plan, int width, bool per_pick);
int plan_add_matrix(struct plan *plan, int n_in, const struct matrix_part *parts, int n_parts);
int plan_take_vector(struct plan *plan, float *values, int n);
int plan_add_cache(struct plan *plan, struct plan_cache cache);
int plan_add_rotation(struct plan *plan, struct plan_rotation rotation);

/* Frees what the plan holds, but not the data or the files that its matrices point to. */
void plan_release(struct plan *plan);

const char *op_kind_name(enum op_kind kind);

/* Whether an operation from index FIRST on reads what BUFFER holds before that one runs. */
bool plan_is_read_again(const struct plan *plan, int buffer, int first);

/* The width of the logits: n_vocab, or the labels of a classifier. */
static inline int plan_n_logits(const struct plan *plan)
{
    return plan->buffers[plan->ops[plan->n_ops - 1].in].width;
}

/* That of the caches with a window, or 0 if there are none. */
int plan_window(const struct plan *plan);

static inline int plan_n_channels(const struct plan_recurrence *shape)
{
    return 2 * shape->n_key_heads * shape->key_dim + shape->n_value_heads * shape->value_dim;
}

/* Sizes over all layers: the keys and values of one token; one sequence's recurrent state, which
 * is f32 [n_taps - 1][channel] and [n_value_heads][key_dim][value_dim] for each layer. */
size_t plan_token_bytes(const struct plan *plan, enum dtype kv_dtype);
size_t plan_state_bytes(const struct plan *plan);

/* The share of plan_token_bytes in the caches that have a window, or in those that have none. */
size_t plan_pool_token_bytes(const struct plan *plan, bool windowed, enum dtype kv_dtype);

/* Of the matrices, each in its matrix_form: int8 takes 8.5 bits a weight, and `block` 16. */
size_t plan_weight_bytes(const struct plan *plan, enum weight_form form);

/* The work of a step. */
struct plan_cost {
    double token_flops; /* matrix products and recurrences, for each token */
    double pick_flops;  /* the head, for each pick */
    double key_flops;   /* attention, for each key that a token sees */
    double read_bytes;  /* the weights that a step of one token reads */
};

struct plan_cost plan_cost(const struct plan *plan, enum weight_form form);

#endif
