/* Where a weight matrix lies. A backend reads it piece by piece into its own layout, so that a
 * checkpoint is never in memory twice.
 *
 * A quantized matrix is small codes, and a scale for each block of inputs of each output. Its
 * weight is the f32 product, rounded once,
 *
 *     w[n][k] = (code_value(code[n][k]) - zero[n][k / block]) * scale[n][k / block]
 *
 * in which the difference is exact. Operations are defined on those weights, so a backend gets the
 * same bits from matrix_read, which widens them, as from keeping what matrix_read_codes gives. */
#ifndef ALIGN_PLAN_MATRIX_H
#define ALIGN_PLAN_MATRIX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum dtype {
    DTYPE_F32,
    DTYPE_F16,
    DTYPE_BF16
};

static inline size_t dtype_bytes(enum dtype dtype)
{
    return dtype == DTYPE_F32 ? 4 : 2;
}

/* "f32", "f16" or "bf16". */
const char *dtype_name(enum dtype dtype);

/* Widens N values, which need not be aligned. OUT and IN do not overlap. */
void dtype_widen(float *out, const void *in, enum dtype dtype, size_t n);

/* Two codes of 4 bits share a byte, with the lower input in the low half. */
enum code {
    CODE_NONE,
    CODE_E4M3, /* FP8: a sign, 4 bits of exponent less 7, 3 of fraction; never NaN; zero is 0 */
    CODE_E2M1, /* FP4: a sign, then 0, 0.5, 1, 1.5, 2, 3, 4 or 6; zero is 0 */
    CODE_U8,   /* 0 to 255; zero is 128 unless there are zero points */
    CODE_U4,   /* 0 to 15; zero is 8 unless there are zero points */
    N_CODES,
};

enum {
    CODE_BLOCK_UNIT = 32 /* a matrix's block is a multiple of this */
};

static inline int code_bits(enum code code)
{
    return code == CODE_E2M1 || code == CODE_U4 ? 4 : 8;
}

static inline int code_usual_zero(enum code code)
{
    return code == CODE_U8 || code == CODE_U4 ? 1 << (code_bits(code) - 1) : 0;
}

static inline size_t code_bytes(enum code code, size_t n_codes)
{
    return (n_codes * (size_t)code_bits(code) + 7) / 8;
}

/* "fp8", "mxfp4", "int8" or "int4". */
const char *code_name(enum code code);

float code_value(enum code code, unsigned bits);

/* Bytes in memory, or where `data` is NULL at `offset` of the open file `fd`. */
struct location {
    const void *data;
    int fd;
    uint64_t offset;
    const char *path; /* for messages */
};

/* How a tensor is quantized. Blocks at the edges may be short. */
struct packing {
    enum code code;
    int block_out, block_in; /* the outputs and the inputs that share a scale */
    bool is_signed;          /* CODE_U8 is stored less 128 */
    bool in_words;           /* each output's codes are filled up to a multiple of 4 bytes */
    bool power_scales;       /* a scale is the byte e, for 2^(e - 127) */
    bool has_zeros;
    bool zeros_in_words; /* 32 bits hold the zero points of consecutive blocks of outputs */
    enum dtype scale_dtype;
    struct location scales, zeros; /* [block of outputs][block of inputs] */
};

static inline size_t packing_scale_bytes(const struct packing *packing)
{
    return packing->power_scales ? 1 : dtype_bytes(packing->scale_dtype);
}

/* A run of outputs from one stored tensor, which is [output][input] unless it is transposed. */
struct matrix_part {
    const void *data; /* with the next three, the tensor's location */
    int fd;
    uint64_t offset;
    const char *path;
    enum dtype dtype; /* f32 if it is quantized */
    int n_out;
    bool transposed; /* never if it is quantized */

    /* These may all be 0, for a plain tensor that is used whole. */
    int first, skip;    /* the outputs are the tensor's first + i * (1 + skip) */
    int n_stored;       /* the tensor's outputs */
    int first_in, n_in; /* the matrix's inputs that the tensor has; the other weights are 0 */
    float factor;       /* of every weight, unless it is 0 */
    bool is_zero;       /* there is no tensor, and every weight is 0 */
    struct packing packing;
};

static inline struct location matrix_part_location(const struct matrix_part *part)
{
    return (struct location){part->data, part->fd, part->offset, part->path};
}

void matrix_part_locate(struct matrix_part *part, struct location at);

/* What one output's N_IN weights take in a tensor that is not transposed. */
size_t matrix_part_row_bytes(const struct matrix_part *part, size_t n_in);

/* N_OUT of a part's outputs from FIRST on, with SKIP left out after each. */
struct matrix_part matrix_part_view(struct matrix_part whole, int first, int n_out, int skip);

/* The tensor at INDEX, where PART is all of the first of several alike that lie in a row. */
struct matrix_part matrix_part_member(struct matrix_part part, int index, int n_in);

/* The parts' outputs one after another: q, k and v are one matrix, and so are gate and up. */
struct matrix {
    int n_out, n_in;
    enum dtype dtype; /* that of the parts, or f32 where they differ */
    bool precise;     /* it is small, and neither int8 nor `block` rounds it */
    bool is_head;     /* it gives the logits */

    enum code code;         /* that of the parts, or CODE_NONE unless they can stay packed as one */
    int block;              /* inputs to a scale; the last block may be short */
    bool has_zeros;         /* or else every zero point is code_usual_zero */
    enum dtype scale_dtype; /* holds every scale exactly */

    int n_parts;
    struct matrix_part *parts;
};

/* How a backend holds matrices. */
enum weight_form {
    WEIGHTS_STORED,
    WEIGHTS_INT8,
    WEIGHTS_BLOCK
};

/* The form of MATRIX where WANTED is asked for. Logits may all share a large part, as GPT-2's do;
 * what tells them apart is then in the digits that a head would lose by becoming bf16. */
static inline enum weight_form matrix_form(const struct matrix *matrix, enum weight_form wanted)
{
    bool needs_digits = wanted == WEIGHTS_BLOCK && matrix->is_head && matrix->dtype != DTYPE_BF16;

    return matrix->precise || needs_digits ? WEIGHTS_STORED : wanted;
}

/* A matrix of PARTS, which it borrows. */
struct matrix matrix_of(int n_in, struct matrix_part *parts, int n_parts);

static inline size_t matrix_n_blocks(const struct matrix *matrix)
{
    return ((size_t)matrix->n_in + (size_t)matrix->block - 1) / (size_t)matrix->block;
}

/* Its size as stored: for a quantized one, codes, scales in scale_dtype and a byte for a zero. */
size_t matrix_stored_bytes(const struct matrix *matrix);

/* Fills OUT[N_ROWS][n_in], in the matrix's dtype, with the weights of the outputs from FIRST_ROW
 * on. Any number of threads may call this, and the next, at once. */
int matrix_read(void *out, const struct matrix *matrix, int first_row, int n_rows,
                struct error *err);

struct matrix_codes {
    uint8_t *codes; /* [row][code_bytes(code, n_in)] */
    float *scales;  /* [row][matrix_n_blocks] */
    uint8_t *zeros; /* likewise; filled even without has_zeros, unless it is NULL */
};

/* The same rows of a matrix that has a code, still packed. */
int matrix_read_codes(const struct matrix_codes *out, const struct matrix *matrix, int first_row,
                      int n_rows, struct error *err);

#endif
