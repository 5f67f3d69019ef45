#include "stream/partial.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "stream/row.h"

static int lock_regular(bool *is_unlocked, int fd, const char *path, struct error *err)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(err, STATUS_IO, "%s: not a regular file; remove it", path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return error_set(err, STATUS_TRY_LATER,
                         "%s: locked by another process that is writing it; wait for that one, or "
                         "choose another output",
                         path);
    *is_unlocked = file_has_no_locks(errno);
    return *is_unlocked ? 0 : error_errno(err, STATUS_IO, "%s: cannot lock", path);
}

int partial_lock(bool *is_unlocked, const char *partial, struct error *err)
{
    for (;;) {
        int fd = open(partial, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY, 0666);

        if (fd < 0)
            return error_errno(err, STATUS_IO, "%s: cannot write", partial);

        int result = lock_regular(is_unlocked, fd, partial, err);

        if (result == 0 && file_is_at(fd, partial))
            return fd;
        close(fd);
        if (result < 0)
            return -1;
    }
}

static bool is_empty(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_size == 0;
}

/* Whether there is a whole line besides a receipt.  What cannot be read may hold some. */
static bool holds_rows(int fd)
{
    char block[1 << 14];
    size_t n_lines = 0;
    size_t n_receipts = 0;
    ssize_t size;

    for (off_t at = 0; (size = pread(fd, block, sizeof block, at)) > 0; at += size) {
        if (at == 0 && (size_t)size >= strlen(ROW_RECEIPT_START))
            n_receipts = memcmp(block, ROW_RECEIPT_START, strlen(ROW_RECEIPT_START)) == 0;
        for (ssize_t i = 0; i < size; i++)
            n_lines += block[i] == '\n';
        if (n_lines > n_receipts)
            return true;
    }
    return size < 0;
}

static int move(const char *from, const char *to, struct error *err)
{
    if (rename(from, to) < 0)
        return error_errno(err, STATUS_IO, "cannot keep %s as %s", from, to);
    return 0;
}

/* Moves BACKUP to the first free numbered name. */
static int make_room(const char *backup, const char *path, struct error *err)
{
    struct buffer numbered = {0};
    size_t number = 0;

    do {
        buffer_clear(&numbered);
        buffer_printf(&numbered, "%s.~%zu~", path, ++number);
    } while (file_exists(numbered.data));

    int result = move(backup, numbered.data, err);

    buffer_free(&numbered);
    return result;
}

int partial_keep(const char *partial, const char *path, struct error *err)
{
    char *backup = xasprintf("%s~", partial);
    int result = file_exists(backup) ? make_room(backup, partial, err) : 0;

    if (result == 0)
        result = move(path, backup, err);
    free(backup);
    return result;
}

char *partial_ahead_path(const char *partial)
{
    return xasprintf("%s.ahead", partial);
}

static char *draft_path(const char *partial)
{
    return xasprintf("%s.new", partial);
}

static int clear_beside(const char *partial, struct error *err)
{
    char *ahead = partial_ahead_path(partial);
    char *draft = draft_path(partial);
    int result = file_exists(ahead) ? partial_keep(partial, ahead, err) : 0;

    unlink(draft);
    free(draft);
    free(ahead);
    return result;
}

/* Never truncates: the old file may be open for reading, to take its rows over. */
int partial_renew(int *fd, const char *partial, struct error *err)
{
    bool is_unlocked;

    if (clear_beside(partial, err) < 0)
        return -1;
    while (!is_empty(*fd)) {
        if (holds_rows(*fd)) {
            if (partial_keep(partial, partial, err) < 0)
                return -1;
        } else if (unlink(partial) < 0) {
            return error_errno(err, STATUS_IO, "cannot replace %s", partial);
        }
        close(*fd);
        *fd = partial_lock(&is_unlocked, partial, err);
        if (*fd < 0)
            return -1;
    }
    return 0;
}

void partial_remove_if_empty(int fd, const char *partial)
{
    if (is_empty(fd) && file_is_at(fd, partial))
        unlink(partial);
}

/* It is no more open to others than the partial file is. */
int partial_open_draft(const char *partial, const struct receipt *receipt, struct error *err)
{
    char *draft = draft_path(partial);
    struct stat status = {.st_mode = S_IRUSR | S_IWUSR};
    struct buffer line = {0};

    stat(partial, &status);
    receipt_write(&line, receipt);

    int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & ACCESSPERMS);

    if (fd < 0) {
        error_format_errno(err, STATUS_IO, "%s: cannot write", draft);
    } else if (file_write(fd, line.data, line.length, err) < 0) {
        error_format_prefix(err, "%s", draft);
        close(fd);
        fd = -1;
    }
    buffer_free(&line);
    free(draft);
    return fd;
}

int partial_publish_draft(int fd, const char *partial, const char *path, struct error *err)
{
    char *draft = draft_path(partial);

    /* What it replaces may be the only copy on the disk itself. */
    if (file_exists(path))
        fdatasync(fd);

    int result = move(draft, path, err);

    free(draft);
    return result;
}

static bool is_backup_suffix(const char *suffix)
{
    if (strncmp(suffix, ".~", 2) == 0)
        suffix += 2 + strspn(suffix + 2, "0123456789");
    return strcmp(suffix, "~") == 0;
}

size_t partial_list_backups(char ***out, const char *partial)
{
    const char *slash = strrchr(partial, '/');
    const char *name = slash ? slash + 1 : partial;
    size_t name_length = strlen(name);
    size_t count = 0;
    size_t capacity = 0;
    char *parent = path_parent(partial);
    DIR *folder = opendir(parent);

    *out = NULL;
    free(parent);
    if (!folder)
        return 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strncmp(entry->d_name, name, name_length) != 0 ||
            !is_backup_suffix(entry->d_name + name_length))
            continue;
        ARRAY_GROW(*out, capacity, count + 1);
        (*out)[count++] = xasprintf("%s%s", partial, entry->d_name + name_length);
    }
    closedir(folder);
    return count;
}
