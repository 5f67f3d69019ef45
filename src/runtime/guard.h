/* Checks that keep a job from harming its host.  Call them in this order, before
 * anything large is allocated: memory says little until the lock is held. */
#ifndef ALIGN_RUNTIME_GUARD_H
#define ALIGN_RUNTIME_GUARD_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "runtime/lock.h"

enum heavy_lock {
    HEAVY_LOCK_AUTO, /* from 1 GiB of weights */
    HEAVY_LOCK_ON,
    HEAVY_LOCK_OFF,
};

/* Zeroes are the defaults. */
struct guard_options {
    enum heavy_lock heavy_lock;
    const char *lock_file; /* NULL for align-heavy.lock in the system's lock folder */
    const char *job_name;
    bool wait_lock;
    bool lenient_host_check; /* a shortage is a warning */
    const char *out_root;

    /* Each may be NULL. */
    void (*on_note)(void *context, const char *message);
    void (*on_warning)(void *context, const char *message);
    void *context;
};

/* Status 64 if writing OUT_PATH would touch anything outside the out root.
 * Here and below, an OUT_PATH of NULL or "-" is stdout, and passes. */
int guard_check_out_root(const struct guard_options *options, const char *out_path,
                         struct error *err);

struct guard_job {
    const char *checkpoint; /* its folder */
    uint64_t weight_bytes;
    uint64_t n_shards;
};

/* Takes the heavy-job lock, or fails with status 75 and names its holder.  *OUT, for
 * lock_close, is NULL when the job needs no lock. */
int guard_take_lock(struct lock **out, const struct guard_options *options,
                    const struct guard_job *job, struct error *err);

/* These two fail with status 75, or warn, when there is less than NEEDED_BYTES.  The
 * disk must have 1 MiB at the least, so pass 0 for an output of unknown size. */
int guard_check_memory(const struct guard_options *options, uint64_t needed_bytes,
                       struct error *err);
int guard_check_disk(const struct guard_options *options, const char *out_path,
                     uint64_t needed_bytes, struct error *err);

#endif
