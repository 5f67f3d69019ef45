#include "cuda/call.h"

static struct cache layer_cache(const struct call *call)
{
    return call->program->attention.caches[call->op->attention.cache];
}

static struct attend_scores layer_scores(const struct call *call)
{
    const struct op_attention *op = &call->op->attention;

    return (struct attend_scores){call_vector(call, op->sinks), op->scale, op->cap};
}

int launch_store(const struct call *call)
{
    const struct op_attention *op = &call->op->attention;
    struct store_args args = {
        .in = call->in,
        .cache = layer_cache(call),
        .rows = call->step->rows,
        .pages = call->step->pages,
        .n_rows = call->n_rows,
        .query_norm = call_vector(call, op->query_norm),
        .key_norm = call_vector(call, op->key_norm),
        .epsilon = op->epsilon,
        .query_growth = op->query_growth,
        .n_heads = op->n_heads,
        .query_period = op->query_period,
        .n_stored = op->borrows ? 0 : layer_cache(call).n_kv_heads,
    };

    if (op->rotation != PLAN_NONE) {
        args.rotations = attention_rotations(&call->program->attention, op->rotation);
        args.n_rotary = call->program->plan->rotations[op->rotation].n_rotary;
    }
    return call_run(call, KERNEL_store, store_launch(&args, call->bound), &args);
}

static int launch_flash(const struct call *call)
{
    static const enum kernel kernels[] = {KERNEL_flash_64, KERNEL_flash_128, KERNEL_flash_256};
    const struct op_attention *op = &call->op->attention;
    struct flash_args args = {
        .out = call->out,
        .in = call->in,
        .cache = layer_cache(call),
        .sums = call->program->attention.partials,
        .softmaxes = call->program->attention.softmaxes,
        .counts = call->step->counts,
        .tiles = call->step->tiles,
        .rows = call->step->rows,
        .pages = call->step->pages,
        .scores = layer_scores(call),
        .scale_over_cap = op->cap > 0 ? op->scale / op->cap : 0,
        .n_heads = op->n_heads,
        .gated = op->gated,
    };
    int size = (args.cache.head_dim > 64) + (args.cache.head_dim > 128);
    struct launch launch =
        flash_launch(64 << size, args.cache.n_kv_heads, call->step->bounds.n_tiles);

    if (call_run(call, kernels[size], launch, &args) < 0)
        return -1;
    return call_run(call, KERNEL_flash_finish, columns_launch(args.out.pitch, call->bound), &args);
}

int launch_attend(const struct call *call)
{
    const struct op_attention *op = &call->op->attention;
    struct attend_args args = {
        .out = call->out,
        .in = call->in,
        .cache = layer_cache(call),
        .rows = call->step->rows,
        .pages = call->step->pages,
        .n_rows = call->n_rows,
        .partials = call->program->attention.partials,
        .scores = layer_scores(call),
        .n_heads = op->n_heads,
        .gated = op->gated,
        .max_rows = call->bound,
        .max_positions = call->program->limits.max_positions,
    };

    if (attention_flashes(&call->program->attention, op))
        return launch_flash(call);
    if (args.cache.has_steps)
        return call_run(call, KERNEL_block_attend, block_attend_launch(&args, call->bound), &args);
    if (call->program->options.reference_attention)
        return call_run(call, KERNEL_attend_reference, attend_reference_launch(&args, call->bound),
                        &args);
    if (call_run(call, KERNEL_attend, attend_launch(&args, call->bound), &args) < 0)
        return -1;
    if (!attend_is_split(&args))
        return 0;
    return call_run(call, KERNEL_attend_fold, attend_fold_launch(&args, call->bound), &args);
}
