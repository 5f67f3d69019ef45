/* Ties, groups and broken logits in the CPU's router, which random models never meet. The expected
 * experts and weights are worked out by hand. */
#include "tests/unit/unit.h"

#include <math.h>

#include "base/alloc.h"
#include "cpu/cpu.h"
#include "tests/unit/scalar.h"
#include "tests/unit/trial.h"

enum {
    N_EXPERTS = 6,
    N_SLOTS = 2
};

struct routing {
    bool sigmoid, normalized;
    int n_groups; /* of which one is open */
    float logits[N_EXPERTS], bias[N_EXPERTS];
    float routes[2 * N_SLOTS]; /* as expected */
};

/* The routes of token 0 stand where the logits would. */
static void build_plan(struct plan *plan, const struct routing *routing)
{
    struct op_route route = {routing->sigmoid, routing->normalized, PLAN_NONE,
                             PLAN_NONE,        routing->n_groups,   1};

    trial_plan_of_logits(plan, routing->logits, 1, N_EXPERTS);
    if (route.sigmoid)
        route.bias =
            plan_take_vector(plan, xmemdup(routing->bias, sizeof routing->bias), N_EXPERTS);

    int routes = plan_add_buffer(plan, 2 * N_SLOTS, true);

    plan->ops[plan->n_ops - 1] =
        (struct op){OP_ROUTE, plan->ops[plan->n_ops - 1].in, routes, .route = route};
    plan_add_op(plan, (struct op){OP_PICK, routes, PLAN_NONE});
}

static void assert_near(const float *routes, const float *expected)
{
    for (int i = 0; i < 2 * N_SLOTS; i++)
        if (!(isnan(expected[i]) ? isnan(routes[i]) : fabsf(routes[i] - expected[i]) <= 1e-6F))
            fail_msg("value %d is %g, not %g", i, routes[i], expected[i]);
}

static void assert_routes(struct routing routing)
{
    const int32_t zero = 0;
    float routes[2 * N_SLOTS];
    struct subject subject = {cpu_open, {.n_threads = 1}};
    struct span span = {.n_rows = 1, .pages = &zero};
    struct pick pick = {.sampling = SAMPLING_GREEDY, .logits = routes};
    struct backend *backend;
    struct plan plan;

    build_plan(&plan, &routing);
    assert_int_equal(subject_start(&backend, &subject, &plan,
                                   &(struct backend_limits){1, 1, 1, 0, 1}, 1, 0, NULL),
                     0);
    assert_int_equal(
        backend->ops->submit(backend, &(struct batch){1, 1, 1, 0, &zero, &span, &pick}, NULL), 0);
    assert_int_equal(backend->ops->wait(&(const struct pick_result *){NULL}, backend, NULL), 0);
    assert_near(routes, routing.routes);

    float *reference = scalar_logits(&plan, &subject.options, &zero, 1);

    assert_near(reference, routing.routes);
    free(reference);
    backend_close(backend);
    plan_release(&plan);
}

TEST(a_tie_goes_to_the_lowest_index_and_winners_come_in_the_order_of_their_indexes)
{
    assert_routes((struct routing){
        .normalized = true, .logits = {0, 3, 1, 3, 3, 2}, .routes = {1, 3, 0.5F, 0.5F}});
    assert_routes((struct routing){
        .normalized = true, .logits = {-1, 0, 0, 0, 0, logf(3)}, .routes = {1, 5, 0.25F, 0.75F}});
}

TEST(weights_that_are_not_normalized_are_shares_of_all_the_experts)
{
    assert_routes(
        (struct routing){.logits = {0, 0, logf(4), 0, 0, logf(2)}, .routes = {2, 5, 0.4F, 0.2F}});
}

TEST(a_bias_chooses_experts_but_does_not_weigh_them)
{
    assert_routes((struct routing){.sigmoid = true,
                                   .logits = {9, 9, 0, 9, logf(3), 9},
                                   .bias = {0, 0, 1, 0, 1, 0},
                                   .routes = {2, 4, 0.5F, 0.75F}});
}

TEST(the_best_expert_loses_with_its_group_and_groups_tie_like_experts)
{
    assert_routes((struct routing){
        .sigmoid = true, .n_groups = 3, .bias = {3, -2, 1, 1, 0, 2}, .routes = {2, 3, 0.5F, 0.5F}});
    assert_routes((struct routing){
        .sigmoid = true, .n_groups = 2, .bias = {1, 1, 1, 2, -9, 1}, .routes = {3, 5, 0.5F, 0.5F}});
}

TEST(scores_that_all_vanish_give_weights_of_0)
{
    assert_routes((struct routing){.sigmoid = true,
                                   .normalized = true,
                                   .logits = {-99, -99, -99, -99, -99, -99},
                                   .routes = {0, 1, 0, 0}});
}

TEST(a_logit_that_is_nan_is_chosen_and_spoils_the_weights)
{
    assert_routes((struct routing){
        .normalized = true, .logits = {1, 2, 0, 0, NAN, 0}, .routes = {1, 4, NAN, NAN}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_tie_goes_to_the_lowest_index_and_winners_come_in_the_order_of_their_indexes),
        cmocka_unit_test(weights_that_are_not_normalized_are_shares_of_all_the_experts),
        cmocka_unit_test(a_bias_chooses_experts_but_does_not_weigh_them),
        cmocka_unit_test(the_best_expert_loses_with_its_group_and_groups_tie_like_experts),
        cmocka_unit_test(scores_that_all_vanish_give_weights_of_0),
        cmocka_unit_test(a_logit_that_is_nan_is_chosen_and_spoils_the_weights),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
