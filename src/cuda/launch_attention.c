#include "cuda/call.h"

static struct cache layer_cache(const struct call *call)
{
    return call->program->attention.caches[call->op->attention.cache];
}

struct store_args call_store_args(const struct call *call)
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
    return args;
}

int launch_store(const struct call *call)
{
    struct store_args args = call_store_args(call);

    return call_run(call, KERNEL_store, store_launch(&args, call->bound), &args);
}

static int launch_flash(const struct call *call, struct attend_args *args)
{
    static const enum kernel kernels[] = {KERNEL_flash_64, KERNEL_flash_128, KERNEL_flash_256};
    static const enum kernel in_blocks[] = {KERNEL_block_flash_64, KERNEL_block_flash_128,
                                            KERNEL_block_flash_256};
    int size = (args->cache.head_dim > 64) + (args->cache.head_dim > 128);
    int n_kv_heads = args->cache.n_kv_heads;
    int n_tiles = call->step->bounds.n_tiles;

    if (args->cache.has_steps)
        return call_run(call, in_blocks[size], block_flash_launch(64 << size, n_kv_heads, n_tiles),
                        args);
    return call_run(call, kernels[size], flash_launch(64 << size, n_kv_heads, n_tiles), args);
}

static int launch_exact(const struct call *call, struct attend_args *args)
{
    struct step_bounds bounds = call->step->bounds;

    return call_run(call, KERNEL_attend, attend_launch(args, bounds.n_tiles, bounds.tile_rows),
                    args);
}

/* A block that ends the rows of a full tile is slower than a launch that spreads them out. */
static bool tiles_finish_rows(struct step_bounds bounds)
{
    return bounds.n_rows <= 4 * bounds.n_tiles;
}

int launch_attend(const struct call *call)
{
    const struct attention *attention = &call->program->attention;
    const struct op_attention *op = &call->op->attention;
    bool flashes = attention_flashes(attention, op);
    struct attend_args args = {
        .out = call->out,
        .in = call->in,
        .cache = layer_cache(call),
        .sums = attention->partials,
        .softmaxes = attention->softmaxes,
        .arrivals = tiles_finish_rows(call->step->bounds) ? attention->arrivals : NULL,
        .counts = call->step->counts,
        .tiles = call->step->tiles,
        .members = call->step->members,
        .rows = call->step->rows,
        .pages = call->step->pages,
        .scores = {call_vector(call, op->sinks), op->scale, op->cap},
        .scale_over_cap = op->cap > 0 ? op->scale / op->cap : 0,
        .n_heads = op->n_heads,
        .gated = op->gated,
    };

    if (args.cache.has_steps && !flashes)
        return call_run(call, KERNEL_block_attend, block_attend_launch(&args, call->bound), &args);
    if (call->program->options.reference_attention)
        return call_run(call, KERNEL_attend_reference, attend_reference_launch(&args, call->bound),
                        &args);
    if ((flashes ? launch_flash : launch_exact)(call, &args) < 0)
        return -1;
    if (args.arrivals)
        return 0;
    return call_run(call,
                    flashes && !args.cache.has_steps ? KERNEL_flash_finish : KERNEL_attend_finish,
                    columns_launch(args.out.pitch, call->bound), &args);
}
