/* Paged attention. The queries that share a KV head share its keys too, so they go through the
 * kernels together: those of one row while decoding, and of several rows in a prefill. */
#include "cpu/machine.h"

enum {
    BUNDLE_QUERIES = 48,  /* that use a chunk while it is in the cache */
    TASKS_PER_THREAD = 4, /* with fewer bundles than this, threads also divide the chunks */
    SPLIT_PARTIALS = 4096 /* the most that are kept for that */
};

/* Some queries of one span and one KV head. Query i is head i % group of row i / group. */
struct bundle {
    int kv_head;
    int first_query, n_queries;
    int first_chunk, n_chunks;
    int first_partial; /* where chunks are divided: [chunk][query] from here on */
};

/* One chunk of one bundle. */
struct visit {
    int bundle, chunk;
};

struct attending {
    const struct machine *machine;
    const struct op *op;
    const struct cache *cache;
    int group; /* query heads for each KV head */
    size_t partial_bytes;

    /* In the shared scratch. */
    char *partials;
    struct visit *visits;
    struct bundle *bundles;
    int n_bundles, n_partials, n_visits;
};

/* In a thread's scratch. */
struct desk {
    char *running, *fresh; /* partials [query] */
    float *queries;        /* [query][query_floats] */
};

static size_t partial_bytes_of(const struct cache *cache)
{
    return sizeof(struct partial) + size_round_up(cache->format.dim, LINE_FLOATS) * sizeof(float);
}

static struct partial *partial_at(const struct attending *job, char *partials, int index)
{
    return (struct partial *)(partials + index * job->partial_bytes);
}

static const struct place *place_of(const struct attending *job, const struct bundle *bundle, int i)
{
    return &job->machine->places[(bundle->first_query + i) / job->group];
}

static size_t head_number(const struct attending *job, const struct bundle *bundle, int i)
{
    return (size_t)bundle->kv_head * job->group + (bundle->first_query + i) % job->group;
}

/* Where query I of the bundle lies in BUFFER. */
static float *head_of(const struct attending *job, const struct bundle *bundle, int i, int buffer)
{
    return row_of(job->machine, buffer, (bundle->first_query + i) / job->group) +
           head_number(job, bundle, i) * job->cache->format.dim;
}

static struct desk desk_of(const struct attending *job, int thread)
{
    char *scratch = scratch_of(job->machine, thread);
    size_t n_bytes = BUNDLE_QUERIES * job->partial_bytes;

    return (struct desk){scratch, scratch + n_bytes, (float *)(scratch + 2 * n_bytes)};
}

static void gather_queries(float *out, const struct attending *job, const struct bundle *bundle)
{
    const struct chunk_kernels *kernels = chunk_kernels_of(job->machine, job->cache);
    struct block_format format = job->cache->format;

    for (int i = 0; i < bundle->n_queries; i++, out += query_floats(format))
        kernels->prepare(out, head_of(job, bundle, i, job->op->in), format.dim);
}

static int slot_in_chunk(int position, int chunk)
{
    int slot = position - chunk * EXACT_ATTEND_CHUNK;

    return slot < 0 ? 0 : (int)size_min(slot, EXACT_ATTEND_CHUNK);
}

static struct visible visible_to(const struct attending *job, const struct bundle *bundle, int i,
                                 int chunk)
{
    int position = place_of(job, bundle, i)->position;

    return (struct visible){slot_in_chunk(cache_first_visible(job->cache, position), chunk),
                            slot_in_chunk(position + 1, chunk)};
}

/* Fills in the blocks that some query of the bundle sees, and returns their range. */
static struct visible list_blocks(const char *out[CHUNK_BLOCKS], const struct attending *job,
                                  const struct bundle *bundle, int chunk)
{
    const int32_t *pages =
        cache_pages(job->cache, place_of(job, bundle, 0)->span) + chunk * CHUNK_BLOCKS;
    int end_slot = visible_to(job, bundle, bundle->n_queries - 1, chunk).end;
    struct visible range = {visible_to(job, bundle, 0, chunk).first / BLOCK_SLOTS,
                            (int)size_ceil_div(end_slot, BLOCK_SLOTS)};

    for (int i = range.first; i < range.end; i++)
        out[i] = cache_block(job->cache, pages[i], bundle->kv_head);
    return range;
}

/* The blocks that this thread will most likely need after CHUNK. */
static struct visible list_next_blocks(const char *out[CHUNK_BLOCKS], const struct attending *job,
                                       const struct bundle *bundle, int chunk)
{
    if (chunk + 1 < bundle->first_chunk + bundle->n_chunks)
        return list_blocks(out, job, bundle, chunk + 1);
    if (bundle + 1 < job->bundles + job->n_bundles)
        return list_blocks(out, job, bundle + 1, bundle[1].first_chunk);
    return (struct visible){0, 0};
}

static void attend_chunk(char *partials, const struct attending *job, const struct bundle *bundle,
                         const float *queries, int chunk)
{
    const struct chunk_kernels *kernels = chunk_kernels_of(job->machine, job->cache);
    int n_tiles = (int)size_ceil_div(bundle->n_queries, kernels->tile_queries);
    const char *blocks[CHUNK_BLOCKS];
    const char *ahead[CHUNK_BLOCKS];
    struct visible visible[MAX_TILE_ROWS];
    struct visible next = list_next_blocks(ahead, job, bundle, chunk);
    struct attend_tile tile = {
        .format = job->cache->format,
        .scale = job->op->attention.scale,
        .cap = job->op->attention.cap,
        .visible = visible,
        .blocks = blocks,
        .ahead = ahead + next.first,
        .partial_bytes = job->partial_bytes,
    };

    list_blocks(blocks, job, bundle, chunk);
    for (int t = 0, first = 0; t < n_tiles; t++, first += tile.n_queries) {
        tile.n_queries = even_cut(bundle->n_queries, n_tiles, t + 1) - first;
        tile.queries = queries + first * query_floats(tile.format);
        tile.partials = (char *)partial_at(job, partials, first);
        tile.cold = t == 0;
        tile.n_ahead = t == n_tiles - 1 ? next.end - next.first : 0;
        for (int i = 0; i < tile.n_queries; i++)
            visible[i] = visible_to(job, bundle, first + i, chunk);
        kernels->attend(&tile);
    }
}

static void start_sums(char *running, const struct attending *job, const struct bundle *bundle)
{
    memset(running, 0, bundle->n_queries * job->partial_bytes);
    for (int i = 0; i < bundle->n_queries; i++)
        partial_at(job, running, i)->maximum = -INFINITY;
}

static void fold_chunk(char *running, const struct attending *job, const struct bundle *bundle,
                       char *partials, int chunk)
{
    for (int i = 0; i < bundle->n_queries; i++) {
        struct visible visible = visible_to(job, bundle, i, chunk);

        if (visible.first < visible.end)
            job->machine->kernels->attention->fold(
                partial_at(job, running, i), partial_at(job, partials, i), job->cache->format.dim);
    }
}

static void write_outputs(const struct attending *job, const struct bundle *bundle, char *running)
{
    const struct cpu_kernels *kernels = job->machine->kernels;
    const struct op_attention *attention = &job->op->attention;
    const float *sinks = weights_vector(&job->machine->weights, attention->sinks);
    int dim = job->cache->format.dim;

    for (int i = 0; i < bundle->n_queries; i++) {
        struct partial *sums = partial_at(job, running, i);
        float *out = head_of(job, bundle, i, job->op->out);

        if (sinks)
            sums->denominator = exact_add_sink(sums->denominator, sums->maximum,
                                               sinks[head_number(job, bundle, i)]);
        kernels->attention->finish(out, sums, dim);
        if (attention->gated)
            kernels->rows->sigmoid_times(
                out, head_of(job, bundle, i, job->op->in) + first_gate(attention, job->cache), out,
                dim);
    }
}

static char *partials_of_visit(const struct attending *job, const struct bundle *bundle, int chunk)
{
    int index = bundle->first_partial + (chunk - bundle->first_chunk) * bundle->n_queries;

    return (char *)partial_at(job, job->partials, index);
}

static void visit_task(const void *argument, int task, int thread)
{
    const struct attending *job = argument;
    struct visit visit = job->visits[task];
    const struct bundle *bundle = &job->bundles[visit.bundle];
    struct desk desk = desk_of(job, thread);

    gather_queries(desk.queries, job, bundle);
    attend_chunk(partials_of_visit(job, bundle, visit.chunk), job, bundle, desk.queries,
                 visit.chunk);
}

/* Folds a bundle's chunks, and first attends to each unless visits have done that. */
static void bundle_task(const void *argument, int task, int thread)
{
    const struct attending *job = argument;
    const struct bundle *bundle = &job->bundles[task];
    struct desk desk = desk_of(job, thread);
    bool visited = job->n_visits > 0;

    if (!visited)
        gather_queries(desk.queries, job, bundle);
    start_sums(desk.running, job, bundle);
    for (int chunk = bundle->first_chunk; chunk < bundle->first_chunk + bundle->n_chunks; chunk++) {
        char *partials = visited ? partials_of_visit(job, bundle, chunk) : desk.fresh;

        if (!visited)
            attend_chunk(partials, job, bundle, desk.queries, chunk);
        fold_chunk(desk.running, job, bundle, partials, chunk);
    }
    write_outputs(job, bundle, desk.running);
}

static void add_bundle(struct attending *job, int kv_head, int first_query, int end_query)
{
    struct bundle *bundle = &job->bundles[job->n_bundles++];

    *bundle = (struct bundle){kv_head, first_query, end_query - first_query};

    int first = cache_first_visible(job->cache, place_of(job, bundle, 0)->position);
    int last = place_of(job, bundle, bundle->n_queries - 1)->position;

    bundle->first_chunk = first / EXACT_ATTEND_CHUNK;
    bundle->n_chunks = last / EXACT_ATTEND_CHUNK + 1 - bundle->first_chunk;
    bundle->first_partial = job->n_partials;
    if (job->n_partials <= SPLIT_PARTIALS)
        job->n_partials += bundle->n_chunks * bundle->n_queries;
}

static void list_bundles(struct attending *job)
{
    const struct batch *batch = job->machine->batch;

    for (const struct span *span = batch->spans; span < batch->spans + batch->n_spans; span++) {
        int start = span->first_row * job->group;
        int end = start + span->n_rows * job->group;

        for (int head = 0; head < job->cache->n_kv_heads; head++)
            for (int first = start; first < end; first += BUNDLE_QUERIES)
                add_bundle(job, head, first, (int)size_min(first + BUNDLE_QUERIES, end));
    }
}

/* Lists none unless there are too few bundles for the threads, and some have several chunks. */
static void list_visits(struct attending *job)
{
    int n_threads = job->machine->n_threads;

    if (n_threads == 1 || job->n_bundles >= TASKS_PER_THREAD * n_threads ||
        job->n_partials > SPLIT_PARTIALS)
        return;
    for (int i = 0; i < job->n_bundles; i++)
        for (int chunk = 0; chunk < job->bundles[i].n_chunks; chunk++)
            job->visits[job->n_visits++] = (struct visit){i, job->bundles[i].first_chunk + chunk};
    if (job->n_visits == job->n_bundles)
        job->n_visits = 0;
}

void run_attend(const struct machine *machine, const struct op *op)
{
    const struct cache *cache = &machine->caches[op->attention.cache];
    struct attending job = {
        .machine = machine,
        .op = op,
        .cache = cache,
        .group = op->attention.n_heads / cache->n_kv_heads,
        .partial_bytes = partial_bytes_of(cache),
        .partials = machine->shared_scratch,
    };

    job.visits = (struct visit *)partial_at(&job, job.partials, SPLIT_PARTIALS);
    job.bundles = (struct bundle *)(job.visits + SPLIT_PARTIALS);
    list_bundles(&job);
    list_visits(&job);
    pool_run(machine->pool, job.n_visits, visit_task, &job);
    pool_run(machine->pool, job.n_bundles, bundle_task, &job);
}

struct scratch_need need_of_attend(const struct machine *machine, const struct op *op)
{
    const struct cache *cache = &machine->caches[op->attention.cache];
    size_t partial_bytes = partial_bytes_of(cache);
    size_t n_bundles = (size_t)machine->limits.max_spans * cache->n_kv_heads +
                       (size_t)machine->limits.max_rows * op->attention.n_heads / BUNDLE_QUERIES;

    return (struct scratch_need){
        .shared = SPLIT_PARTIALS * (partial_bytes + sizeof(struct visit)) +
                  n_bundles * sizeof(struct bundle),
        .thread =
            BUNDLE_QUERIES * (2 * partial_bytes + query_floats(cache->format) * sizeof(float)),
    };
}
