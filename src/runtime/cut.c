#include "runtime/cut.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/host.h"
#include "cuda/cuda.h"
#include "engine/window.h"
#include "plan/slice.h"

/* Operands and attention's partial results come on top of the plan's buffers. */
#define TOKEN_SCRATCH 1.5

enum {
    ROW_STEP = 128,         /* a card pads its buffers to a multiple of so many rows */
    LOADER_BYTES = 8 << 20, /* of a card, for each thread while it loads weights */
    MAX_LOADERS = 8
};

/* What some operations take on a card: once, and for each sequence. */
struct load {
    double fixed_bytes, sequence_bytes;
};

/* Where a slice may start, or the end of the plan. */
struct place {
    int op;
    struct load before; /* summed from place to place, so with a tied matrix twice */

    /* The best way for cards 0 to i to run all that is before: its room, and card i's start. */
    double room[BACKEND_MAX_CARDS];
    int from[BACKEND_MAX_CARDS];
};

double cut_sequence_bytes(const struct plan *plan, enum dtype kv_dtype, int n_tokens)
{
    struct backend_info info = {0};
    int n_pages = pages_for(n_tokens);

    backend_size_cache(&info, plan, kv_dtype);
    return (double)info.page_bytes * n_pages + (double)info.state_bytes +
           (double)info.window_page_bytes * MIN(n_pages, window_min_pages(info.window));
}

/* Tensor cores take f32 weights as bf16. */
static double weight_bytes(const struct plan *plan, const struct backend_options *options)
{
    double bytes = (double)plan_weight_bytes(plan, options->int8 ? WEIGHTS_INT8 : WEIGHTS_STORED);

    for (const struct matrix *m = plan->matrices; m < plan->matrices + plan->n_matrices; m++)
        if (options->numerics != NUMERICS_EXACT && m->dtype == DTYPE_F32 && m->code == CODE_NONE &&
            (m->precise || !options->int8))
            bytes -= 2.0 * m->n_out * m->n_in;
    return bytes;
}

/* Those with a row for each pick are on the last card only, with a second copy to pick in. */
static double buffer_bytes(const struct cut_demand *demand, bool per_pick)
{
    const struct plan *plan = demand->plan;
    int n_rows = per_pick ? demand->limits.max_picks : demand->limits.max_rows;
    double n_values = 0;

    for (int i = 0; i < plan->n_buffers; i++)
        if (plan->buffers[i].per_pick == per_pick)
            n_values += (double)plan->buffers[i].width * plan->buffers[i].n_slots;
    return n_values * sizeof(float) * (per_pick ? 2.0 : TOKEN_SCRATCH) * ROW_STEP *
           (double)size_ceil_div((size_t)n_rows, ROW_STEP);
}

static struct load load_of(const struct cut_demand *demand, int first, int end)
{
    struct plan slice;

    slice_make(&slice, demand->plan, first, end);

    struct load load = {weight_bytes(&slice, demand->options),
                        cut_sequence_bytes(&slice, demand->options->kv_dtype, demand->n_tokens)};

    if (end == demand->plan->n_ops)
        load.fixed_bytes += buffer_bytes(demand, true);
    slice_release(&slice);
    return load;
}

/* One card has no use for places between the two ends. */
static struct place *find_places(int *n_places, const struct cut_demand *demand)
{
    const struct plan *plan = demand->plan;
    struct place *places = xcalloc((size_t)plan->n_ops + 1, sizeof *places);
    struct place *last = places;

    for (int op = 1; op <= plan->n_ops; op++) {
        if (op < plan->n_ops && (demand->n_cards == 1 || !slice_may_start(plan, op)))
            continue;

        struct load load = load_of(demand, last->op, op);

        last[1].op = op;
        last[1].before = (struct load){last->before.fixed_bytes + load.fixed_bytes,
                                       last->before.sequence_bytes + load.sequence_bytes};
        last++;
    }
    *n_places = (int)(last - places) + 1;
    return places;
}

/* What a card has for weights, and how much of that loading them needs to be left. */
struct space {
    double free_bytes, loading_bytes;
};

/* The sequences that fit in SPACE beside the operations between two places. */
static double room_between(const struct place *from, const struct place *to, struct space space)
{
    double fixed_bytes = to->before.fixed_bytes - from->before.fixed_bytes;
    double left = space.free_bytes - fixed_bytes;
    double loading_bytes = MIN(space.loading_bytes, fixed_bytes);

    if (left < loading_bytes)
        return left - loading_bytes;
    return (double)cuda_usable_bytes((size_t)left) /
           MAX(to->before.sequence_bytes - from->before.sequence_bytes, 1);
}

/* Finds where CARD should start if it is to end at place END. Every card gets something. */
static void extend(struct place *places, int end, int card, struct space space)
{
    struct place *to = &places[end];

    to->room[card] = -INFINITY;
    for (int from = card; from < (card == 0 ? 1 : end); from++) {
        double room = room_between(&places[from], to, space);

        if (card > 0)
            room = MIN(room, places[from].room[card - 1]);
        if (room > to->room[card]) {
            to->room[card] = room;
            to->from[card] = from;
        }
    }
}

struct cut cut_balance(const struct cut_demand *demand)
{
    int n_places;
    struct place *places = find_places(&n_places, demand);
    struct cut cut = {.n_slices = MIN(demand->n_cards, n_places - 1)};
    int n_threads = demand->options->n_threads > 0 ? demand->options->n_threads : host_n_cpus();
    double work_bytes = buffer_bytes(demand, false);

    for (int card = 0; card < cut.n_slices; card++) {
        struct space space = {(double)demand->free_bytes[card] - work_bytes,
                              (double)LOADER_BYTES * MIN(n_threads, MAX_LOADERS)};

        for (int end = card + 1; end < n_places; end++)
            extend(places, end, card, space);
    }

    const struct place *place = &places[n_places - 1];

    cut.n_sequences = place->room[cut.n_slices - 1];
    for (int card = cut.n_slices - 1; card >= 0; card--) {
        cut.starts[card + 1] = place->op;
        place = &places[place->from[card]];
    }
    free(places);
    return cut;
}
