/* Hands a product the operation that follows it; see kernels/cuda/epilogue_args.h. */
#include "cuda/call.h"
#include "cuda/dataflow.h"

enum {
    MAX_FUSED_NORM_ROWS = 8, /* one block norms them all, where norm_rows has a block for each */
    MAX_ROWS_A_PICK = 4      /* more are prefill, which is not waiting for launches */
};

static struct epilogue store_epilogue(struct store_args args)
{
    int head_dim = args.cache.head_dim;

    return (struct epilogue){
        .kind = EPILOGUE_STORE,
        .unit_width = head_dim,
        .n_columns = (args.n_heads + args.n_stored) * head_dim,
        .n_paired = args.n_stored * head_dim,
        .store = args,
    };
}

static struct epilogue activate_epilogue(struct activate_args args)
{
    return (struct epilogue){
        .kind = EPILOGUE_ACTIVATE,
        .unit_width = WARP_COLUMNS,
        .n_columns = args.out.width,
        .n_paired = args.gated ? args.out.width : 0,
        .activate = args,
    };
}

static struct epilogue norm_epilogue(struct norm_args args)
{
    return (struct epilogue){
        .kind = EPILOGUE_NORM,
        .unit_width = args.in.width,
        .n_columns = args.in.width,
        .norm_rows = MAX_FUSED_NORM_ROWS,
        .norm = args,
    };
}

static struct epilogue epilogue_of(const struct call *next)
{
    if (next->op->kind == OP_STORE)
        return store_epilogue(call_store_args(next));
    if (next->op->kind == OP_ACTIVATE)
        return activate_epilogue(call_activate_args(next));
    if (next->bound <= MAX_FUSED_NORM_ROWS)
        return norm_epilogue(call_norm_args(next));
    return (struct epilogue){.kind = EPILOGUE_NONE};
}

/* An epilogue makes do with the product's shared memory: more would cost the product blocks. */
static bool fit(struct epilogue *epilogue, struct launch launch)
{
    if (epilogue->kind == EPILOGUE_STORE)
        return store_shared_bytes(&epilogue->store, launch.threads / WARP) <= launch.shared_bytes;
    if (epilogue->kind != EPILOGUE_NORM)
        return epilogue->kind != EPILOGUE_NONE;
    while (epilogue->norm_rows > 0 &&
           norm_shared_bytes(&epilogue->norm, epilogue->norm_rows) > launch.shared_bytes)
        epilogue->norm_rows--;
    return epilogue->norm_rows > 0;
}

int launch_with_epilogue(const struct call *call, enum kernel kernel, struct launch launch,
                         struct product_args args)
{
    bool fuses = call->decided->may_fuse && call->bound <= MAX_FUSED_ROWS &&
                 call->bound <= MAX_ROWS_A_PICK * call->step->bounds.n_picks;

    if (fuses) {
        struct call next = call_of(call->program, call->step, call->index + 1, call->err);
        struct epilogue epilogue = epilogue_of(&next);

        epilogue.arrivals = call->program->arrivals;
        fuses = fit(&epilogue, launch);
        if (fuses)
            args.epilogue = epilogue;
    }
    return call_run(call, kernel, launch, &args) < 0 ? -1 : fuses;
}
