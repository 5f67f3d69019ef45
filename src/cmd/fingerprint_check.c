#include "cmd/fingerprint_check.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/pipe.h"

/* A result stream may be far longer, but only its first row is needed. */
enum {
    MAX_BYTES = 16 << 20,
    READ_BYTES = 64 << 10
};

static int read_start(struct buffer *out, const char *path, struct error *err)
{
    int fd = pipe_open(path, err);

    if (fd < 0)
        return -1;

    ssize_t size = pipe_wait(fd, -1) < 0 ? -1 : 1;
    while (size > 0 && out->length < MAX_BYTES) {
        size = pipe_read(buffer_reserve(out, READ_BYTES), fd, READ_BYTES);
        buffer_commit(out, size > 0 ? (size_t)size : 0);
    }

    int result = size < 0 ? error_errno(err, STATUS_NO_INPUT, "%s", path) : 0;
    close(fd);
    return result;
}

static bool is_receipt(const struct json *row)
{
    return json_string_is(json_get(row, "row_type"), "receipt");
}

static int take_row(struct recorded *recorded, struct json *row, struct error *err)
{
    const struct json *checkpoint = is_receipt(row) ? json_get(row, "checkpoint") : row;

    ARRAY_GROW(recorded->entries, recorded->capacity, recorded->count + 1);
    recorded->entries[recorded->count++] =
        (struct recorded_entry){row, checkpoint, json_c_string(json_get(checkpoint, "path")),
                                json_c_string(json_get(checkpoint, "base")),
                                json_c_string(json_get(checkpoint, "adapter"))};
    if (!json_c_string(json_get(checkpoint, "fingerprint")))
        return error_set(err, STATUS_DATA,
                         "this row has no fingerprint; give the output of align-fingerprint, or a "
                         "result stream with its receipt");
    return 0;
}

static size_t line_at(const char *text, size_t offset)
{
    size_t line = 1;

    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n';
    return line;
}

static int read_rows(struct recorded *out, const char *path, const char *text, size_t length,
                     struct error *err)
{
    static const char space[] = " \t\r\n";

    for (size_t at = strspn(text, space); at < length; at += strspn(text + at, space)) {
        struct json_fault fault = {0};
        struct json *row = NULL;
        size_t size = 0;

        if (json_scan(&size, &fault, text + at, length - at, NULL, err) < 0 ||
            json_parse(&row, &fault, text + at, size, NULL, err) < 0 || take_row(out, row, err) < 0)
            return error_prefix(err, "%s:%zu", path, line_at(text, at + fault.offset));
        if (is_receipt(row))
            return 0;
        at += size;
    }
    if (length >= MAX_BYTES)
        return error_set(err, STATUS_DATA, "%s has over 16 MiB of rows; split it", path);
    if (out->count == 0)
        return error_set(err, STATUS_DATA, "%s is empty, so there is nothing to compare", path);
    return 0;
}

int recorded_read(struct recorded *out, const char *path, struct error *err)
{
    struct buffer text = {0};
    int result = read_start(&text, path, err);

    if (result == 0)
        result = read_rows(out, path, buffer_string(&text), text.length, err);
    buffer_free(&text);
    return result;
}

void recorded_release(struct recorded *recorded)
{
    for (size_t i = 0; i < recorded->count; i++)
        json_free(recorded->entries[i].row);
    free(recorded->entries);
}

static bool has_path(const struct recorded_entry *entry, const char *name)
{
    return entry->path && strcmp(entry->path, name) == 0;
}

const struct recorded_entry *recorded_find(const struct recorded *recorded, const char *name,
                                           size_t position, size_t n_names)
{
    const struct recorded_entry *entries = recorded->entries;
    const struct recorded_entry *placed = recorded->count == n_names ? &entries[position] : NULL;

    if (recorded->count == 1)
        return entries;
    if (placed && has_path(placed, name))
        return placed;
    for (size_t i = 0; i < recorded->count; i++)
        if (has_path(&entries[i], name))
            return &entries[i];
    return placed;
}

bool recorded_has_files(const struct recorded_entry *entry)
{
    return json_is(json_get(entry->checkpoint, "files"), JSON_OBJECT);
}

struct comparison {
    const char *name;
    void (*report)(void *context, const char *message);
    void *context;
    int n_differences;
};

static void compare(struct comparison *comparison, const char *what, const struct json *before,
                    const struct json *now)
{
    const char *old = json_c_string(before);
    const char *new = json_c_string(now);

    if (old && new ? strcmp(old, new) == 0 : old == new)
        return;

    char *message = xasprintf("%s: %s differs: it was %s and is %s", comparison->name, what,
                              old ? old : "absent", new ? new : "absent");
    comparison->report(comparison->context, message);
    comparison->n_differences++;
    free(message);
}

int recorded_compare(const struct recorded_entry *entry, const struct json *row,
                     void (*report)(void *context, const char *message), void *context)
{
    static const char *const parts[] = {"weights", "config", "adapter_digest", "tokenizer",
                                        "chat_template"};
    struct comparison comparison = {json_c_string(json_get(row, "path")), report, context};
    const struct json *old_files = json_get(entry->checkpoint, "files");
    const struct json *new_files = json_get(row, "files");

    compare(&comparison, "fingerprint", json_get(entry->checkpoint, "fingerprint"),
            json_get(row, "fingerprint"));
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (json_get(entry->row, parts[i]))
            compare(&comparison, parts[i], json_get(entry->row, parts[i]), json_get(row, parts[i]));
    if (!recorded_has_files(entry))
        return comparison.n_differences;
    json_for_each (file, old_files)
        compare(&comparison, file->key, file, json_get_n(new_files, file->key, file->key_length));
    json_for_each (file, new_files)
        if (!json_get_n(old_files, file->key, file->key_length))
            compare(&comparison, file->key, NULL, file);
    return comparison.n_differences;
}
