/* Matrix products, and the routing around those of experts. */
#include "cuda/call.h"
#include "cuda/dataflow.h"

int launch_route(const struct call *call)
{
    const struct op_route *op = &call->op->route;
    struct expert_tiling tiling = dataflow_tile_experts(call->decided->routing, call->bound);
    struct route_args route = {
        .out = call->out,
        .in = call->in,
        .bias = call_vector(call, op->bias),
        .scales = call_vector(call, op->scales),
        .n_rows = call->n_rows,
        .sigmoid = op->sigmoid,
        .normalized = op->normalized,
        .n_groups = op->n_groups,
        .n_open_groups = op->n_open_groups,
    };
    struct group_args group = {
        .routes = call->out,
        .places = call->program->places,
        .n_grouped = call->program->n_grouped,
        .tiles = call->program->expert_tiles,
        .n_rows = call->n_rows,
        .n_experts = call->in.width,
        .tile_rows = tiling.tile_rows,
        .max_tiles = tiling.max_tiles,
    };

    if (call_run(call, KERNEL_route, route_launch(&route, call->bound), &route) < 0)
        return -1;
    return call_run(call, KERNEL_group_slots, group_launch(&group, call->bound), &group);
}

/* Runs `spread` or `combine` from the call's `in` to OUT. */
static int move_slots(const struct call *call, enum kernel kernel, struct gpu_matrix out,
                      int routes, bool accumulate)
{
    struct slot_args args = {
        .out = out,
        .in = call->in,
        .routes = call->program->buffers[routes],
        .places = call->program->places,
        .n_rows = call->n_tokens,
        .accumulate = accumulate,
    };

    return call_run(call, kernel, columns_launch(out.pitch, call->token_bound), &args);
}

int launch_combine(const struct call *call)
{
    const struct op_combine *op = &call->op->combine;

    return move_slots(call, KERNEL_combine, call->out, op->routes, op->accumulate);
}

static int fill_operand(const struct call *call, struct gpu_matrix operand)
{
    struct convert_args convert = {operand, call->in, call->n_rows};

    if (call->decided->spreads)
        return move_slots(call, KERNEL_spread, operand, call->op->matmul.routes, false);
    return call_run(call, KERNEL_convert, columns_launch(operand.pitch, call->bound), &convert);
}

static enum kernel on_cuda_cores(struct launch *out, const struct product_args *args, int n_rows)
{
    static const enum kernel kernels[] = {
        [FORMAT_F32] = KERNEL_matmul_f32,
        [FORMAT_F16] = KERNEL_matmul_f16,
        [FORMAT_BF16] = KERNEL_matmul_bf16,
        [FORMAT_PACKED] = KERNEL_matmul_packed,
    };

    *out = matmul_launch(args, n_rows);
    return kernels[args->weights.format];
}

_Static_assert(EXPERT_ROW_STEP % SCALE_RUN == 0, "a tile's rows start where their scales can");

#define SHAPE_OF_KERNEL(unused, name, ...) [KERNEL_##name] = {__VA_ARGS__},

static enum kernel on_tensor_cores(struct launch *out, const struct product_args *args, int n_rows)
{
    static const struct product_shape shapes[] = {PRODUCT_SHAPES(SHAPE_OF_KERNEL, )};
    static const enum kernel kernels[][N_PRODUCT_SIZES] = {
        [FORMAT_BF16] = {KERNEL_product_bf16_32x8, KERNEL_product_bf16_32x32,
                         KERNEL_product_bf16_128x64},
        [FORMAT_BLOCK] = {KERNEL_product_block_32x8, KERNEL_product_block_32x32,
                          KERNEL_product_block_128x64},
        [FORMAT_INT8] = {KERNEL_product_int8_32x8, KERNEL_product_int8_32x32,
                         KERNEL_product_int8_128x64},
        [FORMAT_PACKED] = {KERNEL_product_packed_32x8, KERNEL_product_packed_32x32,
                           KERNEL_product_packed_128x64},
        [FORMAT_PACKED_BLOCK] = {KERNEL_product_packed_block_32x8,
                                 KERNEL_product_packed_block_32x32,
                                 KERNEL_product_packed_block_128x64},
    };
    enum kernel kernel =
        kernels[args->packing.steps ? FORMAT_PACKED_BLOCK : args->weights.format][args->size];

    /* A kernel starts an expert's weights from the multiple of SCALE_RUN before them. */
    int n_before = args->tiles && args->out.width % SCALE_RUN != 0 ? SCALE_RUN - 1 : 0;

    *out = product_launch(&shapes[kernel], n_before + args->out.width, n_rows);
    return kernel;
}

int launch_by_size(const struct call *call, struct product_args args)
{
    struct expert_tiling tiling = {.size = product_size_of(call->bound)};
    struct launch launch;

    if (call->op->kind == OP_EXPERTS) {
        tiling = dataflow_tile_experts(call->decided->routing, call->token_bound);
        args.tiles = call->program->expert_tiles;
    }
    args.size = tiling.size;

    enum kernel kernel = (args.in.format == FORMAT_F32 ? on_cuda_cores : on_tensor_cores)(
        &launch, &args, call->bound);

    if (args.tiles)
        launch.blocks[0] = tiling.max_tiles;
    return launch_with_epilogue(call, kernel, launch, args);
}

/* cuBLASLt adds the bias last, so a bf16 product that accumulates does so on every kernel. */
static int launch_chosen(const struct call *call, struct product_args args)
{
    const struct product_choice *choice = product_choice_for(call->decided->choices, call->bound);
    struct add_bias_args bias = {args.out, args.bias, args.n_rows};
    bool adds_bias_last =
        args.bias && args.weights.format == FORMAT_BF16 && (args.accumulate || !choice->own);

    if (choice->own && !adds_bias_last)
        return launch_with_epilogue(
            call, choice->own->kernel,
            product_launch(&choice->own->shape, args.out.width, call->bound), args);
    args.bias = NULL;
    if (product_choice_run(choice, call->program->blas, args, call->bound, call->err) < 0)
        return -1;
    if (!adds_bias_last)
        return 0;
    return call_run(call, KERNEL_add_bias, columns_launch(args.out.pitch, call->bound), &bias);
}

int launch_product(const struct call *call)
{
    const struct program *program = call->program;
    const struct op_matmul *op = &call->op->matmul;
    struct product_args args = {
        .out = call->out,
        .in = call->decided->has_operand ? dataflow_operand(program, call->index) : call->in,
        .weights = program->matrices[op->matrix],
        .packing = program->packings[op->matrix],
        .bias = call_vector(call, op->bias),
        .n_rows = call->n_rows,
        .accumulate = op->accumulate,
    };

    if (call->decided->fills_operand && fill_operand(call, args.in) < 0)
        return -1;
    return call->decided->choices ? launch_chosen(call, args) : launch_by_size(call, args);
}
