#include "stream/merge.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "stream/result_queue.h"
#include "stream/result_writer.h"

enum {
    MAX_MISSING_NAMED = 8,
};

static const struct sharding whole_run = {.index = 0, .count = 1};

struct part {
    struct result_reader *reader;
    const struct receipt *receipt;
    size_t operand; /* its place on the command line */
    bool is_pipe;
    bool is_copy; /* of the part before it: checked, and not written */
};

struct merge {
    struct part *parts; /* [n_parts], by shard once all are open */
    size_t n_parts;
    bool has_pipes;
    struct result_queue queue;
    struct result_writer *writer;
};

static const char *name_of(const struct part *part)
{
    return result_reader_name(part->reader);
}

static int suggest_repair(struct error *err)
{
    if (err && err->status == STATUS_DATA)
        return error_append(err, "; align-generate --reuse repairs a run from what is left of it");
    return -1;
}

static int check_same_run(const struct part *part, const struct part *first, struct error *err)
{
    if (receipt_check_job(part->receipt, first->receipt, err) < 0) {
        error_format_suffix(err, " than %s; merge the shards of one run", name_of(first));
        return error_prefix(err, "%s", name_of(part));
    }
    if (part->receipt->shard.count == first->receipt->shard.count)
        return 0;
    error_format(err, STATUS_DATA, "%s: one of %" PRIu64 " shards, but %s is one of %" PRIu64,
                 name_of(part), part->receipt->shard.count, name_of(first),
                 first->receipt->shard.count);
    return suggest_repair(err);
}

static int open_parts(struct merge *merge, const char *const *paths, size_t n_paths,
                      struct error *err)
{
    merge->parts = xcalloc(n_paths, sizeof *merge->parts);
    for (size_t i = 0; i < n_paths; i++) {
        struct part *part = &merge->parts[i];

        if (result_reader_open(&part->reader, paths[i], RESULTS_WHOLE, err) < 0)
            return -1;
        merge->n_parts++;
        part->receipt = result_reader_receipt(part->reader);
        part->operand = i;
        part->is_pipe = !S_ISREG(result_reader_stat(part->reader)->st_mode);
        merge->has_pipes |= part->is_pipe;
        if (check_same_run(part, merge->parts, err) < 0)
            return -1;
    }
    return 0;
}

static int compare_parts(const void *left, const void *right)
{
    const struct part *a = left;
    const struct part *b = right;

    if (a->receipt->shard.index != b->receipt->shard.index)
        return a->receipt->shard.index < b->receipt->shard.index ? -1 : 1;
    return (a->operand > b->operand) - (a->operand < b->operand);
}

static int refuse_missing(const struct merge *merge, uint64_t n_missing, struct error *err)
{
    const struct part *part = merge->parts;
    const struct part *end = part + merge->n_parts;
    uint64_t count = part->receipt->shard.count;
    size_t n_named = 0;

    error_format(err, STATUS_DATA,
                 "%s: one of %" PRIu64 " shards, of which these are missing:", name_of(part),
                 count);
    for (uint64_t shard = 0; shard < count && n_named < MAX_MISSING_NAMED; shard++) {
        while (part < end && part->receipt->shard.index < shard)
            part++;
        if (part == end || part->receipt->shard.index > shard)
            error_format_suffix(err, "%s %" PRIu64 "/%" PRIu64, n_named++ ? "," : "", shard, count);
    }
    if (n_missing > n_named)
        error_format_suffix(err, " and %" PRIu64 " more", n_missing - n_named);
    return error_append(err, "; give every shard as an operand of its own");
}

static int sort_parts(struct merge *merge, struct error *err)
{
    struct part *parts = merge->parts;
    uint64_t n_missing = parts->receipt->shard.count;

    qsort(parts, merge->n_parts, sizeof *parts, compare_parts);
    for (size_t i = 0; i < merge->n_parts; i++) {
        parts[i].is_copy =
            i > 0 && parts[i].receipt->shard.index == parts[i - 1].receipt->shard.index;
        n_missing -= !parts[i].is_copy;
    }
    return n_missing > 0 ? refuse_missing(merge, n_missing, err) : 0;
}

static int check_summary(const struct part *part, const struct part *previous, struct error *err)
{
    const struct summary *summary = result_reader_summary(part->reader);
    const struct summary *other = result_reader_summary(previous->reader);
    struct sharding shard = part->receipt->shard;

    if (summary->n_prompts != other->n_prompts ||
        strcmp(summary->prompts_sha256, other->prompts_sha256) != 0)
        return error_set(err, STATUS_DATA,
                         "%s: made from another input than %s (%" PRIu64 " prompts with "
                         "prompts_sha256 %.12s, not %" PRIu64 " with %.12s)",
                         name_of(part), name_of(previous), summary->n_prompts,
                         summary->prompts_sha256, other->n_prompts, other->prompts_sha256);
    if (part->receipt->shard.index == previous->receipt->shard.index &&
        strcmp(summary->rows_sha256, other->rows_sha256) != 0)
        return error_set(err, STATUS_DATA,
                         "%s: shard %" PRIu64 "/%" PRIu64 " again, but with other rows than %s",
                         name_of(part), shard.index, shard.count, name_of(previous));
    return 0;
}

/* Compares the summaries that have been read. */
static int check_summaries(const struct merge *merge, struct error *err)
{
    const struct part *previous = NULL;

    for (const struct part *part = merge->parts; part < merge->parts + merge->n_parts; part++) {
        if (!result_reader_summary(part->reader))
            continue;
        if (previous && check_summary(part, previous, err) < 0)
            return suggest_repair(err);
        previous = part;
    }
    return 0;
}

static int check_files(const struct merge *merge, struct error *err)
{
    for (size_t i = 0; i < merge->n_parts; i++)
        if (!merge->parts[i].is_pipe && result_reader_skip_rest(merge->parts[i].reader, err) < 0)
            return suggest_repair(err);
    if (check_summaries(merge, err) < 0)
        return -1;
    for (size_t i = 0; i < merge->n_parts; i++)
        if (!merge->parts[i].is_pipe)
            result_reader_rewind(merge->parts[i].reader);
    return 0;
}

static enum gate_status worse(enum gate_status a, enum gate_status b)
{
    if (a == GATE_FAIL || b == GATE_FAIL)
        return GATE_FAIL;
    return a == GATE_PASS ? b : a;
}

static struct receipt merge_receipts(const struct merge *merge)
{
    struct receipt merged = *merge->parts->receipt;

    merged.shard = whole_run;
    for (size_t i = 0; i < merge->n_parts; i++) {
        const struct receipt *receipt = merge->parts[i].receipt;

        merged.gates.cache = worse(merged.gates.cache, receipt->gates.cache);
        merged.gates.batch = worse(merged.gates.batch, receipt->gates.batch);
        merged.gates.reference = worse(merged.gates.reference, receipt->gates.reference);
        if (!merged.checkpoint.files)
            merged.checkpoint.files = receipt->checkpoint.files;
    }
    return merged;
}

static void add_summary(struct summary *total, const struct summary *summary)
{
    total->n_reused += summary->n_reused;
    total->throughput.prompt_tokens += summary->throughput.prompt_tokens;
    total->throughput.shared_prompt_tokens += summary->throughput.shared_prompt_tokens;
    total->throughput.generated_tokens += summary->throughput.generated_tokens;
    total->throughput.accepted_draft_tokens += summary->throughput.accepted_draft_tokens;

    /* Shards run side by side. One without run_s leaves that of the whole unknown. */
    if (summary->throughput.wall_s > total->throughput.wall_s)
        total->throughput.wall_s = summary->throughput.wall_s;
    if (total->throughput.run_s == 0 || summary->throughput.run_s == 0)
        total->throughput.run_s = 0;
    else if (summary->throughput.run_s > total->throughput.run_s)
        total->throughput.run_s = summary->throughput.run_s;
}

static struct summary merge_summaries(const struct merge *merge)
{
    struct summary total = *result_reader_summary(merge->parts->reader);

    for (size_t i = 1; i < merge->n_parts; i++)
        if (!merge->parts[i].is_copy)
            add_summary(&total, result_reader_summary(merge->parts[i].reader));
    return total;
}

/* Copies are read in step with the rest, since one writer may be feeding both pipes. */
static int copy_rows(struct merge *merge, struct output *output, struct error *err)
{
    const struct row *row;
    size_t i;

    for (i = 0; i < merge->n_parts; i++)
        if (result_queue_add(&merge->queue, merge->parts[i].reader, i, err) < 0)
            return suggest_repair(err);
    while ((row = result_queue_peek(&i, &merge->queue))) {
        if (!merge->parts[i].is_copy && result_writer_copy(merge->writer, row, whole_run, err) < 0)
            return -1;
        if (merge->parts[i].is_pipe && output_flush(output, err) < 0)
            return -1;
        if (result_queue_advance(&merge->queue, err) < 0)
            return suggest_repair(err);
    }
    return 0;
}

static int write_stream(struct summary *out, struct merge *merge, struct output *output, bool bare,
                        struct error *err)
{
    struct receipt receipt = merge_receipts(merge);

    if (bare && merge->has_pipes && output_hold(output, err) < 0)
        return -1;
    if (result_writer_open(&merge->writer, output, bare ? NULL : &receipt, err) < 0 ||
        copy_rows(merge, output, err) < 0 || check_summaries(merge, err) < 0)
        return -1;
    *out = merge_summaries(merge);
    if (result_writer_finish(merge->writer, out, err) < 0)
        return -1;
    return output_release(output, err);
}

int merge_streams(struct summary *out, struct output *output, const char *const *paths,
                  size_t n_paths, bool bare, struct error *err)
{
    struct merge merge = {0};
    int result = -1;

    if (open_parts(&merge, paths, n_paths, err) == 0 && sort_parts(&merge, err) == 0 &&
        check_files(&merge, err) == 0)
        result = write_stream(out, &merge, output, bare, err);
    result_writer_free(merge.writer);
    result_queue_free(&merge.queue);
    for (size_t i = 0; i < merge.n_parts; i++)
        result_reader_close(merge.parts[i].reader);
    free(merge.parts);
    return result;
}
