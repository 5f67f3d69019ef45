#include "tests/spec/spec.h"

#include <math.h>
#include <sys/param.h>

enum {
    CHUNK = 256
};

bool cache_is_f16;

struct vector norm(struct vector v, struct vector weight, bool centred)
{
    const cJSON *given = setting("rms_norm_eps") ?: setting("layer_norm_epsilon");
    float epsilon = (float)number(given ?: setting("layer_norm_eps"), NAN);
    struct vector out = copy_of(FOR_TOKEN, v);
    float mean = lane_sum(v) / (float)v.n;

    for (int i = 0; centred && i < v.n; i++)
        out.x[i] -= mean;

    float f = 1 / sqrtf(lane_sum_of_squares(out) / (float)v.n + epsilon);

    for (int i = 0; i < v.n; i++)
        out.x[i] = out.x[i] * f * weight.x[i];
    return out;
}

static struct vector as_stored(struct vector v)
{
    struct vector stored = copy_of(FOR_SEQUENCE, v);

    for (int i = 0; cache_is_f16 && i < v.n; i++)
        stored.x[i] = round_to_f16(v.x[i]);
    return stored;
}

void remember(struct memory *memory, int position, struct vector keys, struct vector values)
{
    memory->keys[position] = as_stored(keys);
    memory->values[position] = as_stored(values);
}

/* M, L and O of one query head. */
struct running {
    float top, total;
    struct vector out;
};

/* Folds in the keys from FIRST to LAST, which lie in one chunk. */
static void attend_chunk(struct running *running, const struct memory *memory, struct vector query,
                         int kv_head, int first, int last, const struct attention *attention)
{
    struct vector s = zeros(last + 1 - first);
    struct vector e = zeros(CHUNK);

    for (int j = first; j <= last; j++) {
        float score = chain(query, slice(memory->keys[j], kv_head, query.n)) * attention->scale;

        s.x[j - first] = attention->cap > 0 ? cap(score, attention->cap) : score;
    }

    float m = maximum(s);
    float top = fmaxf(running->top, m);
    float kept = spec_exp(running->top - top);
    float added = spec_exp(m - top);

    for (int j = first; j <= last; j++)
        e.x[j % CHUNK] = spec_exp(s.x[j - first] - m);
    running->top = top;
    running->total = fmaf(running->total, kept, lane_sum(e) * added);
    for (int d = 0; d < query.n; d++) {
        float o = 0;

        for (int j = first; j <= last; j++)
            o = fmaf(e.x[j % CHUNK], memory->values[j].x[kv_head * query.n + d], o);
        running->out.x[d] = fmaf(running->out.x[d], kept, o * added);
    }
}

struct vector attend(const struct memory *memory, int position, struct vector queries,
                     const struct attention *attention)
{
    int size = attention->head_size;
    int n_sharing = queries.n / memory->keys[position].n;
    int oldest = attention->window > 0 ? MAX(0, position - attention->window + 1) : 0;
    struct vector out = zeros(queries.n);

    for (int head = 0; head < queries.n / size; head++) {
        struct running running = {-INFINITY, 0, slice(out, head, size)};

        for (int start = oldest - oldest % CHUNK; start <= position; start += CHUNK)
            attend_chunk(&running, memory, slice(queries, head, size), head / n_sharing,
                         MAX(start, oldest), MIN(start + CHUNK - 1, position), attention);
        if (attention->sinks)
            running.total += spec_exp(attention->sinks[head] - running.top);
        for (int d = 0; d < size; d++)
            running.out.x[d] /= running.total;
    }
    return out;
}

struct vector convolve(struct memory *memory, int position, struct vector channels,
                       struct tensor taps)
{
    struct vector out = zeros(channels.n);
    struct vector inputs = zeros(taps.n_columns);

    memory->channels[position] = copy_of(FOR_SEQUENCE, channels);
    for (int channel = 0; channel < channels.n; channel++) {
        for (int i = 0, at = position - inputs.n + 1; i < inputs.n; i++, at++)
            inputs.x[i] = at < 0 ? 0 : memory->channels[at].x[channel];
        out.x[channel] = silu(chain(inputs, row_of(taps, channel)));
    }
    return out;
}

static struct vector to_unit_length(struct vector v, float then_times)
{
    struct vector out = zeros(v.n);
    float f = 1 / sqrtf(lane_sum_of_squares(v) + 1e-6F);

    for (int i = 0; i < v.n; i++)
        out.x[i] = v.x[i] * f * then_times;
    return out;
}

struct vector recur(struct vector state, struct vector q, struct vector k, struct vector v,
                    float beta, float decay)
{
    struct vector o = zeros(v.n);

    k = to_unit_length(k, 1);
    q = to_unit_length(q, 1 / sqrtf((float)q.n));
    for (int j = 0; j < v.n; j++) {
        struct vector column = slice(state, j, k.n);

        for (int i = 0; i < k.n; i++)
            column.x[i] *= decay;

        float d = (v.x[j] - chain(column, k)) * beta;

        for (int i = 0; i < k.n; i++)
            column.x[i] = fmaf(k.x[i], d, column.x[i]);
        o.x[j] = chain(column, q);
    }
    return o;
}
