#include "prompt/prompts.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/pipe.h"
#include "prompt/prompt_file.h"

struct prompt_reader {
    struct prompt_input input;
    size_t source; /* the one being read */
    uint64_t n_records;
    uint64_t n_texts;
    double total_bytes; /* of all sources; negative if one has no size */
    double done_bytes;  /* of those before this one */

    int fd; /* of `file`; -1 between files */
    struct prompt_file file;
    struct prompt_slot slot;
};

const char *const prompt_fields[] = {
    "prompt_ids", "messages",      "prompt",       "problem", "question",
    "text",       "conversations", "conversation", NULL,
};

static const char text_name[] = "<prompt>";

static bool is_among(const char *name, size_t length, const char *const *names)
{
    for (; *names; names++)
        if (strlen(*names) == length && strncasecmp(*names, name, length) == 0)
            return true;
    return false;
}

bool prompt_knows_column(const char *name, size_t length, const char *field)
{
    const char *const named[] = {field, NULL};
    const char *const answers[] = {"chosen", "rejected", NULL};

    return is_among(name, length, field ? named : prompt_fields) || is_among(name, length, answers);
}

static bool is_stdin(const struct prompt_source *source)
{
    return source->path && strcmp(source->path, "-") == 0;
}

/* Opening could block on a FIFO, or use up its one writer. */
static int check_source(const struct prompt_source *source, struct error *err)
{
    if (!source->path || is_stdin(source))
        return 0;
    if (file_is_folder(source->path))
        return error_set(err, STATUS_NO_INPUT, "%s: this is a folder; name the files in it",
                         source->path);
    if (faccessat(AT_FDCWD, source->path, R_OK, AT_EACCESS) < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", source->path);
    return 0;
}

static double measure_sources(const struct prompt_input *input)
{
    double total = 0;

    for (size_t i = 0; i < input->n_sources; i++) {
        const struct prompt_source *source = &input->sources[i];
        struct stat status;

        if (!source->path) {
            total += (double)strlen(source->text);
            continue;
        }
        if ((is_stdin(source) ? fstat(STDIN_FILENO, &status) : stat(source->path, &status)) < 0 ||
            !S_ISREG(status.st_mode))
            return -1;
        total += (double)status.st_size;
    }
    return total;
}

int prompt_reader_open(struct prompt_reader **out, const struct prompt_input *input,
                       struct error *err)
{
    static const struct prompt_source standard_input = {.path = "-"};

    for (size_t i = 0; i < input->n_sources; i++)
        if (check_source(&input->sources[i], err) < 0)
            return -1;

    struct prompt_reader *reader = xcalloc(1, sizeof *reader);

    reader->input = *input;
    reader->fd = -1;
    if (input->n_sources == 0) {
        reader->input.sources = &standard_input;
        reader->input.n_sources = 1;
    }
    reader->total_bytes = measure_sources(&reader->input);
    *out = reader;
    return 0;
}

static int open_file(struct prompt_reader *reader, const struct prompt_source *source,
                     struct error *err)
{
    const char *path = is_stdin(source) ? NULL : source->path;

    reader->fd = pipe_open(source->path, err);
    if (reader->fd < 0)
        return -1;
    return prompt_file_open(&reader->file, reader->fd, path, &reader->input, err);
}

static void close_file(struct prompt_reader *reader)
{
    if (reader->fd < 0)
        return;
    reader->done_bytes += text_position(&reader->file.text);
    prompt_file_close(&reader->file);
    close(reader->fd);
    reader->fd = -1;
}

/* Fills the slot from the first source that has more, and sets *NAME to that one's. */
static int fill_slot(const char **name, struct prompt_reader *reader, struct error *err)
{
    while (reader->source < reader->input.n_sources) {
        const struct prompt_source *source = &reader->input.sources[reader->source];

        if (!source->path) {
            slot_set_text(&reader->slot, NULL, source->text, strlen(source->text));
            reader->slot.line = ++reader->n_texts;
            reader->done_bytes += (double)strlen(source->text);
            reader->source++;
            *name = text_name;
            return 1;
        }
        if (reader->fd < 0 && open_file(reader, source, err) < 0)
            return -1;
        *name = reader->file.name;

        int result = prompt_file_next(&reader->slot, &reader->file, err);

        if (result != 0)
            return result;
        close_file(reader);
        reader->source++;
    }
    return 0;
}

int prompt_reader_next(struct prompt_record *out, struct prompt_reader *reader, struct error *err)
{
    struct prompt_slot *slot = &reader->slot;
    const char *name = text_name;

    if (reader->input.limit > 0 && reader->n_records == reader->input.limit)
        return 0;
    slot_clear(slot);

    int result = fill_slot(&name, reader, err);

    if (prompt_reader_was_cancelled(reader))
        return 0;
    if (result == 0 && reader->n_records == 0)
        return error_set(err, STATUS_DATA, "%s: no records; the input is empty", name);
    if (result <= 0)
        return result;
    if (slot->input.length == 0)
        buffer_append_string(&slot->input, "null");
    *out = (struct prompt_record){
        .position = reader->n_records++,
        .file = name,
        .line = slot->line,
        .value = slot->value,
        .is_table_row = reader->file.table != NULL,
        .input = slot->input.data,
        .input_length = slot->input.length,
        .code = slot->code,
        .message = slot->code ? slot->fault.message : NULL,
    };
    return 1;
}

void prompt_reader_uncount(struct prompt_reader *reader)
{
    reader->n_records--;
}

bool prompt_reader_was_cancelled(const struct prompt_reader *reader)
{
    return reader->file.text.bytes.cancelled;
}

struct json *prompt_reader_take_value(struct prompt_reader *reader)
{
    struct json *value = reader->slot.value;

    reader->slot.value = NULL;
    return value;
}

double prompt_reader_fraction(const struct prompt_reader *reader)
{
    double fraction = -1;

    if (reader->total_bytes > 0)
        fraction = (reader->done_bytes + text_position(&reader->file.text)) / reader->total_bytes;
    if (reader->input.limit > 0)
        fraction = fmax(fraction, (double)reader->n_records / (double)reader->input.limit);
    return fmin(fraction, 1);
}

void prompt_reader_close(struct prompt_reader *reader)
{
    if (!reader)
        return;
    close_file(reader);
    slot_clear(&reader->slot);
    buffer_free(&reader->slot.input);
    free(reader);
}
