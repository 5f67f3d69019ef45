#include "bench/benchmark_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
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

int benchmark_file_open(struct benchmark_file *file, const struct generation *generation,
                        struct error *err)
{
    const struct generation_options *job = generation->options;

    if (!output_path(generation->output))
        return error_set(err, STATUS_USAGE,
                         "--benchmark writes beside the results; give --out a regular file");
    file->path = path_beside(job->out_path);
    file->bench = (struct bench){
        .options = &options,
        .work = &file->work,
        .receipt = &generation->receipt,
        .load_seconds = clock_seconds() - generation->start,
        .on_attempt = on_attempt,
        .context = file,
    };
    if (guard_check_out_root(&job->runtime.guard, file->path, err) < 0)
        return -1;
    return output_open(&file->output, file->path, err);
}

void benchmark_file_take_order(void *file, struct order *order)
{
    work_take(&((struct benchmark_file *)file)->work, order);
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
