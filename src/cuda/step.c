#include "cuda/step.h"

#include <string.h>

#include "cuda/gpu_matrix.h"

_Static_assert((int)PAGE_SLOTS == (int)PAGE_TOKENS, "a page has one size");
_Static_assert(sizeof(struct step_adjustment) == sizeof(struct adjustment) &&
                   STEP_BAN == ADJUSTMENT_BAN,
               "adjustments are copied as they are");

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

struct step_bounds step_divide(struct tiling *tiling, const struct batch *batch)
{
    tiling_divide(tiling, batch);
    return (struct step_bounds){bucket_of(batch->n_rows), bucket_of(batch->n_picks),
                                bucket_of((int)tiling->n_tiles),
                                tiling->is_narrow ? 1 : tiling->tile_rows};
}

size_t step_bytes(struct step_bounds bounds, const struct batch *batch)
{
    size_t n_words = first_page_index(batch);

    for (int i = 0; i < batch->n_spans; i++)
        n_words += count_pages(&batch->spans[i]) * (batch->spans[i].window_pages ? 2 : 1);
    return sizeof(struct step_counts) + bounds.n_picks * sizeof(struct step_pick) +
           bounds.n_tiles * sizeof(struct step_tile) +
           bounds.n_rows * (sizeof(int32_t) + sizeof(struct step_span) + sizeof(struct step_row)) +
           n_words * sizeof(int32_t);
}

struct step_view step_view(void *block, struct step_bounds bounds)
{
    struct step_view view = {.bounds = bounds, .counts = block};

    view.picks = (void *)(view.counts + 1);
    view.tiles = (void *)(view.picks + bounds.n_picks);
    view.members = (void *)(view.tiles + bounds.n_tiles);
    view.spans = (void *)(view.members + bounds.n_rows);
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
    tiling_write(out->tiles, out->members, out->rows, batch->n_rows, tiling);
    for (int i = 0; i < batch->n_picks; i++) {
        out->picks[i] = convert_pick(&batch->picks[i], n_tops);
        n_tops += batch->picks[i].n_top;
    }
    write_masks(out, batch);
    if (batch->n_adjustments > 0)
        memcpy(out->adjustments, batch->adjustments,
               batch->n_adjustments * sizeof *out->adjustments);
}
