#include "stream/line_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/pipe.h"

enum {
    READ_BYTES = 1 << 14, /* a merge holds about two of these for each shard */
    MAX_ROW_BYTES = 1 << 30,
};

static int spool_pipe(struct line_file *file, struct error *err)
{
    int spool = pipe_open_spool(err);

    if (spool < 0)
        return -1;

    int result = 0;

    if (pipe_copy(spool, file->fd) < 0 || fstat(spool, &file->status) < 0)
        result = error_errno(err, STATUS_IO, "%s: cannot copy it to $TMPDIR", file->name);
    close(file->fd);
    file->fd = spool;
    return result;
}

/* Holding a descriptor lets a file be renamed while it is read, so readers do until half of the
 * process's are gone.  The system hands out the lowest free one, which makes FD a count. */
static bool descriptors_are_short(int fd)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd >= limit.rlim_cur / 2;
}

int line_file_open(struct line_file *file, const char *path, bool spool, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;

    *file = (struct line_file){.name = xstrdup(is_stdin ? "<stdin>" : path)};
    file->fd = pipe_open(path, err);
    if (file->fd < 0)
        return -1;
    if (fstat(file->fd, &file->status) < 0 || pipe_wait(file->fd, -1) < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", file->name);
    if (S_ISDIR(file->status.st_mode))
        return error_set(err, STATUS_NO_INPUT, "%s: this is a folder; name the files in it", path);
    if (!S_ISREG(file->status.st_mode))
        return spool ? spool_pipe(file, err) : 0;
    if (is_stdin) {
        file->next_offset = lseek(file->fd, 0, SEEK_CUR);
    } else if (descriptors_are_short(file->fd)) {
        close(file->fd);
        file->fd = -1;
    }
    return 0;
}

void line_file_close(struct line_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    buffer_free(&file->data);
    free(file->name);
}

static int open_again(const struct line_file *file, struct error *err)
{
    struct stat status;
    int fd = file_open_regular(NULL, file->name, err);

    if (fd >= 0 && (fstat(fd, &status) < 0 || !file_is_same(&status, &file->status))) {
        close(fd);
        return error_set(err, STATUS_NO_INPUT, "%s: replaced while it was being read", file->name);
    }
    return fd;
}

int line_file_fetch(char *out, const struct line_file *file, off_t offset, size_t length,
                    struct error *err)
{
    int fd = file->fd >= 0 ? file->fd : open_again(file, err);

    if (fd < 0)
        return -1;

    int result = file_pread(out, fd, length, (uint64_t)offset, err);

    if (fd != file->fd)
        close(fd);
    return result < 0 ? error_prefix(err, "%s", file->name) : 0;
}

static ssize_t read_regular(char *out, const struct line_file *file, struct error *err)
{
    off_t offset = file->next_offset + (off_t)(file->data.length - file->at);

    if (offset >= file->status.st_size)
        return 0;

    size_t length = size_min(READ_BYTES, file->status.st_size - offset);

    return line_file_fetch(out, file, offset, length, err) < 0 ? -1 : (ssize_t)length;
}

/* Drops what was read, and with it the room that one long row needed. */
static void compact(struct line_file *file)
{
    struct buffer rest = {0};

    if (file->at == 0)
        return;
    buffer_reserve(&rest, file->data.length - file->at + READ_BYTES);
    buffer_append(&rest, file->data.data + file->at, file->data.length - file->at);
    buffer_free(&file->data);
    file->data = rest;
    file->at = 0;
}

static int fill(struct line_file *file, struct error *err)
{
    compact(file);

    char *room = buffer_reserve(&file->data, READ_BYTES);
    ssize_t size;

    if (S_ISREG(file->status.st_mode))
        size = read_regular(room, file, err);
    else if ((size = pipe_read(room, file->fd, READ_BYTES)) < 0)
        error_format_errno(err, STATUS_NO_INPUT, "%s: cannot read", file->name);
    if (size < 0)
        return -1;
    buffer_commit(&file->data, size);
    file->ended = size == 0;
    return 0;
}

int line_file_next(struct row_span *out, struct line_file *file, struct error *err)
{
    size_t length = 0;

    for (;;) {
        const char *start = buffer_string(&file->data) + file->at;
        size_t n_held = file->data.length - file->at;
        const char *newline = memchr(start + length, '\n', n_held - length);

        /* No row holds a NUL, so a long run of garbage is let go at once. */
        bool hopeless = !newline && memchr(start + length, '\0', n_held - length);

        length = newline ? (size_t)(newline + 1 - start) : n_held;
        if (newline || hopeless || file->ended || length > MAX_ROW_BYTES) {
            *out = (struct row_span){start, length};
            file->at += length;
            file->next_offset += (off_t)length;
            file->line += length > 0;
            return length > 0;
        }
        if (fill(file, err) < 0)
            return -1;
    }
}

void line_file_seek(struct line_file *file, off_t next_offset, uint64_t line)
{
    buffer_free(&file->data);
    file->at = 0;
    file->ended = false;
    file->next_offset = next_offset;
    file->line = line;
}
