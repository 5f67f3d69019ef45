/* From what the user calls a checkpoint to its folder. Nothing is ever downloaded. */
#ifndef ALIGN_MODEL_LOCATE_H
#define ALIGN_MODEL_LOCATE_H

#include "format/json.h"

#define CHECKPOINT_TOKENIZER "tokenizer.json"

/* NAME is a folder, or else ORG/NAME in the local hub cache, at the revision in refs/main. As in
 * huggingface_hub, the cache is the first of $HF_HUB_CACHE, $HUGGINGFACE_HUB_CACHE, $HF_HOME/hub,
 * $XDG_CACHE_HOME/huggingface/hub and ~/.cache/huggingface/hub. The caller frees *OUT. A name that
 * leads nowhere has status 66. */
int model_locate(char **out, const char *name, struct error *err);

/* The folders of a checkpoint. Both are one if it holds an adapter beside its base. */
struct checkpoint_folders {
    char *base;
    char *adapter;     /* NULL for none */
    const char *named; /* the one of those that the checkpoint's name led to */
};

/* NAME is a whole model, perhaps with an adapter beside it, or an adapter alone, whose config names
 * its base. ADAPTER, unless it is NULL, is the adapter for the model NAME. OUT starts zeroed, and
 * needs releasing either way. */
int checkpoint_locate(struct checkpoint_folders *out, const char *name, const char *adapter,
                      struct error *err);
void checkpoint_release(struct checkpoint_folders *folders);

/* The adapter's folder if it has the file NAME, or else the base's. */
const char *checkpoint_folder_of(const struct checkpoint_folders *folders, const char *name);

/* Where the tokenizer and the chat template are; an adapter may have either without the other. */
struct text_folders {
    char *tokenizer, *template;
};

/* Both are the folder CHOSEN, unless that is NULL; then CHECKPOINT must not be. OUT starts zeroed,
 * and needs releasing either way. */
int text_folders_locate(struct text_folders *out, const struct checkpoint_folders *checkpoint,
                        const char *chosen, struct error *err);
void text_folders_release(struct text_folders *folders);

/* Reads the JSON object in the file NAME. */
int folder_read_config(struct json **out, const char *folder, const char *name, struct error *err);

#endif
