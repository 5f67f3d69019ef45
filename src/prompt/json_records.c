/* The records of a file of JSON: values one after another, or the elements of one array. */
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "format/json_writer.h"
#include "prompt/json_frame.h"
#include "prompt/prompt_file.h"

enum {
    /* A request row holds a result row at most, and that its record. */
    ROW_MAX_DEPTH = PROMPT_MAX_DEPTH + 2,
};

/* Stops at a byte that means something; false at the end. */
static bool skip_white_space(struct text_input *in)
{
    while (text_skip_blank_lines(in)) {
        size_t n_blanks = text_span(in, 0, " \t", PROMPT_MAX_BYTES);

        if (n_blanks == 0)
            return true;
        text_consume(in, n_blanks);
    }
    return false;
}

static void reject_depth(struct prompt_slot *slot)
{
    slot_reject(slot, "record_too_deep",
                "the record is nested deeper than the limit of %d levels; flatten it",
                PROMPT_MAX_DEPTH);
}

static void reject_unclosed(struct prompt_slot *slot)
{
    slot_reject(slot, "malformed_json",
                "malformed JSON: the record is cut short, or lacks a closing quote or bracket");
}

static void drop_value(struct prompt_slot *slot)
{
    json_free(slot->value);
    slot->value = NULL;
}

/* Words the parser's complaint, which is in slot->fault, about the text at the start of IN. */
static void reject_syntax(struct prompt_slot *slot, const struct text_input *in,
                          const struct json_frame *frame, const struct json_fault *fault)
{
    const char *at = text_data(in) + fault->offset;
    uint64_t column = fault->column + (fault->line == 1 ? in->column - 1 : 0);
    int32_t character = ' ';

    if (fault->offset < size_min(frame->length + 1, text_length(in)))
        utf8_decode(&character, at, text_length(in) - fault->offset);
    if (character > 0 && fault->truncated && frame->end == FRAME_BROKEN) {
        reject_unclosed(slot);
        return;
    }
    slot->line += fault->line - 1;
    if (character <= 0)
        slot_reject_byte(slot, in, character ? "invalid_utf8" : "malformed_json", *at, column);
    else if (frame->end == FRAME_TOO_DEEP && fault->offset + 1 >= frame->length)
        reject_depth(slot);
    else if (frame->end == FRAME_OPEN_STRING && fault->truncated)
        slot_reject(slot, "malformed_json",
                    "malformed JSON: the line ends inside a string; close it, or write the line "
                    "break as \\n");
    else
        slot_reject(slot, "malformed_json", "malformed JSON in column %" PRIu64 ": %s", column,
                    slot->fault.message);
}

/* How far below the top of VALUE its record stands. */
static int count_row_levels(const struct json *value)
{
    const struct json *type = json_get(value, "row_type");

    if (!prompt_is_row(value) && !json_string_is(type, "completion"))
        return 0;
    return 1 + count_row_levels(json_get(value, "input"));
}

/* Parses the value at the start of IN and returns its length, or 0 if it is malformed. */
static size_t parse_value(struct prompt_slot *slot, struct text_input *in, bool is_one_line)
{
    struct json_options options = {.nonfinite_as_null = true, .max_depth = ROW_MAX_DEPTH};
    struct json_frame frame = json_frame(in, PROMPT_MAX_BYTES, ROW_MAX_DEPTH, is_one_line);
    struct json_fault fault;

    slot->line = in->line;
    if (frame.end == FRAME_TOO_LARGE) {
        slot_reject_size(slot);
        return 0;
    }
    if (json_parse(&slot->value, &fault, text_data(in), frame.length, &options, &slot->fault) < 0) {
        reject_syntax(slot, in, &frame, &fault);
        return 0;
    }
    if (frame.depth > PROMPT_MAX_DEPTH + count_row_levels(slot->value)) {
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
    slot_reject(slot, "not_a_record", "a record is a string or an object, but this is %s",
                json_describe(slot->value));
    drop_value(slot);
}

/* Stray text after a value spoils it, so that a bad line is one bad record and shifts no index.
 * Only an object may follow an object: cat joins them when a file lacks its last newline. */
static bool check_rest_of_line(struct prompt_slot *slot, struct text_input *in, size_t length)
{
    size_t at = text_span(in, length, " \t", length + PROMPT_MAX_BYTES);

    if (text_ends_line(in, at))
        return true;
    if (json_is(slot->value, JSON_OBJECT) &&
        text_peek(in, text_has_bom_at(in, at) ? at + TEXT_BOM_BYTES : at) == '{')
        return true;
    drop_value(slot);
    if (text_peek(in, at) == '\0')
        slot_reject_byte(slot, in, "malformed_json", '\0',
                         in->column + utf8_count(text_data(in), at));
    else
        slot_reject(slot, "malformed_json", "malformed JSON: %s",
                    text_peek(in, at) == ','
                        ? "a comma follows the record; remove it, or put all the records in [ ]"
                        : "stray text follows the record; inside a string, write a quote as \\\"");
    return false;
}

static bool opens_array_of_records(struct text_input *in)
{
    return text_peek(in, 0) == '[' && (text_peek(in, 1) == '{' || text_ends_line(in, 1));
}

/* Goes on at the next line that starts as a record does, and sets *LAST_LINE to the one before.
 * A line that is indented further than the bad record is part of it.  Fails if the file turns out
 * to be an array with something before it, since one bad record would then stand for all. */
static int skip_damage(uint64_t *last_line, struct prompt_file *file, struct error *err)
{
    struct text_input *in = &file->text;
    uint64_t first_line = in->line;

    *last_line = first_line;
    for (text_skip_line(in); skip_white_space(in); text_skip_line(in)) {
        int byte = text_peek(in, 0);

        if ((byte == '{' || byte == '"') && in->column <= file->indent)
            break;
        if (!file->has_records && in->column == 1 && opens_array_of_records(in))
            return error_set(err, STATUS_DATA,
                             "%s:%" PRIu64 ": text stands before the array that starts on line "
                             "%" PRIu64 "; remove it",
                             file->name, first_line, in->line);
        *last_line = in->line;
    }
    file->indent = in->column;
    file->is_at_damage = false;
    return 0;
}

/* Passes over the malformed record in SLOT, and adds to its message how far that went. */
static int recover(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    uint64_t first_line = file->text.line;
    uint64_t last_line;

    /* The writer of a pipe may send no more until it has this record's row. */
    if (!file->text.bytes.is_regular && slot->line == first_line) {
        error_format_suffix(&slot->fault,
                            " (reading goes on at the next line that starts a record)");
        file->is_at_damage = true;
        return 1;
    }
    if (skip_damage(&last_line, file, err) < 0)
        return -1;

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

/* Whether the record that starts here has to end with its line.  A brace alone on a line is how
 * jq and Python begin a record of several. */
static bool is_one_line(struct prompt_file *file)
{
    struct text_input *in = &file->text;

    if (file->format == PROMPT_FORMAT_JSONL)
        return true;
    return file->input->is_live && !in->bytes.is_regular &&
           !(text_peek(in, 0) == '{' &&
             text_ends_line(in, text_span(in, 1, " \t", PROMPT_MAX_BYTES)));
}

static int next_value(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    struct text_input *in = &file->text;
    uint64_t line;

    if (file->is_at_damage && skip_damage(&line, file, err) < 0)
        return -1;
    line = in->line;
    if (!skip_white_space(in))
        return 0;
    if (in->line > line)
        file->indent = in->column;

    bool one_line = is_one_line(file);
    size_t length = parse_value(slot, in, one_line);

    if (length > 0 && check_rest_of_line(slot, in, length)) {
        accept_value(slot);
        text_consume(in, length);
        file->has_records = true;
        return 1;
    }
    if (!one_line)
        return recover(slot, file, err);
    text_skip_line(in);
    file->indent = in->column;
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
    if (file->has_records) {
        if (text_peek(in, 0) != ',')
            return refuse_array(file, in->line, "a comma or ] must follow each record", err);
        line = in->line;
        text_consume(in, 1);
        if (!skip_white_space(in))
            return refuse_array(file, line, cut_short, err);
        if (text_peek(in, 0) == ']')
            return refuse_array(file, line, "a comma follows the last record; remove it", err);
    }
    file->has_records = true;

    size_t length = parse_value(slot, in, false);

    if (length == 0)
        return refuse_array(file, slot->line, slot->fault.message, err);
    accept_value(slot);
    text_consume(in, length);
    return 1;
}

void json_records_start(struct prompt_file *file)
{
    struct text_input *in = &file->text;

    file->is_array =
        skip_white_space(in) && text_peek(in, 0) == '[' && file->format != PROMPT_FORMAT_JSONL;
    if (file->is_array)
        text_consume(in, 1);
    file->indent = in->column;
}

int json_records_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err)
{
    return file->is_array ? next_element(slot, file, err) : next_value(slot, file, err);
}
