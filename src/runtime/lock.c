#include "runtime/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/file.h"

/* The turnstile holds one record, "KEY JOB".  KEY is a digest, so JOB may be cut. */
enum {
    KEY_LENGTH = 64,
    RECORD_SIZE = 512,
};

struct lock {
    char *path;
    int fd;
    int turnstile_fd;
    char record[RECORD_SIZE];        /* ours */
    char holder_record[RECORD_SIZE]; /* empty when the holder is not one of our commands */
    struct buffer holder;
};

/* All users of a machine meet in these files, so a new one is open to all.  An old
 * one is opened without O_CREAT, which Linux refuses for another's file in /tmp. */
static int open_common_file(const char *path, int flags)
{
    flags |= O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

    int fd = open(path, flags);

    if (fd >= 0 || errno != ENOENT)
        return fd;
    fd = open(path, flags | O_CREAT | O_EXCL, 0666);
    if (fd < 0)
        return errno == EEXIST ? open(path, flags) : -1;
    fchmod(fd, 0666);
    return fd;
}

static int open_lock_file(struct lock *lock, struct error *err)
{
    lock->fd = open_common_file(lock->path, 0);

    /* A trainer of another user may have made it, and flock needs only to read. */
    if (lock->fd < 0 && errno == EACCES && file_exists(lock->path))
        lock->fd = open(lock->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return lock->fd < 0 ? error_errno(err, STATUS_NO_INPUT, "%s", lock->path) : 0;
}

/* We write to this one, so it must not be a link that someone laid to another file. */
static int open_turnstile(struct lock *lock, struct error *err)
{
    char *path = xasprintf("%s.turnstile", lock->path);
    struct stat status;
    int result = 0;

    lock->turnstile_fd = open_common_file(path, O_NOFOLLOW);
    if (lock->turnstile_fd < 0 || fstat(lock->turnstile_fd, &status) < 0)
        result = error_errno(err, STATUS_NO_INPUT, "%s", path);
    else if (!S_ISREG(status.st_mode) || status.st_nlink != 1)
        result = error_set(err, STATUS_NO_INPUT, "%s: not a plain file", path);
    free(path);
    return result;
}

static void make_record(char record[RECORD_SIZE], const char *job)
{
    struct digest *digest = digest_new(DIGEST_SHA256);
    char key[DIGEST_HEX_SIZE];
    char host[HOST_NAME_MAX + 1] = "";
    char *loner = NULL;

    if (!job) {
        gethostname(host, sizeof host - 1);
        job = loner =
            xasprintf("%s (pid %d on %s)", program_invocation_short_name, (int)getpid(), host);

        /* Containers repeat host names and process ids. */
        digest_add_u64(digest, clock_nanoseconds());
    }
    digest_add_string(digest, job);
    digest_hex(key, digest);
    snprintf(record, RECORD_SIZE, "%s %.400s", key, job);
    digest_free(digest);
    free(loner);
}

int lock_open(struct lock **out, const char *path, const char *job, struct error *err)
{
    /* Two names for one lock must lead to one turnstile. */
    char *resolved = path_resolve(path);

    if (!resolved)
        return error_errno(err, STATUS_NO_INPUT, "%s", path);

    struct lock *lock = xmalloc(sizeof *lock);

    *lock = (struct lock){.path = resolved, .fd = -1, .turnstile_fd = -1};
    if (open_lock_file(lock, err) < 0 || open_turnstile(lock, err) < 0) {
        lock_close(lock);
        return -1;
    }
    make_record(lock->record, job);
    *out = lock;
    return 0;
}

/* Returns as lock_try does. */
static int try_flock(const struct lock *lock, int mode, struct error *err)
{
    if (TEMP_FAILURE_RETRY(flock(lock->fd, mode | LOCK_NB)) == 0)
        return 1;
    return errno == EWOULDBLOCK ? 0 : error_errno(err, STATUS_TRY_LATER, "%s", lock->path);
}

static int try_as_first(struct lock *lock, struct error *err)
{
    int result = try_flock(lock, LOCK_EX, err);

    if (result != 1)
        return result;
    if (pwrite(lock->turnstile_fd, lock->record, RECORD_SIZE, 0) != RECORD_SIZE) {
        error_errno(err, STATUS_TRY_LATER, "%s.turnstile", lock->path);
        flock(lock->fd, LOCK_UN);
        return -1;
    }

    /* The conversion is not atomic: a waiting trainer may get in between, and wins. */
    return try_flock(lock, LOCK_SH, err);
}

static int try_to_join(struct lock *lock, struct error *err)
{
    int result = try_flock(lock, LOCK_SH, err);

    if (result != 1)
        return result;
    if (pread(lock->turnstile_fd, lock->holder_record, RECORD_SIZE - 1, 0) > KEY_LENGTH &&
        memcmp(lock->holder_record, lock->record, KEY_LENGTH) == 0)
        return 1;
    flock(lock->fd, LOCK_UN);

    /* The holder may have left since our first try, and the key be stale. */
    return try_as_first(lock, err);
}

int lock_try(struct lock *lock, struct error *err)
{
    memset(lock->holder_record, 0, sizeof lock->holder_record);
    if (TEMP_FAILURE_RETRY(flock(lock->turnstile_fd, LOCK_EX)) < 0)
        return file_has_no_locks(errno)
                   ? LOCK_UNSUPPORTED
                   : error_errno(err, STATUS_TRY_LATER, "%s.turnstile", lock->path);

    int result = try_as_first(lock, err);

    if (result == 0)
        result = try_to_join(lock, err);
    flock(lock->turnstile_fd, LOCK_UN);
    return result;
}

/* The process that took the flock on FD's file, or 0.  /proc/locks has lines such as
 * "1: FLOCK  ADVISORY  WRITE 4242 08:01:131 0 EOF", each holder before its waiters. */
static long find_owner(int fd)
{
    struct buffer locks = {0};
    struct stat status;
    long pid = 0;

    if (fstat(fd, &status) == 0 && file_read(&locks, "/proc/locks", 1 << 24, NULL) == 0) {
        char *file = xasprintf(" %02x:%02x:%ju ", major(status.st_dev), minor(status.st_dev),
                               (uintmax_t)status.st_ino);
        const char *found = strstr(locks.data, file);
        const char *space = found ? memrchr(locks.data, ' ', found - locks.data) : NULL;

        pid = space ? strtol(space, NULL, 10) : 0;
        free(file);
    }
    buffer_free(&locks);
    return pid;
}

static void describe_process(struct buffer *out, long pid)
{
    char *path = xasprintf("/proc/%ld/comm", pid);

    if (file_read(out, path, RECORD_SIZE, NULL) == 0 && out->length > 1)
        buffer_truncate(out, out->length - 1);
    else
        buffer_append_string(out, "another program");
    if (pid > 0)
        buffer_printf(out, " (pid %ld)", pid);
    free(path);
}

const char *lock_holder(struct lock *lock)
{
    if (strlen(lock->holder_record) > KEY_LENGTH)
        return lock->holder_record + KEY_LENGTH + 1;
    buffer_clear(&lock->holder);
    describe_process(&lock->holder, find_owner(lock->fd));
    return buffer_string(&lock->holder);
}

void lock_close(struct lock *lock)
{
    if (!lock)
        return;
    if (lock->fd >= 0)
        close(lock->fd);
    if (lock->turnstile_fd >= 0)
        close(lock->turnstile_fd);
    buffer_free(&lock->holder);
    free(lock->path);
    free(lock);
}
