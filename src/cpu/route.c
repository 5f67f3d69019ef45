/* Choosing a token's experts, and summing what they gave. */
#include "kernels/route.h"
#include "cpu/machine.h"

/* An expert, or a group of them. */
struct candidate {
    float key;
    int index;
};

static bool beats(struct candidate a, struct candidate b)
{
    return route_beats(a.key, a.index, b.key, b.index);
}

/* Moves the best K of N to the front, best first. The others are overwritten. */
static void keep_best(struct candidate *list, int n, int k)
{
    for (int i = 1; i < n; i++) {
        struct candidate next = list[i];
        int at = i < k ? i : k - 1;

        if (i >= k && !beats(next, list[at]))
            continue;
        for (; at > 0 && beats(next, list[at - 1]); at--)
            list[at] = list[at - 1];
        list[at] = next;
    }
}

static void sort_by_index(struct candidate *list, int n)
{
    for (int i = 0; i < n; i++)
        list[i].key = 0;
    keep_best(list, n, n);
}

/* Leaves only the experts of the open groups in EXPERTS[N], and returns their count. SCRATCH has
 * room for the groups and for one group's experts. */
static int close_groups(struct candidate *experts, int n, const struct op_route *route,
                        struct candidate *scratch)
{
    size_t size = n / route->n_groups;
    struct candidate *members = scratch + route->n_groups;

    for (int group = 0; group < route->n_groups; group++) {
        memcpy(members, experts + group * size, size * sizeof *members);
        keep_best(members, (int)size, 2);
        scratch[group] = (struct candidate){route_rank(members[0].key + members[1].key), group};
    }
    keep_best(scratch, route->n_groups, route->n_open_groups);
    sort_by_index(scratch, route->n_open_groups);
    for (int i = 0; i < route->n_open_groups; i++)
        memmove(experts + i * size, experts + scratch[i].index * size, size * sizeof *experts);
    return route->n_open_groups * (int)size;
}

/* Leaves the winners at the front of EXPERTS, ascending, and returns the greatest key of all. */
static float choose(struct candidate *experts, const struct machine *machine, const struct op *op,
                    const float *logits)
{
    const struct op_route *route = &op->route;
    const float *bias = weights_vector(&machine->weights, route->bias);
    int n = machine->buffers[op->in].width;
    int n_slots = machine->buffers[op->out].width / 2;
    float greatest = -INFINITY;

    for (int e = 0; e < n; e++) {
        experts[e] =
            (struct candidate){route_key(logits[e], route->sigmoid, bias ? bias[e] : 0), e};
        greatest = experts[e].key > greatest ? experts[e].key : greatest;
    }
    if (route->n_groups > 1)
        n = close_groups(experts, n, route, experts + n);
    keep_best(experts, n, n_slots);
    sort_by_index(experts, n_slots);
    return greatest;
}

static float sum_of_all_scores(const float *logits, int n, float greatest)
{
    float lanes[EXACT_LANES] = {0};

    for (int e = 0; e < n; e++)
        lanes[e % EXACT_LANES] += route_score(logits[e], false, greatest);
    return exact_fold_lanes(lanes);
}

static void route_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct op_route *route = &op->route;
    const float *logits = row_of(machine, op->in, row);
    const float *scales = weights_vector(&machine->weights, route->scales);
    int n_slots = machine->buffers[op->out].width / 2;
    float *experts = row_of(machine, op->out, row);
    float *weights = experts + n_slots;
    struct candidate *winners = scratch_of(machine, thread);
    float greatest = choose(winners, machine, op, logits);
    float total = 0;

    for (int i = 0; i < n_slots; i++) {
        experts[i] = (float)winners[i].index;
        weights[i] = route_score(logits[winners[i].index], route->sigmoid, greatest);
        total += weights[i];
    }
    if (route->normalized)
        total += ROUTE_TINY;
    else
        total = route->sigmoid
                    ? 1
                    : sum_of_all_scores(logits, machine->buffers[op->in].width, greatest);
    for (int i = 0; i < n_slots; i++)
        weights[i] = scales ? weights[i] / total * scales[winners[i].index] : weights[i] / total;
}

void run_route(const struct machine *machine, const struct op *op)
{
    for_each_row(machine, op, n_rows_in(machine, op->in),
                 (size_t)machine->buffers[op->in].width * machine->buffers[op->out].width,
                 route_row);
}

struct scratch_need need_of_route(const struct machine *machine, const struct op *op)
{
    return (struct scratch_need){.thread = 3 * sizeof(struct candidate) *
                                           machine->plan->buffers[op->in].width};
}

static void combine_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct rows *in = &machine->buffers[op->in];
    float *out = row_of(machine, op->out, row);

    (void)thread;
    machine->kernels->rows->combine(out, row_of(machine, op->combine.routes, row) + in->n_slots,
                                    row_of(machine, op->in, row * in->n_slots), in->stride,
                                    in->n_slots, op->combine.accumulate ? out : NULL, in->width);
}

void run_combine(const struct machine *machine, const struct op *op)
{
    const struct rows *in = &machine->buffers[op->in];

    for_each_row(machine, op, n_rows_in(machine, op->out), (size_t)in->width * in->n_slots,
                 combine_row);
}
