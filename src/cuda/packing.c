#include "cuda/packing.h"

#include "cuda/gpu_matrix.h"
#include "kernels/codes.h"

/* An integer at the low end of an f16 is a subnormal number. */
#define INTEGER_UNIT 0x1p24F

struct gpu_packing packing_of(const struct matrix *matrix, bool has_steps)
{
    static const struct gpu_packing by_code[N_CODES] = {
        [CODE_E4M3] = {.shift = 1, .mask = 0xbf80, .unit = CODE_E4M3_FACTOR},
        [CODE_E2M1] = {.shift = 3, .mask = 0x8e00, .unit = CODE_E2M1_FACTOR},
        [CODE_U8] = {.shift = 8, .mask = 0xff, .unit = INTEGER_UNIT},
        [CODE_U4] = {.shift = 12, .mask = 0xf, .unit = INTEGER_UNIT},
    };
    struct gpu_packing packing = by_code[matrix->code];

    packing.scale_format = format_of(matrix->scale_dtype);
    packing.block = matrix->block;
    packing.n_blocks = (int32_t)matrix_n_blocks(matrix);
    packing.n_steps = has_steps ? ceil_div(matrix->n_in, BLOCK_DEPTH) : 0;
    packing.bits = code_bits(matrix->code);
    packing.usual_zero = code_usual_zero(matrix->code);
    return packing;
}

static size_t codes_bytes(const struct gpu_matrix *weights, const struct matrix *matrix)
{
    return weights->height * code_bytes(matrix->code, weights->pitch);
}

size_t packing_bytes(const struct gpu_packing *packing, const struct gpu_matrix *weights,
                     const struct matrix *matrix)
{
    size_t block_bytes = dtype_bytes(matrix->scale_dtype) + matrix->has_zeros;
    size_t row_bytes =
        matrix_n_blocks(matrix) * block_bytes + packing->n_steps * sizeof *packing->steps;

    return codes_bytes(weights, matrix) + weights->height * row_bytes;
}

void packing_place(struct gpu_packing *packing, const struct gpu_matrix *weights,
                   const struct matrix *matrix)
{
    size_t n_scales = weights->height * matrix_n_blocks(matrix);
    uint16_t *steps = (void *)((char *)weights->values + codes_bytes(weights, matrix));

    packing->steps = packing->n_steps > 0 ? steps : NULL;
    packing->scales = steps + (size_t)weights->height * packing->n_steps;
    if (matrix->has_zeros)
        packing->zeros = (uint8_t *)packing->scales + n_scales * dtype_bytes(matrix->scale_dtype);
}

int packing_find_steps(const struct gpu_packing *packing, const struct gpu_matrix *weights,
                       const struct gpu *gpu, struct error *err)
{
    struct product_args args = {.weights = *weights, .packing = *packing};

    if (!packing->steps)
        return 0;
    return gpu_launch(gpu, KERNEL_find_steps, find_steps_launch(&args), &args, err);
}
