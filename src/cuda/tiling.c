#include "cuda/tiling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

enum {
    SEGMENT_PAGES = SEGMENT_KEYS / PAGE_TOKENS
};

/* Sharing cuts what follows into tiles of one segment, and each tile takes a while to start. So it
 * must leave no more than this much of the reading. */
#define MOST_LEFT_BY_SHARING 0.875

struct tiling_span {
    const struct span *span;
    int n_shareable; /* segments before its first row; none if it fills tiles of its own */
};

/* A row, in an order that makes neighbours of those with a common prefix. */
struct tiling_member {
    int row, position;
    int n_common; /* segments shared with the member before, or SAME_SPAN */
    int n_partials;
};

#define SAME_SPAN INT32_MAX

/* The members from `first` to before `end`. */
struct run {
    int first, end;
};

/* One attempt at dividing a step. */
struct division {
    struct tiling *tiling;
    double longest;     /* a tile of more segments is split */
    int64_t n_spare;    /* partial results, beyond one for each row */
    int64_t n_segments; /* that the tiles read */
};

static int count_common_segments(const struct tiling_span *a, const struct tiling_span *b)
{
    size_t most = (size_t)MIN(a->n_shareable, b->n_shareable) * SEGMENT_PAGES;
    size_t n = 0;

    while (n < most && a->span->pages[n] == b->span->pages[n])
        n++;
    return (int)(n / SEGMENT_PAGES);
}

static int compare_spans(const void *left, const void *right)
{
    const struct tiling_span *a = left;
    const struct tiling_span *b = right;
    size_t n_pages = (size_t)MIN(a->n_shareable, b->n_shareable) * SEGMENT_PAGES;
    int order = n_pages ? memcmp(a->span->pages, b->span->pages, n_pages * sizeof(int32_t)) : 0;

    if (order == 0)
        order = a->n_shareable - b->n_shareable;
    return order != 0 ? order : a->span->first_row - b->span->first_row;
}

static void list_members(struct tiling *tiling, const struct batch *batch)
{
    ARRAY_GROW(tiling->spans, tiling->spans_capacity, (size_t)batch->n_spans);
    ARRAY_GROW(tiling->members, tiling->members_capacity, (size_t)batch->n_rows);

    struct tiling_span *spans = tiling->spans;
    struct tiling_member *member = tiling->members;

    for (int i = 0; i < batch->n_spans; i++) {
        const struct span *span = &batch->spans[i];
        bool is_short = 2 * span->n_rows <= tiling->tile_rows;

        spans[i] = (struct tiling_span){span, is_short ? span->position / SEGMENT_KEYS : 0};
    }
    qsort(spans, batch->n_spans, sizeof *spans, compare_spans);
    for (int i = 0; i < batch->n_spans; i++) {
        const struct span *span = spans[i].span;
        int n_common = i > 0 ? count_common_segments(&spans[i - 1], &spans[i]) : 0;

        for (int j = 0; j < span->n_rows; j++)
            *member++ = (struct tiling_member){span->first_row + j, span->position + j,
                                               j > 0 ? SAME_SPAN : n_common};
    }
}

/* The members at the start of RUN that have more than N segments in common. */
static struct run first_run(const struct tiling *tiling, struct run run, int n)
{
    int end = run.first + 1;

    while (end < run.end && tiling->members[end].n_common > n)
        end++;
    return (struct run){run.first, end};
}

/* RUN against all the segments that its members see. */
static struct step_tile whole_tile(const struct tiling *tiling, struct run run)
{
    struct step_tile tile = {run.first, run.end - run.first, .first_position = INT32_MAX};

    for (int i = run.first; i < run.end; i++) {
        tile.first_position = MIN(tile.first_position, tiling->members[i].position);
        tile.end_position = MAX(tile.end_position, tiling->members[i].position + 1);
    }
    tile.first_segment = first_visible_key(tile.first_position, tiling->window) / SEGMENT_KEYS;
    tile.end_segment = ceil_div(tile.end_position, SEGMENT_KEYS);
    tile.partial = tiling->members[run.first].n_partials;
    return tile;
}

/* Gives each member of RUN one more partial result, over the segments from FIRST to before END. */
static void add_partial(struct division *division, struct run run, int first, int end)
{
    struct tiling *tiling = division->tiling;

    for (int i = run.first; i < run.end; i += tiling->tile_rows) {
        struct step_tile tile =
            whole_tile(tiling, (struct run){i, MIN(i + tiling->tile_rows, run.end)});

        tile.first_segment = first;
        tile.end_segment = end;
        ARRAY_GROW(tiling->tiles, tiling->tiles_capacity, tiling->n_tiles + 1);
        tiling->tiles[tiling->n_tiles++] = tile;
        division->n_segments += end - first;
    }
    for (int i = run.first; i < run.end; i++)
        division->n_spare -= tiling->members[i].n_partials++ > 0;
}

/* Covers what RUN sees of the segments from FIRST to before END. */
static void add_segments(struct division *division, struct run run, int first, int end)
{
    struct step_tile whole = whole_tile(division->tiling, run);

    first = MAX(first, whole.first_segment);
    end = MIN(end, whole.end_segment);

    int64_t n_more = (int64_t)whole.n_rows * (end - first - 1);
    bool splits =
        whole.partial > 0 || (end - first > division->longest && n_more <= division->n_spare);

    for (int step = splits ? 1 : end - first; first < end; first += step)
        add_partial(division, run, first, first + step);
}

/* Tiles each span of RUN on its own. */
static void add_apart(struct division *division, struct run run)
{
    while (run.first < run.end) {
        struct run rows = first_run(division->tiling, run, SAME_SPAN - 1);

        rows.end = MIN(rows.end, rows.first + division->tiling->tile_rows);
        add_segments(division, rows, 0, INT32_MAX);
        run.first = rows.end;
    }
}

/* Tiles what all of RUN shares from segment FIRST on, then what each of its branches shares. */
static void add_together(struct division *division, struct run run, int first)
{
    int end = SAME_SPAN;

    for (int i = run.first + 1; i < run.end; i++)
        end = MIN(end, division->tiling->members[i].n_common);
    add_segments(division, run, first, end);
    while (end != SAME_SPAN && run.first < run.end) {
        struct run branch = first_run(division->tiling, run, end);

        add_together(division, branch, end);
        run.first = branch.end;
    }
}

static void forget_tiles(struct tiling *tiling, struct run run, size_t n_tiles)
{
    tiling->n_tiles = n_tiles;
    for (int i = run.first; i < run.end; i++)
        tiling->members[i].n_partials = 0;
}

/* RUN has a common prefix. Shares it if that pays, and if there is room for the partial results. */
static void add_relatives(struct division *division, struct run run)
{
    struct tiling *tiling = division->tiling;
    struct division apart = *division;
    struct division together = *division;
    size_t n_tiles = tiling->n_tiles;

    add_apart(&apart, run);
    forget_tiles(tiling, run, n_tiles);
    add_together(&together, run, 0);

    double left = (double)(together.n_segments - division->n_segments) /
                  (double)(apart.n_segments - division->n_segments);

    if (together.n_spare >= 0 && left <= MOST_LEFT_BY_SHARING) {
        *division = together;
        return;
    }
    forget_tiles(tiling, run, n_tiles);
    add_apart(division, run);
}

/* Returns the segments that the tiles read. */
static int64_t make_tiles(struct tiling *tiling, int n_rows, double longest)
{
    struct division division = {tiling, longest, tiling->max_partials - n_rows};
    struct run rest = {0, n_rows};

    forget_tiles(tiling, rest, 0);
    while (rest.first < rest.end) {
        struct run run = first_run(tiling, rest, 0);

        if (run.end == first_run(tiling, run, SAME_SPAN - 1).end)
            add_apart(&division, run);
        else
            add_relatives(&division, run);
        rest.first = run.end;
    }
    return division.n_segments;
}

/* The longest first, and tiles of the same keys side by side, for the card's cache. */
static int compare_tiles(const void *left, const void *right)
{
    const struct step_tile *a = left;
    const struct step_tile *b = right;
    int longer = (b->end_segment - b->first_segment) - (a->end_segment - a->first_segment);

    if (longer != 0)
        return longer;
    return a->partial != b->partial ? a->partial - b->partial : a->first_member - b->first_member;
}

void tiling_divide(struct tiling *tiling, const struct batch *batch)
{
    if (tiling->tile_rows == 0)
        return;
    list_members(tiling, batch);

    int64_t n_segments = make_tiles(tiling, batch->n_rows, INFINITY);

    make_tiles(tiling, batch->n_rows, 1.25 * (double)n_segments / tiling->n_parallel);
    qsort(tiling->tiles, tiling->n_tiles, sizeof *tiling->tiles, compare_tiles);
    tiling->is_narrow = true;
    for (size_t i = 0; i < tiling->n_tiles; i++)
        tiling->is_narrow &= tiling->tiles[i].n_rows == 1;
}

void tiling_write(struct step_tile *tiles, int32_t *members, struct step_row *rows, int n_rows,
                  const struct tiling *tiling)
{
    int n_partials = 0;

    for (int i = 0; tiling->n_tiles > 0 && i < n_rows; i++) {
        const struct tiling_member *member = &tiling->members[i];

        members[i] = member->row;
        rows[member->row].first_partial = n_partials;
        rows[member->row].n_partials = member->n_partials;
        n_partials += member->n_partials;
    }

    /* Under a window, only the row that is least far along is sure to have all a tile's pages. */
    for (size_t i = 0; i < tiling->n_tiles; i++) {
        const struct tiling_member *member = &tiling->members[tiling->tiles[i].first_member];

        tiles[i] = tiling->tiles[i];
        while (member->position != tiles[i].first_position)
            member++;
        tiles[i].tables = rows[member->row].tables;
    }
}

void tiling_release(struct tiling *tiling)
{
    free(tiling->tiles);
    free(tiling->members);
    free(tiling->spans);
}
