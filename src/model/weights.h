/* The safetensors files of a checkpoint, as one list of tensors. */
#ifndef ALIGN_MODEL_WEIGHTS_H
#define ALIGN_MODEL_WEIGHTS_H

#include <sys/stat.h>

#include "format/safetensors.h"

#define WEIGHTS_SINGLE "model.safetensors"
#define WEIGHTS_INDEX "model.safetensors.index.json"

struct weight_file {
    char *name, *path;
    int fd;
    struct stat opened; /* as it was before its header was read */
    struct safetensors header;
};

struct weight {
    const struct safetensors_tensor *tensor;
    const struct weight_file *file;
};

/* Both lists are in order of name. */
struct weights {
    size_t n_files, n_tensors;
    struct weight_file *files;
    struct weight *tensors;
};

/* Opens WEIGHTS_SINGLE or else the files that WEIGHTS_INDEX names, as transformers does. Other
 * files in the folder are never taken for weights. */
int weights_open(struct weights **out, const char *folder, struct error *err);

/* Opens the one file NAME, or for NULL those of the index. */
int weights_open_file(struct weights **out, const char *folder, const char *name,
                      struct error *err);
void weights_close(struct weights *weights);

/* Whether FOLDER has one of those two files. */
bool weights_are_in(const char *folder);

/* Fails, saying what FOLDER has instead, if it has neither. */
int weights_check_present(const char *folder, struct error *err);

/* NULL if there is none. */
const struct weight *weights_find(const struct weights *weights, const char *name);

/* Reads SIZE bytes of the tensor's data, from byte START of it. */
int weight_read(void *out, const struct weight *weight, uint64_t start, size_t size,
                struct error *err);

/* Fails if a file was written to since it was opened. */
int weights_check_unchanged(const struct weights *weights, struct error *err);

#endif
