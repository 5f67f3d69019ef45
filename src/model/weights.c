#include "model/weights.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

enum {
    MAX_INDEX_BYTES = 32 << 20
};

#define RESAVE "load it with transformers and call save_pretrained, which writes safetensors"

/* What a folder may have in place of our weights, the most telling first. */
static const struct {
    const char *pattern, *message;
} other_formats[] = {
    {"model*-of-*.safetensors", "the shards have no " WEIGHTS_INDEX "; download it too"},
    {"adapter_model.*", "this adapter has no adapter_config.json; download or copy it too"},
    {"pytorch_model*.bin", "the weights are PyTorch .bin files, which we do not read; " RESAVE},
    {"*.gguf", "the weights are GGUF, which we do not read; get the model's safetensors weights"},
    {"consolidated*", "consolidated weights are not in Hugging Face's layout; download "
                      "model*.safetensors and the index"},
    {"*.safetensors", "the weights must be in " WEIGHTS_SINGLE " or be listed in " WEIGHTS_INDEX},
    {"checkpoint-*", "this folder holds checkpoints but is not one; name one of them"},
};

static bool folder_matches(const char *folder, const char *pattern)
{
    DIR *listing = opendir(folder);
    const struct dirent *entry = NULL;
    bool found = false;

    if (!listing)
        return false;
    while (!found && (entry = readdir(listing)))
        found = fnmatch(pattern, entry->d_name, 0) == 0;
    closedir(listing);
    return found;
}

bool weights_are_in(const char *folder)
{
    return folder_matches(folder, WEIGHTS_SINGLE) || folder_matches(folder, WEIGHTS_INDEX);
}

int weights_check_present(const char *folder, struct error *err)
{
    if (access(folder, R_OK | X_OK) < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", folder);
    if (weights_are_in(folder))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(other_formats); i++)
        if (folder_matches(folder, other_formats[i].pattern))
            return error_set(err, STATUS_DATA, "%s: %s", folder, other_formats[i].message);
    return error_set(err, STATUS_DATA,
                     "%s has no " WEIGHTS_SINGLE " and no " WEIGHTS_INDEX
                     "; name the folder that save_pretrained wrote",
                     folder);
}

/* Under many names, one large header would be read and kept many times. */
static int check_distinct(const struct weight_file *file, const struct weight_file *first,
                          struct error *err)
{
    for (const struct weight_file *other = first; other < file; other++)
        if (file_is_same(&other->opened, &file->opened))
            return error_set(err, STATUS_DATA, "%s and %s are one file", other->path, file->path);
    return 0;
}

/* WEIGHTS has room for one more. */
static int add_file(struct weights *weights, const char *folder, const char *name,
                    struct error *err)
{
    struct weight_file *file = &weights->files[weights->n_files++];

    *file = (struct weight_file){.name = xstrdup(name), .path = path_join(folder, name), .fd = -1};
    if (!file_exists(file->path))
        return error_set(err, STATUS_DATA, "%s is missing; download or copy it again", file->path);
    file->fd = file_open_regular(NULL, file->path, err);
    if (file->fd < 0)
        return -1;
    if (fstat(file->fd, &file->opened) < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", file->path);
    if (check_distinct(file, weights->files, err) < 0)
        return -1;
    if (safetensors_read(&file->header, file->fd, (uint64_t)file->opened.st_size, err) < 0)
        return error_prefix(err, "%s", file->path);
    return 0;
}

static int compare_weights(const void *left, const void *right)
{
    const struct weight *a = left;
    const struct weight *b = right;

    return strcmp(a->tensor->name, b->tensor->name);
}

static int list_tensors(struct weights *weights, struct error *err)
{
    size_t capacity = 0;

    ARRAY_GROW(weights->tensors, capacity, 1);
    for (size_t i = 0; i < weights->n_files; i++) {
        const struct weight_file *file = &weights->files[i];

        ARRAY_GROW(weights->tensors, capacity, weights->n_tensors + file->header.n_tensors);
        for (size_t j = 0; j < file->header.n_tensors; j++)
            weights->tensors[weights->n_tensors++] =
                (struct weight){&file->header.tensors[j], file};
    }
    qsort(weights->tensors, weights->n_tensors, sizeof *weights->tensors, compare_weights);
    for (size_t i = 1; i < weights->n_tensors; i++) {
        const struct weight *weight = &weights->tensors[i];

        if (compare_weights(weight - 1, weight) == 0)
            return error_set(err, STATUS_DATA, "tensor %s is in both %s and %s",
                             weight->tensor->name, weight[-1].file->path, weight->file->path);
    }
    return 0;
}

/* NAMES are in order, and may repeat. */
static int open_files(struct weights *weights, const char *folder, const char *const *names,
                      size_t n_names, struct error *err)
{
    size_t capacity = 0;

    for (size_t i = 0; i < n_names; i++) {
        if (i > 0 && strcmp(names[i - 1], names[i]) == 0)
            continue;
        ARRAY_GROW(weights->files, capacity, weights->n_files + 1);
        if (add_file(weights, folder, names[i], err) < 0)
            return -1;
    }
    return list_tensors(weights, err);
}

static bool stays_in_folder(const char *name)
{
    if (!*name || *name == '/')
        return false;
    for (const char *step = name; *step; step += strspn(step, "/")) {
        size_t length = strcspn(step, "/");

        if (length == 2 && strncmp(step, "..", 2) == 0)
            return false;
        step += length;
    }
    return true;
}

static int check_map(const struct json *map, struct error *err)
{
    if (!json_is(map, JSON_OBJECT) || map->count == 0)
        return error_set(err, STATUS_DATA, "weight_map must be an object that lists the tensors");
    json_for_each (entry, map) {
        if (!json_c_string(entry))
            return error_set(err, STATUS_DATA, "tensor %s has no file name", entry->key);
        if (!stays_in_folder(entry->text))
            return error_set(err, STATUS_DATA,
                             "\"%s\" is outside the checkpoint's folder; an index may name only "
                             "files in it",
                             entry->text);
    }
    return 0;
}

static int check_placement(const struct weights *weights, const struct json *map, struct error *err)
{
    json_for_each (entry, map) {
        const struct weight *weight = weights_find(weights, entry->key);

        if (!weight || strcmp(weight->file->name, entry->text) != 0)
            return error_set(err, STATUS_DATA,
                             "tensor %s is missing from %s; the index and the files must come "
                             "from one save",
                             entry->key, entry->text);
    }
    return 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static int open_mapped(struct weights *weights, const char *folder, const char *index_path,
                       const struct json *map, struct error *err)
{
    if (check_map(map, err) < 0)
        return error_prefix(err, "%s", index_path);

    const char **names = xcalloc(map->count, sizeof *names);
    for (size_t i = 0; i < map->count; i++)
        names[i] = map->items[i].text;
    qsort(names, map->count, sizeof *names, compare_names);
    int result = open_files(weights, folder, names, map->count, err);
    free(names);

    if (result == 0 && check_placement(weights, map, err) < 0)
        return error_prefix(err, "%s", index_path);
    return result;
}

static int open_indexed(struct weights *weights, const char *folder, struct error *err)
{
    const struct json_options options = {.skip_bom = true};
    char *path = path_join(folder, WEIGHTS_INDEX);
    struct json *index = NULL;
    int result = json_parse_file(&index, path, MAX_INDEX_BYTES, &options, err);

    if (result == 0)
        result = open_mapped(weights, folder, path, json_get(index, "weight_map"), err);
    json_free(index);
    free(path);
    return result;
}

int weights_open_file(struct weights **out, const char *folder, const char *name, struct error *err)
{
    struct weights *weights = xcalloc(1, sizeof *weights);

    if ((name ? open_files(weights, folder, &name, 1, err) : open_indexed(weights, folder, err)) <
        0) {
        weights_close(weights);
        return -1;
    }
    *out = weights;
    return 0;
}

int weights_open(struct weights **out, const char *folder, struct error *err)
{
    if (weights_check_present(folder, err) < 0)
        return -1;
    return weights_open_file(out, folder,
                             folder_matches(folder, WEIGHTS_SINGLE) ? WEIGHTS_SINGLE : NULL, err);
}

void weights_close(struct weights *weights)
{
    if (!weights)
        return;
    for (size_t i = 0; i < weights->n_files; i++) {
        struct weight_file *file = &weights->files[i];

        if (file->fd >= 0)
            close(file->fd);
        safetensors_release(&file->header);
        free(file->name);
        free(file->path);
    }
    free(weights->files);
    free(weights->tensors);
    free(weights);
}

const struct weight *weights_find(const struct weights *weights, const char *name)
{
    const struct weight key = {.tensor = &(struct safetensors_tensor){.name = name}};

    return bsearch(&key, weights->tensors, weights->n_tensors, sizeof key, compare_weights);
}

int weight_read(void *out, const struct weight *weight, uint64_t start, size_t size,
                struct error *err)
{
    if (file_pread(out, weight->file->fd, size, weight->tensor->offset + start, err) < 0)
        return error_prefix(err, "%s", weight->file->path);
    return 0;
}

/* By the time of the last status change, which a writer cannot set back. */
int weights_check_unchanged(const struct weights *weights, struct error *err)
{
    for (size_t i = 0; i < weights->n_files; i++) {
        const struct weight_file *file = &weights->files[i];
        struct stat now;

        if (fstat(file->fd, &now) < 0)
            return error_errno(err, STATUS_NO_INPUT, "%s", file->path);
        if (now.st_size != file->opened.st_size ||
            now.st_ctim.tv_sec != file->opened.st_ctim.tv_sec ||
            now.st_ctim.tv_nsec != file->opened.st_ctim.tv_nsec)
            return error_set(err, STATUS_DATA,
                             "%s changed while it was being read; run again once it is saved",
                             file->path);
    }
    return 0;
}
