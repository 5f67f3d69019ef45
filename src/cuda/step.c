#include "cuda/step.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "cuda/gpu_matrix.h"

_Static_assert((int)PAGE_SLOTS == (int)PAGE_TOKENS, "a page has one size");
_Static_assert(sizeof(struct step_adjustment) == sizeof(struct adjustment) &&
                   STEP_BAN == ADJUSTMENT_BAN,
               "adjustments are copied as they are");

/* The rows of SPAN from FIRST on, against every segment that they see. */
static struct step_tile whole_tile(const struct tiling *tiling, const struct span *span, int first)
{
    int n_rows = (int)size_min(span->n_rows - first, tiling->tile_rows);
    int position = span->position + first;

    return (struct step_tile){
        .first_row = span->first_row + first,
        .n_rows = n_rows,
        .position = position,
        .first_segment = first_visible_key(position, tiling->window) / FLASH_SEGMENT,
        .end_segment = ceil_div(position + n_rows, FLASH_SEGMENT),
        .partial_step = 1,
    };
}

static size_t count_segments(const struct tiling *tiling, const struct batch *batch)
{
    size_t n = 0;

    for (const struct span *span = batch->spans; span < batch->spans + batch->n_spans; span++) {
        for (int first = 0; first < span->n_rows; first += tiling->tile_rows) {
            struct step_tile tile = whole_tile(tiling, span, first);

            n += tile.end_segment - tile.first_segment;
        }
    }
    return n;
}

/* Adds TILE whole, or as partial_step tiles of one segment. */
static void add_tile(struct tiling *tiling, struct step_tile tile)
{
    ARRAY_GROW(tiling->tiles, tiling->capacity, tiling->n_tiles + tile.partial_step);
    if (tile.partial_step > 1)
        tile.end_segment = tile.first_segment + 1;
    for (int i = 0; i < tile.partial_step; i++) {
        tiling->tiles[tiling->n_tiles++] = tile;
        tile.first_segment++;
        tile.end_segment++;
        tile.first_partial++;
    }
}

static int count_pages(const struct span *span)
{
    return ceil_div(span->position + span->n_rows, PAGE_TOKENS);
}

static int first_mask_index(const struct batch *batch)
{
    return batch->n_adjustments * (int)(sizeof(struct step_adjustment) / sizeof(int32_t));
}

static int first_page_index(const struct batch *batch)
{
    int index = first_mask_index(batch);

    for (int i = 0; i < batch->n_picks; i++)
        index += batch->picks[i].mask ? batch->mask_words : 0;
    return index;
}

/* The longest first, and otherwise in the order of their partial results. */
static int compare_tiles(const void *left, const void *right)
{
    const struct step_tile *a = left;
    const struct step_tile *b = right;
    int longer = (b->end_segment - b->first_segment) - (a->end_segment - a->first_segment);

    return longer != 0 ? longer : a->first_partial - b->first_partial;
}

/* Each tile takes a while to start, so one is split only if the card would be left waiting for it.
 */
static void make_tiles(struct tiling *tiling, const struct batch *batch)
{
    double longest = 1.25 * (double)count_segments(tiling, batch) / tiling->n_parallel;
    int64_t n_spare = tiling->max_partials - batch->n_rows;
    int n_partials = 0;

    for (const struct span *span = batch->spans; span < batch->spans + batch->n_spans; span++) {
        for (int first = 0; first < span->n_rows; first += tiling->tile_rows) {
            struct step_tile tile = whole_tile(tiling, span, first);
            int n_segments = tile.end_segment - tile.first_segment;
            int64_t n_more = (int64_t)tile.n_rows * (n_segments - 1);

            if (n_segments > longest && n_more <= n_spare) {
                tile.partial_step = n_segments;
                n_spare -= n_more;
            }
            tile.first_partial = n_partials;
            n_partials += tile.n_rows * tile.partial_step;
            add_tile(tiling, tile);
        }
    }
    qsort(tiling->tiles, tiling->n_tiles, sizeof *tiling->tiles, compare_tiles);
}

struct step_bounds step_divide(struct tiling *tiling, const struct batch *batch)
{
    tiling->n_tiles = 0;
    if (tiling->tile_rows > 0)
        make_tiles(tiling, batch);
    return (struct step_bounds){bucket_of(batch->n_rows), bucket_of(batch->n_picks),
                                bucket_of((int)tiling->n_tiles)};
}

size_t step_bytes(struct step_bounds bounds, const struct batch *batch)
{
    size_t n_words = first_page_index(batch);

    for (int i = 0; i < batch->n_spans; i++)
        n_words += count_pages(&batch->spans[i]) * (batch->spans[i].window_pages ? 2 : 1);
    return sizeof(struct step_counts) + bounds.n_picks * sizeof(struct step_pick) +
           bounds.n_tiles * sizeof(struct step_tile) +
           bounds.n_rows * (sizeof(struct step_span) + sizeof(struct step_row)) +
           n_words * sizeof(int32_t);
}

struct step_view step_view(void *block, struct step_bounds bounds)
{
    struct step_view view = {.bounds = bounds, .counts = block};

    view.picks = (void *)(view.counts + 1);
    view.tiles = (void *)(view.picks + bounds.n_picks);
    view.spans = (void *)(view.tiles + bounds.n_tiles);
    view.rows = (void *)(view.spans + bounds.n_rows);
    view.adjustments = (void *)(view.rows + bounds.n_rows);
    view.pages = (void *)view.adjustments;
    return view;
}

/* Copies one of SPAN's page tables, if it has that one, to *END, and returns where. */
static int write_table(int32_t *pages, int *end, const struct span *span, const int32_t *table)
{
    int first = *end;

    if (table) {
        memcpy(pages + first, table, count_pages(span) * sizeof *table);
        *end += count_pages(span);
    }
    return first;
}

static void write_spans(const struct step_view *out, const struct batch *batch)
{
    int end = first_page_index(batch);

    for (int i = 0; i < batch->n_spans; i++) {
        const struct span *span = &batch->spans[i];
        struct step_tables tables;

        tables.full = write_table(out->pages, &end, span, span->pages);
        tables.windowed = write_table(out->pages, &end, span, span->window_pages);
        out->spans[i] = (struct step_span){span->first_row, span->n_rows,    span->position,
                                           span->state_in,  span->state_out, span->n_settled};
        for (int j = 0; j < span->n_rows; j++)
            out->rows[span->first_row + j] =
                (struct step_row){batch->tokens[span->first_row + j], span->position + j, tables};
    }
}

/* Backwards, so that a split tile's rows are left with its first segment's place. */
static void write_tiles(const struct step_view *out, const struct tiling *tiling)
{
    for (size_t i = tiling->n_tiles; i-- > 0;) {
        struct step_tile tile = tiling->tiles[i];

        tile.tables = out->rows[tile.first_row].tables;
        out->tiles[i] = tile;
        for (int j = 0; j < tile.n_rows; j++) {
            out->rows[tile.first_row + j].first_partial =
                tile.first_partial + j * tile.partial_step;
            out->rows[tile.first_row + j].n_partials = tile.partial_step;
        }
    }
}

static struct step_pick convert_pick(const struct pick *pick, int first_top)
{
    return (struct step_pick){
        .seed = pick->sampling.seed,
        .index = pick->sampling.index,
        .row = pick->row,
        .temperature = pick->sampling.temperature,
        .top_p = pick->sampling.top_p,
        .min_p = pick->sampling.min_p,
        .repetition_penalty = pick->sampling.repetition_penalty,
        .presence_penalty = pick->sampling.presence_penalty,
        .frequency_penalty = pick->sampling.frequency_penalty,
        .top_n_sigma = pick->sampling.top_n_sigma,
        .tail_free = pick->sampling.tail_free,
        .typical_p = pick->sampling.typical_p,
        .mirostat_tau = pick->sampling.mirostat_tau,
        .mirostat_eta = pick->sampling.mirostat_eta,
        .mu = pick->mu,
        .mirostat = pick->sampling.mirostat,
        .follows = pick->follows,
        .top_k = pick->sampling.top_k,
        .sample = pick->sampling.sample,
        .step = pick->step,
        .first_adjustment = pick->first_adjustment,
        .n_adjustments = pick->n_adjustments,
        .mask = -1,
        .want_logprob = pick->want_logprob,
        .processed_logprobs = pick->processed_logprobs,
        .target = pick->target,
        .first_top = first_top,
        .n_top = pick->n_top,
    };
}

static void write_masks(const struct step_view *out, const struct batch *batch)
{
    int end = first_mask_index(batch);

    for (int i = 0; i < batch->n_picks; i++) {
        if (!batch->picks[i].mask)
            continue;
        out->picks[i].mask = end;
        memcpy(out->pages + end, batch->picks[i].mask, batch->mask_words * sizeof(uint32_t));
        end += batch->mask_words;
    }
}

void step_write(const struct step_view *out, const struct batch *batch, const struct tiling *tiling)
{
    int n_tops = 0;

    *out->counts =
        (struct step_counts){batch->n_rows, batch->n_spans, batch->n_picks, (int)tiling->n_tiles};
    write_spans(out, batch);
    write_tiles(out, tiling);
    for (int i = 0; i < batch->n_picks; i++) {
        out->picks[i] = convert_pick(&batch->picks[i], n_tops);
        n_tops += batch->picks[i].n_top;
    }
    write_masks(out, batch);
    if (batch->n_adjustments > 0)
        memcpy(out->adjustments, batch->adjustments,
               batch->n_adjustments * sizeof *out->adjustments);
}
