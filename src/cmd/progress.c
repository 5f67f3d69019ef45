#include "cmd/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "cmd/cli.h"

enum {
    BAR_WIDTH = 20,
    DEFAULT_COLUMNS = 80
};

/* A log gets its lines ever further apart, so that a day's run does not flood it. */
#define BAR_SECONDS 0.2
#define MIN_LINE_SECONDS 10.0
#define MAX_LINE_SECONDS 300.0

void progress_start(struct progress *progress, bool with_bar)
{
    *progress =
        (struct progress){.start = clock_seconds(), .bar = with_bar && isatty(STDERR_FILENO)};
    progress->next = progress->start + (progress->bar ? BAR_SECONDS : MIN_LINE_SECONDS);
}

static void describe(struct buffer *text, const struct progress *progress,
                     const struct engine_stats *stats, double seconds)
{
    uint64_t n_tokens = stats->generated_tokens ? stats->generated_tokens : stats->n_rows;
    uint64_t n_worked = progress->n_records - progress->n_skipped;

    buffer_printf(text, "%" PRIu64, progress->n_records);
    if (progress->n_expected > 0)
        buffer_printf(text, "/%" PRIu64, MAX(progress->n_expected, progress->n_records));
    buffer_printf(text, " prompts, %.0f %stokens/s", (double)n_tokens / seconds,
                  stats->generated_tokens ? "" : "prompt ");
    if (progress->n_expected > progress->n_records && n_worked > 0) {
        double left =
            seconds * (double)(progress->n_expected - progress->n_records) / (double)n_worked;
        uint64_t whole = (uint64_t)left + 1;

        buffer_printf(text, ", about %" PRIu64 ":%02u:%02u left", whole / 3600,
                      (unsigned)(whole / 60 % 60), (unsigned)(whole % 60));
    }
}

static void draw_bar(const struct progress *progress, const char *description)
{
    struct winsize window = {0};
    int n_columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0
                        ? window.ws_col
                        : DEFAULT_COLUMNS;
    struct buffer line = {0};

    buffer_append_byte(&line, '[');
    for (uint64_t i = 1; i <= BAR_WIDTH; i++)
        buffer_append_byte(&line, progress->n_expected && i * progress->n_expected <=
                                                              progress->n_records * BAR_WIDTH
                                      ? '#'
                                      : '.');
    buffer_printf(&line, "] %s", description);
    fprintf(stderr, "\r%.*s\033[K", n_columns - 1, line.data);
    buffer_free(&line);
}

void progress_update(struct progress *progress, uint64_t n_expected,
                     const struct engine_stats *stats)
{
    double now = clock_seconds();
    double seconds = now - progress->start;
    struct buffer text = {0};

    if (now < progress->next || cli_is_quiet())
        return;
    progress->n_expected = n_expected;
    describe(&text, progress, stats, seconds);
    if (progress->bar)
        draw_bar(progress, text.data);
    else
        cli_note("%s", text.data);
    buffer_free(&text);
    progress->on_screen = progress->bar;
    progress->next =
        now +
        (progress->bar ? BAR_SECONDS : MIN(MAX(seconds / 4, MIN_LINE_SECONDS), MAX_LINE_SECONDS));
}

void progress_clear(struct progress *progress)
{
    if (progress->on_screen)
        fputs("\r\033[K", stderr);
    progress->on_screen = false;
}
