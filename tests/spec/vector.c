#include "tests/spec/spec.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct block {
    struct block *next;
    double data[];
};

static struct block *blocks[FOR_EVER + 1];

void fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    verrx(2, format, arguments);
}

void *allocate(enum span span, size_t n, size_t size)
{
    struct block *block = calloc(1, sizeof *block + n * size);

    if (!block)
        fail("out of memory");
    block->next = blocks[span];
    blocks[span] = block;
    return block->data;
}

void forget(enum span span)
{
    for (enum span shorter = FOR_TOKEN; shorter <= span; shorter++) {
        while (blocks[shorter]) {
            struct block *block = blocks[shorter];

            blocks[shorter] = block->next;
            free(block);
        }
    }
}

char *text(const char *format, ...)
{
    enum {
        ROOM = 1024
    };
    char *result = allocate(FOR_TOKEN, ROOM, 1);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(result, ROOM, format, arguments);
    va_end(arguments);
    return result;
}

struct vector zeros(int n)
{
    return (struct vector){n, allocate(FOR_TOKEN, (size_t)n, sizeof(float))};
}

struct vector slice(struct vector v, int index, int n)
{
    if ((index + 1) * n > v.n)
        fail("%d values have no part %d of %d values", v.n, index, n);
    return (struct vector){n, v.x + (size_t)index * (size_t)n};
}

struct vector copy_of(enum span span, struct vector v)
{
    float *x = allocate(span, (size_t)v.n, sizeof *x);

    return (struct vector){v.n, memcpy(x, v.x, (size_t)v.n * sizeof *x)};
}

void put(struct vector into, struct vector v)
{
    memcpy(into.x, v.x, (size_t)v.n * sizeof *v.x);
}

struct vector every(struct vector v, int size, int n_kinds, int which)
{
    struct vector out = zeros(v.n / n_kinds);

    for (int i = 0; i < out.n / size; i++)
        put(slice(out, i, size), slice(v, i * n_kinds + which, size));
    return out;
}

struct vector filled(int n, float x)
{
    struct vector out = zeros(n);

    for (int i = 0; i < n; i++)
        out.x[i] = x;
    return out;
}

struct vector plus(struct vector a, struct vector b)
{
    struct vector out = copy_of(FOR_TOKEN, a);

    for (int i = 0; b.x && i < a.n; i++)
        out.x[i] += b.x[i];
    return out;
}

struct vector times(struct vector a, struct vector b)
{
    struct vector out = copy_of(FOR_TOKEN, a);

    for (int i = 0; i < a.n; i++)
        out.x[i] *= b.x[i];
    return out;
}

struct vector scaled(struct vector v, float factor)
{
    return times(v, filled(v.n, factor));
}

struct vector each(float (*function)(float), struct vector v)
{
    struct vector out = zeros(v.n);

    for (int i = 0; i < v.n; i++)
        out.x[i] = function(v.x[i]);
    return out;
}

struct vector values_of(struct tensor t)
{
    return (struct vector){t.n_rows * t.n_columns, t.x};
}

struct vector row_of(struct tensor t, int row)
{
    return slice(values_of(t), row, t.n_columns);
}

struct tensor shaped(struct vector v, int n_columns)
{
    return (struct tensor){v.n / n_columns, n_columns, v.x};
}

struct tensor transposed(struct tensor t)
{
    struct tensor result = shaped(zeros(t.n_rows * t.n_columns), t.n_rows);

    for (int row = 0; row < t.n_rows; row++)
        for (int column = 0; column < t.n_columns; column++)
            result.x[column * t.n_rows + row] = t.x[row * t.n_columns + column];
    return result;
}
