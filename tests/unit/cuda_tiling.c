/* Random steps of related sequences, divided into tiles. */
#include "tests/unit/unit.h"

#include "cuda/tiling.h"

enum {
    N_SPANS = 40,
    MAX_SPAN_ROWS = 20,
    N_SEGMENTS = 6,
    SEGMENT_PAGES = SEGMENT_KEYS / PAGE_TOKENS,
    N_PAGES = N_SEGMENTS * SEGMENT_PAGES,
    MAX_ROWS = N_SPANS * MAX_SPAN_ROWS
};

struct step {
    int32_t pages[N_SPANS][N_PAGES];
    struct span spans[N_SPANS];
    struct step_row rows[MAX_ROWS]; /* tables.full is the span */
    int32_t members[MAX_ROWS];
    struct step_tile tiles[MAX_ROWS * N_SEGMENTS];
    struct batch batch;
};

/* Its first N_COMMON pages are those of span PARENT. */
static void add_span(struct step *step, int position, int n_rows, int parent, int n_common)
{
    int index = step->batch.n_spans++;

    for (int i = 0; i < N_PAGES; i++)
        step->pages[index][i] = i < n_common ? step->pages[parent][i] : index * N_PAGES + i;
    step->spans[index] = (struct span){step->batch.n_rows, n_rows, position, step->pages[index]};
    for (int i = 0; i < n_rows; i++)
        step->rows[step->batch.n_rows++] = (struct step_row){0, position + i, {index, index}};
}

/* Returns the segments that the tiles read. */
static int divide(struct step *step, struct tiling *tiling)
{
    int n_segments = 0;

    step->batch.spans = step->spans;
    tiling_divide(tiling, &step->batch);
    tiling_write(step->tiles, step->members, step->rows, step->batch.n_rows, tiling);
    for (size_t i = 0; i < tiling->n_tiles; i++)
        n_segments += step->tiles[i].end_segment - step->tiles[i].first_segment;
    return n_segments;
}

/* The one tile that leaves partial result PARTIAL of ROW. */
static const struct step_tile *find_tile(const struct step *step, size_t n_tiles, int row,
                                         int partial)
{
    const struct step_tile *found = NULL;

    for (const struct step_tile *tile = step->tiles; tile < step->tiles + n_tiles; tile++) {
        for (int i = 0; tile->partial == partial && i < tile->n_rows; i++) {
            if (step->members[tile->first_member + i] == row) {
                assert_null(found);
                found = tile;
            }
        }
    }
    assert_non_null(found);
    return found;
}

/* The row meets each segment that it sees once, in order, and in its own pages. */
static void check_row(const struct step *step, const struct tiling *tiling, int index)
{
    const struct step_row *row = &step->rows[index];
    int first_seen = first_visible_key(row->position, tiling->window) / SEGMENT_KEYS;
    int end = 0;

    assert_true(row->first_partial + row->n_partials <= tiling->max_partials);
    for (int partial = 0; partial < row->n_partials; partial++) {
        const struct step_tile *tile = find_tile(step, tiling->n_tiles, index, partial);

        assert_true(tile->n_rows <= tiling->tile_rows);
        assert_in_range(row->position, tile->first_position, tile->end_position - 1);
        assert_in_range(tile->first_segment, end, first_seen > end ? first_seen : end);
        assert_true(partial == 0 || tile->end_segment == tile->first_segment + 1);
        end = tile->end_segment;
        assert_memory_equal(step->pages[tile->tables.full], step->pages[row->tables.full],
                            sizeof(int32_t) * end * SEGMENT_PAGES);
    }
    assert_true(end * SEGMENT_KEYS > row->position);
}

static int below(unsigned *seed, int n)
{
    return rand_r(seed) % n;
}

TEST(every_row_meets_its_own_keys_once_and_in_order)
{
    for (unsigned round = 0; round < 200; round++) {
        struct step *step = xcalloc(1, sizeof *step);
        unsigned seed = round;

        for (int i = 0; i < N_SPANS; i++) {
            int position = below(&seed, N_SEGMENTS * SEGMENT_KEYS - MAX_SPAN_ROWS);
            int n_rows = 1 + below(&seed, i % 4 ? 2 : MAX_SPAN_ROWS);

            if (i == 0 || i % 5 == 4)
                add_span(step, position, n_rows, 0, 0);
            else
                add_span(step, position, n_rows, below(&seed, i),
                         position / PAGE_TOKENS / (1 + below(&seed, 2)));
        }

        struct tiling tiling = {1 << below(&seed, 6), round % 3 ? 0 : 1 + below(&seed, 900),
                                step->batch.n_rows + below(&seed, 300), 1 + below(&seed, 100)};

        divide(step, &tiling);
        for (int row = 0; row < step->batch.n_rows; row++)
            check_row(step, &tiling, row);
        tiling_release(&tiling);
        free(step);
    }
}

/* Two prompts of 4 segments, the first of them in common, with 8 samples each in a fifth. */
static int count_segments_of_samples(int n_spare_partials)
{
    struct step *step = xcalloc(1, sizeof *step);
    struct tiling tiling = {
        .tile_rows = 16, .max_partials = 16 + n_spare_partials, .n_parallel = 1};

    add_span(step, 4 * SEGMENT_KEYS, 1, 0, 0);
    add_span(step, 4 * SEGMENT_KEYS, 1, 0, SEGMENT_PAGES);
    for (int i = 2; i < 16; i++)
        add_span(step, 4 * SEGMENT_KEYS + i, 1, i % 2, 4 * SEGMENT_PAGES);

    int n_segments = divide(step, &tiling);

    tiling_release(&tiling);
    free(step);
    return n_segments;
}

TEST(a_prefix_within_a_prefix_is_read_once_if_the_partial_results_fit)
{
    assert_int_equal(count_segments_of_samples(16 * 4), 1 + 2 * 3 + 16);
    assert_int_equal(count_segments_of_samples(16 * 4 - 1), 16 * 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_meets_its_own_keys_once_and_in_order),
        cmocka_unit_test(a_prefix_within_a_prefix_is_read_once_if_the_partial_results_fit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
