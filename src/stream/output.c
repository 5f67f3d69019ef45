#include "stream/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/pipe.h"
#include "stream/partial.h"

enum {
    QUEUE_BYTES = 1 << 16,
    MAX_LINKS = 40,
};

struct output {
    char *name; /* for messages */
    char *path; /* these two are NULL when writing directly */
    char *partial;
    int fd;
    int held_fd; /* -1 unless holding */
    bool is_unlocked;
    bool started;
    bool committed;
    off_t n_bytes; /* written so far */
    struct buffer queue;
};

static bool is_in_procfs(const char *path)
{
    char *parent = path_parent(path);
    struct statfs system;
    bool result = statfs(parent, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;

    free(parent);
    return result;
}

/* The file that PATH names or would create.  NULL if it leads to an open descriptor, as
 * /dev/stdout does: renaming over the file behind that would cut off its owner. */
static char *follow_links(const char *path)
{
    char *current = xstrdup(path);
    char target[PATH_MAX];

    for (int i = 0; i < MAX_LINKS && !is_in_procfs(current); i++) {
        ssize_t length = readlink(current, target, sizeof target - 1);

        if (length < 0)
            return current;
        target[length] = '\0';

        char *parent = path_parent(current);

        free(current);
        current = target[0] == '/' ? xstrdup(target) : path_join(parent, target);
        free(parent);
    }
    free(current);
    return NULL;
}

/* Standard output is shared rather than opened again, to keep one offset with the shell. */
static int open_direct(struct output *output, const char *path, struct error *err)
{
    output->name = xstrdup(path ? path : "standard output");
    if (!path || file_is_at(STDOUT_FILENO, path))
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    else
        output->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    return output->fd < 0 ? error_errno(err, STATUS_IO, "%s: cannot write", output->name) : 0;
}

char *output_target(const char *path)
{
    struct stat status;

    return *path && (stat(path, &status) < 0 || S_ISREG(status.st_mode)) ? follow_links(path)
                                                                         : NULL;
}

static int open_target(struct output *output, const char *path, struct error *err)
{
    if (!path || strcmp(path, "-") == 0)
        return open_direct(output, NULL, err);
    output->path = output_target(path);
    if (!output->path)
        return open_direct(output, path, err);
    output->partial = xasprintf("%s.partial", output->path);
    output->name = xstrdup(output->partial);
    output->fd = partial_lock(&output->is_unlocked, output->partial, err);
    return output->fd < 0 ? -1 : 0;
}

int output_open(struct output **out, const char *path, struct error *err)
{
    struct output *output = xcalloc(1, sizeof *output);

    /* Reaching `ulimit -f` is then a failed write like any other. */
    signal(SIGXFSZ, SIG_IGN);
    output->fd = output->held_fd = -1;
    if (open_target(output, path, err) < 0) {
        output_close(output);
        return -1;
    }
    *out = output;
    return 0;
}

int output_start(struct output *output, struct error *err)
{
    struct stat status;

    if (output->started || !output->partial)
        return 0;
    if (partial_renew(&output->fd, output->partial, err) < 0)
        return -1;

    /* A private file stays private when it is replaced. */
    if (stat(output->path, &status) == 0)
        fchmod(output->fd, (status.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
    output->started = true;
    return 0;
}

/* Cuts off the line that a failed write of LINES tore. */
static void drop_torn_line(struct output *output, const char *lines)
{
    off_t end = lseek(output->fd, 0, SEEK_CUR);

    if (end <= output->n_bytes)
        return;

    const char *newline = memrchr(lines, '\n', end - output->n_bytes);

    if (newline)
        output->n_bytes += newline + 1 - lines;
    if (ftruncate(output->fd, output->n_bytes) == 0)
        lseek(output->fd, output->n_bytes, SEEK_SET);
}

static int write_now(struct output *output, const char *lines, size_t size, struct error *err)
{
    if (size == 0)
        return 0;
    if (output->held_fd >= 0) {
        if (pipe_write(output->held_fd, lines, size) < 0)
            return error_errno(err, STATUS_IO, "cannot write a temporary file in $TMPDIR");
        return 0;
    }
    if (output_start(output, err) < 0)
        return -1;
    if (pipe_write(output->fd, lines, size) == 0) {
        output->n_bytes += (off_t)size;
        return 0;
    }
    error_format_errno(err, STATUS_IO, "%s: cannot write", output->name);
    if (!output->partial)
        return -1;
    drop_torn_line(output, lines);
    return error_append(err, "; the rows so far are kept in it");
}

int output_flush(struct output *output, struct error *err)
{
    int result = write_now(output, output->queue.data, output->queue.length, err);

    buffer_clear(&output->queue);
    return result;
}

int output_write(struct output *output, const void *lines, size_t size, struct error *err)
{
    return output_flush(output, err) < 0 ? -1 : write_now(output, lines, size, err);
}

int output_queue(struct output *output, const void *lines, size_t size, struct error *err)
{
    if (size >= QUEUE_BYTES)
        return output_write(output, lines, size, err);
    buffer_append(&output->queue, lines, size);
    return output->queue.length >= QUEUE_BYTES ? output_flush(output, err) : 0;
}

int output_hold(struct output *output, struct error *err)
{
    if (output->partial)
        return 0;
    output->held_fd = pipe_open_spool(err);
    return output->held_fd < 0 ? -1 : 0;
}

int output_release(struct output *output, struct error *err)
{
    int result = output_flush(output, err);

    if (result < 0 || output->held_fd < 0)
        return result;
    if (lseek(output->held_fd, 0, SEEK_SET) < 0 || pipe_copy(output->fd, output->held_fd) < 0)
        result = error_errno(err, STATUS_IO, "%s: cannot write", output->name);
    close(output->held_fd);
    output->held_fd = -1;
    return result;
}

int output_commit(struct output *output, struct error *err)
{
    if (output_flush(output, err) < 0 || output_start(output, err) < 0)
        return -1;
    if (!output->partial)
        return 0;
    if (fsync(output->fd) < 0 && errno != EINVAL)
        return error_errno(err, STATUS_IO, "%s: cannot write", output->partial);
    if (!file_is_at(output->fd, output->partial))
        return error_set(err, STATUS_IO, "%s: moved or removed while it was being written",
                         output->partial);
    if (rename(output->partial, output->path) < 0)
        return error_errno(err, STATUS_IO, "cannot rename %s to %s", output->partial, output->path);
    file_sync_parent(output->path);
    output->committed = true;
    return 0;
}

void output_close(struct output *output)
{
    if (!output)
        return;
    if (output->fd >= 0) {
        if (output->partial && !output->committed)
            partial_remove_if_empty(output->fd, output->partial);
        close(output->fd);
    }
    if (output->held_fd >= 0)
        close(output->held_fd);
    buffer_free(&output->queue);
    free(output->name);
    free(output->path);
    free(output->partial);
    free(output);
}

const char *output_path(const struct output *output)
{
    return output->path;
}

const char *output_partial_path(const struct output *output)
{
    return output->partial;
}

bool output_is_unlocked(const struct output *output)
{
    return output->is_unlocked;
}
