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
