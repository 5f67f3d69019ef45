#include "stream/answers.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "stream/line_file.h"
#include "stream/receipt.h"

/* Each row has two: one by its input, and one by its index. */
struct entry {
    uint64_t key;
    int64_t sample;
    off_t offset;
    size_t length;
};

struct answers_file {
    struct line_file file;
    struct entry *entries; /* in order of key and sample */
    size_t n_entries, capacity;
    struct arena strings;
    const char *tokenizer; /* NULL in a bare stream */
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->sample > b->sample) - (a->sample < b->sample);
}

static void take_row(struct answers_file *answers, const struct row *row)
{
    struct entry entry = {row->index, row->sample,
                          answers->file.next_offset - (off_t)row->line.length, row->line.length};
    struct receipt receipt;

    if (row->type == ROW_RECEIPT && receipt_read(&receipt, &answers->strings, row->line, NULL) == 0)
        answers->tokenizer = receipt.tokenizer;
    if (row->type != ROW_COMPLETION)
        return;
    ARRAY_GROW(answers->entries, answers->capacity, answers->n_entries + 2);
    answers->entries[answers->n_entries++] = entry;
    entry.key = XXH3_64bits(row->input.text, row->input.length);
    answers->entries[answers->n_entries++] = entry;
}

int answers_open(struct answers_file **out, const char *path, struct error *err)
{
    struct answers_file *answers = xcalloc(1, sizeof *answers);
    int result = line_file_open(&answers->file, path, true, err);
    struct row_span line;
    struct row row;

    while (result >= 0 && (result = line_file_next(&line, &answers->file, err)) > 0)
        if (row_scan(&row, line.text, line.length, NULL) == 0)
            take_row(answers, &row);
    if (result == 0 && answers->n_entries == 0)
        result = error_set(err, STATUS_DATA,
                           "%s: holds no completion to draft from; give a stream that "
                           "align-generate wrote",
                           path);
    if (result < 0) {
        answers_close(answers);
        return -1;
    }
    qsort(answers->entries, answers->n_entries, sizeof *answers->entries, compare_entries);
    *out = answers;
    return 0;
}

void answers_close(struct answers_file *answers)
{
    if (!answers)
        return;
    line_file_close(&answers->file);
    arena_free(&answers->strings);
    free(answers->entries);
    free(answers);
}

bool answers_have_other_ids(const struct answers_file *answers, const char *tokenizer)
{
    return answers->tokenizer && strcmp(answers->tokenizer, tokenizer) != 0;
}

/* The entry for KEY whose sample is the nearest to SAMPLE, or NULL. */
static const struct entry *find_entry(const struct answers_file *answers, uint64_t key,
                                      int64_t sample)
{
    const struct entry wanted = {key, sample};
    size_t low = 0, high = answers->n_entries;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (compare_entries(&answers->entries[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < answers->n_entries && answers->entries[low].key == key)
        return &answers->entries[low];
    return low > 0 && answers->entries[low - 1].key == key ? &answers->entries[low - 1] : NULL;
}

struct json *answers_find(const struct answers_file *answers, const struct row_head *head)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    uint64_t key = XXH3_64bits(head->input, strlen(head->input));
    const struct entry *entry = find_entry(answers, key, head->sample);
    struct json *row = NULL;

    if (!entry && !(entry = find_entry(answers, head->index, head->sample)))
        return NULL;

    char *line = xmalloc(entry->length);

    if (line_file_fetch(line, &answers->file, entry->offset, entry->length, NULL) == 0)
        json_parse(&row, NULL, line, entry->length, &options, NULL);
    free(line);
    return row;
}
