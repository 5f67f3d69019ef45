#include "cuda/launch.h"

/* One operation of one step. */
struct call {
    const struct program *program;
    const struct gpu *gpu;
    const struct step_view *step;
    const struct op *op;
    const struct program_op *decided;
    struct gpu_matrix in, out;
    const int32_t *n_rows; /* of rows or of picks, on the card */
    int bound;             /* of that */
    struct error *err;
};

static const float *vector(const struct call *call, int index)
{
    return index == PLAN_NONE ? NULL : call->program->vectors[index];
}

static int run(const struct call *call, enum kernel kernel, struct launch launch, void *args)
{
    return gpu_launch(call->gpu, kernel, launch, args, call->err);
}

static int launch_embed(const struct call *call)
{
    const struct op_embed *op = &call->op->embed;
    struct embed_args args = {call->out, call->program->matrices[op->table],
                              .rows = call->step->rows, .n_rows = call->n_rows};

    if (op->positions != PLAN_NONE)
        args.positions = call->program->matrices[op->positions];
    return run(call, KERNEL_embed, embed_launch(&args, call->bound), &args);
}

static int launch_norm(const struct call *call)
{
    const struct op_norm *op = &call->op->norm;
    struct norm_args args = {
        .out = call->out,
        .in = call->in,
        .weight = vector(call, op->weight),
        .bias = vector(call, op->bias),
        .n_rows = call->n_rows,
        .epsilon = op->epsilon,
        .centred = op->centred,
    };

    return run(call, KERNEL_norm_rows, norm_launch(&args, call->bound), &args);
}

static int launch_product(const struct call *call)
{
    const struct op_matmul *op = &call->op->matmul;
    struct product_args args = {
        .out = call->out,
        .in = program_operand(call->program, call->op->in),
        .weights = call->program->matrices[op->matrix],
        .bias = vector(call, op->bias),
        .n_rows = call->n_rows,
        .accumulate = op->accumulate,
    };
    struct convert_args convert = {args.in, call->in, call->n_rows};

    if (!call->decided[-1].feeds_product &&
        run(call, KERNEL_convert, columns_launch(args.in.pitch, call->bound), &convert) < 0)
        return -1;
    return product_run(call->decided->choices, call->program->blas, args, call->bound, call->err);
}

static int launch_matmul(const struct call *call)
{
    static const enum kernel kernels[] = {[FORMAT_F32] = KERNEL_matmul_f32,
                                          [FORMAT_F16] = KERNEL_matmul_f16,
                                          [FORMAT_BF16] = KERNEL_matmul_bf16};
    const struct op_matmul *op = &call->op->matmul;
    struct matmul_args args = {
        .out = call->out,
        .in = call->in,
        .weights = call->program->matrices[op->matrix],
        .bias = vector(call, op->bias),
        .n_rows = call->n_rows,
        .max_rows = call->bound,
        .accumulate = op->accumulate,
    };

    if (call->decided->choices)
        return launch_product(call);
    return run(call, kernels[args.weights.format], matmul_launch(&args, call->bound), &args);
}

static struct cache layer_cache(const struct call *call)
{
    struct cache cache = call->program->cache;

    cache.pages = (char *)cache.pages + call->op->attention.layer * call->program->layer_bytes;
    return cache;
}

static int launch_store(const struct call *call)
{
    const struct op_attention *op = &call->op->attention;
    struct store_args args = {
        .in = call->in,
        .cache = layer_cache(call),
        .rows = call->step->rows,
        .pages = call->step->pages,
        .n_rows = call->n_rows,
        .rotations = call->program->rotations,
        .query_norm = vector(call, op->query_norm),
        .key_norm = vector(call, op->key_norm),
        .epsilon = op->epsilon,
        .n_heads = call->program->plan->attention.n_heads,
        .n_rotary = call->program->plan->attention.n_rotary,
    };

    return run(call, KERNEL_store, store_launch(&args, call->bound), &args);
}

static int launch_flash(const struct call *call)
{
    static const enum kernel kernels[] = {KERNEL_flash_64, KERNEL_flash_128, KERNEL_flash_256};
    const struct op_attention *op = &call->op->attention;
    struct flash_args args = {
        .out = call->out,
        .in = call->in,
        .cache = layer_cache(call),
        .sums = call->program->partials,
        .softmaxes = call->program->softmaxes,
        .counts = call->step->counts,
        .tiles = call->step->tiles,
        .rows = call->step->rows,
        .pages = call->step->pages,
        .scale = op->scale,
        .n_heads = call->program->plan->attention.n_heads,
        .window = op->window,
        .gated = op->gated,
    };
    int size = (args.cache.head_dim > 64) + (args.cache.head_dim > 128);

    if (run(call, kernels[size],
            flash_launch(64 << size, args.cache.n_kv_heads, call->step->bounds.n_tiles), &args) < 0)
        return -1;
    return run(call, KERNEL_flash_finish, columns_launch(args.out.pitch, call->bound), &args);
}

static int launch_attend(const struct call *call)
{
    struct attend_args args = program_attend_args(call->program);

    if (call->program->tiling.tile_rows > 0)
        return launch_flash(call);
    args.out = call->out;
    args.in = call->in;
    args.cache = layer_cache(call);
    args.rows = call->step->rows;
    args.pages = call->step->pages;
    args.n_rows = call->n_rows;
    args.scale = call->op->attention.scale;
    args.window = call->op->attention.window;
    args.gated = call->op->attention.gated;
    args.max_rows = call->bound;
    if (call->program->options.reference_attention)
        return run(call, KERNEL_attend_reference, attend_reference_launch(&args, call->bound),
                   &args);
    if (run(call, KERNEL_attend, attend_launch(&args, call->bound), &args) < 0)
        return -1;
    if (!attend_is_split(&args))
        return 0;
    return run(call, KERNEL_attend_fold, attend_fold_launch(&args, call->bound), &args);
}

static int launch_activate(const struct call *call)
{
    struct activate_args args = {call->out, call->in, call->n_rows,
                                 call->op->activation == ACTIVATION_SILU_GATED};

    return run(call, KERNEL_activate, activate_launch(&args, call->bound), &args);
}

static size_t state_pitch(const struct call *call)
{
    return plan_state_bytes(call->program->plan) / sizeof(float);
}

static float *layer_states(const struct call *call)
{
    size_t layer_pitch = state_pitch(call) / call->program->plan->recurrence.n_layers;

    return call->program->states + call->op->recurrence.layer * layer_pitch;
}

static int span_bound(const struct call *call)
{
    int max_spans = call->program->limits.max_spans;

    return call->bound < max_spans ? call->bound : max_spans;
}

static int launch_convolve(const struct call *call)
{
    struct convolve_args args = {
        .out = call->out,
        .in = call->in,
        .states = layer_states(call),
        .state_pitch = state_pitch(call),
        .taps = vector(call, call->op->recurrence.taps),
        .spans = call->step->spans,
        .n_spans = &call->step->counts->n_spans,
        .n_taps = call->program->plan->recurrence.n_taps,
    };

    return run(call, KERNEL_convolve, convolve_launch(&args, span_bound(call)), &args);
}

static int launch_recur(const struct call *call)
{
    const struct plan_recurrence *shape = &call->program->plan->recurrence;
    const struct op_recurrence *op = &call->op->recurrence;
    struct recur_args args = {
        .out = call->out,
        .in = call->in,
        .convolved = call->program->buffers[op->convolved],
        .states = layer_states(call) + (size_t)(shape->n_taps - 1) * plan_n_channels(shape),
        .state_pitch = state_pitch(call),
        .a_log = vector(call, op->a_log),
        .dt_bias = vector(call, op->dt_bias),
        .norm = vector(call, op->norm),
        .spans = call->step->spans,
        .n_spans = &call->step->counts->n_spans,
        .epsilon = op->epsilon,
        .n_key_heads = shape->n_key_heads,
        .n_value_heads = shape->n_value_heads,
        .key_dim = shape->key_dim,
        .value_dim = shape->value_dim,
    };

    return run(call, KERNEL_recur, recur_launch(&args, span_bound(call)), &args);
}

static int launch_gather(const struct call *call)
{
    struct gather_args args = {call->out, call->in, call->step->picks, call->n_rows};

    return run(call, KERNEL_gather, gather_launch(&args, call->bound), &args);
}

static int launch_pick(const struct call *call)
{
    struct pick_args args = {
        .results = call->program->picked,
        .tops = call->program->tops,
        .logits = call->in,
        .scratch = call->program->pick_scratch,
        .picks = call->step->picks,
        .adjustments = call->step->adjustments,
        .n_picks = call->n_rows,
    };

    return run(call, KERNEL_pick, pick_launch(&args, call->bound), &args);
}

static int (*const launchers[N_OP_KINDS])(const struct call *) = {
    [OP_EMBED] = launch_embed,       [OP_NORM] = launch_norm,     [OP_MATMUL] = launch_matmul,
    [OP_STORE] = launch_store,       [OP_ATTEND] = launch_attend, [OP_ACTIVATE] = launch_activate,
    [OP_CONVOLVE] = launch_convolve, [OP_RECUR] = launch_recur,   [OP_GATHER] = launch_gather,
    [OP_PICK] = launch_pick,
};

static int launch_op(const struct program *program, const struct step_view *step, int index,
                     struct error *err)
{
    const struct op *op = &program->plan->ops[index];
    bool per_pick = program->plan->buffers[op->out == PLAN_NONE ? op->in : op->out].per_pick;
    struct call call = {
        .program = program,
        .gpu = program->gpu,
        .step = step,
        .op = op,
        .decided = &program->ops[index],
        .n_rows = per_pick ? &step->counts->n_picks : &step->counts->n_rows,
        .bound = per_pick ? step->bounds.n_picks : step->bounds.n_rows,
        .err = err,
    };

    if (op->in != PLAN_NONE)
        call.in = program->buffers[op->in];
    if (op->out != PLAN_NONE)
        call.out = call.decided->feeds_product ? program_operand(program, op->out)
                                               : program->buffers[op->out];
    return call.bound > 0 ? launchers[op->kind](&call) : 0;
}

static int launch_prepare(const struct program *program, const struct step_view *step,
                          struct error *err)
{
    const struct plan_attention *shape = &program->plan->attention;
    struct prepare_args args = {
        .rows = step->rows,
        .rotations = program->rotations,
        .picked = program->picked,
        .frequencies = shape->n_rotary > 0 ? program->vectors[shape->frequencies] : NULL,
        .n_rows = &step->counts->n_rows,
        .scale = shape->rotary_scale,
        .n_pairs = shape->n_rotary / 2,
    };

    return gpu_launch(program->gpu, KERNEL_prepare, prepare_launch(step->bounds.n_rows), &args,
                      err);
}

int launch_step(const struct program *program, const struct step_view *step, CUevent *marks,
                struct error *err)
{
    CUstream stream = program->gpu->stream;

    if ((marks && DRIVER_CALL(err, cuEventRecord, marks[0], stream) < 0) ||
        launch_prepare(program, step, err) < 0)
        return -1;
    for (int i = 0; i < program->plan->n_ops; i++)
        if (launch_op(program, step, i, err) < 0 ||
            (marks && DRIVER_CALL(err, cuEventRecord, marks[i + 1], stream) < 0))
            return -1;
    return 0;
}
