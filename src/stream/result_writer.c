#include "stream/result_writer.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

struct result_writer {
    struct output *output;
    bool bare;
    uint64_t n_rows, n_errors, n_length;
    struct digest *rows_sha256;
    struct buffer line;
};

int result_writer_open(struct result_writer **out, struct output *output,
                       const struct receipt *receipt, struct error *err)
{
    struct result_writer *writer = xcalloc(1, sizeof *writer);

    writer->output = output;
    writer->bare = !receipt;
    writer->rows_sha256 = digest_new(DIGEST_SHA256);
    if (receipt)
        receipt_write(&writer->line, receipt);
    if (output_write(output, writer->line.data, writer->line.length, err) < 0) {
        result_writer_free(writer);
        return -1;
    }
    *out = writer;
    return 0;
}

int result_writer_copy(struct result_writer *writer, const struct row *row, struct sharding shard,
                       struct error *err)
{
    struct buffer *line = &writer->line;

    buffer_clear(line);
    row_relabel(line, row, shard, NULL);
    writer->n_rows++;
    writer->n_errors += row->type == ROW_ERROR;
    writer->n_length += row->hit_length;
    digest_add(writer->rows_sha256, line->data, line->length);
    return output_queue(writer->output, line->data, line->length, err);
}

int result_writer_put(struct result_writer *writer, const struct row *row, struct sharding shard,
                      struct error *err)
{
    return result_writer_copy(writer, row, shard, err) < 0 ? -1 : output_flush(writer->output, err);
}

/* Rounds *SECONDS first, so that a merge of one stream repeats the rate. */
static double round_rate(double *seconds, uint64_t n_tokens)
{
    *seconds = *seconds > 0 ? fmax(round(*seconds * 1e3), 1) / 1e3 : 0;
    return *seconds > 0 ? round((double)n_tokens / *seconds * 1e2) / 1e2 : 0;
}

int result_writer_finish(struct result_writer *writer, struct summary *summary, struct error *err)
{
    uint64_t n_tokens = summary->throughput.generated_tokens;

    summary->throughput.tokens_per_s = round_rate(&summary->throughput.wall_s, n_tokens);
    summary->throughput.run_tokens_per_s = round_rate(&summary->throughput.run_s, n_tokens);
    summary->n_rows = writer->n_rows;
    summary->n_errors = writer->n_errors;
    summary->n_length = writer->n_length;
    digest_hex(summary->rows_sha256, writer->rows_sha256);
    buffer_clear(&writer->line);
    if (!writer->bare)
        summary_write(&writer->line, summary);
    return output_write(writer->output, writer->line.data, writer->line.length, err);
}

void result_writer_free(struct result_writer *writer)
{
    if (!writer)
        return;
    digest_free(writer->rows_sha256);
    buffer_free(&writer->line);
    free(writer);
}
