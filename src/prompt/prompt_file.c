#include "prompt/prompt_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "format/json_writer.h"
#include "prompt/prompt_sniff.h"

void slot_clear(struct prompt_slot *slot)
{
    json_free(slot->value);
    slot->value = NULL;
    slot->code = NULL;
    buffer_clear(&slot->input);
}

void slot_reject_size(struct prompt_slot *slot)
{
    slot_reject(slot, "record_too_large", "the record is larger than the limit of %d MiB; split it",
                PROMPT_MAX_BYTES >> 20);
}

void slot_reject_byte(struct prompt_slot *slot, const struct text_input *in, const char *code,
                      char byte, uint64_t column)
{
    if (byte == '\0')
        slot_reject(slot, code,
                    "a raw NUL in column %" PRIu64 "; if the file is UTF-16 without a byte order "
                    "mark, pass --encoding UTF-16LE or UTF-16BE; in JSON, write NUL as \\u0000",
                    column);
    else if (in && in->encoding)
        slot_reject(slot, code,
                    "the bytes in column %" PRIu64 " are not %s; the file is damaged, or needs "
                    "another --encoding",
                    column, in->encoding);
    else
        slot_reject(slot, code, "byte 0x%02X in column %" PRIu64 " is not UTF-8%s",
                    (unsigned char)byte, column,
                    in ? "; name the file's encoding, as --encoding WINDOWS-1252 does for Latin-1"
                       : "");
}

bool slot_check_text(struct prompt_slot *slot, const struct text_input *in, const char *text,
                     size_t length)
{
    size_t n_good = strnlen(text, utf8_valid_length(text, length));
    size_t line_start = 0;

    if (n_good == length)
        return true;
    for (size_t i = 0; i < n_good; i++) {
        if (text[i] == '\n') {
            slot->line++;
            line_start = i + 1;
        }
    }
    slot_reject_byte(slot, in, "invalid_utf8", text[n_good],
                     utf8_count(text + line_start, n_good - line_start) + 1);
    return false;
}

void slot_parse_input(struct prompt_slot *slot)
{
    if (json_parse(&slot->value, NULL, slot->input.data, slot->input.length, NULL, &slot->fault))
        slot->code = "malformed_json";
}

void slot_set_text(struct prompt_slot *slot, const struct text_input *in, const char *text,
                   size_t length)
{
    if (!slot_check_text(slot, in, text, length))
        return;
    json_write_string_n(&slot->input, text, length);
    slot_parse_input(slot);
}

/* Whether LINE is an object, or opens one that is pretty-printed. */
static bool is_json_line(const char *line, size_t length)
{
    struct json_options options = {.nonfinite_as_null = true};
    size_t start = strspn(line, " \t");
    size_t size = 1;

    if (line[start] != '{')
        return false;
    if (length - start > 1 && json_scan(&size, NULL, line + start, length - start, &options, NULL))
        return false;
    return start + size + strspn(line + start + size, " \t") >= length;
}

static int next_line(struct prompt_slot *slot, struct prompt_file *file)
{
    struct text_input *in = &file->text;

    if (!text_skip_blank_lines(in))
        return 0;

    size_t length = text_line_length(in, PROMPT_MAX_BYTES);

    slot->line = in->line;
    if (length > PROMPT_MAX_BYTES)
        slot_reject_size(slot);
    else if (file->is_guessed && is_json_line(text_data(in), length))
        slot_reject(slot, "mixed_formats",
                    "a JSON record, but the first line made this a text file; choose with "
                    "--input-format json or txt");
    else
        slot_set_text(slot, in, text_data(in), length);
    text_skip_line(in);
    return 1;
}

/* Whatever was made of the text, a fault below it means that it was not all of it. */
static int check_reading(int result, const struct prompt_file *file, struct error *err)
{
    const struct error *fault = &file->text.bytes.fault;

    return fault->status ? error_set(err, fault->status, "%s: %s", file->name, fault->message)
                         : result;
}

static int start(struct prompt_file *file, int fd, const char *path, struct error *err)
{
    const struct prompt_input *input = file->input;
    struct text_input *in = &file->text;

    if (text_open(in, fd, input->cancel_fd ? *input->cancel_fd : -1, input->encoding, err) < 0 ||
        sniff_binary(in, path, err) < 0 ||
        (file->format == PROMPT_FORMAT_AUTO && text_skip_blank_lines(in) &&
         sniff_format(&file->format, in, path, err) < 0))
        return error_prefix(err, "%s", file->name);
    if (file->format == PROMPT_FORMAT_CSV || file->format == PROMPT_FORMAT_TSV)
        return table_start(file, err);
    if (file->format == PROMPT_FORMAT_JSON || file->format == PROMPT_FORMAT_JSONL)
        json_records_start(file);
    return 0;
}

int prompt_file_open(struct prompt_file *file, int fd, const char *path,
                     const struct prompt_input *input, struct error *err)
{
    *file = (struct prompt_file){
        .name = path ? path : "<stdin>",
        .input = input,
        .format = input->format,
        .is_guessed =
            input->format == PROMPT_FORMAT_AUTO && sniff_extension(path) == PROMPT_FORMAT_AUTO,
    };
    return check_reading(start(file, fd, path, err), file, err);
}

int prompt_file_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    bool is_json = file->format == PROMPT_FORMAT_JSON || file->format == PROMPT_FORMAT_JSONL;
    int result = file->table ? table_next(slot, file, err)
                 : is_json   ? json_records_next(slot, file, err)
                             : next_line(slot, file);

    return check_reading(result, file, err);
}

void prompt_file_close(struct prompt_file *file)
{
    table_free(file->table);
    file->table = NULL;
    text_close(&file->text);
}
