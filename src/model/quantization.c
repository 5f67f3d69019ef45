/* The tensors that a quantized weight is saved as. Their names are the weight's, with a suffix. */
#include "model/quantization.h"

#include <fnmatch.h>
#include <string.h>

#include "base/alloc.h"

#define ZEROS "_zero_point"
#define SHAPE "_shape"

/* How codes may be saved. */
static const struct layout {
    const char *suffix, *dtype;
    enum code code;
    int unit_bytes; /* of the dtype; or of the last dimension, where a row is cut in blocks */
    bool in_blocks;
} layouts[] = {
    {"", "F8_E4M3", CODE_E4M3, 1},   {"", "I8", CODE_U8, 1},
    {"_packed", "I32", CODE_U4, 4},  {"_packed", "I32", CODE_U8, 4},
    {"_packed", "U8", CODE_E2M1, 1}, {"_blocks", "U8", CODE_E2M1, 16, true},
};

static const char *const scale_suffixes[] = {"_scale", "_scale_inv", "_scales"};

static const char *const activation_patterns[] = {
    "*.input_scale", "*.input" ZEROS, "*.output_scale",    "*.output" ZEROS,
    "*.[qkv]_scale", "*.[qkv]" ZEROS, "*activation_scale", "*.kv_scale",
};

/* A weight, and the tensors that it is saved as. */
struct saved {
    int n_stacked; /* experts, or 1 */
    int n_out, n_in;
    struct catalog_entry *codes, *scales, *zeros;
};

static bool has_dtype(const struct catalog_entry *entry, const char *dtype)
{
    return entry && strcmp(entry->weight->tensor->dtype, dtype) == 0;
}

struct catalog_entry *quantization_find(const struct quantization *quantization,
                                        const struct catalog *catalog, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts) && quantization->n_schemes > 0; i++) {
        struct catalog_entry *entry = catalog_find(catalog, name, layouts[i].suffix);

        if (has_dtype(entry, layouts[i].dtype))
            return entry;
    }
    return NULL;
}

static int blocks_in(int n, int block)
{
    return (int)size_ceil_div((size_t)n, (size_t)block);
}

static int check_codes(const struct saved *saved, const struct tensor_spec *spec,
                       const struct layout *layout, struct error *err)
{
    int n_units = blocks_in((int)code_bytes(layout->code, (size_t)saved->n_in), layout->unit_bytes);
    int dims[] = {saved->n_stacked, saved->n_out, n_units, layout->unit_bytes};

    if (layout->in_blocks && saved->n_in % (2 * layout->unit_bytes) != 0)
        return catalog_fail(saved->codes, err, "cannot hold rows of %d in blocks", saved->n_in);
    return catalog_check_dims(saved->codes, dims + 3 - spec->n_dims,
                              spec->n_dims + layout->in_blocks, err);
}

/* Savers differ in whether they keep dimensions of size 1. */
static int check_grid(const struct saved *saved, const struct catalog_entry *entry, int n_rows,
                      int n_columns, struct error *err)
{
    const struct safetensors_tensor *tensor = entry->weight->tensor;
    int dims[] = {saved->n_stacked, n_rows, n_columns};
    bool stacked = saved->n_stacked > 1;

    if (n_columns == 1 && tensor->n_elements == (uint64_t)saved->n_stacked * (uint64_t)n_rows &&
        (tensor->n_dims < 2 || tensor->dims[tensor->n_dims - 1] == 1))
        return 0;
    return catalog_check_dims(entry, dims + !stacked, 2 + stacked, err);
}

static int check_scales(struct packing *packing, const struct saved *saved, struct error *err)
{
    packing->power_scales = has_dtype(saved->scales, "U8") || has_dtype(saved->scales, "F8_E8M0");
    if (!packing->power_scales && catalog_dtype(&packing->scale_dtype, saved->scales, err) < 0)
        return -1;
    return check_grid(saved, saved->scales, blocks_in(saved->n_out, packing->block_out),
                      blocks_in(saved->n_in, packing->block_in), err);
}

/* Early versions saved them for symmetric schemes too. */
static int check_zeros(struct packing *packing, const struct saved *saved, struct error *err)
{
    int n_rows = blocks_in(saved->n_out, packing->block_out);

    if (!saved->zeros)
        return packing->has_zeros ? catalog_fail(saved->codes, err, "has no zero points") : 0;
    packing->has_zeros = true;
    packing->zeros_in_words = has_dtype(saved->zeros, "I32");
    if (code_usual_zero(packing->code) == 0 || saved->n_stacked > 1 ||
        !(packing->zeros_in_words || has_dtype(saved->zeros, "I8")))
        return catalog_fail(saved->zeros, err,
                            "is not supported; zero points must be integers, of one matrix of "
                            "integers");
    if (packing->zeros_in_words)
        n_rows = blocks_in(n_rows, 32 / code_bits(packing->code));
    return check_grid(saved, saved->zeros, n_rows, blocks_in(saved->n_in, packing->block_in), err);
}

/* Completes the scheme in PACKING, or fails if SAVED does not follow it. */
static int fit_scheme(struct packing *packing, const struct saved *saved,
                      const struct tensor_spec *spec, struct error *err)
{
    for (const struct layout *layout = layouts; layout < layouts + ARRAY_SIZE(layouts); layout++) {
        const char *suffix = strrchr(saved->codes->name, '_');
        bool in_blocks = suffix && strcmp(suffix, "_blocks") == 0;

        if (layout->code != packing->code || layout->in_blocks != in_blocks ||
            !has_dtype(saved->codes, layout->dtype))
            continue;
        if (spec->transposed && !in_blocks)
            return catalog_fail(saved->codes, err, "is transposed, so it must not be quantized");
        packing->is_signed = has_dtype(saved->codes, "I8");
        packing->in_words = has_dtype(saved->codes, "I32");
        if (check_codes(saved, spec, layout, err) < 0 || check_scales(packing, saved, err) < 0)
            return -1;
        return check_zeros(packing, saved, err);
    }
    return catalog_fail(saved->codes, err, "has dtype %s, which fits no scheme of the config",
                        saved->codes->weight->tensor->dtype);
}

static int find_saved(struct saved *out, const struct quantization *quantization,
                      const struct catalog *catalog, const struct tensor_spec *spec,
                      struct error *err)
{
    const struct catalog_entry *order = catalog_find(catalog, spec->name, "_g_idx");

    out->codes = quantization_find(quantization, catalog, spec->name);
    out->zeros = catalog_find(catalog, spec->name, ZEROS);
    for (size_t i = 0; i < ARRAY_SIZE(scale_suffixes) && !out->scales; i++)
        out->scales = catalog_find(catalog, spec->name, scale_suffixes[i]);
    if (spec->n_dims < 2)
        return catalog_fail(out->codes, err, "is no matrix, so it must not be quantized");
    if (!out->scales)
        return catalog_fail(out->codes, err, "has no scales");
    if (order)
        return catalog_fail(order, err,
                            "is not supported; quantize with actorder weight, not group");
    out->n_stacked = spec->n_dims == 3 ? spec->dims[0] : 1;
    out->n_out = spec->dims[spec->n_dims - (spec->transposed ? 1 : 2)];
    out->n_in = spec->dims[spec->n_dims - (spec->transposed ? 2 : 1)];
    return 0;
}

int quantization_take(struct matrix_part *out, const struct quantization *quantization,
                      struct catalog *catalog, const struct tensor_spec *spec, struct error *err)
{
    struct catalog_entry *shape = catalog_find(catalog, spec->name, SHAPE);
    struct saved saved = {0};
    int result = -1;

    if (find_saved(&saved, quantization, catalog, spec, err) < 0)
        return -1;
    for (int i = 0; i < quantization->n_schemes && result < 0; i++) {
        out->packing = quantization->schemes[i];
        result = fit_scheme(&out->packing, &saved, spec, i == 0 ? err : NULL);
    }
    if (result < 0)
        return -1;
    out->dtype = DTYPE_F32;
    matrix_part_locate(out, catalog_use(saved.codes));
    out->packing.scales = catalog_use(saved.scales);
    if (saved.zeros)
        out->packing.zeros = catalog_use(saved.zeros);
    /* It repeats the config. */
    if (shape)
        shape->used = true;
    return 0;
}

static void drop(struct catalog *catalog, const char *name, const char *suffix)
{
    struct catalog_entry *entry = catalog_find(catalog, name, suffix);

    if (entry)
        entry->used = true;
}

void quantization_drop(struct catalog *catalog, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
        drop(catalog, name, layouts[i].suffix);
    for (size_t i = 0; i < ARRAY_SIZE(scale_suffixes); i++)
        drop(catalog, name, scale_suffixes[i]);
    drop(catalog, name, ZEROS);
    drop(catalog, name, SHAPE);
}

void quantization_skip_activations(const struct quantization *quantization, struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->n_entries && quantization->is_configured; i++)
        for (size_t j = 0; j < ARRAY_SIZE(activation_patterns); j++)
            if (fnmatch(activation_patterns[j], catalog->entries[i].name, 0) == 0)
                catalog->entries[i].is_extra = true;
}
