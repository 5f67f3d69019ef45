/* Scripted tokens in, text and reasons out. */
#include "job/completion.h"

#include "format/json_writer.h"
#include "tests/unit/unit.h"

static const char *const pieces[] = {
    "<s>", "</s>", "<t>", "▁a", "▁b", "xE", "N",      "Dy",     "1B2A",   "abcd",
    "\n",  "\nx",  "<t",  "a",  "b",  "�",  "<0xE2>", "<0x82>", "<0xAC>", "<0x00>",
};

enum {
    N_SPECIAL = 3,
    EOS = 1
};

static struct tokenizer *toy_tokenizer(void)
{
    struct buffer text = {0};
    struct tokenizer *tokenizer;
    struct error err;

    buffer_append_string(&text, "{\"added_tokens\":[");
    for (int id = 0; id < N_SPECIAL; id++)
        buffer_printf(&text,
                      "%s{\"id\":%d,\"content\":\"%s\",\"special\":true,\"normalized\":false,"
                      "\"single_word\":false,\"lstrip\":false,\"rstrip\":false}",
                      id ? "," : "", id, pieces[id]);
    buffer_append_string(
        &text, "],\"decoder\":{\"type\":\"Sequence\",\"decoders\":["
               "{\"type\":\"Replace\",\"pattern\":{\"String\":\"▁\"},\"content\":\" \"},"
               "{\"type\":\"ByteFallback\"},{\"type\":\"Fuse\"},"
               "{\"type\":\"Strip\",\"content\":\" \",\"start\":1,\"stop\":0}]},"
               "\"model\":{\"type\":\"BPE\",\"byte_fallback\":true,\"merges\":[],\"vocab\":{");
    for (size_t id = 0; id < ARRAY_SIZE(pieces); id++)
        json_member_uint(&text, pieces[id], id);
    buffer_append_string(&text, "}}}");
    if (tokenizer_parse(&tokenizer, text.data, text.length, &err) < 0)
        fail_msg("%s", err.message);
    buffer_free(&text);
    return tokenizer;
}

/* SCRIPT is pieces with a | after each. */
static struct token_list ids_of(const struct tokenizer *tokenizer, const char *script)
{
    struct token_list list = {0};

    for (const char *end; (end = strchr(script, '|')); script = end + 1) {
        token_list_push(&list, tokenizer_find(tokenizer, script, (size_t)(end - script)));
        assert_int_not_equal(list.ids[list.count - 1], TOKEN_NONE);
    }
    return list;
}

static void describe(struct buffer *out, const struct completion *completion, size_t n_tokens)
{
    struct completion_row row = {0};

    completion_describe(&row, completion);
    json_begin_array(out);
    json_write_string_n(out, row.text, row.text_length);
    if (row.finish == FINISH_STOP_STRING)
        json_write_string_n(out, row.stop_string, row.stop_string_length);
    else if (row.finish == FINISH_STOP_TOKEN)
        json_write_int(out, row.stop_token);
    else
        json_write_null(out);
    json_write_uint(out, n_tokens);
    json_end_array(out);
}

/* WANTED is [text, stop_reason, tokens taken]. What was streamed must never be taken back. */
static void check(const char *params, const char *prompt, const char *script, const char *wanted)
{
    struct runtime runtime = {.tokenizer = toy_tokenizer()};
    struct job job = {.runtime = &runtime};
    struct checked_request checked = {
        .job = &job, .params = params_defaults(64), .stop_ids = {(int32_t[]){EOS}, 1}};
    struct token_list context = ids_of(runtime.tokenizer, prompt);
    struct token_list output = ids_of(runtime.tokenizer, script);
    struct buffer found = {0};
    struct json *object;
    size_t n_taken = 0;
    size_t n_streamed = 0;
    size_t length;

    assert_int_equal(json_parse(&object, NULL, params, strlen(params), NULL, NULL), 0);
    assert_int_equal(params_set_object(&checked.params, &checked.arena, object, IN_RECORD, NULL),
                     0);

    struct completion *completion = completion_new(&checked, &context, 0);

    while (n_taken < output.count && completion_push(completion, output.ids[n_taken++])) {
        completion_text(&length, completion);
        assert_true(length >= n_streamed);
        n_streamed = length;
    }
    completion_end(completion);
    completion_text(&length, completion);
    assert_true(length >= n_streamed);
    describe(&found, completion, n_taken);
    assert_string_equal(found.data, wanted);
    buffer_free(&found);
    completion_free(completion);
    json_free(object);
    arena_free(&checked.arena);
    token_list_free(&context);
    token_list_free(&output);
    tokenizer_close(runtime.tokenizer);
}

TEST(text_is_decoded_in_the_context_of_the_prompt)
{
    check("{}", "▁a|", "▁b|", "[\" b\",null,1]");
    check("{}", "▁a|", "<0xE2>|<0x82>|<0xAC>|", "[\"€\",null,3]");
    check("{}", "▁a|", "a|<0xE2>|", "[\"a�\",null,2]");
    check("{}", "▁a|", "<0x00>|", "[\"\\u0000\",null,1]");
}

TEST(a_stop_string_may_span_tokens)
{
    check("{\"stop\":\"END\"}", "a|", "xE|N|Dy|a|", "[\"x\",\"END\",3]");
    check("{\"stop\":\"END\",\"stop_policy\":\"keep\"}", "a|", "xE|N|Dy|a|",
          "[\"xEND\",\"END\",3]");
    check("{\"stop\":\"END\"}", "a|", "xE|N|", "[\"xEN\",null,2]");
    check("{\"stop\":\"aab\"}", "a|", "a|a|a|b|", "[\"a\",\"aab\",4]");
}

TEST(the_earliest_end_wins_and_then_the_longest)
{
    check("{\"stop\":[\"A\",\"B\"]}", "a|", "1B2A|", "[\"1\",\"B\",1]");
    check("{\"stop\":[\"B\",\"A\"]}", "a|", "1B2A|", "[\"1\",\"B\",1]");
    check("{\"stop\":[\"abcd\",\"bc\"]}", "a|", "abcd|", "[\"a\",\"bc\",1]");
    check("{\"stop\":[\"cd\",\"bcd\"]}", "a|", "abcd|", "[\"a\",\"bcd\",1]");
    check("{\"stop\":[\"bcd\",\"cd\"]}", "a|", "abcd|", "[\"a\",\"bcd\",1]");
}

TEST(the_prompt_is_no_part_of_a_match)
{
    check("{\"stop\":\"\\n\\n\"}", "\n|", "\nx|", "[\"\\nx\",null,1]");
}

TEST(a_stop_token_shows_only_when_it_is_kept)
{
    check("{}", "a|", "a|</s>|b|", "[\"a\",1,2]");
    check("{\"keep_special_tokens\":true}", "a|", "<t>|</s>|", "[\"<t>\",1,2]");
    check("{\"stop_policy\":\"keep\"}", "a|", "a|</s>|", "[\"a\",1,2]");
    check("{\"stop_policy\":\"keep\",\"keep_special_tokens\":true}", "a|", "a|</s>|",
          "[\"a</s>\",1,2]");
}

TEST(stop_strings_match_with_and_without_the_hidden_tokens)
{
    check("{}", "a|", "a|<t>|b|", "[\"ab\",null,3]");
    check("{\"stop\":\"<t>\"}", "a|", "a|<t>|b|", "[\"a\",\"<t>\",2]");
    check("{\"stop\":\"a<t>b\"}", "a|", "N|a|<t>|b|", "[\"N\",\"a<t>b\",4]");
    check("{\"stop\":\"ab\"}", "a|", "N|a|<t>|b|", "[\"N\",\"ab\",4]");
}

TEST(a_stop_string_is_found_after_many_replacement_characters)
{
    struct buffer script = {0};
    struct buffer wanted = {0};

    buffer_append_string(&wanted, "[\"");
    for (int i = 0; i < 10000; i++) {
        buffer_append_string(&script, "�|");
        buffer_append_string(&wanted, "�");
    }
    buffer_append_string(&script, "N|a|");
    buffer_append_string(&wanted, "\",\"N\",10001]");
    check("{\"stop\":\"N\"}", "a|", script.data, wanted.data);
    buffer_free(&script);
    buffer_free(&wanted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_decoded_in_the_context_of_the_prompt),
        cmocka_unit_test(a_stop_string_may_span_tokens),
        cmocka_unit_test(the_earliest_end_wins_and_then_the_longest),
        cmocka_unit_test(the_prompt_is_no_part_of_a_match),
        cmocka_unit_test(a_stop_token_shows_only_when_it_is_kept),
        cmocka_unit_test(stop_strings_match_with_and_without_the_hidden_tokens),
        cmocka_unit_test(a_stop_string_is_found_after_many_replacement_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
