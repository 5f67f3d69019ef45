/* A task is a block of rows times some strips. Where its inputs and a strip would not stay in the
 * core's own cache, k is walked in stretches; the chains pause in scratch, which changes no bit.
 * Codes that serve several rows are widened into scratch first, a stretch at a time. */
#include "cpu/product.h"

enum {
    BLOCK_ROWS = 96, /* enough work for each weight to hide its trip from memory */

    /* A block's inputs, a strip and the next strip share a second-level cache of 512 KiB. */
    INPUT_BYTES = 256 << 10,
    WEIGHT_BYTES = 96 << 10,
    WIDENED_DEPTH = 2 * PAIR_DEPTH, /* widened codes stay in the first-level cache */

    SHARED_PRODUCTS = 1 << 18, /* fewer multiply-adds are done before another core could help */
    TASK_PRODUCTS = 1 << 20,   /* enough to make light of taking the task */
    TASK_STRIPS = 12,          /* at most; a multiple of every task_unit */
    TASKS_PER_THREAD = 4,      /* at least, so that the last one leaves little to wait for */
};

/* In a thread's scratch. */
struct desk {
    float *widened; /* [WIDENED_DEPTH][width] */
    float *paused;  /* [strip of the task][row of the block][width] */
};

/* A block of rows, over one stretch of one strip. */
struct pass {
    int n_tiles;
    int rows[BLOCK_ROWS + 1]; /* where each tile starts, and the last one ends */
    int k, strip;
    float *paused;    /* [row of the block][width] */
    const char *next; /* the weights of the pass after this one */
};

static const struct packed *matrix_of_product(const struct product *product)
{
    return product->shared->base.matrix;
}

static struct desk desk_of(const struct product *product, int thread)
{
    float *scratch = scratch_of(product->shared->machine, thread);

    return (struct desk){scratch,
                         scratch + (size_t)WIDENED_DEPTH * matrix_of_product(product)->width};
}

size_t product_scratch_bytes(const struct machine *machine)
{
    return sizeof(float) * (WIDENED_DEPTH + TASK_STRIPS * BLOCK_ROWS) *
           machine->kernels->strip_outputs;
}

static size_t paused_floats(const struct product *product)
{
    return size_min(product->n_rows, BLOCK_ROWS) * matrix_of_product(product)->width;
}

static const char *weights_at(const struct product *product, const struct packed *matrix, int strip,
                              int k)
{
    return packed_strip(matrix, product->expert, strip) + packed_bytes_to(matrix, k);
}

static bool is_last_stretch(const struct product *product, int k)
{
    return k + product->stretch >= matrix_of_product(product)->n_in;
}

/* TERM's part in the first tile of PASS, over RANGE. A single row has so little work for each strip
 * that clearing and copying whole tiles would show. */
static inline void set_term(struct tile *tile, const struct product *product,
                            const struct term *term, const struct pass *pass,
                            struct input_range range)
{
    const struct packed *matrix = term->matrix;
    size_t output =
        (size_t)product->expert * matrix->n_out + packed_first_output(matrix, pass->strip);

    tile->n_rows = pass->rows[1] - pass->rows[0];
    tile->depth = range.end - range.first;
    tile->n_outputs = (int)size_min(matrix->width, packed_outputs_left(matrix, pass->strip));
    tile->in = term->in + range.first / term->group_depth * term->group_bytes;
    tile->in_stride_bytes = term->in_stride_bytes;
    tile->in_rows = (term->has_slots ? product->slots : product->tokens) + pass->rows[0];
    tile->weights = weights_at(product, matrix, pass->strip, range.first);
    tile->bias = term->bias ? term->bias + output : NULL;
}

/* Sums go straight to the output, unless they have yet to be finished or activated. */
static inline void set_output(struct tile *tile, const struct product *product,
                              const struct pass *pass)
{
    const struct multiplying *shared = product->shared;

    if (is_last_stretch(product, pass->k) && !shared->activation) {
        tile->out = shared->out->values + packed_first_output(shared->base.matrix, pass->strip);
        tile->out_stride = shared->out->stride;
        tile->out_rows = product->slots + pass->rows[0];
    } else {
        tile->out = pass->paused;
        tile->out_stride = shared->base.matrix->width;
        tile->out_rows = shared->machine->counting;
    }
}

/* The first tile of PASS. */
static inline void start_tile(struct tile *tile, const struct product *product,
                              const struct pass *pass)
{
    const struct multiplying *shared = product->shared;
    const struct packed *matrix = shared->base.matrix;
    bool last = is_last_stretch(product, pass->k);

    set_term(tile, product, &shared->base, pass,
             (struct input_range){pass->k, last ? matrix->n_in : pass->k + product->stretch});
    set_output(tile, product, pass);
    tile->sums = pass->k > 0 ? pass->paused : NULL;
    tile->sums_stride = matrix->width;
    tile->bias = last ? tile->bias : NULL;
    tile->accumulate = last && shared->accumulate;
    tile->ahead = tile->weights;
    tile->ahead_step_bytes = 0;
}

/* Adds the update to a pass that has finished its strip. */
static void add_update(const struct product *product, const struct pass *pass)
{
    const struct term *update = &product->shared->update;
    size_t strip = packed_index(update->matrix, product->expert, pass->strip);
    struct tile tile;

    set_term(&tile, product, update, pass, update->matrix->ranges[strip]);
    set_output(&tile, product, pass);
    tile.sums = NULL;
    tile.accumulate = true;
    tile.ahead = tile.weights + update->matrix->strip_bytes;
    tile.ahead_step_bytes = LINE_BYTES;
    for (int i = 0; i < pass->n_tiles; i++) {
        tile.n_rows = pass->rows[i + 1] - pass->rows[i];
        update->kernels->multiply(&tile);
        tile.in_rows += tile.n_rows;
        tile.out_rows += tile.n_rows;
    }
}

/* For tile I of a pass that finishes its strip; the gates are in the strip before. A tile at a
 * time, the stores drain while the next one runs. */
static void activate(const struct product *product, const struct pass *pass, int i)
{
    const struct multiplying *shared = product->shared;
    const struct packed *matrix = shared->base.matrix;
    size_t width = matrix->width;
    float *values = pass->paused + (pass->rows[i] - pass->rows[0]) * width;
    float *out = shared->out->values + pass->strip / packed_unit(matrix) * width;
    int n = (pass->rows[i + 1] - pass->rows[i]) * matrix->width;

    if (!matrix->paired)
        activate_values(values, values, NULL, n, shared->machine, shared->activation);
    else if (pass->strip % 2 == 1)
        activate_values(values, values - paused_floats(product), values, n, shared->machine,
                        shared->activation);
    else
        return;
    for (int row = pass->rows[i]; row < pass->rows[i + 1]; row++, values += width)
        memcpy(out + product->slots[row] * shared->out->stride, values, width * sizeof *out);
}

/* What is left to do for a pass that has finished its strip. */
static inline void finish(const struct product *product, const struct pass *pass)
{
    if (product->shared->update.matrix)
        add_update(product, pass);
    for (int i = 0; product->shared->activation && i < pass->n_tiles; i++)
        activate(product, pass, i);
}

/* Shares out the fetching of the next weights among the tiles of PASS, of which TILE is the first.
 * Returns how far `ahead` moves from one to the next. */
static size_t pace(struct tile *tile, const struct packed *matrix, const struct pass *pass)
{
    size_t n_bytes = packed_bytes_to(matrix, tile->depth);
    size_t n_lines =
        (strip_has_codes(matrix->format) ? sizeof(float) * tile->depth * matrix->width : n_bytes) /
        LINE_BYTES;

    tile->ahead = pass->next;
    tile->ahead_step_bytes = size_ceil_div(n_bytes, n_lines * pass->n_tiles);
    return n_lines * tile->ahead_step_bytes;
}

static void run_pass(const struct product *product, const struct pass *pass, float *widened)
{
    const struct multiplying *shared = product->shared;
    const struct packed *matrix = shared->base.matrix;
    bool last = is_last_stretch(product, pass->k);
    bool activates_at_once = last && shared->activation && !shared->update.matrix;
    struct tile tile;

    start_tile(&tile, product, pass);

    size_t ahead_bytes = pace(&tile, matrix, pass);

    if (strip_has_codes(matrix->format)) {
        shared->machine->kernels->codes->widen(widened, weights_at(product, matrix, pass->strip, 0),
                                               &matrix->coding, pass->k, pass->k + tile.depth);
        tile.weights = (const char *)widened;
    }
    for (int i = 0; i < pass->n_tiles; i++) {
        tile.n_rows = pass->rows[i + 1] - pass->rows[i];
        shared->base.kernels->multiply(&tile);
        if (activates_at_once)
            activate(product, pass, i);
        tile.in_rows += tile.n_rows;
        tile.out_rows += tile.n_rows;
        if (tile.sums)
            tile.sums += tile.n_rows * tile.sums_stride;
        tile.ahead += ahead_bytes;
    }
    if (last && !activates_at_once)
        finish(product, pass);
}

static int first_strip_of(const struct product *product, int column)
{
    int n_strips = matrix_of_product(product)->n_strips;
    int n_units = (int)size_ceil_div(n_strips, product->unit);

    return (int)size_min((size_t)even_cut(n_units, product->n_columns, column) * product->unit,
                         n_strips);
}

static void run_block(const struct product *product, int block, int first, int end,
                      struct desk desk)
{
    const struct packed *matrix = matrix_of_product(product);
    int start = even_cut(product->n_tiles, product->n_blocks, block);
    struct pass pass;

    pass.n_tiles = even_cut(product->n_tiles, product->n_blocks, block + 1) - start;
    for (int i = 0; i <= pass.n_tiles; i++)
        pass.rows[i] = even_cut(product->n_rows, product->n_tiles, start + i);
    for (pass.k = 0; pass.k < matrix->n_in; pass.k += product->stretch) {
        bool last = is_last_stretch(product, pass.k);

        for (pass.strip = first; pass.strip < end; pass.strip++) {
            pass.paused = desk.paused + (pass.strip - first) * paused_floats(product);
            if (pass.strip + 1 < end || last)
                pass.next =
                    weights_at(product, matrix, pass.strip + 1, pass.strip + 1 < end ? pass.k : 0);
            else
                pass.next = weights_at(product, matrix, first, pass.k + product->stretch);
            run_pass(product, &pass, desk.widened);
        }
    }
}

/* Runs N strips from that of PASS on, and moves PASS past them. */
static void stream(const struct product *product, struct pass *pass, int n)
{
    const struct multiplying *shared = product->shared;
    struct tile tiles[MAX_STREAMS];

    for (int i = 0; i < n; i++, pass->strip++, pass->paused += paused_floats(product))
        start_tile(&tiles[i], product, pass);
    shared->base.kernels->stream(tiles, n);
    pass->strip -= n;
    pass->paused -= n * paused_floats(product);
    for (int i = 0; i < n; i++, pass->strip++, pass->paused += paused_floats(product))
        finish(product, pass);
}

/* A product of one row has one block and one stretch. Its strips go a few at a time, in groups of
 * about one size, so that the last is not left alone. */
static void run_single_row(const struct product *product, int first, int end, struct desk desk)
{
    struct pass pass = {.n_tiles = 1, .rows = {0, 1}, .strip = first, .paused = desk.paused};

    while (pass.strip < end) {
        int n_left = end - pass.strip;

        stream(product, &pass, (int)size_ceil_div(n_left, size_ceil_div(n_left, MAX_STREAMS)));
    }
}

/* So few rows that the codes are best widened on the way. They have one tile and one stretch. */
static bool takes_codes_directly(const struct product *product)
{
    return strip_has_codes(matrix_of_product(product)->format) && product->n_rows <= CODE_TILE_ROWS;
}

static void run_codes(const struct product *product, int first, int end, struct desk desk)
{
    const struct multiplying *shared = product->shared;
    struct pass pass = {.n_tiles = 1, .rows = {0, product->n_rows}, .paused = desk.paused};

    for (pass.strip = first; pass.strip < end;
         pass.strip++, pass.paused += paused_floats(product)) {
        struct tile tile;

        start_tile(&tile, product, &pass);
        shared->machine->kernels->codes->multiply(&tile, &shared->base.matrix->coding);
        finish(product, &pass);
    }
}

void product_run(const struct product *product, int task, int thread)
{
    int first = first_strip_of(product, task % product->n_columns);
    int end = first_strip_of(product, task % product->n_columns + 1);

    if (takes_codes_directly(product))
        run_codes(product, first, end, desk_of(product, thread));
    else if (product->n_rows == 1)
        run_single_row(product, first, end, desk_of(product, thread));
    else
        run_block(product, task / product->n_columns, first, end, desk_of(product, thread));
}

/* Those of a stream too, if that leaves all threads some. */
int product_unit(const struct packed *matrix, int n_rows, int n_threads)
{
    int streamed = MAX_STREAMS * packed_unit(matrix);

    return n_rows == 1 && matrix->n_strips >= 2 * streamed * n_threads ? streamed
                                                                       : packed_unit(matrix);
}

/* Where the inputs leave the cache between tasks, a task is long, to read them less often. */
static int count_columns(const struct product *product, size_t n_threads, size_t block_rows,
                         bool inputs_stay)
{
    const struct packed *matrix = matrix_of_product(product);
    size_t n_units = size_ceil_div(matrix->n_strips, product->unit);
    size_t strip_products = size_max(block_rows, MAX_TILE_ROWS) * matrix->width * matrix->n_in;
    size_t n_strips = inputs_stay ? size_ceil_div(TASK_PRODUCTS, strip_products) : TASK_STRIPS;
    size_t task_units = size_ceil_div(size_min(n_strips, TASK_STRIPS), product->unit);

    if (strip_products * matrix->n_strips < SHARED_PRODUCTS)
        n_threads = 1;

    size_t n_columns = size_max(
        size_ceil_div(n_units, task_units),
        n_threads > 1 ? size_ceil_div(n_threads * TASKS_PER_THREAD, product->n_blocks) : 1);

    /* Then each thread's run starts where announce_next said. */
    if (product->n_blocks == 1)
        n_columns = size_round_up(n_columns, n_threads);
    return (int)size_min(n_columns, n_units);
}

/* On many cores, a matrix of few strips keeps them all busy only if its rows are cut finer. */
static int count_blocks(const struct product *product, size_t n_threads)
{
    const struct term *base = &product->shared->base;
    size_t n_units = base->matrix->n_strips / packed_unit(base->matrix);
    size_t for_threads = (2 * n_threads - 2) / n_units + 1;
    size_t for_cache = size_ceil_div(product->n_tiles, BLOCK_ROWS / base->kernels->tile_rows);

    return (int)size_max(for_cache, size_min(for_threads, product->n_tiles));
}

/* IN_BYTES are those of a block. */
static int stretch_of(const struct product *product, size_t in_bytes)
{
    const struct packed *matrix = matrix_of_product(product);
    size_t n_stretches = size_max(size_ceil_div(in_bytes, INPUT_BYTES),
                                  size_ceil_div(matrix->strip_bytes, WEIGHT_BYTES));

    /* One row uses each weight once, so it is better off with an unbroken stream. */
    if (product->n_rows == 1 || takes_codes_directly(product))
        return matrix->n_in;
    if (strip_has_codes(matrix->format))
        return WIDENED_DEPTH;
    return (int)size_round_up(size_ceil_div(matrix->n_in, n_stretches), strip_unit(matrix->format));
}

int product_cut(struct product *product, int n_threads)
{
    const struct term *base = &product->shared->base;

    product->n_tiles = (int)size_ceil_div(product->n_rows, base->kernels->tile_rows);
    product->unit = product_unit(base->matrix, product->n_rows, n_threads);
    product->n_blocks = count_blocks(product, n_threads);

    size_t block_rows = size_ceil_div(product->n_rows, product->n_blocks);
    size_t in_bytes =
        block_rows * size_ceil_div(base->matrix->n_in, base->group_depth) * base->group_bytes;

    product->stretch = stretch_of(product, in_bytes);
    product->n_columns = count_columns(product, n_threads, block_rows, in_bytes <= INPUT_BYTES);
    return product->n_blocks * product->n_columns;
}
