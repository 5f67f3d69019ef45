#include "plan/matrix.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

const char *dtype_name(enum dtype dtype)
{
    static const char *const names[] = {
        [DTYPE_F32] = "f32", [DTYPE_F16] = "f16", [DTYPE_BF16] = "bf16"};

    return names[dtype];
}

static float widen_f16(uint16_t half)
{
    int exponent = (half >> 10) & 0x1f;
    int fraction = half & 0x3ff;
    float size = (float)fraction * 0x1p-24F;

    if (exponent == 0x1f)
        size = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        size = (float)(fraction | 0x400) * 0x1p-25F * (float)(1 << exponent);
    /* A branch on the sign of a weight would be mispredicted half the time. */
    return copysignf(size, (int16_t)half);
}

void dtype_widen(float *out, const void *in, enum dtype dtype, size_t n)
{
    if (dtype == DTYPE_F32) {
        memcpy(out, in, n * sizeof *out);
        return;
    }
    for (size_t i = 0; i < n; i++) {
        uint16_t half;

        memcpy(&half, (const char *)in + i * sizeof half, sizeof half);
        if (dtype == DTYPE_F16)
            out[i] = widen_f16(half);
        else
            memcpy(&out[i], &(uint32_t){(uint32_t)half << 16}, sizeof *out);
    }
}

const char *code_name(enum code code)
{
    static const char *const names[N_CODES] = {
        [CODE_E4M3] = "fp8", [CODE_E2M1] = "mxfp4", [CODE_U8] = "int8", [CODE_U4] = "int4"};

    return names[code];
}

float code_value(enum code code, unsigned bits)
{
    if (code == CODE_U8 || code == CODE_U4)
        return (float)bits;
    /* Moved to where an f16 has its fields, a small float lacks only the difference in bias. */
    if (code == CODE_E4M3)
        return widen_f16((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7)) * 0x1p8F;
    return widen_f16((uint16_t)((bits & 8) << 12 | (bits & 7) << 9)) * 0x1p14F;
}

void matrix_part_locate(struct matrix_part *part, struct location at)
{
    part->data = at.data;
    part->fd = at.fd;
    part->offset = at.offset;
    part->path = at.path;
}

size_t matrix_part_row_bytes(const struct matrix_part *part, size_t n_in)
{
    if (part->packing.code == CODE_NONE)
        return n_in * dtype_bytes(part->dtype);
    return size_round_up(code_bytes(part->packing.code, n_in), part->packing.in_words ? 4 : 1);
}

struct matrix_part matrix_part_view(struct matrix_part whole, int first, int n_out, int skip)
{
    struct matrix_part view = whole;

    view.n_stored = whole.n_stored ? whole.n_stored : whole.n_out;
    view.first += first * (1 + whole.skip);
    view.skip = (1 + whole.skip) * (1 + skip) - 1;
    view.n_out = n_out;
    return view;
}

static struct location moved(struct location at, size_t n_bytes)
{
    if (at.data)
        at.data = (const char *)at.data + n_bytes;
    at.offset += n_bytes;
    return at;
}

struct matrix_part matrix_part_member(struct matrix_part part, int index, int n_in)
{
    struct packing *packing = &part.packing;
    size_t n_bytes = (size_t)part.n_out * matrix_part_row_bytes(&part, (size_t)n_in);

    matrix_part_locate(&part, moved(matrix_part_location(&part), (size_t)index * n_bytes));
    if (packing->code != CODE_NONE) {
        size_t n_scales = size_ceil_div((size_t)part.n_out, (size_t)packing->block_out) *
                          size_ceil_div((size_t)n_in, (size_t)packing->block_in);

        packing->scales =
            moved(packing->scales, (size_t)index * n_scales * packing_scale_bytes(packing));
    }
    return part;
}

/* A block that covers all inputs can be cut anywhere. */
static bool fits_block(const struct packing *packing, int n_in, int block)
{
    return packing->block_in >= n_in || packing->block_in % block == 0;
}

static enum dtype exact_scale_dtype(const struct packing *packing)
{
    return packing->power_scales ? DTYPE_BF16 : packing->scale_dtype;
}

static void settle_code(struct matrix *matrix)
{
    const struct matrix_part *end = matrix->parts + matrix->n_parts;
    enum code code = matrix->parts->packing.code;
    int block = (int)size_round_up((size_t)matrix->n_in, CODE_BLOCK_UNIT);

    matrix->scale_dtype = exact_scale_dtype(&matrix->parts->packing);
    for (const struct matrix_part *part = matrix->parts; part < end; part++) {
        if (code == CODE_NONE || part->packing.code != code || part->factor != 0)
            return;
        if (part->packing.block_in < matrix->n_in)
            block = MIN(block, part->packing.block_in);
        if (exact_scale_dtype(&part->packing) != matrix->scale_dtype)
            matrix->scale_dtype = DTYPE_F32;
        matrix->has_zeros |= part->packing.has_zeros;
    }
    for (const struct matrix_part *part = matrix->parts; part < end; part++)
        if (block % CODE_BLOCK_UNIT != 0 || !fits_block(&part->packing, matrix->n_in, block))
            return;
    matrix->code = code;
    matrix->block = block;
}

struct matrix matrix_of(int n_in, struct matrix_part *parts, int n_parts)
{
    bool has_dtype = false;
    struct matrix matrix = {.n_in = n_in, .n_parts = n_parts, .parts = parts};

    for (int i = 0; i < n_parts; i++) {
        matrix.n_out += parts[i].n_out;
        if (parts[i].is_zero)
            continue;
        if (!has_dtype)
            matrix.dtype = parts[i].dtype;
        if (parts[i].dtype != matrix.dtype || parts[i].factor != 0)
            matrix.dtype = DTYPE_F32;
        has_dtype = true;
    }
    settle_code(&matrix);
    return matrix;
}

size_t matrix_stored_bytes(const struct matrix *matrix)
{
    size_t n_in = (size_t)matrix->n_in;

    if (matrix->code == CODE_NONE)
        return (size_t)matrix->n_out * n_in * dtype_bytes(matrix->dtype);

    size_t block_bytes = dtype_bytes(matrix->scale_dtype) + matrix->has_zeros;

    return (size_t)matrix->n_out *
           (code_bytes(matrix->code, n_in) + matrix_n_blocks(matrix) * block_bytes);
}
