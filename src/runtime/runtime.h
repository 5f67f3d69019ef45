/* A checkpoint on a device, ready for engines: what generate, verify and bench start from.
 *
 *     runtime_open    reads the checkpoint's headers and its tokenizer; nothing large
 *     runtime_load    takes the lock, checks the host, loads and fingerprints the weights
 *     engine_new(&runtime->loaded[0], &runtime->engine, ...)
 *     runtime_close */
#ifndef ALIGN_RUNTIME_RUNTIME_H
#define ALIGN_RUNTIME_RUNTIME_H

#include "engine/engine.h"
#include "model/fingerprint.h"
#include "runtime/device.h"
#include "runtime/drafts.h"
#include "runtime/gate_store.h"
#include "runtime/guard.h"
#include "tokenizer/tokenizer.h"

enum {
    RUNTIME_MAX_MODELS = 1 + ENGINE_MAX_STAGES
};

struct runtime_options {
    const char *checkpoint; /* a folder, or ORG/NAME */
    const char *adapter;    /* the same, or NULL for any that the checkpoint has */
    const char *tokenizer;  /* the same, or NULL for the checkpoint's */
    struct device_options device;
    const char *gate_dir;

    /* n_slots and prefill_chunk may be 0, for the device's own. Of the stages only the number is
     * read: `drafts` says what they are. */
    struct engine_config engine;
    struct draft_source drafts[ENGINE_MAX_STAGES];
    const uint64_t *kv_memory; /* NULL for all that is free */

    struct guard_options guard; /* its callbacks also get the checkpoint's warnings */
    uint64_t n_shards;          /* 0 is 1 */
    bool hash_weights;
    bool takes_adapters; /* that come and go, at some cost in speed */
    bool has_successors; /* leave a card's memory for a second runtime like this one */
};

struct runtime {
    struct runtime_options options; /* with the device resolved by runtime_load */
    struct text_folders folders;
    struct tokenizer *tokenizer;
    const struct runtime *first; /* whose folders and tokenizer these are, in a successor */
    int n_models;
    struct model *models[RUNTIME_MAX_MODELS]; /* the model, then the draft models */
    bool has_mtp;                             /* one of those is the model's MTP head */
    struct draft_streams draft_streams;

    /* From runtime_load. */
    struct lock *lock;
    struct engine_model loaded[RUNTIME_MAX_MODELS];
    struct engine_config engine; /* an engine may also be made with smaller numbers than these */
    uint64_t kv_bytes;           /* reserved */
    struct fingerprint fingerprint;
    char *files; /* JSON text, with hash_weights */
    char *numerics;
};

/* What OPTIONS points to must outlive the runtime. */
int runtime_open(struct runtime **out, const struct runtime_options *options, struct error *err);

/* Opens other weights for the loaded runtime FIRST, which lends its options, tokenizer and lock,
 * and must outlive this one. CHECKPOINT is not read again. Fails with status 65 unless the two can
 * run the same requests. Any thread may open and load it while FIRST runs. */
int runtime_open_successor(struct runtime **out, const struct runtime *first,
                           const char *checkpoint, struct error *err);

/* Frees the weights and the KV memory, and keeps all that a job or a successor reads. */
void runtime_unload(struct runtime *runtime);

/* Memory is planned for sequences of MAX_SEQ_LEN, and no pick may list more than MAX_TOP ids. */
int runtime_load(struct runtime *runtime, int max_seq_len, int max_top, struct error *err);

/* In place of runtime_load: finds out all that a receipt says, with no lock and nothing loaded. */
int runtime_preview(struct runtime *runtime, int max_seq_len, struct error *err);

/* Its engines must have been freed. Accepts NULL. */
void runtime_close(struct runtime *runtime);

struct gate_key runtime_gate_key(const struct runtime *runtime);

#endif
