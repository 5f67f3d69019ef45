#include "bench/benchmark_file.h"

#include <stdlib.h>
#include <string.h>

#include "bench/report.h"

/* The run itself was the warm-up. */
static const struct bench_options options = {.n_repeats = 1, .baseline = BASELINE_BUCKETED};

static char *path_beside(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    size_t length = dot && dot > name ? (size_t)(dot - path) : strlen(path);

    return xasprintf("%.*s.benchmark.json", (int)length, path);
}

static int on_attempt(void *context, const struct bench_event *event, struct error *err)
{
    struct benchmark_file *file = context;

    (void)err;
    report_attempt(&file->attempts, &file->bench, event, false);
    return 0;
}

int benchmark_file_open(struct benchmark_file *file, const char *results_path,
                        const struct guard_options *guard, const struct receipt *receipt,
                        double load_seconds, struct error *err)
{
    file->path = path_beside(results_path);
    file->bench = (struct bench){
        .options = &options,
        .work = &file->work,
        .receipt = receipt,
        .load_seconds = load_seconds,
        .on_attempt = on_attempt,
        .context = file,
    };
    if (guard_check_out_root(guard, file->path, err) < 0)
        return -1;
    return output_open(&file->output, file->path, err);
}

int benchmark_file_write(struct benchmark_file *file, struct error *err)
{
    struct buffer line = {0};

    if (bench_run(&file->bench, err) < 0)
        return -1;
    report_summary(&line, &file->bench, &file->attempts);
    buffer_append_byte(&line, '\n');

    int result = output_write(file->output, line.data, line.length, err);

    buffer_free(&line);
    if (result < 0)
        return -1;
    if (file->bench.difference)
        return error_set(err, STATUS_CHECK_FAILED, "%s; run align-verify", file->bench.difference);
    return output_commit(file->output, err);
}

void benchmark_file_close(struct benchmark_file *file)
{
    bench_release(&file->bench);
    work_release(&file->work);
    output_close(file->output);
    buffer_free(&file->attempts);
    free(file->path);
}
