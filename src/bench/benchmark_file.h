/* What `align-generate --benchmark` leaves beside its results: the run's own requests, timed
 * against static batches.
 *
 *     benchmark_file_open, work_take for each request, benchmark_file_write, benchmark_file_close
 */
#ifndef ALIGN_BENCH_BENCHMARK_FILE_H
#define ALIGN_BENCH_BENCHMARK_FILE_H

#include "bench/bench.h"
#include "stream/output.h"

/* Start one as `= {0}`. */
struct benchmark_file {
    char *path;
    struct output *output;
    struct work work;
    struct bench bench;
    struct buffer attempts;
};

/* Opens the file beside RESULTS_PATH, and fails as output_open does. RECEIPT must outlive it. */
int benchmark_file_open(struct benchmark_file *file, const char *results_path,
                        const struct guard_options *guard, const struct receipt *receipt,
                        double load_seconds, struct error *err);

/* The work must have a result. Fails with status 1 if the rows were not equal. */
int benchmark_file_write(struct benchmark_file *file, struct error *err);

void benchmark_file_close(struct benchmark_file *file);

#endif
