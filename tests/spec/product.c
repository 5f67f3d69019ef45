#include "tests/spec/spec.h"

#include <math.h>

enum {
    GROUP = 32
};

bool use_int8;

struct group {
    float scale;
    int integers[GROUP];
};

/* The group of V that starts at FIRST. */
static struct group quantize(struct vector v, int first)
{
    struct group group = {0};
    float m = 0;

    for (int i = first; i < first + GROUP && i < v.n; i++) {
        if (!isfinite(v.x[i]))
            return (struct group){.scale = NAN};
        m = fmaxf(m, fabsf(v.x[i]));
    }
    if (m < 0x1p-100F)
        return group;
    group.scale = round_up_to_bf16(m / 127);
    for (int i = first; i < first + GROUP && i < v.n; i++)
        group.integers[i - first] = (int)(fmaf(v.x[i], 1 / group.scale, 0x1.8p23F) - 0x1.8p23F);
    return group;
}

static struct vector int8_product(struct tensor matrix, struct vector in)
{
    struct vector out = zeros(matrix.n_rows);

    for (int first = 0; first < in.n; first += GROUP) {
        struct group x = quantize(in, first);

        for (int row = 0; row < out.n; row++) {
            struct group w = quantize(row_of(matrix, row), first);
            int dot = 0;

            for (int i = 0; i < GROUP; i++)
                dot += w.integers[i] * x.integers[i];
            out.x[row] = fmaf((float)dot, w.scale * x.scale, out.x[row]);
        }
    }
    return out;
}

struct vector product(struct tensor matrix, struct vector in)
{
    if (use_int8)
        return int8_product(matrix, in);

    struct vector out = zeros(matrix.n_rows);

    for (int row = 0; row < out.n; row++)
        out.x[row] = chain(in, row_of(matrix, row));
    return out;
}

static struct tensor transposed(struct tensor t)
{
    struct tensor result = {t.n_columns, t.n_rows, zeros(t.n_rows * t.n_columns).x};

    for (int row = 0; row < t.n_rows; row++)
        for (int column = 0; column < t.n_columns; column++)
            result.x[column * t.n_rows + row] = t.x[row * t.n_columns + column];
    return result;
}

struct vector linear(const char *name, struct vector in)
{
    struct tensor weight = tensor(text("%s.weight", name));
    struct tensor bias = tensor_or_none(text("%s.bias", name));
    struct vector out = product(family_is("gpt2") ? transposed(weight) : weight, in);

    return bias.x ? add(out, values_of(bias)) : out;
}

struct vector embedding(struct tensor table, int id)
{
    struct vector row = copy_of(FOR_TOKEN, row_of(table, id));

    for (int i = 0; use_int8 && i < row.n; i++) {
        struct group group = quantize(row_of(table, id), i - i % GROUP);

        row.x[i] = (float)group.integers[i % GROUP] * group.scale;
    }
    return row;
}
