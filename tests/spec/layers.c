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

    for (int i = 0; cache_is_f16 && !use_block && i < v.n; i++)
        stored.x[i] = round_to_f16(v.x[i]);
    return stored;
}

void remember(struct memory *memory, int position, struct vector keys, struct vector values)
{
    memory->keys[position] = as_stored(keys);
    memory->values[position] = as_stored(values);
}

/* Over the keys from FIRST to LAST, which lie in one chunk. */
static struct softmax exact_chunk(const struct look *look, int first, int last)
{
    const struct attention *attention = look->attention;
    int size = look->query.n;
    struct vector s = zeros(last + 1 - first);
    struct vector e = zeros(CHUNK);
    struct vector o = zeros(size);

    for (int j = first; j <= last; j++) {
        float score = chain(look->query, slice(look->memory->keys[j], look->kv_head, size)) *
                      attention->scale;

        s.x[j - first] = attention->cap > 0 ? cap(score, attention->cap) : score;
    }

    float m = maximum(s);

    for (int j = first; j <= last; j++) {
        e.x[j % CHUNK] = spec_exp(s.x[j - first] - m);
        for (int d = 0; d < size; d++)
            o.x[d] =
                fmaf(e.x[j % CHUNK], look->memory->values[j].x[look->kv_head * size + d], o.x[d]);
    }
    return (struct softmax){m, lane_sum(e), o};
}

static void fold_in(struct softmax *running, struct softmax chunk)
{
    float top = fmaxf(running->top, chunk.top);
    float kept = spec_exp(running->top - top);
    float added = spec_exp(chunk.top - top);

    running->top = top;
    running->total = fmaf(running->total, kept, chunk.total * added);
    for (int d = 0; d < chunk.out.n; d++)
        running->out.x[d] = fmaf(running->out.x[d], kept, chunk.out.x[d] * added);
}

struct vector attend(const struct memory *memory, int position, struct vector queries,
                     const struct attention *attention)
{
    int size = attention->head_size;
    int n_sharing = queries.n / memory->keys[position].n;
    int oldest = attention->window > 0 ? MAX(0, position - attention->window + 1) : 0;
    struct vector out = zeros(queries.n);

    for (int head = 0; head < queries.n / size; head++) {
        struct look look = {memory, attention, slice(queries, head, size), head / n_sharing};
        struct softmax running = {-INFINITY, 0, slice(out, head, size)};

        for (int start = oldest - oldest % CHUNK; start <= position; start += CHUNK)
            fold_in(&running, (use_block && cache_is_f16 ? block_chunk : exact_chunk)(
                                  &look, MAX(start, oldest), MIN(start + CHUNK - 1, position)));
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
