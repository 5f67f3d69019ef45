#include "cuda/launch.h"

#include "cuda/call.h"
#include "cuda/dataflow.h"
#include "cuda/overlays.h"

static int launch_embed(const struct call *call)
{
    const struct op_embed *op = &call->op->embed;
    struct embed_args args = {call->out, call->program->matrices[op->table],
                              .rows = call->step->rows, .n_rows = call->n_rows};

    if (op->positions != PLAN_NONE)
        args.positions = call->program->matrices[op->positions];
    return call_run(call, KERNEL_embed, embed_launch(&args, call->bound), &args);
}

struct norm_args call_norm_args(const struct call *call)
{
    const struct op_norm *op = &call->op->norm;

    return (struct norm_args){
        .out = call->out,
        .in = call->in,
        .weight = call_vector(call, op->weight),
        .bias = call_vector(call, op->bias),
        .n_rows = call->n_rows,
        .epsilon = op->epsilon,
        .centred = op->centred,
        .first = op->first,
        .length = call->program->plan->vectors[op->weight].n,
        .n_runs = op->n_runs,
    };
}

static int launch_norm(const struct call *call)
{
    struct norm_args args = call_norm_args(call);

    if (program_norms_whole_rows(call->program, call->op))
        return call_run(call, KERNEL_norm_rows, norm_launch(&args, call->bound), &args);
    return call_run(call, KERNEL_norm_runs, norm_runs_launch(&args, call->bound), &args);
}

static int launch_mix(const struct call *call)
{
    static const enum gpu_mix kinds[] = {
        [MIX_SCALE] = GPU_MIX_SCALE, [MIX_ADD] = GPU_MIX_ADD, [MIX_TIMES] = GPU_MIX_TIMES,
        [MIX_GATE] = GPU_MIX_GATE,   [MIX_CAP] = GPU_MIX_CAP, [MIX_PUT] = GPU_MIX_PUT,
    };
    const struct op_mix *op = &call->op->mix;
    struct mix_args args = {
        .out = call->out,
        .in = call->in,
        .n_rows = call->n_rows,
        .scalar = op->scalar,
        .kind = kinds[op->kind],
        .first = op->first,
    };

    if (op->kind == MIX_PUT) {
        args.gain = call_vector(call, op->gain);
        args.bias = call_vector(call, op->bias);
    }
    return call_run(call, KERNEL_mix, mix_launch(&args, call->bound), &args);
}

struct activate_args call_activate_args(const struct call *call)
{
    static const enum gpu_function functions[] = {
        [FUNCTION_SILU] = GPU_SILU,
        [FUNCTION_GELU] = GPU_GELU,
        [FUNCTION_GELU_ERF] = GPU_GELU_ERF,
        [FUNCTION_CLAMPED] = GPU_CLAMPED,
    };
    const struct op_activate *op = &call->op->activate;

    return (struct activate_args){call->out, call->in,  call->n_rows, functions[op->function],
                                  op->gated, op->slope, op->limit};
}

static int launch_activate(const struct call *call)
{
    struct activate_args args = call_activate_args(call);

    return call_run(call, KERNEL_activate, activate_launch(&args, call->bound), &args);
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
        .taps = call_vector(call, call->op->recurrence.taps),
        .spans = call->step->spans,
        .n_spans = &call->step->counts->n_spans,
        .n_taps = call->program->plan->recurrence.n_taps,
    };

    return call_run(call, KERNEL_convolve, convolve_launch(&args, span_bound(call)), &args);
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
        .a_log = call_vector(call, op->a_log),
        .dt_bias = call_vector(call, op->dt_bias),
        .norm = call_vector(call, op->norm),
        .spans = call->step->spans,
        .n_spans = &call->step->counts->n_spans,
        .epsilon = op->epsilon,
        .n_key_heads = shape->n_key_heads,
        .n_value_heads = shape->n_value_heads,
        .key_dim = shape->key_dim,
        .value_dim = shape->value_dim,
    };

    return call_run(call, KERNEL_recur, recur_launch(&args, span_bound(call)), &args);
}

static int launch_gather(const struct call *call)
{
    struct gather_args args = {call->out, call->in, call->step->picks, call->n_rows};

    return call_run(call, KERNEL_gather, gather_launch(&args, call->bound), &args);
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

    return call_run(call, KERNEL_pick, pick_launch(&args, call->bound), &args);
}

/* Rows enter and leave a slice outside its launches: see cuda/handoff.h. */
static int (*const launchers[N_OP_KINDS])(const struct call *) = {
    [OP_EMBED] = launch_embed,       [OP_NORM] = launch_norm,       [OP_MATMUL] = launch_product,
    [OP_STORE] = launch_store,       [OP_ATTEND] = launch_attend,   [OP_ACTIVATE] = launch_activate,
    [OP_CONVOLVE] = launch_convolve, [OP_RECUR] = launch_recur,     [OP_GATHER] = launch_gather,
    [OP_PICK] = launch_pick,         [OP_MIX] = launch_mix,         [OP_ROUTE] = launch_route,
    [OP_EXPERTS] = launch_product,   [OP_COMBINE] = launch_combine, [OP_ADAPT] = launch_adapt,
};

struct call call_of(const struct program *program, const struct step_view *step, int index,
                    struct error *err)
{
    const struct op *op = &program->plan->ops[index];
    bool per_pick = program_is_per_pick(program, op);
    struct call call = {
        .program = program,
        .step = step,
        .index = index,
        .op = op,
        .decided = &program->ops[index],
        .n_tokens = per_pick ? &step->counts->n_picks : &step->counts->n_rows,
        .token_bound = per_pick ? step->bounds.n_picks : step->bounds.n_rows,
        .err = err,
    };

    call.n_rows = call.decided->is_grouped ? program->n_grouped : call.n_tokens;
    call.bound = dataflow_bound(program, index, call.token_bound);
    if (op->in != PLAN_NONE)
        call.in = program->buffers[op->in];
    if (op->out != PLAN_NONE)
        call.out = call.decided->feeds_product ? dataflow_operand(program, index + 1)
                                               : program->buffers[op->out];
    return call;
}

/* Once for each rotation, and once if there is none. */
static int launch_prepare(const struct program *program, const struct step_view *step,
                          struct error *err)
{
    const struct plan *plan = program->plan;
    struct prepare_args args = {
        .rows = step->rows, .picked = program->picked, .n_rows = &step->counts->n_rows};

    for (int i = 0; i == 0 || i < plan->n_rotations; i++) {
        if (plan->n_rotations > 0) {
            args.rotations = attention_rotations(&program->attention, i);
            args.frequencies = program->vectors[plan->rotations[i].frequencies];
            args.scale = plan->rotations[i].scale;
            args.n_pairs = plan->rotations[i].n_rotary / 2;
        }
        if (gpu_launch(program->gpu, KERNEL_prepare, prepare_launch(step->bounds.n_rows), &args,
                       err) < 0)
            return -1;
    }
    return 0;
}

int launch_step(const struct program *program, const struct step_view *step, CUevent *marks,
                struct error *err)
{
    CUstream stream = program->gpu->stream;

    if ((marks && DRIVER_CALL(err, cuEventRecord, marks[0], stream) < 0) ||
        launch_prepare(program, step, err) < 0)
        return -1;
    for (int i = 0; i < program->plan->n_ops; i++) {
        struct call call = call_of(program, step, i, err);
        bool launches = call.bound > 0 && launchers[call.op->kind];
        int n_fused = launches ? launchers[call.op->kind](&call) : 0;

        if (n_fused < 0 || (marks && DRIVER_CALL(err, cuEventRecord, marks[i + 1], stream) < 0))
            return -1;
        i += n_fused;
    }
    return 0;
}
