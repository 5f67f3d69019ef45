/* The record of which gates a checkpoint has passed. Each gate has a file of its own, replaced
 * whole, so runs that verify different gates at once lose nothing. */
#ifndef ALIGN_RUNTIME_GATE_STORE_H
#define ALIGN_RUNTIME_GATE_STORE_H

#include "stream/receipt.h"

enum gate {
    GATE_CACHE,
    GATE_BATCH,
    GATE_REFERENCE,
    N_GATES
};

/* "cache", "batch" and "reference", then NULL. */
extern const char *const gate_names[N_GATES + 1];

/* What a record holds for, together with this build of align. */
struct gate_key {
    const char *folder; /* --gate-dir; NULL for $ALIGN_GATE_DIR, else the XDG state folder */
    const char *fingerprint;
    const char *numerics; /* as device_numerics gives it */
    const char *device;   /* a backend's `kind` */
};

/* PENDING unless a record for exactly this key can be read. */
enum gate_status gate_store_status(const struct gate_key *key, enum gate gate);

/* The version of another build that has a record for KEY, for the caller to free; or NULL. */
char *gate_store_other_version(const struct gate_key *key);

/* Stores STATUS, which is PASS or FAIL, with EVIDENCE, one JSON value. Fails with status 74. */
int gate_store_record(const struct gate_key *key, enum gate gate, enum gate_status status,
                      const char *evidence, struct error *err);

#endif
