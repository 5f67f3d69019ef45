#include "cuda/upload.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"
#include "cuda/packing.h"

#define PIECE_BYTES (8 * MEBIBYTE)

enum {
    MAX_LOADERS = 8 /* enough to fill the bus from the page cache */
};

struct piece {
    int matrix, first_row, n_rows;
};

struct upload {
    struct gpu *gpu;
    const struct plan *plan;
    const struct gpu_matrix *matrices;
    const struct gpu_packing *packings;
    size_t piece_bytes;

    pthread_mutex_t lock; /* of the rest */
    int next_matrix, next_row;
    bool failed;
    struct error *err;
};

struct loader {
    struct upload *upload;
    void *pinned;
    void *staging; /* on the card, for a piece that changes its format */
    CUevent copied;
    pthread_t thread;
    bool has_thread;
};

static size_t padded_row_bytes(const struct matrix *matrix)
{
    return padded(matrix->n_in, PITCH_STEP) * dtype_bytes(matrix->dtype);
}

/* Holds a row of any matrix, and no more than the largest. */
static size_t piece_bytes(const struct plan *plan)
{
    size_t bytes = 0;

    for (int i = 0; i < plan->n_matrices; i++) {
        size_t row = padded_row_bytes(&plan->matrices[i]);

        bytes =
            size_max(bytes, size_max(row, size_min(row * plan->matrices[i].n_out, PIECE_BYTES)));
    }
    return bytes;
}

static bool take_piece(struct piece *out, struct upload *upload)
{
    pthread_mutex_lock(&upload->lock);

    bool found = !upload->failed && upload->next_matrix < upload->plan->n_matrices;

    if (found) {
        const struct matrix *matrix = &upload->plan->matrices[upload->next_matrix];
        int n_rows = (int)size_min(upload->piece_bytes / padded_row_bytes(matrix),
                                   matrix->n_out - upload->next_row);

        *out = (struct piece){upload->next_matrix, upload->next_row, n_rows};
        upload->next_row = (upload->next_row + n_rows) % matrix->n_out;
        upload->next_matrix += upload->next_row == 0;
    }
    pthread_mutex_unlock(&upload->lock);
    return found;
}

/* Moves rows of BYTES apart to their PITCH, in place. */
static void pad_rows(char *rows, size_t bytes, size_t pitch, int n_rows)
{
    for (int row = n_rows - 1; row >= 0 && pitch > bytes; row--) {
        memmove(rows + row * pitch, rows + row * bytes, bytes);
        memset(rows + row * pitch + bytes, 0, pitch - bytes);
    }
}

static int send_values(struct loader *loader, struct piece piece, struct error *err)
{
    const struct gpu *gpu = loader->upload->gpu;
    const struct matrix *matrix = &loader->upload->plan->matrices[piece.matrix];
    struct convert_args convert = {
        .out = loader->upload->matrices[piece.matrix],
        .in = gpu_matrix_shape(format_of(matrix->dtype), matrix->n_in, piece.n_rows),
        .first_out_row = piece.first_row,
    };
    bool converts = convert.in.format != convert.out.format;

    gpu_matrix_place(&convert.in, converts ? loader->staging
                                           : gpu_matrix_row_address(&convert.out, piece.first_row));
    if (matrix_read(loader->pinned, matrix, piece.first_row, piece.n_rows, err) < 0)
        return -1;
    pad_rows(loader->pinned, matrix->n_in * dtype_bytes(matrix->dtype), padded_row_bytes(matrix),
             piece.n_rows);
    if (gpu_upload(gpu, convert.in.values, loader->pinned, piece.n_rows * padded_row_bytes(matrix),
                   err) < 0 ||
        DRIVER_CALL(err, cuEventRecord, loader->copied, gpu->stream) < 0)
        return -1;
    if (!converts)
        return 0;
    return gpu_launch(gpu, KERNEL_convert, columns_launch(convert.out.pitch, piece.n_rows),
                      &convert, err);
}

/* In place, to a dtype that holds them exactly. */
static void narrow_scales(void *scales, size_t n, enum dtype dtype)
{
    for (size_t i = 0; i < n && dtype != DTYPE_F32; i++) {
        float scale;

        memcpy(&scale, (char *)scales + i * sizeof scale, sizeof scale);

        uint16_t half = dtype == DTYPE_F16 ? exact_to_f16(scale) : exact_to_bf16(scale);

        memcpy((char *)scales + i * sizeof half, &half, sizeof half);
    }
}

/* Codes, scales and zero points together are smaller than the f32 rows that a piece has room for.
 */
static int send_codes(struct loader *loader, struct piece piece, struct error *err)
{
    const struct gpu *gpu = loader->upload->gpu;
    const struct matrix *matrix = &loader->upload->plan->matrices[piece.matrix];
    const struct gpu_matrix *weights = &loader->upload->matrices[piece.matrix];
    const struct gpu_packing *packing = &loader->upload->packings[piece.matrix];
    size_t pitch = code_bytes(matrix->code, weights->pitch);
    size_t scale_bytes = dtype_bytes(matrix->scale_dtype);
    size_t first_block = (size_t)piece.first_row * packing->n_blocks;
    size_t n_blocks = (size_t)piece.n_rows * packing->n_blocks;
    struct matrix_codes read = {.codes = loader->pinned};

    read.scales = (void *)(read.codes + piece.n_rows * pitch);
    read.zeros = packing->zeros ? (void *)(read.scales + n_blocks) : NULL;
    if (matrix_read_codes(&read, matrix, piece.first_row, piece.n_rows, err) < 0)
        return -1;
    pad_rows(loader->pinned, code_bytes(matrix->code, matrix->n_in), pitch, piece.n_rows);
    narrow_scales(read.scales, n_blocks, matrix->scale_dtype);
    if (gpu_upload(gpu, (char *)weights->values + piece.first_row * pitch, read.codes,
                   piece.n_rows * pitch, err) < 0 ||
        gpu_upload(gpu, (char *)packing->scales + first_block * scale_bytes, read.scales,
                   n_blocks * scale_bytes, err) < 0 ||
        (read.zeros &&
         gpu_upload(gpu, packing->zeros + first_block, read.zeros, n_blocks, err) < 0))
        return -1;
    return DRIVER_CALL(err, cuEventRecord, loader->copied, gpu->stream);
}

/* Returns when the pinned memory is free again. */
static int send_piece(struct loader *loader, struct piece piece, struct error *err)
{
    bool is_packed = loader->upload->matrices[piece.matrix].format == FORMAT_PACKED;

    if ((is_packed ? send_codes : send_values)(loader, piece, err) < 0)
        return -1;
    return DRIVER_CALL(err, cuEventSynchronize, loader->copied);
}

static void *load_pieces(void *argument)
{
    struct loader *loader = argument;
    struct upload *upload = loader->upload;
    struct piece piece;
    struct error err;
    int result = gpu_enter(upload->gpu, &err);

    while (result == 0 && take_piece(&piece, upload))
        result = send_piece(loader, piece, &err);
    pthread_mutex_lock(&upload->lock);
    if (result < 0 && !upload->failed) {
        upload->failed = true;
        error_format(upload->err, err.status, "%s", err.message);
    }
    pthread_mutex_unlock(&upload->lock);
    return NULL;
}

static int loader_open(struct loader *loader, struct upload *upload, struct error *err)
{
    loader->upload = upload;
    if (!(loader->pinned = gpu_alloc_pinned(upload->piece_bytes, err)) ||
        !(loader->staging = gpu_alloc(upload->gpu, upload->piece_bytes, "loading weights", err)))
        return -1;
    return DRIVER_CALL(err, cuEventCreate, &loader->copied, CU_EVENT_DISABLE_TIMING);
}

/* The caller is the first loader, so the work is done even if no thread can be started. */
static int run_loaders(struct loader *loaders, int n, struct upload *upload, struct error *err)
{
    for (int i = 0; i < n; i++)
        if (loader_open(&loaders[i], upload, err) < 0)
            return -1;
    for (int i = 1; i < n; i++)
        loaders[i].has_thread = !pthread_create(&loaders[i].thread, NULL, load_pieces, &loaders[i]);
    load_pieces(&loaders[0]);
    for (int i = 1; i < n; i++)
        if (loaders[i].has_thread)
            pthread_join(loaders[i].thread, NULL);
    if (upload->failed)
        return -1;
    for (int i = 0; i < upload->plan->n_matrices; i++)
        if (upload->matrices[i].format == FORMAT_PACKED &&
            packing_find_steps(&upload->packings[i], &upload->matrices[i], upload->gpu, err) < 0)
            return -1;
    return gpu_wait(upload->gpu, err);
}

int upload_matrices(const struct gpu_matrix *matrices, const struct gpu_packing *packings,
                    struct gpu *gpu, const struct plan *plan, int n_threads, struct error *err)
{
    struct upload upload = {
        gpu, plan, matrices, packings, piece_bytes(plan), PTHREAD_MUTEX_INITIALIZER, .err = err};
    struct loader loaders[MAX_LOADERS] = {0};
    int n_loaders = n_threads < MAX_LOADERS ? n_threads : MAX_LOADERS;

    /* Trying product kernels has left noise there, and the padding must be zero. */
    for (int i = 0; i < plan->n_matrices; i++)
        if (matrices[i].format != FORMAT_PACKED &&
            gpu_zero(gpu, matrices[i].values, gpu_matrix_bytes(&matrices[i]), err) < 0)
            return -1;

    int result = run_loaders(loaders, n_loaders, &upload, err);

    for (int i = 0; i < n_loaders; i++) {
        gpu_free(gpu, loaders[i].staging);
        gpu_free_pinned(loaders[i].pinned);
        gpu_destroy_event(loaders[i].copied);
    }
    return result;
}

int upload_vectors(const float **out, struct gpu *gpu, const struct plan *plan, struct error *err)
{
    size_t n = 0;

    for (int i = 0; i < plan->n_vectors; i++)
        n += padded(plan->vectors[i].n, PITCH_STEP);
    if (n == 0)
        return 0;

    float *vectors = gpu_alloc(gpu, n * sizeof(float), "the weights", err);
    float *pinned = vectors ? gpu_alloc_pinned(n * sizeof(float), err) : NULL;
    size_t at = 0;

    if (!pinned)
        return -1;
    memset(pinned, 0, n * sizeof(float));
    for (int i = 0; i < plan->n_vectors; i++) {
        memcpy(pinned + at, plan->vectors[i].values, plan->vectors[i].n * sizeof(float));
        out[i] = vectors + at;
        at += padded(plan->vectors[i].n, PITCH_STEP);
    }

    int result = gpu_upload(gpu, vectors, pinned, n * sizeof(float), err);

    if (result == 0)
        result = gpu_wait(gpu, err);
    gpu_free_pinned(pinned);
    return result;
}
