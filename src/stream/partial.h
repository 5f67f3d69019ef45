/* FILE.partial, its lock, and the files that stand beside it.  Internal to this folder.
 *
 *     FILE.partial.ahead                   rows that finished before their turn
 *     FILE.partial~, FILE.partial.~N~      what earlier runs left, set aside
 *     FILE.partial.new                     one of those while it is being written
 *
 * Only the holder of the lock renames or removes any of them, and a lock counts only if the name
 * still leads to the locked file.  So there is one writer, whenever others start or die.
 * PARTIAL is always the path of FILE.partial. */
#ifndef ALIGN_STREAM_PARTIAL_H
#define ALIGN_STREAM_PARTIAL_H

#include <stddef.h>

#include "base/error.h"
#include "stream/receipt.h"

/* Opens or creates PARTIAL, locks it and returns the descriptor.  Its contents stay.  Sets
 * *IS_UNLOCKED on a file system that has no locks. */
int partial_lock(bool *is_unlocked, const char *partial, struct error *err);

/* Makes the locked *FD an empty file.  One that holds rows is set aside first, and so are those
 * that had finished ahead of it. */
int partial_renew(int *fd, const char *partial, struct error *err);

void partial_remove_if_empty(int fd, const char *partial);

/* For the caller to free. */
char *partial_ahead_path(const char *partial);

/* Moves the file at PATH to those that were set aside. */
int partial_keep(const char *partial, const char *path, struct error *err);

/* Sets *OUT to the paths of those.  The caller frees each, and the array. */
size_t partial_list_backups(char ***out, const char *partial);

/* Starts FILE.partial.new with RECEIPT, and returns a descriptor to write and read it. */
int partial_open_draft(const char *partial, const struct receipt *receipt, struct error *err);

/* Renames it to PATH.  FD stays open. */
int partial_publish_draft(int fd, const char *partial, const char *path, struct error *err);

#endif
