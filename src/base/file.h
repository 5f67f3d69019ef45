/* Files and paths.  A function that takes a path names it in its errors; one
 * that takes a descriptor leaves that to the caller.  Failing to read has
 * status 66, finding the wrong thing 65, and failing to write 74. */
#ifndef ALIGN_BASE_FILE_H
#define ALIGN_BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

/* Opens PATH for reading and returns the descriptor.  Symbolic links are followed;
 * a folder, pipe or device is refused, without waiting on it.  SIZE may be NULL. */
int file_open_regular(uint64_t *size, const char *path, struct error *err);

/* Appends all of the regular file PATH to OUT, or refuses one over MAX_BYTES.
 * On success OUT's data is not NULL; on failure OUT needs freeing all the same. */
int file_read(struct buffer *out, const char *path, size_t max_bytes, struct error *err);

/* The same for a file that the user named, which may be a pipe such as <(...). */
int file_read_any(struct buffer *out, const char *path, size_t max_bytes, struct error *err);

/* Reads exactly SIZE bytes at OFFSET; a file that ends first is an error. */
int file_pread(void *out, int fd, size_t size, uint64_t offset, struct error *err);

/* Writes all of DATA, through interruptions and short writes. */
int file_write(int fd, const void *data, size_t size, struct error *err);

/* Gives PATH these contents.  A reader, or a crash, sees the old or the new. */
int file_replace(const char *path, const void *data, size_t size, struct error *err);

/* Makes a rename to PATH last through a crash, where the file system can. */
void file_sync_parent(const char *path);

/* As `mkdir -p`. */
int file_make_folders(const char *path, struct error *err);

/* Both follow symbolic links. */
bool file_exists(const char *path);
bool file_is_folder(const char *path);

/* Whether FOLDER lists NAME.  A broken link counts, so that it is reported and not passed over. */
bool folder_has(const char *folder, const char *name);

/* Whether two statuses are of one file, and whether PATH leads to the open file FD. */
bool file_is_same(const struct stat *a, const struct stat *b);
bool file_is_at(int fd, const char *path);

/* Whether flock failed with ERROR_NUMBER because the file system has no locks, as some mounts of
 * Lustre and NFS do not. */
bool file_has_no_locks(int error_number);

/* FOLDER/NAME, for the caller to free. */
char *path_join(const char *folder, const char *name);

/* The folder that holds PATH, "." for a bare name; for the caller to free. */
char *path_parent(const char *path);

/* The absolute path that PATH leads to, without symbolic links, "." or "..", for the
 * caller to free.  Its end need not exist, as with `realpath -m`.  NULL, with
 * errno set, for a loop of links or a current folder that is gone. */
char *path_resolve(const char *path);

#endif
