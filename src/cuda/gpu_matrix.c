#include "cuda/gpu_matrix.h"

#include "kernels/quant.h"

enum format format_of(enum dtype dtype)
{
    if (dtype == DTYPE_F32)
        return FORMAT_F32;
    return dtype == DTYPE_F16 ? FORMAT_F16 : FORMAT_BF16;
}

struct gpu_matrix gpu_matrix_shape(enum format format, int width, int n_rows)
{
    return (struct gpu_matrix){
        .format = format,
        .width = width,
        .pitch = padded(width, PITCH_STEP),
        .height = padded(n_rows, PITCH_STEP),
    };
}

static size_t row_bytes(const struct gpu_matrix *matrix)
{
    return (size_t)matrix->pitch * format_bytes(matrix->format);
}

size_t gpu_matrix_bytes(const struct gpu_matrix *matrix)
{
    size_t n_scales = matrix->format == FORMAT_INT8 ? matrix->pitch / QUANT_GROUP : 0;

    return matrix->height * (row_bytes(matrix) + n_scales * sizeof *matrix->scales);
}

void gpu_matrix_place(struct gpu_matrix *matrix, void *block)
{
    matrix->values = block;
    if (matrix->format == FORMAT_INT8)
        matrix->scales = gpu_matrix_row_address(matrix, matrix->height);
}

int gpu_matrix_alloc(struct gpu_matrix *matrix, struct gpu *gpu, const char *what,
                     struct error *err)
{
    void *block = gpu_alloc_zeros(gpu, gpu_matrix_bytes(matrix), what, err);

    if (!block)
        return -1;
    gpu_matrix_place(matrix, block);
    return 0;
}

void *gpu_matrix_row_address(const struct gpu_matrix *matrix, int row)
{
    return (char *)matrix->values + row * row_bytes(matrix);
}

int gpu_matrix_fill_noise(const struct gpu_matrix *matrix, const struct gpu *gpu, int n_rows,
                          int period, float mirror, struct error *err)
{
    struct noise_args args = {*matrix, .seed = period, .period = period, .mirror = mirror};

    return gpu_launch(gpu, KERNEL_fill_noise, columns_launch(matrix->pitch, n_rows), &args, err);
}

int bucket_of(int n)
{
    int step = 256;

    if (n <= 64)
        return padded(n, n <= 16 ? 8 : 16);
    if (n <= 1024)
        return padded(n, n <= 256 ? 32 : 128);
    while (8 * step < n)
        step *= 2;
    return padded(n, step);
}
