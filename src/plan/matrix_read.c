/* Reads some rows of a matrix from the tensors that its parts lie in. */
#include "plan/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/file.h"

/* Rows of a transposed part that are turned at once: a cache line of each output. */
enum {
    TURN_INPUTS = 32
};

/* The rows that one part gives: its tensor's outputs first + i * step, for i below n_rows. */
struct run {
    const struct matrix_part *part;
    size_t first, step, n_rows;
    size_t n_in;    /* of the tensor */
    size_t out_row; /* among the rows that were asked for */
};

static struct run run_of(const struct matrix *matrix, const struct matrix_part *part, int first,
                         int n_rows, int out_row)
{
    size_t step = 1 + (size_t)part->skip;

    return (struct run){
        .part = part,
        .first = (size_t)part->first + (size_t)first * step,
        .step = step,
        .n_rows = (size_t)n_rows,
        .n_in = (size_t)(part->n_in ? part->n_in : matrix->n_in),
        .out_row = (size_t)out_row,
    };
}

/* How many of the tensor's outputs lie from the run's first to its last. */
static size_t run_span(const struct run *run)
{
    return (run->n_rows - 1) * run->step + 1;
}

static int read_bytes(void *out, struct location at, size_t start, size_t n_bytes,
                      struct error *err)
{
    if (at.data)
        memcpy(out, (const char *)at.data + start, n_bytes);
    else if (file_pread(out, at.fd, n_bytes, at.offset + start, err) < 0)
        return error_prefix(err, "%s", at.path);
    return 0;
}

/* The first ROW_BYTES of each of the run's rows. */
static int read_rows(void *out, const struct run *run, size_t row_bytes, struct error *err)
{
    size_t stored_bytes = matrix_part_row_bytes(run->part, run->n_in);
    bool tight = run->step == 1 && row_bytes == stored_bytes;
    char *rows = tight ? out : xcalloc(run_span(run), stored_bytes);
    int result = read_bytes(rows, matrix_part_location(run->part), run->first * stored_bytes,
                            run_span(run) * stored_bytes, err);

    if (!tight) {
        for (size_t i = 0; i < run->n_rows; i++)
            memcpy((char *)out + i * row_bytes, rows + i * run->step * stored_bytes, row_bytes);
        free(rows);
    }
    return result;
}

/* IN is [n_inputs][run_span]. */
static inline void turn(char *out, const char *in, size_t n_inputs, struct run run, size_t size)
{
    for (size_t row = 0; row < run.n_rows; row++)
        for (size_t k = 0; k < n_inputs; k++)
            memcpy(out + (row * run.n_in + k) * size,
                   in + (k * run_span(&run) + row * run.step) * size, size);
}

static int read_transposed(char *out, const struct run *run, struct error *err)
{
    const struct matrix_part *part = run->part;
    size_t size = dtype_bytes(part->dtype);
    size_t n_stored = (size_t)(part->n_stored ? part->n_stored : part->n_out);
    size_t span_bytes = run_span(run) * size;
    char *block = xcalloc(TURN_INPUTS, span_bytes);
    int result = 0;

    for (size_t k = 0; k < run->n_in && result == 0; k += TURN_INPUTS) {
        size_t n_inputs = MIN(run->n_in - k, TURN_INPUTS);

        for (size_t i = 0; i < n_inputs && result == 0; i++)
            result = read_bytes(block + i * span_bytes, matrix_part_location(part),
                                ((k + i) * n_stored + run->first) * size, span_bytes, err);
        /* A constant size makes each copy one move. */
        if (size == 2)
            turn(out + k * 2, block, n_inputs, *run, 2);
        else
            turn(out + k * 4, block, n_inputs, *run, 4);
    }
    free(block);
    return result;
}

static int read_codes(uint8_t *out, const struct run *run, struct error *err)
{
    const struct packing *packing = &run->part->packing;
    size_t row_bytes = code_bytes(packing->code, run->n_in);
    size_t n_bytes = run->n_rows * row_bytes;

    if (read_rows(out, run, row_bytes, err) < 0)
        return -1;
    for (size_t i = 0; packing->is_signed && i < n_bytes; i++)
        out[i] ^= 0x80;
    if (packing->code == CODE_E4M3 && (memchr(out, 0x7f, n_bytes) || memchr(out, 0xff, n_bytes)))
        return error_set(err, STATUS_DATA, "%s: an FP8 weight is NaN", run->part->path);
    return 0;
}

static unsigned code_at(const uint8_t *codes, size_t index, int bits)
{
    return bits == 8 ? codes[index] : (codes[index / 2] >> (index % 2 * 4)) & 0xfU;
}

/* The rows of a tensor of scales or zero points that a run needs. */
struct grid {
    size_t n_columns, row_bytes;
    size_t row_outputs, first_row; /* the outputs that a row serves; the first row in `bytes` */
    uint8_t *bytes;
};

static int grid_read(struct grid *out, const struct run *run, struct location at, size_t cell_bytes,
                     size_t blocks_in_cell, struct error *err)
{
    out->n_columns = size_ceil_div(run->n_in, (size_t)run->part->packing.block_in);
    out->row_bytes = out->n_columns * cell_bytes;
    out->row_outputs = (size_t)run->part->packing.block_out * blocks_in_cell;
    out->first_row = run->first / out->row_outputs;

    size_t n_rows = (run->first + run_span(run) - 1) / out->row_outputs + 1 - out->first_row;

    out->bytes = xcalloc(n_rows, out->row_bytes);
    return read_bytes(out->bytes, at, out->first_row * out->row_bytes, n_rows * out->row_bytes,
                      err);
}

static const uint8_t *grid_row(const struct grid *grid, size_t output)
{
    return grid->bytes + (output / grid->row_outputs - grid->first_row) * grid->row_bytes;
}

/* One for each BLOCK inputs of each row. BLOCK divides the tensor's own, or that has all inputs. */
static int read_scales(float *out, const struct run *run, size_t block, struct error *err)
{
    const struct packing *packing = &run->part->packing;
    size_t size = packing_scale_bytes(packing);
    struct grid grid;
    int result = grid_read(&grid, run, packing->scales, size, 1, err);

    for (size_t i = 0; i < run->n_rows; i++) {
        const uint8_t *row = grid_row(&grid, run->first + i * run->step);

        for (size_t k = 0; k < run->n_in; k += block, out++) {
            const uint8_t *cell = row + k / (size_t)packing->block_in * size;

            if (packing->power_scales)
                *out = ldexpf(1, *cell - 127);
            else
                dtype_widen(out, cell, packing->scale_dtype, 1);
        }
    }
    free(grid.bytes);
    return result;
}

static int read_zeros(uint8_t *out, const struct run *run, size_t block, struct error *err)
{
    const struct packing *packing = &run->part->packing;
    int bits = code_bits(packing->code);
    size_t size = packing->zeros_in_words ? 4 : 1;
    size_t n_in_cell = packing->zeros_in_words ? 32 / (size_t)bits : 1;
    struct grid grid;

    if (!packing->has_zeros) {
        memset(out, code_usual_zero(packing->code), run->n_rows * size_ceil_div(run->n_in, block));
        return 0;
    }

    int result = grid_read(&grid, run, packing->zeros, size, n_in_cell, err);
    /* Zero points that are not in words are signed bytes. */
    int offset = packing->zeros_in_words ? 0 : code_usual_zero(packing->code);

    for (size_t i = 0; i < run->n_rows; i++) {
        size_t output = run->first + i * run->step;
        size_t in_cell = output / (size_t)packing->block_out % n_in_cell;

        for (size_t k = 0; k < run->n_in; k += block) {
            const uint8_t *cell = grid_row(&grid, output) + k / (size_t)packing->block_in * size;

            *out++ = (uint8_t)((code_at(cell, in_cell, bits) + (unsigned)offset) % (1U << bits));
        }
    }
    free(grid.bytes);
    return result;
}

static int read_packed(const struct matrix_codes *out, const struct run *run, size_t block,
                       struct error *err)
{
    if (read_codes(out->codes, run, err) < 0 || read_scales(out->scales, run, block, err) < 0)
        return -1;
    return out->zeros ? read_zeros(out->zeros, run, block, err) : 0;
}

static void widen_codes(float *out, struct matrix_codes in, const struct run *run, size_t block)
{
    enum code code = run->part->packing.code;
    int bits = code_bits(code);
    float values[256];

    for (unsigned i = 0; i < 1U << bits; i++)
        values[i] = code_value(code, i);
    for (size_t row = 0; row < run->n_rows; row++, in.codes += code_bytes(code, run->n_in))
        for (size_t start = 0; start < run->n_in; start += block, in.scales++, in.zeros++)
            for (size_t k = start; k < MIN(start + block, run->n_in); k++)
                *out++ = (values[code_at(in.codes, k, bits)] - (float)*in.zeros) * *in.scales;
}

static int read_widened(float *out, const struct run *run, struct error *err)
{
    size_t block = (size_t)run->part->packing.block_in;
    size_t n_blocks = run->n_rows * size_ceil_div(run->n_in, block);
    struct matrix_codes packed = {
        .codes = xcalloc(run->n_rows, code_bytes(run->part->packing.code, run->n_in)),
        .scales = xcalloc(n_blocks, sizeof(float)),
        .zeros = xcalloc(n_blocks, 1),
    };
    int result = read_packed(&packed, run, block, err);

    if (result == 0)
        widen_codes(out, packed, run, block);
    free(packed.codes);
    free(packed.scales);
    free(packed.zeros);
    return result;
}

/* Fills OUT[n_rows][n_in] of the run, in the part's dtype. */
static int read_run(void *out, const struct run *run, struct error *err)
{
    size_t row_bytes = run->n_in * dtype_bytes(run->part->dtype);

    if (run->part->packing.code != CODE_NONE)
        return read_widened(out, run, err);
    return run->part->transposed ? read_transposed(out, run, err)
                                 : read_rows(out, run, row_bytes, err);
}

typedef int run_reader(void *out, const struct matrix *matrix, const struct run *run,
                       struct error *err);

static int read_values_of(void *rows, const struct matrix *matrix, const struct run *run,
                          struct error *err)
{
    enum dtype dtype = run->part->dtype;
    size_t size = dtype_bytes(matrix->dtype);
    size_t row_bytes = (size_t)matrix->n_in * size;
    char *out = (char *)rows + run->out_row * row_bytes;

    if (run->part->is_zero) {
        memset(out, 0, run->n_rows * row_bytes);
        return 0;
    }
    if (dtype == matrix->dtype && run->n_in == (size_t)matrix->n_in && run->part->factor == 0)
        return read_run(out, run, err);

    size_t stored_bytes = run->n_in * dtype_bytes(dtype);
    char *stored = xcalloc(run->n_rows, stored_bytes);
    int result = read_run(stored, run, err);

    memset(out, 0, run->n_rows * row_bytes);
    out += (size_t)run->part->first_in * size;
    for (size_t i = 0; i < run->n_rows; i++, out += row_bytes) {
        if (dtype == matrix->dtype)
            memcpy(out, stored + i * stored_bytes, stored_bytes);
        else
            dtype_widen((void *)out, stored + i * stored_bytes, dtype, run->n_in);
        for (size_t k = 0; run->part->factor != 0 && k < run->n_in; k++)
            ((float *)(void *)out)[k] *= run->part->factor;
    }
    free(stored);
    return result;
}

static int read_codes_of(void *rows, const struct matrix *matrix, const struct run *run,
                         struct error *err)
{
    struct matrix_codes out = *(struct matrix_codes *)rows;
    size_t n_blocks_before = run->out_row * matrix_n_blocks(matrix);

    out.codes += run->out_row * code_bytes(matrix->code, run->n_in);
    out.scales += n_blocks_before;
    if (out.zeros)
        out.zeros += n_blocks_before;
    return read_packed(&out, run, (size_t)matrix->block, err);
}

static int read_parts(void *out, run_reader *read, const struct matrix *matrix, int first_row,
                      int n_rows, struct error *err)
{
    int part_row = 0;

    for (int i = 0; i < matrix->n_parts && part_row < first_row + n_rows; i++) {
        const struct matrix_part *part = &matrix->parts[i];
        int from = MAX(first_row, part_row);
        int to = MIN(first_row + n_rows, part_row + part->n_out);

        if (from < to) {
            struct run run = run_of(matrix, part, from - part_row, to - from, from - first_row);

            if (read(out, matrix, &run, err) < 0)
                return -1;
        }
        part_row += part->n_out;
    }
    return 0;
}

int matrix_read(void *out, const struct matrix *matrix, int first_row, int n_rows,
                struct error *err)
{
    return read_parts(out, read_values_of, matrix, first_row, n_rows, err);
}

int matrix_read_codes(const struct matrix_codes *out, const struct matrix *matrix, int first_row,
                      int n_rows, struct error *err)
{
    struct matrix_codes rows = *out;

    return read_parts(&rows, read_codes_of, matrix, first_row, n_rows, err);
}
