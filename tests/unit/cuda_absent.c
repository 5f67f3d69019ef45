/* What a build without CUDA makes of a host with a driver. This program has src/cuda/absent.c in
 * place of the backend. */
#include "tests/unit/unit.h"

#include "runtime/device.h"
#include "tests/standin/load.h"

TEST(auto_takes_the_cpu_and_warns)
{
    struct device_options options = {.kind = DEVICE_AUTO};
    const char *warning = device_resolve(&options);

    assert_int_equal(options.kind, DEVICE_CPU);
    assert_non_null(warning);
    assert_non_null(strstr(warning, "without CUDA"));
}

TEST(choosing_the_cpu_silences_the_warning)
{
    assert_null(device_resolve(&(struct device_options){.kind = DEVICE_CPU}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(auto_takes_the_cpu_and_warns),
        cmocka_unit_test(choosing_the_cpu_silences_the_warning),
    };

    return cmocka_run_group_tests(tests, load_stand_ins, NULL);
}
