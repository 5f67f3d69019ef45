/* What was recorded about checkpoints earlier, in fingerprint rows or in a receipt, and how a new
 * fingerprint row differs from it. */
#ifndef ALIGN_CMD_FINGERPRINT_CHECK_H
#define ALIGN_CMD_FINGERPRINT_CHECK_H

#include "format/json.h"

struct recorded_entry {
    struct json *row;
    const struct json *checkpoint; /* the part with `path`, `fingerprint` and `files` */
    const char *path;              /* or NULL */
    const char *base, *adapter;    /* NULL without an adapter */
};

struct recorded {
    struct recorded_entry *entries;
    size_t count, capacity;
};

/* Reads PATH, or standard input for "-", up to the first receipt. Fails with status 65 unless it
 * finds an entry. OUT starts zeroed and needs releasing either way. */
int recorded_read(struct recorded *out, const char *path, struct error *err);
void recorded_release(struct recorded *recorded);

/* The entry for the checkpoint NAME, at POSITION among N_NAMES: the only one, or that with its
 * path, or that in its position. NULL if none of these fits. */
const struct recorded_entry *recorded_find(const struct recorded *recorded, const char *name,
                                           size_t position, size_t n_names);

bool recorded_has_files(const struct recorded_entry *entry);

/* Calls REPORT for each digest of ENTRY that is not that of ROW, and returns how many there are. */
int recorded_compare(const struct recorded_entry *entry, const struct json *row,
                     void (*report)(void *context, const char *message), void *context);

#endif
