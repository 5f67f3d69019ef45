/* Any file gives records that read back as themselves, and no damage hides a later record. */
#include <string.h>

#include "format/json_writer.h"
#include "prompt/prompts.h"
#include "tests/fuzz/fuzz.h"

static void check_record(const struct prompt_record *record)
{
    const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    struct buffer again = {0};
    struct json *value;

    assert(record->line > 0 && strlen(record->input) == record->input_length);
    assert(!record->code == !record->message && !record->code != !record->value);
    json_parse(&value, NULL, record->input, record->input_length, &options, NULL);
    assert(value);
    json_write_value(&again, value);
    assert(strcmp(again.data, record->input) == 0);
    json_free(value);
    buffer_free(&again);
}

/* Appends each record's input to INPUTS, and a space. */
static int read_all(struct buffer *inputs, const char *text, size_t size, enum prompt_format format)
{
    struct prompt_source source = {.path = fuzz_file((const uint8_t *)text, size)};
    struct prompt_input input = {.sources = &source, .n_sources = 1, .format = format};
    struct prompt_reader *reader;
    struct prompt_record record;
    struct error err;
    int result;

    if (prompt_reader_open(&reader, &input, &err) < 0)
        abort();
    while ((result = prompt_reader_next(&record, reader, &err)) > 0) {
        check_record(&record);
        buffer_printf(inputs, "%s ", record.input);
    }
    assert(result == 0 || err.status == STATUS_DATA);
    prompt_reader_close(reader);
    return result;
}

static void check_recovery(const char *damage, size_t size, enum prompt_format format)
{
    static const char expected[] = "{\"next\":1} \"last\" ";
    struct buffer file = {0};
    struct buffer inputs = {0};

    buffer_append_string(&file, "\"first\"\n");
    buffer_append(&file, damage, size);
    buffer_append_string(&file, "\n{\"next\":1}\n\"last\"\n");
    if (read_all(&inputs, file.data, file.length, format) == 0)
        assert(inputs.length > strlen(expected) &&
               strcmp(inputs.data + inputs.length - strlen(expected), expected) == 0);
    buffer_free(&file);
    buffer_free(&inputs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer inputs = {0};

    read_all(&inputs, (const char *)data, size, PROMPT_FORMAT_AUTO);
    read_all(&inputs, (const char *)data, size, PROMPT_FORMAT_JSON);
    read_all(&inputs, (const char *)data, size, PROMPT_FORMAT_CSV);
    buffer_free(&inputs);
    check_recovery((const char *)data, size, PROMPT_FORMAT_JSON);
    check_recovery((const char *)data, size, PROMPT_FORMAT_JSONL);
    return 0;
}
