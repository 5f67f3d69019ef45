/* Makes a step's queries, keys and values ready for attention. */
#include "cpu/machine.h"

static float *rotation_of(const struct machine *machine, int rotation, int row)
{
    return machine->rotations[rotation] + (size_t)row * machine->plan->rotations[rotation].n_rotary;
}

static void rotation_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    (void)op, (void)thread;
    for (int i = 0; i < machine->plan->n_rotations; i++) {
        const struct plan_rotation *rotation = &machine->plan->rotations[i];

        machine->kernels->rows->rotation(rotation_of(machine, i, row),
                                         machine->places[row].position,
                                         weights_vector(&machine->weights, rotation->frequencies),
                                         rotation->n_rotary / 2, rotation->scale);
    }
}

void run_rotations(const struct machine *machine)
{
    if (machine->plan->n_rotations > 0)
        for_each_row(machine, NULL, machine->batch->n_rows, machine->plan->rotations[0].n_rotary,
                     rotation_row);
}

/* Norms and rotates N_HEADS of a row. */
static void prepare_heads(float *heads, int n_heads, int norm, const struct machine *machine,
                          const struct op_attention *attention, int row)
{
    const struct row_kernels *kernels = machine->kernels->rows;
    int dim = machine->caches[attention->cache].format.dim;

    for (int head = 0; head < n_heads; head++, heads += dim) {
        if (norm != PLAN_NONE)
            kernels->norm(heads, heads, weights_vector(&machine->weights, norm), NULL, dim,
                          attention->epsilon, false);
        if (attention->rotation != PLAN_NONE)
            kernels->rotate(heads, rotation_of(machine, attention->rotation, row),
                            machine->plan->rotations[attention->rotation].n_rotary / 2);
    }
}

static void store_row(const struct machine *machine, const struct op *op, int row, int thread)
{
    const struct op_attention *attention = &op->attention;
    const struct cache *cache = &machine->caches[attention->cache];
    const struct place *place = &machine->places[row];
    int page = cache_pages(cache, place->span)[place->position / PAGE_TOKENS];
    size_t dim = cache->format.dim;
    float *queries = row_of(machine, op->in, row);
    float *keys = queries + attention->n_heads * dim;

    (void)thread;
    prepare_heads(queries, attention->n_heads, attention->query_norm, machine, attention, row);
    if (attention->query_period > 0)
        machine->kernels->rows->scale(
            queries, queries,
            exact_query_factor(place->position, attention->query_period, attention->query_growth),
            NULL, (int)(keys - queries));
    if (attention->borrows)
        return;
    prepare_heads(keys, cache->n_kv_heads, attention->key_norm, machine, attention, row);
    for (int head = 0; head < cache->n_kv_heads; head++)
        chunk_kernels_of(machine, cache)
            ->store(cache_block(cache, page, head), cache->format, place->position % PAGE_TOKENS,
                    keys + head * dim, keys + (cache->n_kv_heads + head) * dim);
}

void run_store(const struct machine *machine, const struct op *op)
{
    for_each_row(machine, op, machine->batch->n_rows, machine->buffers[op->in].width, store_row);
}
