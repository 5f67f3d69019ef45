#include "cpu/strips.h"

#include <stdlib.h>

#include "base/alloc.h"

static const enum strip_format float_formats[] = {
    [DTYPE_F32] = STRIP_F32, [DTYPE_F16] = STRIP_F16, [DTYPE_BF16] = STRIP_BF16};

static enum strip_format format_of(const struct matrix *matrix,
                                   const struct backend_options *options)
{
    static const enum strip_format formats[N_CODES] = {[CODE_E4M3] = STRIP_E4M3,
                                                       [CODE_E2M1] = STRIP_E2M1,
                                                       [CODE_U8] = STRIP_U8,
                                                       [CODE_U4] = STRIP_U4};

    if (backend_rounds_matrix(options, matrix))
        return STRIP_BLOCK;
    if (matrix_form(matrix, backend_weight_form(options)) == WEIGHTS_INT8)
        return STRIP_INT8;
    return matrix->code == CODE_NONE ? float_formats[matrix->dtype] : formats[matrix->code];
}

struct packed strips_lay_out(const struct matrix *matrix, struct matrix_use use, int width,
                             const struct backend_options *options)
{
    struct packed packed = {
        .format = format_of(matrix, options),
        .n_experts = use.n_experts > 0 ? use.n_experts : 1,
        .n_in = matrix->n_in,
        .width = width,
        .paired = use.paired,
    };
    int unit = packed_unit(&packed);

    packed.coding = (struct coding){packed.format, float_formats[matrix->scale_dtype],
                                    matrix->block, matrix->has_zeros};
    packed.n_out = matrix->n_out / packed.n_experts;
    packed.n_strips = unit * (int)size_ceil_div(packed.n_out / unit, width);
    packed.strip_bytes = packed_bytes_to(&packed, matrix->n_in);
    if (use.sparse)
        packed.ranges = xcalloc(packed_index(&packed, packed.n_experts, 0), sizeof *packed.ranges);
    return packed;
}

/* Takes UNIT bytes from each of WIDTH rows in turn, N_BYTES of each in all. UNIT is a constant. */
static inline void interleave(char *strip, const char *rows, size_t width, size_t row_bytes,
                              size_t n_bytes, size_t unit)
{
    size_t at = 0;

    for (; at + unit <= n_bytes; at += unit) {
        for (size_t first = 0; first < width; first += LINE_FLOATS) {
#pragma GCC unroll 16
            for (size_t i = 0; i < LINE_FLOATS; i++)
                memcpy(strip + at * width + (first + i) * unit, rows + (first + i) * row_bytes + at,
                       unit);
        }
    }
    for (size_t row = 0; row < width && at < n_bytes; row++)
        memcpy(strip + at * width + row * unit, rows + row * row_bytes + at, n_bytes - at);
}

/* A stretch at a time, so that the slices stay in the cache until all outputs have filled them. */
static void quantize_strip(char *strip, const char *rows, const struct matrix *matrix,
                           const struct packed *packed, const struct quant_kernels *quant)
{
    float values[2 * BLOCK_DEPTH];
    size_t n_in = matrix->n_in;

    for (size_t k = 0; k < n_in; k += ARRAY_SIZE(values)) {
        size_t n = size_min(ARRAY_SIZE(values), n_in - k);
        char *slices = strip + packed_bytes_to(packed, (int)k);

        for (int row = 0; row < packed->width; row++) {
            dtype_widen(values, rows + (row * n_in + k) * dtype_bytes(matrix->dtype), matrix->dtype,
                        n);
            quant->pack(slices, row, values, (int)n);
        }
    }
}

/* Of a strip of floats. */
static struct input_range range_of(const struct packed *packed, const char *strip)
{
    size_t slice_bytes = 4 * (size_t)packed->width;
    size_t slice_depth = packed->format == STRIP_F32 ? 1 : 2;
    size_t first = 0;
    size_t end = packed->strip_bytes;

    while (end > 0 && strip[end - 1] == 0)
        end--;
    while (first < end && strip[first] == 0)
        first++;
    return (struct input_range){
        (int)(first / slice_bytes * slice_depth),
        (int)size_min(size_ceil_div(end, slice_bytes) * slice_depth, packed->n_in)};
}

/* Strips whose outputs follow one another: every packed_unit-th from `first` on. */
struct filling {
    const struct packed *packed;
    const struct matrix *matrix;
    const struct cpu_kernels *kernels;
    int expert, first, n_strips;
    int first_row, n_rows; /* in the matrix */
};

static void pack_floats(const struct filling *filling, int strip, const char *rows)
{
    const struct packed *packed = filling->packed;
    size_t row_bytes = packed->n_in * dtype_bytes(filling->matrix->dtype);
    char *out = packed_strip(packed, filling->expert, strip);
    const struct quant_kernels *quant = strip_quant(filling->kernels, packed->format);

    if (quant)
        quantize_strip(out, rows, filling->matrix, packed, quant);
    else if (packed->format == STRIP_F16)
        interleave(out, rows, packed->width, row_bytes, row_bytes, 2);
    else
        interleave(out, rows, packed->width, row_bytes, row_bytes, 4);
    if (packed->ranges)
        packed->ranges[packed_index(packed, filling->expert, strip)] = range_of(packed, out);
}

static int fill_floats(const struct filling *filling, struct error *err)
{
    const struct packed *packed = filling->packed;
    size_t row_bytes = packed->n_in * dtype_bytes(filling->matrix->dtype);
    size_t max_rows = (size_t)filling->n_strips * packed->width;
    char *rows = xmalloc(max_rows * row_bytes);
    int result = matrix_read(rows, filling->matrix, filling->first_row, filling->n_rows, err);

    memset(rows + filling->n_rows * row_bytes, 0, (max_rows - filling->n_rows) * row_bytes);
    for (int i = 0; result == 0 && i < filling->n_strips; i++)
        pack_floats(filling, filling->first + i * packed_unit(packed),
                    rows + i * row_bytes * packed->width);
    free(rows);
    return result;
}

/* The head of BLOCK, from rows of N_BLOCKS. Narrowing a scale again is exact. */
static void pack_head(char *head, const struct packed *packed, const struct matrix_codes *rows,
                      size_t block, size_t n_blocks)
{
    const struct coding *coding = &packed->coding;
    uint16_t *zeros = (uint16_t *)head + (coding_head_halves(coding) - 1) * packed->width;

    for (size_t i = 0, at = block; i < (size_t)packed->width; i++, at += n_blocks) {
        if (coding->scales == STRIP_F32)
            ((float *)head)[i] = rows->scales[at];
        else if (coding->scales == STRIP_F16)
            ((uint16_t *)head)[i] = exact_to_f16(rows->scales[at]);
        else
            ((uint16_t *)head)[i] = exact_to_bf16(rows->scales[at]);
        if (coding->has_zeros)
            zeros[i] = exact_to_f16(rows->zeros[at]);
    }
}

static void pack_codes(char *strip, const struct packed *packed, const struct matrix *matrix,
                       const struct matrix_codes *rows)
{
    size_t head_bytes = coding_head_halves(&packed->coding) * 2 * packed->width;

    for (int k = 0; k < matrix->n_in; k += matrix->block) {
        char *head = strip + packed_bytes_to(packed, k);

        pack_head(head, packed, rows, k / matrix->block, matrix_n_blocks(matrix));
        interleave(head + head_bytes, (const char *)rows->codes + code_bytes(matrix->code, k),
                   packed->width, code_bytes(matrix->code, matrix->n_in),
                   code_bytes(matrix->code, size_min(matrix->block, matrix->n_in - k)), 2);
    }
}

/* One strip. */
static int fill_codes(const struct filling *filling, struct error *err)
{
    const struct packed *packed = filling->packed;
    const struct matrix *matrix = filling->matrix;
    struct matrix_codes rows = {
        .codes = xcalloc(packed->width, code_bytes(matrix->code, matrix->n_in)),
        .scales = xcalloc(packed->width, matrix_n_blocks(matrix) * sizeof(float)),
        .zeros = xcalloc(packed->width, matrix_n_blocks(matrix)),
    };
    int result = matrix_read_codes(&rows, matrix, filling->first_row, filling->n_rows, err);

    if (result == 0)
        pack_codes(packed_strip(packed, filling->expert, filling->first), packed, matrix, &rows);
    free(rows.codes);
    free(rows.scales);
    free(rows.zeros);
    return result;
}

int strips_fill(const struct packed *packed, const struct matrix *matrix,
                const struct cpu_kernels *kernels, int expert, int first, int n_strips,
                struct error *err)
{
    bool coded = strip_has_codes(packed->format);
    int unit = packed_unit(packed);
    /* A transposed matrix takes a read for each input, however few the rows. */
    int n_at_once = matrix->parts[0].transposed && !coded ? n_strips / unit : 1;

    for (int strip = first; strip < first + n_strips / n_at_once; strip++) {
        struct filling filling = {
            packed,
            matrix,
            kernels,
            expert,
            strip,
            n_at_once,
            .first_row = expert * packed->n_out + packed_first_output(packed, strip),
            .n_rows = (int)size_min((size_t)n_at_once * packed->width,
                                    packed_outputs_left(packed, strip)),
        };

        if ((coded ? fill_codes(&filling, err) : fill_floats(&filling, err)) < 0)
            return -1;
    }
    return 0;
}

void strips_read_row(float *out, const struct packed *packed, const struct cpu_kernels *kernels,
                     int row)
{
    size_t width = packed->width;
    size_t output = row % width;
    const void *strip = packed_strip(packed, 0, row / packed->width);
    const uint16_t *halves = strip;
    const struct quant_kernels *quant = strip_quant(kernels, packed->format);

    if (quant) {
        quant->unpack(out, strip, (int)output, packed->n_in);
        return;
    }
    for (size_t k = 0; k < (size_t)packed->n_in; k++) {
        if (packed->format == STRIP_BF16)
            out[k] = exact_from_bf16(halves[(k / 2 * width + output) * 2 + k % 2]);
        else if (packed->format == STRIP_F16)
            out[k] = exact_from_f16(halves[k * width + output]);
        else
            out[k] = ((const float *)strip)[k * width + output];
    }
}
