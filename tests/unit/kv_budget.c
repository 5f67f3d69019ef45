#include "runtime/kv_budget.h"

#include "tests/unit/unit.h"

/* 40,000 tokens are 2,500 pages, and a window of 512 positions touches at most 33. */
enum {
    LONG = 40000,
    LONG_PAGES = 2500,
    WINDOW = 512,
    WINDOW_PAGES = 33,
    CONTEXT = 131072
};

static struct engine_model divide(size_t page_bytes, size_t window_page_bytes, int max_seq_len,
                                  uint64_t max_bytes)
{
    static struct backend backend;
    struct engine_config config = {.n_slots = 32, .prefill_chunk = 256};
    struct engine_model model = {.backend = &backend, .limits = engine_limits(&config, CONTEXT, 0)};
    struct kv_demand demand = {&config, max_seq_len, max_bytes};
    uint64_t bytes = 0;

    backend.info = (struct backend_info){
        .window = window_page_bytes > 0 ? WINDOW : 0,
        .page_bytes = page_bytes,
        .window_page_bytes = window_page_bytes,
    };
    assert_int_equal(kv_budget_divide(&bytes, &model, 1, &demand, NULL), 0);
    assert_int_equal(bytes, model.n_pages * page_bytes + model.n_window_pages * window_page_bytes);
    assert_true(bytes <= max_bytes);
    return model;
}

TEST(without_a_window_all_memory_goes_to_one_pool)
{
    struct engine_model model = divide(10, 0, CONTEXT, 1005);

    assert_int_equal(model.n_pages, 100);
    assert_int_equal(model.n_window_pages, 0);
}

TEST(with_windows_alone_the_whole_context_fits_in_one_window)
{
    struct engine_model model = divide(0, 10, CONTEXT, WINDOW_PAGES * 10UL);

    assert_int_equal(model.n_window_pages, WINDOW_PAGES);
    assert_true(model.n_pages >= CONTEXT / PAGE_TOKENS);
}

TEST(a_sequence_of_max_seq_len_fits_whenever_the_memory_is_enough)
{
    for (uint64_t extra = 0; extra < 1000000; extra = 3 * extra + 1) {
        struct engine_model model =
            divide(10, 50, LONG, LONG_PAGES * 10 + WINDOW_PAGES * 50 + extra);

        assert_true(model.n_pages >= LONG_PAGES);
        assert_true(model.n_window_pages >= WINDOW_PAGES);
    }
}

TEST(where_it_cannot_fit_the_pools_get_half_each_or_as_many_pages)
{
    assert_int_equal(divide(10, 50, CONTEXT, 20000).n_pages, 1000);
    assert_int_equal(divide(10, 50, CONTEXT, 20000).n_window_pages, 200);
    assert_int_equal(divide(50, 10, CONTEXT, 6000).n_pages, 100);
    assert_int_equal(divide(50, 10, CONTEXT, 6000).n_window_pages, 100);
}

TEST(ample_memory_holds_a_window_for_each_slot_and_little_more)
{
    assert_in_range(divide(10, 50, CONTEXT, UINT64_MAX).n_window_pages, 32 * WINDOW_PAGES,
                    48 * WINDOW_PAGES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_a_window_all_memory_goes_to_one_pool),
        cmocka_unit_test(with_windows_alone_the_whole_context_fits_in_one_window),
        cmocka_unit_test(a_sequence_of_max_seq_len_fits_whenever_the_memory_is_enough),
        cmocka_unit_test(where_it_cannot_fit_the_pools_get_half_each_or_as_many_pages),
        cmocka_unit_test(ample_memory_holds_a_window_for_each_slot_and_little_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
