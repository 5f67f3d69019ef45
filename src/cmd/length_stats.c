#include "cmd/length_stats.h"

#include "format/json_writer.h"

void length_stats_add(struct length_stats *lengths, const struct request *request)
{
    size_t length = request->n_continuations ? 0 : request->ids.count;

    if (request->code) {
        lengths->n_errors++;
        return;
    }
    for (size_t i = 0; i < request->n_continuations; i++)
        length = size_max(length, request->context.count + request->continuations[i].count);
    ARRAY_GROW(lengths->counts, lengths->capacity, length + 1);
    while (lengths->n_counts <= length)
        lengths->counts[lengths->n_counts++] = 0;
    lengths->counts[length]++;
    lengths->n_good++;
    lengths->n_tokens += length;
}

/* The least length that PERCENT of the requests, and at least one, stay within. */
static size_t percentile(const struct length_stats *lengths, uint64_t percent)
{
    uint64_t n_within = lengths->counts[0];
    size_t length = 0;

    while (n_within == 0 || 100 * n_within < percent * lengths->n_good)
        n_within += lengths->counts[++length];
    return length;
}

void length_stats_write_row(struct buffer *line, const struct length_stats *lengths)
{
    static const struct {
        const char *name;
        uint64_t percent;
    } marks[] = {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

    json_begin_object(line);
    json_member_string(line, "row_type", "stats");
    json_member_uint(line, "n_prompts", lengths->n_good + lengths->n_errors);
    json_member_uint(line, "n_errors", lengths->n_errors);
    json_member_uint(line, "n_tokens", lengths->n_tokens);
    if (lengths->n_good > 0) {
        json_member_object(line, "length");
        json_member_double(line, "mean", (double)lengths->n_tokens / (double)lengths->n_good);
        for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
            json_member_uint(line, marks[i].name, percentile(lengths, marks[i].percent));
        json_end_object(line);
    } else {
        json_member_null(line, "length");
    }
    json_end_object(line);
    buffer_append_byte(line, '\n');
}

void length_stats_free(struct length_stats *lengths)
{
    free(lengths->counts);
}
