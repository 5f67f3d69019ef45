/* Every kernel's largest launch against an A10G, which of the supported cards has the least shared
 * memory. `make check-kernels` does the same for registers. */
#include "tests/unit/unit.h"

#include "kernels/cuda/list.h"
#include "model/shape.h"

/* Compute capability 8.6, from the CUDA C++ Programming Guide. */
enum {
    A10G_BLOCK_THREADS = 1024,
    A10G_BLOCK_SHARED_BYTES = 99 * 1024
};

/* As align-cuda(7) gives them. */
enum {
    WIDEST_ROW = 12608,
    WIDEST_HEAD = 512,
    MANY_ROWS = 4096
};

#define NUMBER(name, args) KERNEL_##name,
#define NAME(name, args) #name,

enum {
    ALL_KERNELS(NUMBER) N_KERNELS
};

static const char *const names[] = {ALL_KERNELS(NAME)};
static bool is_checked[N_KERNELS];

static void check(int kernel, struct launch launch)
{
    is_checked[kernel] = true;
    if (launch.threads > A10G_BLOCK_THREADS || launch.shared_bytes > A10G_BLOCK_SHARED_BYTES)
        fail_msg("%s asks for %d threads and %d bytes of shared memory", names[kernel],
                 launch.threads, launch.shared_bytes);
}

static struct gpu_matrix of_width(int width)
{
    return (struct gpu_matrix){.width = width, .pitch = padded(width, PITCH_STEP)};
}

static void check_attention(int head_dim, int group)
{
    struct cache cache = {
        .n_kv_heads = 1, .head_dim = head_dim, .head_pitch = padded(head_dim, HEAD_PITCH_STEP)};
    struct attend_args args = {.cache = cache, .n_heads = group};

    check(KERNEL_store, store_launch(&(struct store_args){.cache = cache}, MANY_ROWS));
    check(KERNEL_attend, attend_launch(&args, MANY_ROWS, FLASH_QUERIES));
    check(KERNEL_attend_reference, attend_reference_launch(&args, MANY_ROWS));
    check(KERNEL_block_attend, block_attend_launch(&args, MANY_ROWS));
}

static void check_flash(void)
{
    check(KERNEL_flash_64, flash_launch(64, 1, MANY_ROWS));
    check(KERNEL_flash_128, flash_launch(128, 1, MANY_ROWS));
    check(KERNEL_flash_256, flash_launch(FLASH_MAX_DIM, 1, MANY_ROWS));
    check(KERNEL_block_flash_64, block_flash_launch(64, 1, MANY_ROWS));
    check(KERNEL_block_flash_128, block_flash_launch(128, 1, MANY_ROWS));
    check(KERNEL_block_flash_256, block_flash_launch(FLASH_MAX_DIM, 1, MANY_ROWS));
}

static void check_matmul(int kernel, enum format format)
{
    for (int size = 0; size < N_PRODUCT_SIZES; size++)
        check(kernel, matmul_launch(&(struct product_args){.weights.format = format, .size = size},
                                    MANY_ROWS));
}

#define CHECK_PRODUCT(unused, name, ...)                                                           \
    check(KERNEL_##name, product_launch(&(struct product_shape){__VA_ARGS__}, 1, MANY_ROWS));

static void check_products(void)
{
    check_matmul(KERNEL_matmul_f32, FORMAT_F32);
    check_matmul(KERNEL_matmul_f16, FORMAT_F16);
    check_matmul(KERNEL_matmul_bf16, FORMAT_BF16);
    check_matmul(KERNEL_matmul_packed, FORMAT_PACKED);
    check(KERNEL_find_steps, find_steps_launch(&(struct product_args){0}));
    PRODUCT_SHAPES(CHECK_PRODUCT, )
}

static void check_rows(void)
{
    struct norm_args norm = {.in = of_width(WIDEST_ROW)};
    struct route_args route = {.out = of_width(2 * SHAPE_MAX_EXPERTS),
                               .in = of_width(SHAPE_MAX_EXPERTS),
                               .n_groups = SHAPE_MAX_EXPERTS};
    struct group_args group = {.routes = route.out, .n_experts = SHAPE_MAX_EXPERTS};
    struct pick_args pick = {.logits = of_width(SHAPE_MAX_VOCAB)};

    check(KERNEL_norm_rows, norm_launch(&norm, MANY_ROWS));
    check(KERNEL_norm_runs, norm_runs_launch(&norm, MANY_ROWS));
    check(KERNEL_route, route_launch(&route, MANY_ROWS));
    check(KERNEL_group_slots, group_launch(&group, MANY_ROWS));
    check(KERNEL_pick, pick_launch(&pick, MANY_ROWS));
    check(KERNEL_prepare, prepare_launch(MANY_ROWS));
    check(KERNEL_convolve, convolve_launch(&(struct convolve_args){.out = norm.in}, MANY_ROWS));
    check(KERNEL_recur, recur_launch(&(struct recur_args){.value_dim = MAX_VALUE_DIM}, MANY_ROWS));
}

static void check_columns(void)
{
    static const int kernels[] = {
        KERNEL_embed,         KERNEL_mix,          KERNEL_activate,   KERNEL_gather,
        KERNEL_spread,        KERNEL_combine,      KERNEL_convert,    KERNEL_add_bias,
        KERNEL_attend_finish, KERNEL_flash_finish, KERNEL_fill_noise, KERNEL_compare_rows,
    };

    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
        check(kernels[i], columns_launch(SHAPE_MAX_VOCAB, MANY_ROWS));
    check(KERNEL_read_memory, (struct launch){.threads = CEILING_THREADS});
    check(KERNEL_multiply_tiles, (struct launch){.threads = CEILING_THREADS});
    check(KERNEL_multiply_add, (struct launch){.threads = CEILING_THREADS});
}

TEST(every_kernel_fits_an_a10g)
{
    for (int head_dim = 1; head_dim <= WIDEST_HEAD; head_dim++)
        for (int group = 1; group <= SHAPE_MAX_HEADS; group *= 2)
            check_attention(head_dim, group);
    check_flash();
    check_products();
    check_rows();
    check_columns();
    for (int kernel = 0; kernel < N_KERNELS; kernel++)
        if (!is_checked[kernel])
            fail_msg("this test does not know the largest launch of %s", names[kernel]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_fits_an_a10g)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
