/* The tensors of a checkpoint or an adapter under their plain names, and which have been used.
 *
 * A plain name is what is left without the wrappers that trainers add (`_orig_mod.`, `module.`,
 * `base_model.`) and without the family's prefix, however often it is repeated. Modules that
 * transformers has renamed go by one name. So "layers.0.mlp.up_proj.weight" and "lm_head.weight"
 * are plain names. */
#ifndef ALIGN_MODEL_CATALOG_H
#define ALIGN_MODEL_CATALOG_H

#include "model/shape.h"
#include "model/source.h"
#include "model/weights.h"

struct catalog_entry {
    char *name;
    const struct weight *weight;
    bool is_extra; /* the text model has no use for it, as for a vision tower's */
    bool used;
};

struct catalog {
    const struct family *family;
    size_t n_entries;
    struct catalog_entry *entries; /* in order of name */
};

/* Fails if two tensors have one plain name. OUT needs releasing either way. */
int catalog_open(struct catalog *out, const struct weights *weights,
                 const struct model_shape *shape, struct error *err);
void catalog_release(struct catalog *catalog);

/* The tensor whose plain name is that of NAME with SUFFIX after it, or NULL. */
struct catalog_entry *catalog_find(const struct catalog *catalog, const char *name,
                                   const char *suffix);

/* The first that is neither used nor an extra, or NULL. */
const struct catalog_entry *catalog_find_unused(const struct catalog *catalog);

/* Marks as used the experts that the stacked tensor NAME stands for, where they lie one by one. */
void catalog_drop_experts(struct catalog *catalog, const char *name);

/* Marks ENTRY as used, and returns where it lies. */
struct location catalog_use(struct catalog_entry *entry);

/* Fails unless ENTRY has this shape. */
int catalog_check_dims(const struct catalog_entry *entry, const int *dims, int n_dims,
                       struct error *err);

/* Fails unless it has a dtype of real numbers. */
int catalog_dtype(enum dtype *out, const struct catalog_entry *entry, struct error *err);

/* All three: sets the location and the dtype of OUT. */
int catalog_take(struct matrix_part *out, struct catalog_entry *entry, const int *dims, int n_dims,
                 struct error *err);

/* Fails with the file, "tensor NAME " and the text. */
int catalog_fail(const struct catalog_entry *entry, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
