/* The rows that open and end a result stream.  One table of keys for each drives its writer,
 * its reader and the banner, so that none of them can leave a key out. */
#ifndef ALIGN_STREAM_RECEIPT_H
#define ALIGN_STREAM_RECEIPT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/digest.h"
#include "base/error.h"
#include "stream/row.h"

enum {
    STREAM_FORMAT = 1, /* the `format` that is written, and the newest that is read */
};

enum gate_status {
    GATE_PENDING,
    GATE_PASS,
    GATE_FAIL,
};

/* "PENDING", "PASS" or "FAIL". */
const char *gate_status_name(enum gate_status status);

/* Strings are borrowed, and only `files`, `base`, `adapter` and `fallback` may be NULL. */
struct receipt {
    const char *version;
    const char *job;
    struct {
        const char *path;
        const char *fingerprint;
        const char *files;          /* JSON text; NULL leaves the key out */
        const char *base, *adapter; /* the two folders of a checkpoint with an adapter */
    } checkpoint;
    const char *tokenizer;
    const char *numerics;
    struct {
        const char *device;
        const char *kernels;
        const char *attn;
        uint64_t threads;
        const char *fallback;
    } backend;
    struct {
        const char *mode;
        uint64_t n_slots;
        uint64_t max_seq_len;
        uint64_t kv_bytes;
    } engine;
    const char *sampling; /* a compact JSON object with every option that `job` digests */
    struct sharding shard;
    struct {
        enum gate_status cache, batch, reference;
    } gates;
};

/* `engine_generated_numbers_usable`: whether all three gates pass. */
bool receipt_is_usable(const struct receipt *receipt);

/* Appends the row, with its newline. */
void receipt_write(struct buffer *line, const struct receipt *receipt);

/* Appends the banner: lines for people, safe for a terminal. */
void receipt_banner(struct buffer *text, const struct receipt *receipt);

/* Reads a receipt row, keeping its strings in STRINGS.  Fails with status 65 for a missing
 * key or a newer `format`. */
int receipt_read(struct receipt *out, struct arena *strings, struct row_span line,
                 struct error *err);

/* Fails with status 65 unless both are of one job.  The message, "another job (seed is 1, not
 * 0)", gives what differs in FOUND first. */
int receipt_check_job(const struct receipt *found, const struct receipt *wanted, struct error *err);

/* The same, but the options for which MAY_DIFFER holds, unless it is NULL, do not count. */
int receipt_check_kin(const struct receipt *found, const struct receipt *wanted,
                      bool (*may_differ)(const char *option), struct error *err);

struct summary {
    uint64_t n_prompts;
    char prompts_sha256[DIGEST_HEX_SIZE];
    uint64_t n_rows; /* error rows included */
    uint64_t n_errors;
    uint64_t n_length;
    uint64_t n_reused;
    char rows_sha256[DIGEST_HEX_SIZE];
    struct {
        double wall_s;
        uint64_t prompt_tokens; /* the shared ones included */
        uint64_t shared_prompt_tokens;
        uint64_t generated_tokens;
        uint64_t accepted_draft_tokens;
        double tokens_per_s;
        double run_s, run_tokens_per_s; /* without loading; a run_s of 0 leaves both keys out */
    } throughput;
};

void summary_write(struct buffer *line, const struct summary *summary);
int summary_read(struct summary *out, struct row_span line, struct error *err);

#endif
