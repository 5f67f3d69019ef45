/* What `align-generate --benchmark` leaves beside its results: the run's own requests, timed
 * against static batches.
 *
 *     benchmark_file_open, a generation whose observer has benchmark_file_take_order,
 * benchmark_file_write, benchmark_file_close */
#ifndef ALIGN_BENCH_BENCHMARK_FILE_H
#define ALIGN_BENCH_BENCHMARK_FILE_H

#include "bench/bench.h"
#include "job/generation.h"

/* Start one as `= {0}`. */
struct benchmark_file {
    char *path;
    struct output *output;
    struct work work;
    struct bench bench;
    struct buffer attempts;
};

/* GENERATION must be open and not have run. Fails with status 64 unless its output is a file, and
 * as output_open does. */
int benchmark_file_open(struct benchmark_file *file, const struct generation *generation,
                        struct error *err);

void benchmark_file_take_order(void *file, struct order *order);

/* The work must have a result. Fails with status 1 if the rows were not equal. */
int benchmark_file_write(struct benchmark_file *file, struct error *err);

void benchmark_file_close(struct benchmark_file *file);

#endif
