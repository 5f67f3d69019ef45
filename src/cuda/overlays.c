#include "cuda/overlays.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"
#include "cuda/upload.h"

enum {
    PIECE_ROWS = 512 /* a longer run goes in pieces, so that an overlay needs little scratch */
};

struct gpu_overlay {
    const struct overlay *overlay;
    struct gpu_matrix *matrices;
    const float **vectors; /* in one block, which starts with the first */

    /* The rest lie in this block, as the matrices do. */
    char *block;
    void *thin, *operand;
    int32_t *counting; /* 0 to PIECE_ROWS, since kernels take their count of rows from the card */

    struct gpu_overlay *next;
};

static bool is_on_tensor_cores(const struct program *program)
{
    return program->options.numerics == NUMERICS_TENSOR;
}

static void *carve(char *block, size_t *used, struct gpu_matrix shape)
{
    size_t start = *used;

    *used += gpu_matrix_bytes(&shape);
    return block ? block + start : NULL;
}

/* Returns the bytes of the block, which is all that it does before there is one. */
static size_t lay_out(struct gpu_overlay *own, const struct program *program)
{
    const struct plan *weights = &own->overlay->weights;
    int max_in = 0;
    size_t used = 0;

    for (int i = 0; i < weights->n_matrices; i++) {
        const struct matrix *matrix = &weights->matrices[i];
        enum format format = is_on_tensor_cores(program) ? FORMAT_BF16 : format_of(matrix->dtype);

        own->matrices[i] = gpu_matrix_shape(format, matrix->n_in, matrix->n_out);
        own->matrices[i].values = carve(own->block, &used, own->matrices[i]);
        max_in = MAX(max_in, matrix->n_in);
    }
    own->thin =
        carve(own->block, &used, gpu_matrix_shape(FORMAT_F32, own->overlay->max_thin, PIECE_ROWS));
    if (is_on_tensor_cores(program))
        own->operand = carve(own->block, &used, gpu_matrix_shape(FORMAT_BF16, max_in, PIECE_ROWS));
    own->counting = carve(own->block, &used, gpu_matrix_shape(FORMAT_F32, PIECE_ROWS + 1, 1));
    return used;
}

static int upload_counting(int32_t *to, const struct gpu *gpu, struct error *err)
{
    size_t bytes = (PIECE_ROWS + 1) * sizeof *to;
    int32_t *pinned = gpu_alloc_pinned(bytes, err);

    if (!pinned)
        return -1;
    for (int i = 0; i <= PIECE_ROWS; i++)
        pinned[i] = i;

    int result = gpu_upload(gpu, to, pinned, bytes, err) < 0 ? -1 : gpu_wait(gpu, err);

    gpu_free_pinned(pinned);
    return result;
}

static int upload(struct gpu_overlay *own, const struct program *program, struct error *err)
{
    const struct plan *weights = &own->overlay->weights;
    struct gpu *gpu = program->gpu;

    if (weights->n_matrices == 0)
        return 0;
    if (!(own->block = gpu_alloc_zeros(gpu, lay_out(own, program), "an adapter", err)))
        return -1;
    lay_out(own, program);
    if (upload_counting(own->counting, gpu, err) < 0 ||
        upload_vectors(own->vectors, gpu, weights, err) < 0)
        return -1;
    return upload_matrices(own->matrices, NULL, gpu, weights, 1, err);
}

static struct gpu_overlay *forget(struct gpu_overlay *own)
{
    struct gpu_overlay *next = own->next;

    free(own->matrices);
    free(own->vectors);
    free(own);
    return next;
}

int gpu_overlays_attach(struct program *program, const struct overlay *overlay, struct error *err)
{
    struct gpu_overlay *own = xmalloc(sizeof *own);

    *own = (struct gpu_overlay){
        .overlay = overlay,
        .matrices = xcalloc(overlay->weights.n_matrices, sizeof *own->matrices),
        .vectors = xcalloc(overlay->weights.n_vectors + 1, sizeof *own->vectors),
        .next = program->overlays,
    };
    program->overlays = own;
    if (upload(own, program, err) == 0)
        return 0;
    gpu_overlays_detach(program, overlay);
    return -1;
}

/* A step in flight may still have rows of it, and gpu_free waits for that. */
void gpu_overlays_detach(struct program *program, const struct overlay *overlay)
{
    struct gpu_overlay **link = &program->overlays;

    while ((*link)->overlay != overlay)
        link = &(*link)->next;
    gpu_free(program->gpu, (*link)->block);
    gpu_free(program->gpu, (void *)(*link)->vectors[0]);
    *link = forget(*link);
}

void gpu_overlays_release(struct program *program)
{
    while (program->overlays)
        program->overlays = forget(program->overlays);
}

static struct gpu_matrix rows_from(struct gpu_matrix matrix, int first)
{
    matrix.values = gpu_matrix_row_address(&matrix, first);
    matrix.height -= first;
    return matrix;
}

static int multiply(const struct call *piece, const struct gpu_overlay *own,
                    struct product_args args)
{
    struct convert_args convert = {gpu_matrix_shape(FORMAT_BF16, args.in.width, PIECE_ROWS),
                                   args.in, piece->n_rows};

    args.n_rows = piece->n_rows;
    if (!own->operand)
        return launch_by_size(piece, args);
    convert.out.values = own->operand;
    args.in = convert.out;
    if (call_run(piece, KERNEL_convert, columns_launch(args.in.pitch, piece->bound), &convert) < 0)
        return -1;
    return launch_by_size(piece, args);
}

static int adapt_piece(const struct call *call, const struct gpu_overlay *own, int first, int n)
{
    const struct overlay_site *site = &own->overlay->sites[call->op->site];
    struct gpu_matrix down = own->matrices[site->down], up = own->matrices[site->up];
    struct gpu_matrix thin = gpu_matrix_shape(FORMAT_F32, up.width, PIECE_ROWS);
    struct call piece = *call;
    int result;

    thin.values = own->thin;
    piece.n_rows = &own->counting[n];
    piece.bound = n;
    if (call->op->in == PLAN_NONE) {
        struct embed_args args = {thin, down, .rows = call->step->rows + first,
                                  .n_rows = piece.n_rows};

        result = call_run(&piece, KERNEL_embed, embed_launch(&args, n), &args);
    } else {
        result = multiply(
            &piece, own,
            (struct product_args){.out = thin, .in = rows_from(call->in, first), .weights = down});
    }
    if (result < 0)
        return -1;
    return multiply(&piece, own,
                    (struct product_args){
                        .out = rows_from(call->out, first),
                        .in = thin,
                        .weights = up,
                        .bias = site->bias == PLAN_NONE ? NULL : own->vectors[site->bias],
                        .accumulate = true,
                    });
}

int launch_adapt(const struct call *call)
{
    const struct program *program = call->program;
    struct overlay_run run = {0};

    while (overlay_next_run(&run, program->batch, program_is_per_pick(program, call->op))) {
        const struct gpu_overlay *own = program->overlays;

        while (own->overlay->id != run.id)
            own = own->next;
        if (own->overlay->sites[call->op->site].down == PLAN_NONE)
            continue;
        for (int done = 0; done < run.n; done += PIECE_ROWS)
            if (adapt_piece(call, own, run.first + done, MIN(run.n - done, PIECE_ROWS)) < 0)
                return -1;
    }
    return 0;
}
