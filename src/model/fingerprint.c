#include "model/fingerprint.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "format/json_writer.h"
#include "model/adapter.h"
#include "model/crew.h"

enum {
    READ_BYTES = 256 << 10, /* stays in the cache between the copy and the digest */
    PIECE_BYTES = 16 << 20, /* of a tensor, for one thread; part of the digest's definition */
};

/* Keys that say who saved a config and how, at any depth. The dtype is that of the tensors. */
static const char *const bookkeeping_keys[] = {
    "transformers_version", "name_or_path", "torch_dtype", "dtype", "use_cache", "unsloth_version",
};

/* A run of bytes that is digested on its own. */
struct piece {
    const struct weight_file *file;
    uint64_t offset, n_bytes;
    char hex[DIGEST_HEX_SIZE];
};

struct pieces {
    enum digest_kind kind;
    struct piece *list;
    size_t count, capacity;
};

static void add_piece(struct pieces *pieces, const struct weight_file *file, uint64_t offset,
                      uint64_t n_bytes)
{
    ARRAY_GROW(pieces->list, pieces->capacity, pieces->count + 1);
    pieces->list[pieces->count++] = (struct piece){file, offset, n_bytes};
}

static int digest_piece(void *job, size_t task, struct error *err)
{
    const struct pieces *pieces = job;
    struct piece *piece = &pieces->list[task];
    struct digest *digest = digest_new(pieces->kind);
    void *bytes = xmalloc(size_min(piece->n_bytes, READ_BYTES));
    int result = 0;

    for (uint64_t at = 0; at < piece->n_bytes && result == 0; at += READ_BYTES) {
        size_t size = size_min(piece->n_bytes - at, READ_BYTES);

        if (file_pread(bytes, piece->file->fd, size, piece->offset + at, err) < 0)
            result = error_prefix(err, "%s", piece->file->path);
        else
            digest_add(digest, bytes, size);
    }
    digest_hex(piece->hex, digest);
    digest_free(digest);
    free(bytes);
    return result;
}

static int digest_weights(char out[DIGEST_HEX_SIZE], const struct weights *weights, int n_threads,
                          struct error *err)
{
    struct pieces pieces = {.kind = DIGEST_XXH3};
    struct digest *digest = digest_new(DIGEST_XXH3);

    digest_add_u64(digest, weights->n_tensors);
    for (size_t i = 0; i < weights->n_tensors; i++) {
        const struct safetensors_tensor *tensor = weights->tensors[i].tensor;

        digest_add_string(digest, tensor->name);
        digest_add_string(digest, tensor->dtype);
        digest_add_u64(digest, (uint64_t)tensor->n_dims);
        for (int j = 0; j < tensor->n_dims; j++)
            digest_add_u64(digest, tensor->dims[j]);
        for (uint64_t at = 0; at < tensor->n_bytes; at += PIECE_BYTES)
            add_piece(&pieces, weights->tensors[i].file, tensor->offset + at,
                      size_min(tensor->n_bytes - at, PIECE_BYTES));
    }

    int result = crew_run(digest_piece, &pieces, pieces.count, n_threads, err);
    for (size_t i = 0; i < pieces.count; i++)
        digest_add_string(digest, pieces.list[i].hex);
    digest_hex(out, digest);
    digest_free(digest);
    free(pieces.list);
    return result;
}

static bool is_bookkeeping(const struct json *member)
{
    for (size_t i = 0; i < ARRAY_SIZE(bookkeeping_keys); i++)
        if (json_key_is(member, bookkeeping_keys[i]))
            return true;
    return member->key[0] == '_';
}

static int compare_keys(const struct json *a, const struct json *b)
{
    if (a->key_length != b->key_length)
        return a->key_length < b->key_length ? -1 : 1;
    return memcmp(a->key, b->key, a->key_length);
}

/* By key, and members with one key in the order of the file. */
static int compare_members(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left;
    const struct json *b = *(const struct json *const *)right;
    int order = compare_keys(a, b);

    return order ? order : (a > b) - (a < b);
}

static void write_canonical(struct buffer *out, const struct json *value);

static void write_canonical_object(struct buffer *out, const struct json *object)
{
    const struct json **members = xcalloc(object->count, sizeof(const struct json *));

    for (size_t i = 0; i < object->count; i++)
        members[i] = &object->items[i];
    qsort(members, object->count, sizeof(const struct json *), compare_members);
    json_begin_object(out);
    for (size_t i = 0; i < object->count; i++) {
        bool overridden = i + 1 < object->count && compare_keys(members[i], members[i + 1]) == 0;

        if (!overridden && !is_bookkeeping(members[i])) {
            json_write_key_n(out, members[i]->key, members[i]->key_length);
            write_canonical(out, members[i]);
        }
    }
    json_end_object(out);
    free(members);
}

/* One spelling for each value: 1e4 and 10000.0 are the same number. */
static void write_canonical(struct buffer *out, const struct json *value)
{
    double number = 0;

    if (json_is(value, JSON_OBJECT)) {
        write_canonical_object(out, value);
    } else if (json_is(value, JSON_ARRAY)) {
        json_begin_array(out);
        json_for_each (item, value)
            write_canonical(out, item);
        json_end_array(out);
    } else if (json_to_double(&number, value)) {
        json_write_double(out, number);
    } else {
        json_write_value(out, value);
    }
}

static void digest_configs(char out[DIGEST_HEX_SIZE], const struct model *model)
{
    struct buffer text = {0};

    write_canonical(&text, model->config);
    write_canonical(&text, model->generation_config);
    digest_hex_of(out, DIGEST_XXH3, text.data, text.length);
    buffer_free(&text);
}

static int digest_adapter(char out[DIGEST_HEX_SIZE], const struct model *model, int n_threads,
                          struct error *err)
{
    if (digest_weights(out, model->adapter->weights, n_threads, err) < 0)
        return -1;

    struct digest *digest = digest_new(DIGEST_XXH3);

    digest_add_string(digest, out);
    digest_add_string(digest, buffer_string(&model->adapter->readings));
    digest_add_u64(digest, model->shape.tied);
    digest_hex(out, digest);
    digest_free(digest);
    return 0;
}

int fingerprint_compute(struct fingerprint *out, const struct model *model, int n_threads,
                        struct error *err)
{
    if (digest_weights(out->weights, model->weights, n_threads, err) < 0)
        return -1;
    return fingerprint_finish(out, model, n_threads, err);
}

int fingerprint_finish(struct fingerprint *out, const struct model *model, int n_threads,
                       struct error *err)
{
    *out->adapter = '\0';
    if (model->adapter && digest_adapter(out->adapter, model, n_threads, err) < 0)
        return -1;
    digest_configs(out->config, model);

    struct digest *digest = digest_new(DIGEST_XXH3);
    digest_add_string(digest, out->weights);
    digest_add_string(digest, out->config);
    if (model->adapter)
        digest_add_string(digest, out->adapter);
    digest_hex(out->whole, digest);
    digest_free(digest);
    return 0;
}

static void add_files(struct pieces *pieces, const struct weights *weights)
{
    for (size_t i = 0; i < weights->n_files; i++)
        add_piece(pieces, &weights->files[i], 0, (uint64_t)weights->files[i].opened.st_size);
}

int fingerprint_files_json(char **out, const struct model *model, int n_threads, struct error *err)
{
    struct pieces pieces = {.kind = DIGEST_SHA256};
    struct buffer text = {0};

    if (model->adapter)
        add_files(&pieces, model->adapter->weights);
    add_files(&pieces, model->weights);

    int result = crew_run(digest_piece, &pieces, pieces.count, n_threads, err);
    if (result == 0) {
        json_begin_object(&text);
        for (size_t i = 0; i < pieces.count; i++)
            json_member_string(&text, pieces.list[i].file->name, pieces.list[i].hex);
        json_end_object(&text);
        *out = buffer_take(&text);
    }
    free(pieces.list);
    return result;
}
