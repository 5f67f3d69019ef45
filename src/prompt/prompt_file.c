#include "prompt/prompt_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "format/json_writer.h"
#include "prompt/json_frame.h"
#include "prompt/prompt_sniff.h"

enum {
    BOM_BYTES = 3,
    DOS_END_OF_FILE = 0x1a,

    /* A request row holds its record one level down. */
    ROW_MAX_DEPTH = PROMPT_MAX_DEPTH + 1,
};

/* Makes the slot a bad record. */
#define reject(slot, error_code, ...)                                                              \
    ((slot)->code = (error_code), error_format(&(slot)->fault, STATUS_DATA, __VA_ARGS__))

void prompt_slot_clear(struct prompt_slot *slot)
{
    json_free(slot->value);
    slot->value = NULL;
    slot->code = NULL;
    buffer_clear(&slot->input);
}

static void drop_value(struct prompt_slot *slot)
{
    json_free(slot->value);
    slot->value = NULL;
}

static void reject_size(struct prompt_slot *slot)
{
    reject(slot, "record_too_large", "the record is larger than the limit of %d MiB; split it",
           PROMPT_MAX_BYTES >> 20);
}

static void reject_depth(struct prompt_slot *slot)
{
    reject(slot, "record_too_deep",
           "the record is nested deeper than the limit of %d levels; flatten it", PROMPT_MAX_DEPTH);
}

static void reject_encoding(struct prompt_slot *slot, char byte, uint64_t column)
{
    reject(slot, "invalid_utf8",
           "byte 0x%02X in column %" PRIu64 " is not UTF-8; if the text is Latin-1 or "
           "Windows-1252, convert it with: iconv -f WINDOWS-1252 -t UTF-8",
           (unsigned char)byte, column);
}

static void reject_unclosed(struct prompt_slot *slot)
{
    reject(slot, "malformed_json",
           "malformed JSON: the record is cut short, or lacks a closing quote or bracket");
}

void prompt_slot_set_text(struct prompt_slot *slot, const char *text, size_t length)
{
    size_t n_valid = utf8_valid_length(text, length);

    if (n_valid < length) {
        reject_encoding(slot, text[n_valid], utf8_count(text, n_valid) + 1);
        return;
    }
    json_write_string_n(&slot->input, text, length);
    if (json_parse(&slot->value, NULL, slot->input.data, slot->input.length, NULL, &slot->fault))
        slot->code = "malformed_json";
}

/* Files that were joined with cat have a mark at the start of each part. */
static void skip_marks(struct text_input *in)
{
    uint64_t column = in->column;

    while (text_has_bom_at(in, 0))
        text_consume(in, BOM_BYTES);
    in->column = column;
}

static bool ends_line(struct text_input *in, size_t offset)
{
    int byte = text_peek(in, offset);

    return byte == '\n' || byte == TEXT_END ||
           (byte == DOS_END_OF_FILE && text_peek(in, offset + 1) == TEXT_END);
}

/* Stops at the start of a line that holds something; false at the end. */
static bool skip_blank_lines(struct text_input *in)
{
    for (skip_marks(in); text_peek(in, 0) != TEXT_END; skip_marks(in)) {
        if (!ends_line(in, text_span(in, 0, " \t\f\v", PROMPT_MAX_BYTES)))
            return true;
        text_skip_line(in);
    }
    return false;
}

/* Stops at a byte that means something; false at the end. */
static bool skip_white_space(struct text_input *in)
{
    while (skip_blank_lines(in)) {
        size_t n_blanks = text_span(in, 0, " \t", PROMPT_MAX_BYTES);

        if (n_blanks == 0)
            return true;
        text_consume(in, n_blanks);
    }
    return false;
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

    if (!skip_blank_lines(in))
        return 0;

    size_t length = text_line_length(in, PROMPT_MAX_BYTES);

    slot->line = in->line;
    if (length > PROMPT_MAX_BYTES)
        reject_size(slot);
    else if (file->syntax == SYNTAX_GUESSED_LINES && is_json_line(text_data(in), length))
        reject(slot, "mixed_formats",
               "a JSON record, but the first line made this a text file; choose with "
               "--input-format json or txt");
    else
        prompt_slot_set_text(slot, text_data(in), length);
    text_skip_line(in);
    return 1;
}

/* Words the parser's complaint, which is in slot->fault, about the text at the start of IN. */
static void reject_syntax(struct prompt_slot *slot, const struct text_input *in,
                          const struct json_frame *frame, const struct json_fault *fault)
{
    const char *at = text_data(in) + fault->offset;
    uint64_t column = fault->column + (fault->line == 1 ? in->column - 1 : 0);
    int32_t character = 0;

    if (fault->offset < frame->length)
        utf8_decode(&character, at, text_length(in) - fault->offset);
    if (character >= 0 && fault->truncated && frame->end == FRAME_BROKEN) {
        reject_unclosed(slot);
        return;
    }
    slot->line += fault->line - 1;
    if (character < 0)
        reject_encoding(slot, *at, column);
    else if (frame->end == FRAME_TOO_DEEP && fault->offset + 1 >= frame->length)
        reject_depth(slot);
    else if (frame->end == FRAME_OPEN_STRING && fault->truncated)
        reject(slot, "malformed_json",
               "malformed JSON: the line ends inside a string; close it, or write the line "
               "break as \\n");
    else
        reject(slot, "malformed_json", "malformed JSON in column %" PRIu64 ": %s", column,
               slot->fault.message);
}

/* Parses the value at the start of IN and returns its length, or 0 if it is malformed. */
static size_t parse_value(struct prompt_slot *slot, struct text_input *in)
{
    struct json_options options = {.nonfinite_as_null = true, .max_depth = ROW_MAX_DEPTH};
    struct json_frame frame = json_frame(in, PROMPT_MAX_BYTES, ROW_MAX_DEPTH);
    struct json_fault fault;

    slot->line = in->line;
    if (frame.end == FRAME_TOO_LARGE) {
        reject_size(slot);
        return 0;
    }
    if (json_parse(&slot->value, &fault, text_data(in), frame.length, &options, &slot->fault) < 0) {
        reject_syntax(slot, in, &frame, &fault);
        return 0;
    }
    if (frame.depth > PROMPT_MAX_DEPTH && !prompt_is_row(slot->value)) {
        drop_value(slot);
        reject_depth(slot);
        return 0;
    }
    return frame.length;
}

static void accept_value(struct prompt_slot *slot)
{
    json_write_value(&slot->input, slot->value);
    if (json_is(slot->value, JSON_STRING) || json_is(slot->value, JSON_OBJECT))
        return;
    reject(slot, "not_a_record", "a record is a string or an object, but this is %s",
           json_describe(slot->value));
    drop_value(slot);
}

/* Stray text after a value spoils it, so that a bad line is one bad record and shifts no index.
 * Only an object may follow an object: cat joins them when a file lacks its last newline. */
static bool check_rest_of_line(struct prompt_slot *slot, struct text_input *in, size_t length)
{
    size_t at = text_span(in, length, " \t", length + PROMPT_MAX_BYTES);

    if (ends_line(in, at))
        return true;
    if (json_is(slot->value, JSON_OBJECT) &&
        text_peek(in, text_has_bom_at(in, at) ? at + BOM_BYTES : at) == '{')
        return true;
    drop_value(slot);
    reject(slot, "malformed_json", "malformed JSON: %s",
           text_peek(in, at) == ','
               ? "a comma follows the record; remove it, or put all the records in [ ]"
               : "stray text follows the record; inside a string, write a quote as \\\"");
    return false;
}

static bool opens_array_of_records(struct text_input *in)
{
    return text_peek(in, 0) == '[' && (text_peek(in, 1) == '{' || ends_line(in, 1));
}

/* Goes on at the next line that starts as a record does.  A line that is indented further than
 * the bad record is part of it.  Fails if the file turns out to be an array with something
 * before it, since one bad record would then stand for all. */
static int recover(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    struct text_input *in = &file->text;
    uint64_t first_line = in->line;
    uint64_t last_line = first_line;

    for (text_skip_line(in); skip_white_space(in); text_skip_line(in)) {
        int byte = text_peek(in, 0);

        if ((byte == '{' || byte == '"') && in->column <= file->indent)
            break;
        if (!file->has_records && in->column == 1 && opens_array_of_records(in))
            return error_set(err, STATUS_DATA,
                             "%s:%" PRIu64 ": text stands before the array that starts on line "
                             "%" PRIu64 "; remove it",
                             file->name, first_line, in->line);
        last_line = in->line;
    }
    file->indent = in->column;

    /* The parser took the next record for more of this one, and found fault with that. */
    if (slot->line > last_line) {
        slot->line = first_line;
        reject_unclosed(slot);
    }
    if (last_line > first_line)
        error_format_prefix(&slot->fault, "skipped lines %" PRIu64 " to %" PRIu64, first_line,
                            last_line);
    return 1;
}

static int next_value(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    struct text_input *in = &file->text;
    uint64_t line = in->line;

    if (!skip_white_space(in))
        return 0;
    if (in->line > line)
        file->indent = in->column;

    size_t length = parse_value(slot, in);

    if (length == 0 || !check_rest_of_line(slot, in, length))
        return recover(slot, file, err);
    accept_value(slot);
    text_consume(in, length);
    file->has_records = true;
    return 1;
}

static int refuse_array(const struct prompt_file *file, uint64_t line, const char *cause,
                        struct error *err)
{
    return error_set(err, STATUS_DATA, "%s:%" PRIu64 ": cannot read on in the array: %s",
                     file->name, line, cause);
}

static int finish_array(struct prompt_file *file, struct error *err)
{
    text_consume(&file->text, 1);
    if (!skip_white_space(&file->text))
        return 0;
    return error_set(err, STATUS_DATA,
                     "%s:%" PRIu64 ": more follows the array, but a file holds one at most; spread "
                     "arrays of records with: jq -c '.[]', or wrap lists of messages with: "
                     "jq -c '{messages: .}'",
                     file->name, file->text.line);
}

static int next_element(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    static const char cut_short[] = "the file ends before its closing ]; it was cut short";
    struct text_input *in = &file->text;
    uint64_t line = in->line;

    if (!skip_white_space(in))
        return refuse_array(file, line, cut_short, err);
    if (text_peek(in, 0) == ']')
        return finish_array(file, err);
    if (file->syntax == SYNTAX_ARRAY) {
        if (text_peek(in, 0) != ',')
            return refuse_array(file, in->line, "a comma or ] must follow each record", err);
        line = in->line;
        text_consume(in, 1);
        if (!skip_white_space(in))
            return refuse_array(file, line, cut_short, err);
        if (text_peek(in, 0) == ']')
            return refuse_array(file, line, "a comma follows the last record; remove it", err);
    }
    file->syntax = SYNTAX_ARRAY;

    size_t length = parse_value(slot, in);

    if (length == 0)
        return refuse_array(file, slot->line, slot->fault.message, err);
    accept_value(slot);
    text_consume(in, length);
    return 1;
}

static void start_json(struct prompt_file *file)
{
    struct text_input *in = &file->text;

    file->syntax = SYNTAX_VALUES;
    if (skip_white_space(in) && text_peek(in, 0) == '[') {
        text_consume(in, 1);
        file->syntax = SYNTAX_ARRAY_START;
    }
    file->indent = in->column;
}

int prompt_file_open(struct prompt_file *file, int fd, const char *path,
                     const struct prompt_input *input, struct error *err)
{
    struct text_input *in = &file->text;
    enum prompt_format format = input->format;
    bool guessed = format == PROMPT_FORMAT_AUTO && sniff_extension(path) == PROMPT_FORMAT_AUTO;

    *file = (struct prompt_file){.name = path ? path : "<stdin>"};
    if (text_open(in, fd, input->cancel_fd ? *input->cancel_fd : -1, err) < 0 ||
        sniff_binary(in, path, err) < 0)
        return error_prefix(err, "%s", file->name);
    if (format == PROMPT_FORMAT_AUTO && skip_blank_lines(in) &&
        sniff_format(&format, in, path, err) < 0)
        return error_prefix(err, "%s", file->name);
    if (format == PROMPT_FORMAT_JSON)
        start_json(file);
    else
        file->syntax = guessed ? SYNTAX_GUESSED_LINES : SYNTAX_LINES;
    return 0;
}

int prompt_file_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    int result;

    if (file->syntax == SYNTAX_VALUES)
        result = next_value(slot, file, err);
    else if (file->syntax == SYNTAX_ARRAY_START || file->syntax == SYNTAX_ARRAY)
        result = next_element(slot, file, err);
    else
        result = next_line(slot, file);

    /* Whatever was made of the text, it was not all of it. */
    if (file->text.read_errno) {
        errno = file->text.read_errno;
        return error_errno(err, STATUS_NO_INPUT, "%s: cannot read", file->name);
    }
    return result;
}

void prompt_file_close(struct prompt_file *file)
{
    text_close(&file->text);
}
