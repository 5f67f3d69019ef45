#include "runtime/guard.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host.h"
#include "base/number.h"
#include "stream/output.h"

#define HEAVY_WEIGHT_BYTES ((uint64_t)1 << 30)
#define MIN_FREE_DISK_BYTES ((uint64_t)1 << 20)
#define LOCK_NAME "align-heavy.lock"

/* A wait polls: blocked in flock, a shard would miss its own job getting the lock. */
#define LOCK_POLL_MICROSECONDS 100000

static bool is_stdout(const char *out_path)
{
    return !out_path || strcmp(out_path, "-") == 0;
}

/* ROOT is resolved. */
static bool leads_inside(const char *path, const char *root)
{
    char *resolved = path_resolve(path);
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    bool is_inside = resolved && strncmp(resolved, root, length) == 0 &&
                     (resolved[length] == '/' || resolved[length] == '\0');

    free(resolved);
    return is_inside;
}

int guard_check_out_root(const struct guard_options *options, const char *out_path,
                         struct error *err)
{
    if (!options->out_root || is_stdout(out_path))
        return 0;

    /* This also refuses a link that stands outside the root and leads into it. */
    char *partial = xasprintf("%s.partial", out_path);
    char *root = path_resolve(options->out_root);
    bool is_inside = root && leads_inside(out_path, root) && leads_inside(partial, root);

    free(root);
    free(partial);
    if (is_inside)
        return 0;
    return error_set(err, STATUS_USAGE,
                     "%s: the output leads outside %s; write below it, or change --out-root "
                     "($ALIGN_OUT_ROOT)",
                     out_path, options->out_root);
}

static const char *default_lock_file(void)
{
    if (file_exists("/run/lock/" LOCK_NAME) || access("/run/lock", W_OK) == 0)
        return "/run/lock/" LOCK_NAME;
    return "/tmp/" LOCK_NAME;
}

/* What the processes that share the lock have in common; NULL for one that is alone. */
static char *name_job(const struct guard_options *options, const struct guard_job *job)
{
    if (options->job_name)
        return xasprintf("job '%s'", options->job_name);
    if (job->n_shards <= 1)
        return NULL;

    char *folder = path_resolve(job->checkpoint);
    char *name = xasprintf("the shards of a run on %s", folder ? folder : job->checkpoint);

    free(folder);
    return name;
}

static int acquire(struct lock *lock, const struct guard_options *options, const char *path,
                   struct error *err)
{
    int result = lock_try(lock, err);

    if (result == 0 && !options->wait_lock)
        return error_set(err, STATUS_TRY_LATER,
                         "%s: the heavy-job lock is held by %s; wait for it with --wait-lock, or "
                         "run beside it with --no-heavy-lock",
                         path, lock_holder(lock));
    if (result == 0 && options->on_note) {
        char *note =
            xasprintf("%s: waiting for the heavy-job lock, held by %s", path, lock_holder(lock));

        options->on_note(options->context, note);
        free(note);
    }
    for (; result == 0; result = lock_try(lock, err))
        usleep(LOCK_POLL_MICROSECONDS);
    if (result == LOCK_UNSUPPORTED && options->on_warning) {
        char *warning = xasprintf("%s: its file system has no locks, so this runs without the "
                                  "heavy-job lock; name a local file with --lock-file",
                                  path);

        options->on_warning(options->context, warning);
        free(warning);
    }
    return result < 0 ? -1 : 0;
}

int guard_take_lock(struct lock **out, const struct guard_options *options,
                    const struct guard_job *job, struct error *err)
{
    *out = NULL;
    if (options->heavy_lock == HEAVY_LOCK_OFF ||
        (options->heavy_lock == HEAVY_LOCK_AUTO && job->weight_bytes < HEAVY_WEIGHT_BYTES))
        return 0;

    const char *path = options->lock_file ? options->lock_file : default_lock_file();
    char *name = name_job(options, job);
    struct lock *lock;
    int result = lock_open(&lock, path, name, err);

    free(name);
    if (result < 0)
        return error_append(err, "; name another lock with --lock-file, or use --no-heavy-lock");
    if (acquire(lock, options, path, err) < 0) {
        lock_close(lock);
        return -1;
    }
    *out = lock;
    return 0;
}

static int check_room(const struct guard_options *options, const char *resource, uint64_t needed,
                      uint64_t available, struct error *err)
{
    struct error shortage;

    if (available >= needed)
        return 0;
    error_set(&shortage, STATUS_TRY_LATER, "too little %s: %s needed, %s available", resource,
              number_format_size(needed).text, number_format_size(available).text);
    if (!options->lenient_host_check)
        return error_set(err, shortage.status,
                         "%s; free some, or go on regardless with --no-strict-host-check",
                         shortage.message);
    if (options->on_warning)
        options->on_warning(options->context, shortage.message);
    return 0;
}

int guard_check_memory(const struct guard_options *options, uint64_t needed_bytes,
                       struct error *err)
{
    return check_room(options, "memory", needed_bytes, host_available_memory(), err);
}

int guard_check_disk(const struct guard_options *options, const char *out_path,
                     uint64_t needed_bytes, struct error *err)
{
    char *target = is_stdout(out_path) ? NULL : output_target(out_path);

    /* A pipe or a device takes no room. */
    if (!target)
        return 0;

    char *folder = path_parent(target);
    char *resource = xasprintf("disk space in %s", folder);
    int result = check_room(options, resource, size_max(needed_bytes, MIN_FREE_DISK_BYTES),
                            host_free_disk(folder), err);

    free(resource);
    free(folder);
    free(target);
    return result;
}
