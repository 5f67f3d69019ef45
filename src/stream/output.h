/* Where a command's rows go: standard output, or a file that appears only when it is whole.
 *
 * A regular FILE is written as FILE.partial under an exclusive flock, and renamed by
 * output_commit.  A symbolic link stays, and its target is treated so.  Devices, pipes and
 * names such as /dev/stdout are written directly.
 *
 * Call output_open before any slow work, since it takes the lock; then write whole lines;
 * output_commit only if the exit status will be 0; and output_close in any case.  Nothing that
 * was on disk changes before the first write.  Then an older FILE.partial that holds rows
 * becomes FILE.partial~, and an older one of those FILE.partial.~1~, and so on. */
#ifndef ALIGN_STREAM_OUTPUT_H
#define ALIGN_STREAM_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct output;

/* PATH NULL or "-" is standard output.  Fails with status 75 if another process is writing
 * PATH.  All other failures here have status 74. */
int output_open(struct output **out, const char *path, struct error *err);

/* The regular file that an output to PATH would become, past any links, for the caller to free.
 * NULL for what is written directly, such as a pipe or a device. */
char *output_target(const char *path);

/* Sets older partial files aside now, which the first write would do. */
int output_start(struct output *output, struct error *err);

/* Hands LINES to the system at once.  If that fails, a partial file keeps its whole lines. */
int output_write(struct output *output, const void *lines, size_t size, struct error *err);

/* The same for rows that are cheap to make again: they may wait until enough have gathered.
 * Call output_flush before waiting for anything, and at the end if there is no commit. */
int output_queue(struct output *output, const void *lines, size_t size, struct error *err);
int output_flush(struct output *output, struct error *err);

/* Keeps all that is written from here on in a temporary file until output_release, so that a
 * failure leaves nothing that could pass for the whole.  A partial file needs no such help. */
int output_hold(struct output *output, struct error *err);
int output_release(struct output *output, struct error *err);

/* Flushes, and syncs and renames a partial file. */
int output_commit(struct output *output, struct error *err);

/* Releases the lock.  Without a commit FILE.partial stays, unless it is empty. */
void output_close(struct output *output);

/* FILE, with links followed, and FILE.partial; NULL for an output that is written directly. */
const char *output_path(const struct output *output);
const char *output_partial_path(const struct output *output);

/* Whether its file system has no locks, so that nothing keeps a second writer out. */
bool output_is_unlocked(const struct output *output);

#endif
