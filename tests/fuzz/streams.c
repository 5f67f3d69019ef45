/* Whatever is salvaged from a file makes, written out again, a stream that merge accepts. */
#include <string.h>

#include "stream/merge.h"
#include "stream/result_reader.h"
#include "stream/result_writer.h"
#include "tests/fuzz/fuzz.h"

static int merge(struct summary *summary, const char *path)
{
    const char *const twice[] = {path, path};
    struct output *output;
    struct error err;

    if (output_open(&output, "/dev/null", &err) < 0)
        abort();

    int result = merge_streams(summary, output, twice, 2, false, &err);

    assert(result == 0 || err.status == STATUS_DATA);
    output_close(output);
    return result;
}

static void describe(const struct receipt *receipt)
{
    struct receipt other = *receipt;
    struct buffer banner = {0};
    struct error err;

    receipt_banner(&banner, receipt);
    assert(!memchr(banner.data, '\x1b', banner.length));
    buffer_free(&banner);
    other.job = "";
    other.sampling = "{\"seed\":1}";
    receipt_check_job(&other, receipt, &err);
}

static void rewrite(struct summary *summary, const char *path, struct result_reader *reader)
{
    struct receipt receipt = *result_reader_receipt(reader);
    struct result_writer *writer;
    struct output *output;
    struct buffer line = {0};
    struct row row;
    uint64_t n_results;
    bool is_altered;

    receipt.shard = (struct sharding){0, 1};
    if (output_open(&output, path, NULL) < 0 ||
        result_writer_open(&writer, output, &receipt, NULL) < 0)
        abort();
    result_reader_survey(&n_results, &is_altered, reader, NULL);
    result_reader_rewind(reader);
    while (result_reader_next(reader, NULL) > 0) {
        assert(!line.data || row_compare(result_reader_row(reader), &row) >= 0);
        if (line.data && row_compare(result_reader_row(reader), &row) == 0)
            continue;
        buffer_clear(&line);
        row_relabel(&line, result_reader_row(reader), receipt.shard, "{\"new\":1}");
        if (row_scan(&row, line.data, line.length, NULL) < 0 ||
            result_writer_put(writer, &row, receipt.shard, NULL) < 0)
            abort();
    }
    if (result_writer_finish(writer, summary, NULL) < 0)
        abort();
    result_writer_free(writer);
    output_close(output);
    buffer_free(&line);
}

static void salvage(struct result_reader *reader)
{
    struct summary written = {0};
    struct summary merged;
    char path[32];
    int fd = memfd_create("salvaged", 0);

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    rewrite(&written, path, reader);
    if (merge(&merged, path) < 0)
        abort();
    assert(strcmp(merged.rows_sha256, written.rows_sha256) == 0);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);
    struct result_reader *reader;
    struct summary summary;

    merge(&summary, path);
    if (result_reader_open(&reader, path, RESULTS_SALVAGE, NULL) < 0)
        return 0;
    if (result_reader_receipt(reader)) {
        describe(result_reader_receipt(reader));
        salvage(reader);
    }
    result_reader_close(reader);
    return 0;
}
