/* The heavy-job lock: one file that a trainer takes with a plain flock(1), and that
 * the processes of one job hold together.
 *
 * Members hold the file shared.  They pass one at a time through a second file,
 * FILE.turnstile, where the first leaves the job's key for the others to compare.
 * The key is kept there because `9>FILE` in a trainer's script empties FILE.
 * Neither file is ever unlinked: the next comer would lock another inode. */
#ifndef ALIGN_RUNTIME_LOCK_H
#define ALIGN_RUNTIME_LOCK_H

#include "base/error.h"

struct lock;

/* Opens the lock at PATH, making its files if need be, without taking it.  Processes
 * with the same JOB share it; with NULL, no other does.  JOB is shown to those who
 * wait, so it reads like "job 'nightly'". */
int lock_open(struct lock **out, const char *path, const char *job, struct error *err);

#define LOCK_UNSUPPORTED 2

/* Returns 1 with the lock held, 0 if someone else has it, LOCK_UNSUPPORTED on a file system that
 * has no locks, and -1 on failure. */
int lock_try(struct lock *lock, struct error *err);

/* Who had the lock when lock_try returned 0, in words; valid until the next call. */
const char *lock_holder(struct lock *lock);

/* Lets go of the lock, as the end of the process also does. */
void lock_close(struct lock *lock);

#endif
