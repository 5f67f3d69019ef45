#include "model/catalog.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"

static const char *const dtype_names[] = {
    [DTYPE_F32] = "F32",
    [DTYPE_F16] = "F16",
    [DTYPE_BF16] = "BF16",
};

/* Of peft, TRL's value-head models, DistributedDataParallel, and multimodal models. */
static const char *const wrappers[] = {
    "base_model.", "pretrained_model.", "module.", "model.", "language_model.", NULL,
};

/* At the start of any step of a name. The first that fits wins. */
static const struct {
    const char *stored, *plain;
} renamings[] = {
    {"_orig_mod.", ""},
    {"_fsdp_wrapped_module.", ""},
    {"_checkpoint_wrapped_module.", ""},
    {"embed_out.", FORWARD_HEAD "."},
    {"block_sparse_moe.input_linear.weight", "mlp.experts.gate_up_proj"},
    {"block_sparse_moe.output_linear.weight", "mlp.experts.down_proj"},
    {"block_sparse_moe.", "mlp."},
    {"router.layer.", "router."},
    {"w1.", "gate_proj."},
    {"w2.", "down_proj."},
    {"w3.", "up_proj."},
    {"lora_magnitude_vector.weight", "lora_magnitude_vector"},
    {"token_adapter.", ""},
    {"original_module.", "base_layer."},
};

static size_t match_length(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? strlen(start) : 0;
}

static size_t prefix_length(const char *name, const char *const *prefixes)
{
    size_t length = 0;

    for (; *prefixes && length == 0; prefixes++)
        length = match_length(name, *prefixes);
    return length;
}

/* Appends the step that NAME starts with, or what replaces it. Returns the length that it took. */
static size_t rename_step(struct buffer *out, const char *name)
{
    size_t length = 0;

    for (size_t i = 0; i < ARRAY_SIZE(renamings); i++) {
        length = match_length(name, renamings[i].stored);
        if (length > 0) {
            buffer_append_string(out, renamings[i].plain);
            return length;
        }
    }
    length = strcspn(name, ".");
    length += name[length] == '.';
    buffer_append(out, name, length);
    return length;
}

static char *plain_name(const struct family *family, const char *name)
{
    struct buffer plain = {0};

    while (*name) {
        size_t length = 0;

        if (plain.length == 0)
            length = size_max(prefix_length(name, wrappers), match_length(name, family->prefix));
        name += length > 0 ? length : rename_step(&plain, name);
    }
    return buffer_take(&plain);
}

static int compare_entries(const void *left, const void *right)
{
    return strcmp(((const struct catalog_entry *)left)->name,
                  ((const struct catalog_entry *)right)->name);
}

int catalog_open(struct catalog *out, const struct weights *weights,
                 const struct model_shape *shape, struct error *err)
{
    out->family = shape->family;
    out->n_entries = weights->n_tensors;
    out->entries = xcalloc(out->n_entries, sizeof *out->entries);
    for (size_t i = 0; i < out->n_entries; i++) {
        const char *stored = weights->tensors[i].tensor->name;
        char *name = plain_name(shape->family, stored);

        /* TRL's value head reads the model, and changes nothing in it. */
        out->entries[i] =
            (struct catalog_entry){name, &weights->tensors[i],
                                   shape_skips(shape, stored) || shape_skips(shape, name) ||
                                       match_length(name, "v_head.") > 0};
    }
    qsort(out->entries, out->n_entries, sizeof *out->entries, compare_entries);
    for (size_t i = 1; i < out->n_entries; i++) {
        const struct catalog_entry *entry = &out->entries[i];

        if (compare_entries(entry - 1, entry) == 0 && !entry->is_extra)
            return catalog_fail(entry, err, "and tensor %s have one place in the model; keep one",
                                entry[-1].weight->tensor->name);
    }
    return 0;
}

void catalog_release(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->n_entries; i++)
        free(catalog->entries[i].name);
    free(catalog->entries);
}

struct catalog_entry *catalog_find(const struct catalog *catalog, const char *name,
                                   const char *suffix)
{
    char *whole = xasprintf("%s%s", name, suffix);
    struct catalog_entry key = {plain_name(catalog->family, whole)};
    struct catalog_entry *entry =
        bsearch(&key, catalog->entries, catalog->n_entries, sizeof key, compare_entries);

    free(key.name);
    free(whole);
    return entry;
}

const struct catalog_entry *catalog_find_unused(const struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->n_entries; i++)
        if (!catalog->entries[i].used && !catalog->entries[i].is_extra)
            return &catalog->entries[i];
    return NULL;
}

void catalog_drop_experts(struct catalog *catalog, const char *name)
{
    char *module = plain_name(catalog->family, name);

    strrchr(module, '.')[1] = '\0';
    for (size_t i = 0; i < catalog->n_entries; i++) {
        size_t length = match_length(catalog->entries[i].name, module);

        if (length > 0 && isdigit((unsigned char)catalog->entries[i].name[length]))
            catalog->entries[i].used = true;
    }
    free(module);
}

struct location catalog_use(struct catalog_entry *entry)
{
    const struct weight *weight = entry->weight;

    entry->used = true;
    return (struct location){NULL, weight->file->fd, weight->tensor->offset, weight->file->path};
}

int catalog_fail(const struct catalog_entry *entry, struct error *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    error_format(err, STATUS_DATA, "%s: tensor %s %s", entry->weight->file->path,
                 entry->weight->tensor->name, text);
    free(text);
    return -1;
}

static void print_dims(struct buffer *out, const uint64_t *dims, int n_dims)
{
    buffer_append_byte(out, '[');
    for (int i = 0; i < n_dims; i++)
        buffer_printf(out, "%s%" PRIu64, i ? ", " : "", dims[i]);
    buffer_append_byte(out, ']');
}

int catalog_check_dims(const struct catalog_entry *entry, const int *dims, int n_dims,
                       struct error *err)
{
    const struct safetensors_tensor *tensor = entry->weight->tensor;
    uint64_t wanted[SAFETENSORS_MAX_DIMS] = {0};
    struct buffer text = {0};

    for (int i = 0; i < n_dims; i++)
        wanted[i] = (uint64_t)dims[i];
    if (tensor->n_dims == n_dims &&
        memcmp(tensor->dims, wanted, (size_t)n_dims * sizeof *wanted) == 0)
        return 0;
    print_dims(&text, tensor->dims, tensor->n_dims);
    buffer_append_string(&text, ", but the config calls for ");
    print_dims(&text, wanted, n_dims);
    catalog_fail(entry, err, "has shape %s", text.data);
    buffer_free(&text);
    return -1;
}

int catalog_dtype(enum dtype *out, const struct catalog_entry *entry, struct error *err)
{
    const char *name = entry->weight->tensor->dtype;

    for (size_t i = 0; i < ARRAY_SIZE(dtype_names); i++) {
        if (strcmp(name, dtype_names[i]) == 0) {
            *out = (enum dtype)i;
            return 0;
        }
    }
    return catalog_fail(entry, err,
                        "has dtype %s, which is not supported; save it as bf16, f16 or f32", name);
}

int catalog_take(struct matrix_part *out, struct catalog_entry *entry, const int *dims, int n_dims,
                 struct error *err)
{
    if (catalog_dtype(&out->dtype, entry, err) < 0 ||
        catalog_check_dims(entry, dims, n_dims, err) < 0)
        return -1;
    matrix_part_locate(out, catalog_use(entry));
    return 0;
}
