#include "tests/unit/unit.h"

#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <unistd.h>

#include "prompt/prompts.h"

/* What a reader gave: "LINE=INPUT " for each good record and "LINE!CODE " for each bad one. */
struct reading {
    struct buffer records;
    struct buffer messages;
    int status;
};

static struct reading last;

static void note_record(const struct prompt_record *record)
{
    buffer_printf(&last.records, "%" PRIu64 "%c%s ", record->line, record->code ? '!' : '=',
                  record->code ? record->code : record->input);
    if (record->code)
        buffer_printf(&last.messages, "%s\n", record->message);
}

static const char *read_input(const struct prompt_input *input)
{
    struct prompt_reader *reader = NULL;
    struct prompt_record record;
    struct error err;
    int result = prompt_reader_open(&reader, input, &err);

    buffer_clear(&last.records);
    buffer_clear(&last.messages);
    for (uint64_t i = 0; reader && (result = prompt_reader_next(&record, reader, &err)) > 0; i++) {
        assert_int_equal(record.position, i);
        note_record(&record);
    }
    last.status = result < 0 ? err.status : 0;
    if (result < 0)
        buffer_append_string(&last.messages, err.message);
    prompt_reader_close(reader);
    return buffer_string(&last.records);
}

static const char *read_file(const char *name, const void *data, size_t size,
                             enum prompt_format format)
{
    struct prompt_source source = {.path = name};

    assert_int_equal(file_replace(name, data, size, NULL), 0);
    return read_input(&(struct prompt_input){&source, 1, format});
}

#define READ(name, literal) read_file(name, literal, sizeof(literal) - 1, PROMPT_FORMAT_AUTO)
#define assert_reads(name, literal, expected) assert_string_equal(READ(name, literal), expected)
#define assert_said(part) assert_contains(buffer_string(&last.messages), part)
#define assert_refused(name, literal, part)                                                        \
    do {                                                                                           \
        READ(name, literal);                                                                       \
        assert_int_equal(last.status, STATUS_DATA);                                                \
        assert_said(part);                                                                         \
    } while (0)

TEST(input_is_the_same_in_every_layout)
{
#define RECORD "{\"q\":\"é/\\u0000\",\"id\":9007199254740993,\"x\":1.0,\"n\":null}"
    assert_reads("a.jsonl", RECORD "\n\"b\"\n", "1=" RECORD " 2=\"b\" ");
    assert_reads("a.NDJSON", "\xef\xbb\xbf" RECORD "\r\n \t\r\n\"b\"", "1=" RECORD " 3=\"b\" ");
    assert_reads("a.json", RECORD "\r\"b\"\r\x1a", "1=" RECORD " 2=\"b\" ");
    assert_reads("a.Json", "\n[" RECORD ",\n \"b\" ]\n\n", "2=" RECORD " 3=\"b\" ");
    assert_reads("a",
                 "{\n  \"q\": \"\\u00E9\\/\\u0000\",\n  \"id\": 9007199254740993,\n"
                 "  \"x\": 1.0, \"n\": NaN\n}\n\"\\u0062\"\n",
                 "1=" RECORD " 6=\"b\" ");
}

TEST(files_joined_by_cat_read_as_their_parts)
{
    assert_reads("a.jsonl", "{\"a\":1}{\"b\":2}\xef\xbb\xbf{\"c\":3}\n\xef\xbb\xbf\"d\"",
                 "1={\"a\":1} 1={\"b\":2} 1={\"c\":3} 2=\"d\" ");
    assert_reads("a.txt", "a\n\xef\xbb\xbfz\n", "1=\"a\" 2=\"z\" ");
}

static const char *read_encoded(const char *name, const char *text, const char *encoding)
{
    iconv_t encoder = iconv_open(encoding, "UTF-8");
    size_t n_left = strlen(text);
    size_t room = 4 * n_left;
    char *source = (char *)text;
    char *data = xmalloc(room);
    char *end = data;

    assert_int_equal(iconv(encoder, &source, &n_left, &end, &room), 0);
    read_file(name, data, end - data, PROMPT_FORMAT_AUTO);
    iconv_close(encoder);
    free(data);
    return buffer_string(&last.records);
}

TEST(wide_encodings_read_as_utf8)
{
    static const char *const encodings[] = {"UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};

    for (size_t i = 0; i < ARRAY_SIZE(encodings); i++)
        assert_string_equal(read_encoded("a", "\ufeff{\"q\":\"😀\"}\r\n\"é\"\r\n", encodings[i]),
                            "1={\"q\":\"😀\"} 2=\"é\" ");
    assert_reads("a.txt", "\xff\xfex\0\0\xd8\n\0y\0\n\0z",
                 "1!invalid_utf8 2=\"y\" 3!invalid_utf8 ");
}

TEST(an_encoding_is_named_and_never_guessed)
{
    struct prompt_source source = {.path = "a.txt"};
    struct prompt_input input = {&source, 1, .encoding = "UTF-16BE"};

    assert_reads("a.txt", "a\0b\0\nc\n", "1!invalid_utf8 2=\"c\" ");
    assert_said("a raw NUL in column 2");
    assert_reads("a.jsonl", "\"a\0\"\n{\0}\n{}\0\n\"b\"",
                 "1!malformed_json 2!malformed_json 3!malformed_json 4=\"b\" ");
    assert_null(strstr(last.messages.data, "malformed JSON"));
    assert_said("--encoding UTF-16LE");
    read_encoded("a.txt", "Да\nНет", "UTF-16BE");
    assert_string_equal(read_input(&input), "1=\"Да\" 2=\"Нет\" ");
    READ("a.txt", "\xef\xbb\xbf\xc3\xa9");
    assert_string_equal(read_input(&input), "1=\"é\" ");
    input.encoding = "WINDOWS-1252";
    READ("a.txt", "caf\xe9 \x80\n\x81\nb");
    assert_string_equal(read_input(&input), "1=\"café €\" 2!invalid_utf8 3=\"b\" ");
    assert_said("are not WINDOWS-1252");
    input.encoding = "CP1258"; /* holds a letter back, in case an accent follows */
    READ("a.txt", "ba");
    assert_string_equal(read_input(&input), "1=\"ba\" ");
}

TEST(characters_and_line_ends_may_straddle_reads)
{
    struct buffer text = {0};
    struct buffer expected = {0};

    buffer_append_string(&text, "\ufeff");
    for (int line = 1; line <= 40000; line++) {
        buffer_append_string(&text, "\"\\\"😀\\\\\"");
        buffer_append_string(&text, line % 7 ? "\r\n" : " \r\n");
        buffer_printf(&expected, "%d=\"\\\"😀\\\\\" ", line);
    }
    assert_true(strcmp(read_encoded("a.jsonl", text.data, "UTF-8"), expected.data) == 0);
    assert_true(strcmp(read_encoded("a.jsonl", text.data, "UTF-16LE"), expected.data) == 0);
    buffer_free(&text);
    buffer_free(&expected);
}

TEST(a_line_of_text_is_kept_as_it_is)
{
    assert_reads("a.txt", "  a \"b\"\t\r\n\r\n{\"c\":1}\nx",
                 "1=\"  a \\\"b\\\"\\t\" 3=\"{\\\"c\\\":1}\" 4=\"x\" ");
    assert_reads("a.TXT", "question,answer\n", "1=\"question,answer\" ");
}

TEST(without_an_extension_the_content_decides)
{
    assert_reads("a", "[INST] hi\n", "1=\"[INST] hi\" ");
    assert_reads("a", "[1] Smith\n", "1=\"[1] Smith\" ");
    assert_reads("a", "\"Hi,\" she said\n", "1=\"\\\"Hi,\\\" she said\" ");
    assert_reads("a", "Hello, world\n", "1=\"Hello, world\" ");
    assert_reads("a", "\"a\\nb\"\n", "1=\"a\\nb\" ");
    assert_reads("a", " [\n\"a\"]", "2=\"a\" ");
    assert_reads("a", "{'prompt': 1}\n", "1!malformed_json ");
    assert_reads("a", "loading\n{\"prompt\":\"a\"}\n", "1=\"loading\" 2!mixed_formats ");
    assert_reads("a", "```json\n[\n  {\n", "1=\"```json\" 2=\"[\" 3!mixed_formats ");
    assert_string_equal(read_file("a.json", "\"a\"", 3, PROMPT_FORMAT_TXT), "1=\"\\\"a\\\"\" ");
    assert_string_equal(read_file("a.txt", "\"a\"", 3, PROMPT_FORMAT_JSON), "1=\"a\" ");
    assert_string_equal(read_file("a.csv", "id,text", 7, PROMPT_FORMAT_TXT), "1=\"id,text\" ");
}

TEST(a_bad_line_is_one_bad_record_and_hides_no_other)
{
    static const char *const bad_lines[] = {
        "{\"q\":\"cut",
        "{\"q\":\"a\"",
        "{\"q\":",
        "{\"q\":1,",
        "{\"q\":[",
        "{",
        "[",
        "\"cut\\",
        "{\"q\":1}}",
        "{\"q\":1} x",
        "{\"q\":1},",
        "\"a\"b\"",
        "\"a\" \"b\"",
        "not json",
        "{\"q\":\"\t\"}",
        "{\"q\":\"a{\"q\":\"b\"}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(bad_lines); i++) {
        char *text = xasprintf("\"a\"\n%s\n{\"b\":1}\n\"c\"\n", bad_lines[i]);
        size_t length = strlen(text);

        assert_string_equal(read_file("a.jsonl", text, length, PROMPT_FORMAT_AUTO),
                            "1=\"a\" 2!malformed_json 3={\"b\":1} 4=\"c\" ");
        assert_string_equal(read_file("a.jsonl", text, length - 4, PROMPT_FORMAT_AUTO),
                            "1=\"a\" 2!malformed_json 3={\"b\":1} ");
        free(text);
    }
    assert_reads("a.jsonl", "  \"a\"\n  {\"q\":\n  \"b\"\n  \"c\"",
                 "1=\"a\" 2!malformed_json 3=\"b\" 4=\"c\" ");
    assert_reads("a.jsonl", "\"ab\"\n\0\0\0\0", "1=\"ab\" 2!malformed_json ");
}

TEST(a_message_names_the_line_and_the_cause)
{
    assert_reads("a.jsonl", "{\"q\":\"caf\xe9\"}\n\"b\"", "1!invalid_utf8 2=\"b\" ");
    assert_said("0xE9 in column 10 is not UTF-8");
    assert_reads("a.txt", "a\ncaf\xe9", "1=\"a\" 2!invalid_utf8 ");
    assert_said("Latin-1");
    assert_reads("a.json", "{\n  \"id\": 1,\n  \"q\": \"\\usepackage\"\n}\n\"b\"",
                 "3!malformed_json 5=\"b\" ");
    assert_said("skipped lines 1 to 4: malformed JSON in column 9: bad escape");
    assert_reads("a.jsonl", "{\"q\":\"one\ntwo\"}\n\"b\"", "1!malformed_json 3=\"b\" ");
    assert_said("the line ends inside a string");
    assert_reads("a.jsonl", "\"a\"\n42\n[1]\nnull\n",
                 "1=\"a\" 2!not_a_record 3!not_a_record 4!not_a_record ");
    assert_said("this is a number");
}

TEST(a_malformed_array_ends_the_reading)
{
    assert_refused("a.json", "[\"a\",\n\"b\"\n", "a.json:2: cannot read on in the array: the file");
    assert_refused("a.json", "[\"a\",\n]",
                   "a.json:1: cannot read on in the array: a comma follows");
    assert_refused("a.json", "[\"a\"\n\"b\"]", "a.json:2: cannot read on in the array: a comma or");
    assert_refused("a.json", "[\"a\",\n{\"q\":\"\\x\"}]", "a.json:2: cannot read on in the array");
    assert_refused("a.json", "[\"a\"]\n[\"b\"]", "a.json:2: more follows the array");
    assert_refused("a.json", "// mine\n[\n  \"a\"\n]", "a.json:1: text stands before the array");
    assert_reads("a.json", "[\"a\",7,\"b\"]", "1=\"a\" 1!not_a_record 1=\"b\" ");
    assert_int_equal(last.status, 0);
}

TEST(no_records_at_all_is_an_error)
{
    assert_refused("a.jsonl", "", "a.jsonl: no records");
    assert_refused("a.txt", "\xef\xbb\xbf\n \n", "no records");
    assert_refused("a.json", "[ ]", "no records");
}

TEST(a_table_reads_alike_however_it_was_saved)
{
#define ROWS(first, second)                                                                        \
#first "={\"id\":\"007\",\"Text\":\" a,\\\"b\\\";\\nc\"} " #second                             \
           "={\"id\":\"5\\\"\",\"Text\":\"\"} "
#define CELL "\" a,\"\"b\"\";\r\nc\""
    assert_reads("a.csv", "id,Text\n007," CELL "\n5\",\n", ROWS(2, 4));
    assert_reads("a.CSV", "\xef\xbb\xbfid; Text ;\r\n007;" CELL ";\r\n;;\r\n\r\n5\"", ROWS(2, 6));
    assert_reads("a.Tsv", "\"id\"\t\"Text\"\n007\t" CELL "\nid\tText\n5\"\t", ROWS(2, 5));
    assert_reads("a.tsv", "```csv\nid, Text\n007, " CELL "\n5\", \n```\n", ROWS(3, 5));
    assert_reads("a.csv", "sep=:\nid:Text\n007:" CELL "\n5\":", ROWS(3, 5));
    assert_reads("a.csv", "\"My\" list;\nSaved on 1 May, 2024\n\nid;Text\n007;" CELL "\n5\";",
                 ROWS(5, 7));
}

TEST(the_header_of_a_table_is_found_without_a_known_name)
{
    assert_reads("a.csv", "Export, March\nk;v\n1;a\n2;b\n",
                 "3={\"k\":\"1\",\"v\":\"a\"} 4={\"k\":\"2\",\"v\":\"b\"} ");
    assert_reads("a.csv", "k,kind\n1,question\n", "2={\"k\":\"1\",\"kind\":\"question\"} ");
    assert_reads("a.csv", "prompt\nHi, you\n\"a\nb\"",
                 "2={\"prompt\":\"Hi, you\"} 3={\"prompt\":\"a\\nb\"} ");
    assert_reads("a.csv", ",n,n,text\n0,a,b,c",
                 "2={\"column_1\":\"0\",\"n\":\"a\",\"n_3\":\"b\",\"text\":\"c\"} ");
}

TEST(a_bad_row_is_a_bad_record_unless_its_end_is_in_doubt)
{
    assert_reads("a.csv", "text,n\na,b,c\n\"a\" b,1\n\"a\n\xe9\",1\nz,1",
                 "2!malformed_csv 3!malformed_csv 5!invalid_utf8 6={\"text\":\"z\",\"n\":\"1\"} ");
    assert_refused("a.csv", "text,n\n\"cut,1\nb,2\n", "a.csv:2: cannot read on in the table");
    assert_refused("a.csv", "text,n\n\"cut,1\n\"b\",2\n", "a.csv:2: cannot read on in the table");
    assert_refused("a.csv", "text,text\na,b\n", "two columns are named \"text\"");
    assert_refused("a.csv", "t\0e\0x\0t\0\n\0", "a.csv:1: cannot read on in the table: a raw NUL");
    assert_refused("a.csv", "text,n\n", "no records");
}

TEST(a_file_that_shrinks_is_an_error)
{
    struct prompt_source source = {.path = "a.txt"};
    struct prompt_reader *reader;
    struct prompt_record record;
    struct error err;
    char *text = xasprintf("a\n%*s\n", 1 << 20, "b");

    assert_int_equal(file_replace("a.txt", text, strlen(text), NULL), 0);
    assert_int_equal(prompt_reader_open(&reader, &(struct prompt_input){&source, 1}, NULL), 0);
    assert_int_equal(prompt_reader_next(&record, reader, NULL), 1);
    assert_int_equal(truncate("a.txt", 1 << 19), 0);
    assert_int_equal(prompt_reader_next(&record, reader, &err), -1);
    assert_contains(err.message, "a.txt: the file shrank");
    prompt_reader_close(reader);
    free(text);
}

TEST(other_formats_are_refused_by_name)
{
    assert_refused("a", "id;\"Question\";full answer\n1;a;b\n", "--input-format csv");
    assert_refused("a", "task_id,input\n", "--input-format csv");
    assert_refused("a.jsonl", "id,prompt\n", "header of a table");
    assert_refused("it's", "PAR1\x15\x04", "double_precision=15)' 'it'\\''s'");
    assert_refused("a.xlsx", "PK\3\4\x14\0", "read_excel");
    assert_refused("a", "PK\3\4\x14\0", "unzip -p");
    assert_refused("a", "\x80\x04\x95\x10\0\0\0", "binary data");
    assert_reads("a.txt", "red,green\n", "1=\"red,green\" ");
    assert_reads("a", "Text, please.\n", "1=\"Text, please.\" ");
}

static const char *read_nested(const char *start, int depth)
{
    struct buffer text = {0};

    buffer_append_string(&text, start);
    for (int i = 1; i < 2 * depth - 1; i++)
        buffer_append_byte(&text, i < depth ? '[' : ']');
    buffer_append_string(&text, "}\n\"b\"\n");
    read_file("a.jsonl", text.data, text.length, PROMPT_FORMAT_AUTO);
    buffer_free(&text);
    return buffer_string(&last.records);
}

TEST(nesting_has_a_limit_that_leaves_room_for_a_request_row)
{
    assert_contains(read_nested("{\"a\":", PROMPT_MAX_DEPTH), "1={");
    assert_contains(read_nested("{\"row_type\":\"request\",\"input\":", PROMPT_MAX_DEPTH + 1),
                    "1={");
    assert_string_equal(read_nested("{\"a\":", PROMPT_MAX_DEPTH + 1), "1!record_too_deep 2=\"b\" ");
    assert_string_equal(read_nested("{\"row_type\":\"train\",\"a\":", PROMPT_MAX_DEPTH + 1),
                        "1!record_too_deep 2=\"b\" ");
    assert_string_equal(read_nested("{\"a\":", 100000), "1!record_too_deep 2=\"b\" ");
    assert_said("limit of 200 levels");
}

TEST(a_prompt_of_10_mb_is_read_whole)
{
    char *text = xasprintf("{\"prompt\":\"%*s\"}", 10 << 20, "end");

    read_file("a.jsonl", text, strlen(text), PROMPT_FORMAT_AUTO);
    assert_int_equal(last.records.length, strlen("1= ") + strlen(text));
    assert_memory_equal(last.records.data + 2, text, strlen(text));
    free(text);
}

TEST(a_record_past_the_size_limit_is_passed_over)
{
    struct prompt_source source = {.path = "huge.txt"};
    int fd = open(source.path, O_WRONLY | O_CREAT, 0600);

    /* A hole, which reads as NULs and takes no disk. */
    assert_int_equal(pwrite(fd, "a\n", 2, 0), 2);
    assert_int_equal(pwrite(fd, "\nb", 2, PROMPT_MAX_BYTES + 3), 2);
    close(fd);
    assert_string_equal(read_input(&(struct prompt_input){&source, 1}),
                        "1=\"a\" 2!record_too_large 3=\"b\" ");
}

TEST(sources_are_counted_as_one_up_to_the_limit)
{
    struct prompt_source sources[] = {
        {.text = "{x\n"}, {.path = "a.txt"}, {.text = "\xff"}, {.path = "a.txt"}, {.path = "none"},
    };

    READ("a.txt", "a\nb\n");
    assert_string_equal(read_input(&(struct prompt_input){sources, 4, .limit = 5}),
                        "1=\"{x\\n\" 1=\"a\" 2=\"b\" 2!invalid_utf8 1=\"a\" ");
    assert_string_equal(read_input(&(struct prompt_input){sources, 5}), "");
    assert_int_equal(last.status, STATUS_NO_INPUT);
}

TEST(the_fraction_follows_the_records_and_not_the_buffer)
{
    struct prompt_source source = {.path = "a.txt"};
    struct prompt_reader *reader;
    struct prompt_record record;

    READ("a.txt", "a\r\nb\r\nc\r\nd\r\n");
    assert_int_equal(prompt_reader_open(&reader, &(struct prompt_input){&source, 1}, NULL), 0);
    for (int i = 1; i <= 4; i++) {
        assert_int_equal(prompt_reader_next(&record, reader, NULL), 1);
        assert_float_equal(prompt_reader_fraction(reader), i / 4.0, 1e-6);
    }
    prompt_reader_close(reader);
}

/* Nothing more is ever written, so a reader that looked ahead would meet the alarm. */
static void assert_arrives_alone(struct prompt_input how, const char *text, const char *input)
{
    struct prompt_source source = {.path = "pipe"};
    struct prompt_reader *reader;
    struct prompt_record record;
    int cancel[2];

    assert_int_equal(pipe(cancel), 0);
    assert_int_equal(mkfifo("pipe", 0600), 0);

    int fd = open("pipe", O_RDWR);

    alarm(60);
    assert_int_equal(file_write(fd, text, strlen(text), NULL), 0);
    how.sources = &source;
    how.n_sources = 1;
    how.cancel_fd = cancel;
    prompt_reader_open(&reader, &how, NULL);
    assert_int_equal(prompt_reader_next(&record, reader, NULL), 1);
    assert_string_equal(record.input, input);
    assert_true(prompt_reader_fraction(reader) < 0);
    close(cancel[1]);
    assert_int_equal(prompt_reader_next(&record, reader, NULL), 0);
    alarm(0);
    prompt_reader_close(reader);
    close(cancel[0]);
    close(fd);
    unlink("pipe");
}

TEST(a_record_is_handed_over_at_once_and_waiting_can_be_cancelled)
{
    const struct prompt_input plain = {0}, live = {.is_live = true};

    assert_arrives_alone(plain, "a\n", "\"a\"");
    assert_arrives_alone(plain, "\"a\"\r\n", "\"a\"");
    assert_arrives_alone(plain, "{\n  \"a\": 1\n}\n{\"cut", "{\"a\":1}");
    assert_arrives_alone(plain, "[{\"a\":1}", "{\"a\":1}");
    assert_arrives_alone(plain, "{\"a\":\n1}\n", "{\"a\":1}");
    assert_arrives_alone((struct prompt_input){.format = PROMPT_FORMAT_CSV}, "text\na\n",
                         "{\"text\":\"a\"}");
    assert_arrives_alone(live, "{\n  \"a\": 1\n}\n", "{\"a\":1}");

    /* A torn line. */
    assert_arrives_alone(plain, "{\"a\":\"cut\n", "null");
    assert_arrives_alone(live, "{\"a\":\n", "null");
    assert_arrives_alone(live, "{\"a\":[1,\n", "null");
    assert_arrives_alone((struct prompt_input){.format = PROMPT_FORMAT_JSONL}, "{\n", "null");
}

static int enter_folder(void **state)
{
    return unit_make_folder(state) < 0 ? -1 : chdir(*state);
}

static int leave_folder(void **state)
{
    buffer_free(&last.records);
    buffer_free(&last.messages);
    return unit_remove_folder(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_is_the_same_in_every_layout),
        cmocka_unit_test(files_joined_by_cat_read_as_their_parts),
        cmocka_unit_test(wide_encodings_read_as_utf8),
        cmocka_unit_test(characters_and_line_ends_may_straddle_reads),
        cmocka_unit_test(a_line_of_text_is_kept_as_it_is),
        cmocka_unit_test(without_an_extension_the_content_decides),
        cmocka_unit_test(a_bad_line_is_one_bad_record_and_hides_no_other),
        cmocka_unit_test(a_message_names_the_line_and_the_cause),
        cmocka_unit_test(a_malformed_array_ends_the_reading),
        cmocka_unit_test(no_records_at_all_is_an_error),
        cmocka_unit_test(an_encoding_is_named_and_never_guessed),
        cmocka_unit_test(a_table_reads_alike_however_it_was_saved),
        cmocka_unit_test(the_header_of_a_table_is_found_without_a_known_name),
        cmocka_unit_test(a_bad_row_is_a_bad_record_unless_its_end_is_in_doubt),
        cmocka_unit_test(a_file_that_shrinks_is_an_error),
        cmocka_unit_test(other_formats_are_refused_by_name),
        cmocka_unit_test(nesting_has_a_limit_that_leaves_room_for_a_request_row),
        cmocka_unit_test(a_prompt_of_10_mb_is_read_whole),
        cmocka_unit_test(a_record_past_the_size_limit_is_passed_over),
        cmocka_unit_test(sources_are_counted_as_one_up_to_the_limit),
        cmocka_unit_test(the_fraction_follows_the_records_and_not_the_buffer),
        cmocka_unit_test(a_record_is_handed_over_at_once_and_waiting_can_be_cancelled),
    };

    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
