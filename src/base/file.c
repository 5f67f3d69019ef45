#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/pipe.h"

enum {
    READ_BYTES = 1 << 16,
    MAX_LINKS = 40, /* in one path, as Linux has it */
};

int file_open_regular(uint64_t *size, const char *path, struct error *err)
{
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;

    if (fd < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", path);
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        close(fd);
        return error_set(err, STATUS_NO_INPUT, "%s: not a regular file", path);
    }
    if (size)
        *size = status.st_size;
    return fd;
}

static int refuse_size(const char *path, size_t max_bytes, struct error *err)
{
    return error_set(err, STATUS_DATA, "%s: larger than the limit of %zu bytes", path, max_bytes);
}

/* Reads to the end rather than to a size, which pipes and /proc do not have. */
static int read_to_end(struct buffer *out, int fd, const char *path, size_t max_bytes,
                       struct error *err)
{
    for (size_t total = 0; total <= max_bytes;) {
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES));

        if (size < 0)
            return error_errno(err, STATUS_NO_INPUT, "%s", path);
        if (size == 0)
            return 0;
        buffer_commit(out, size);
        total += size;
    }
    return refuse_size(path, max_bytes, err);
}

int file_read(struct buffer *out, const char *path, size_t max_bytes, struct error *err)
{
    uint64_t size;
    int fd = file_open_regular(&size, path, err);

    if (fd < 0)
        return -1;
    if (size > max_bytes) {
        close(fd);
        return refuse_size(path, max_bytes, err);
    }
    buffer_reserve(out, size + READ_BYTES);

    int result = read_to_end(out, fd, path, max_bytes, err);

    close(fd);
    return result;
}

int file_read_any(struct buffer *out, const char *path, size_t max_bytes, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", path);

    int result = read_to_end(out, fd, path, max_bytes, err);

    close(fd);
    return result;
}

int file_pread(void *out, int fd, size_t size, uint64_t offset, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, size - done, (off_t)(offset + done)));

        if (got < 0)
            return error_errno(err, STATUS_NO_INPUT, "cannot read");
        if (got == 0)
            return error_set(err, STATUS_DATA, "the file is cut short before byte %" PRIu64,
                             offset + size);
        done += got;
    }
    return 0;
}

int file_write(int fd, const void *data, size_t size, struct error *err)
{
    return pipe_write(fd, data, size) < 0 ? error_errno(err, STATUS_IO, "cannot write") : 0;
}

static int write_new_file(const char *path, const void *data, size_t size, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return error_errno(err, STATUS_IO, "cannot write");

    int result = file_write(fd, data, size, err);

    if (result == 0 && fsync(fd) < 0)
        result = error_errno(err, STATUS_IO, "cannot write");
    if (close(fd) < 0 && result == 0)
        result = error_errno(err, STATUS_IO, "cannot write");
    return result;
}

int file_replace(const char *path, const void *data, size_t size, struct error *err)
{
    /* Not mkstemp, whose mode ignores the umask.  Hosts that share a folder also share ids. */
    char *temporary = xasprintf("%s.%d-%" PRIx64 ".tmp", path, (int)getpid(), clock_nanoseconds());
    int result = write_new_file(temporary, data, size, err);

    if (result == 0 && rename(temporary, path) < 0)
        result = error_errno(err, STATUS_IO, "cannot replace");
    if (result == 0)
        file_sync_parent(path);
    else
        unlink(temporary);
    free(temporary);
    return result < 0 ? error_prefix(err, "%s", path) : 0;
}

void file_sync_parent(const char *path)
{
    char *parent = path_parent(path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    free(parent);
}

int file_make_folders(const char *path, struct error *err)
{
    if (file_is_folder(path))
        return 0;

    char *parent = path_parent(path);
    int result = strcmp(parent, path) == 0 ? 0 : file_make_folders(parent, err);

    free(parent);

    /* Another process may have made it since the test above. */
    if (result == 0 && mkdir(path, 0777) < 0 && !(errno == EEXIST && file_is_folder(path)))
        return error_errno(err, STATUS_IO, "cannot make the folder %s", path);
    return result;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool folder_has(const char *folder, const char *name)
{
    char *path = path_join(folder, name);
    struct stat status;
    bool found = lstat(path, &status) == 0;

    free(path);
    return found;
}

bool file_is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool file_is_at(int fd, const char *path)
{
    struct stat opened, named;

    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && file_is_same(&opened, &named);
}

bool file_has_no_locks(int error_number)
{
    return error_number == ENOSYS || error_number == ENOLCK || error_number == EOPNOTSUPP ||
           error_number == EINVAL;
}

char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);

    return xasprintf("%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
}

char *path_parent(const char *path)
{
    char *copy = xstrdup(path);
    char *parent = xstrdup(dirname(copy));

    free(copy);
    return parent;
}

/* Follows PATH from FOLDER, which is resolved already and spells the root as "". */
static bool walk_path(struct buffer *folder, const char *path, int *n_links)
{
    if (*path == '/')
        buffer_clear(folder);
    for (size_t length; *path; path += length + (path[length] == '/')) {
        size_t parent_length = folder->length;
        char target[PATH_MAX] = "";

        length = strcspn(path, "/");
        if (length == 2 && strncmp(path, "..", 2) == 0) {
            if (folder->length)
                buffer_truncate(folder, strrchr(folder->data, '/') - folder->data);
        } else if (length > (*path == '.')) {
            buffer_printf(folder, "/%.*s", (int)length, path);
            if (readlink(folder->data, target, sizeof target - 1) < 0)
                continue;
            buffer_truncate(folder, parent_length);
            if (++*n_links > MAX_LINKS || !walk_path(folder, target, n_links))
                return false;
        }
    }
    return true;
}

char *path_resolve(const char *path)
{
    char *start = *path == '/' ? xstrdup("/") : getcwd(NULL, 0);
    struct buffer resolved = {0};
    int n_links = 0;

    if (!start)
        return NULL;

    bool ends = walk_path(&resolved, start, &n_links) && walk_path(&resolved, path, &n_links);

    free(start);
    if (!ends) {
        buffer_free(&resolved);
        errno = ELOOP;
        return NULL;
    }
    if (!resolved.length)
        buffer_append_byte(&resolved, '/');
    return buffer_take(&resolved);
}
