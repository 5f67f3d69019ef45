/* Numbered tasks that may fail, shared among a few threads. */
#ifndef ALIGN_MODEL_CREW_H
#define ALIGN_MODEL_CREW_H

#include <stddef.h>

#include "base/error.h"

typedef int crew_task(void *job, size_t task, struct error *err);

/* Runs the tasks from 0 to N_TASKS - 1, or until one fails. N_THREADS counts the caller's. */
int crew_run(crew_task *run, void *job, size_t n_tasks, int n_threads, struct error *err);

#endif
