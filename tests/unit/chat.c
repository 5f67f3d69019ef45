/* Finding a checkpoint's template, and what it is given. */
#include "tests/unit/unit.h"

#include "chat/chat.h"

#define TURNS "{% for m in messages %}<{{ m.role }}>{{ m.content }}</>{% endfor %}"
#define USER "{\"messages\": [{\"role\": \"user\", \"content\": \"a\"}]"

static struct buffer text;
static struct error err;

static void put(const char *folder, const char *name, const char *contents)
{
    char *path = path_join(folder, name);
    char *parent = path_parent(path);

    assert_int_equal(file_make_folders(parent, &err), 0);
    assert_int_equal(file_replace(path, contents, strlen(contents), &err), 0);
    free(parent);
    free(path);
}

/* RECORD is JSON: a plain prompt, or an object. A chat that does not open is a bad template. */
static enum chat_result render(const char *folder, struct chat_options options, const char *record)
{
    struct chat *chat;
    struct json *json;

    buffer_clear(&text);
    if (chat_open(&chat, folder, &options, &err) < 0)
        return CHAT_BAD_TEMPLATE;
    assert_int_equal(json_parse(&json, NULL, record, strlen(record), NULL, &err), 0);

    struct chat_input input = {json_get(json, "messages"),
                               json->text,
                               json->length,
                               json_get(json, "tools"),
                               json_get(json, "documents"),
                               json_get(json, "system"),
                               json_get(json, "kwargs")};
    enum chat_result result = chat_render(&text, chat, &input, &err);

    json_free(json);
    chat_close(chat);
    return result;
}

static void assert_gives(const char *folder, struct chat_options options, const char *record,
                         const char *expected)
{
    if (render(folder, options, record) != CHAT_RENDERED)
        fail_msg("%s", err.message);
    assert_string_equal(buffer_string(&text), expected);
}

static void assert_fails(const char *folder, struct chat_options options, const char *record,
                         enum chat_result result, const char *message)
{
    assert_int_equal(render(folder, options, record), result);
    assert_contains(err.message, message);
    assert_int_equal(text.length, 0);
}

static const struct chat_options plain;

static void templates_are_found_in_the_order_of_transformers(void **state)
{
    char *own = path_join(*state, "own.jinja");

    assert_fails(*state, plain, "\"a\"", CHAT_BAD_TEMPLATE, "no chat template");
    assert_int_equal(err.status, STATUS_DATA);
    put(*state, "chat_template.json", "{\"chat_template\": \"processor\"}");
    put(*state, "tokenizer_config.json", "{\"chat_template\": null}");
    assert_gives(*state, plain, "\"a\"", "processor");
    put(*state, "tokenizer_config.json", "{\"chat_template\": \"config\"}");
    assert_gives(*state, plain, "\"a\"", "config");
    put(*state, "chat_template.jinja", "file\n");
    assert_gives(*state, plain, "\"a\"", "file");
    assert_fails(*state, (struct chat_options){own}, "\"a\"", CHAT_BAD_TEMPLATE, "own.jinja");
    assert_int_equal(err.status, STATUS_NO_INPUT);
    put(*state, "own.jinja", "own");
    assert_gives(*state, (struct chat_options){own}, "\"a\"", "own");
    put(*state, "adapter/chat_template.jinja", "{{ bos_token }}adapter");
    put(*state, "tokenizer_config.json", "{\"bos_token\": \"B\"}");
    free(own);
    own = path_join(*state, "adapter");
    assert_gives(*state, (struct chat_options){.template_folder = own}, "\"a\"", "Badapter");
    free(own);
}

static void a_record_with_tools_takes_the_tool_use_template(void **state)
{
    put(*state, "tokenizer_config.json",
        "{\"chat_template\": [{\"name\": \"rag\", \"template\": \"{%\"}]}");
    assert_fails(*state, plain, USER "}", CHAT_BAD_TEMPLATE, "is named 'default'");
    put(*state, "tokenizer_config.json",
        "{\"chat_template\": [{\"name\": \"tool_use\", \"template\": \"{{ tools }}\"},"
        " {\"name\": \"default\", \"template\": \"{{ tools }}{{ documents }}\"}]}");
    assert_gives(*state, plain, USER ", \"tools\": null, \"documents\": [{}]}", "None[{}]");
    assert_gives(*state, plain, USER ", \"tools\": []}", "[]");
    put(*state, "additional_chat_templates/tool_use.jinja", "file");
    assert_gives(*state, plain, USER ", \"tools\": []}", "file");
    assert_fails(*state, plain, USER "}", CHAT_BAD_RECORD, "has no 'tools'");
}

static void special_tokens_are_variables(void **state)
{
    put(*state, "chat_template.jinja",
        "{{ bos_token }} {{ eos_token }} {{ boi_token }} {{ pad_token is defined }} "
        "{{ add_bos_token is defined }}");
    put(*state, "tokenizer_config.json",
        "{\"bos_token\": \"B\", \"eos_token\": {\"content\": \"E\"}, \"pad_token\": null,"
        " \"add_bos_token\": true, \"extra_special_tokens\": {\"boi_token\": \"I\"}}");
    assert_gives(*state, plain, "\"a\"", "B E I False False");
    put(*state, "special_tokens_map.json", "{\"bos_token\": \"old\"}");
    assert_gives(*state, plain, "\"a\"", "old E I False False");
    put(*state, "tokenizer_config.json", "{\"bos_token\": \"B\", \"added_tokens_decoder\": {}}");
    assert_gives(*state, plain, "\"a\"", "B   False False");
}

static void the_system_option_yields_to_a_records_own(void **state)
{
    const struct chat_options options = {.system = "s"};

    put(*state, "chat_template.jinja", TURNS "{{ add_generation_prompt }}");
    assert_gives(*state, options, "\"a\"", "<system>s</><user>a</>True");
    assert_gives(*state, options, USER "}", "<system>s</><user>a</>True");
    assert_gives(*state, options, "{\"messages\": [{\"role\": \"system\", \"content\": \"own\"}]}",
                 "<system>own</>True");
    assert_fails(*state, (struct chat_options){.system = "\xe9"}, "\"a\"", CHAT_BAD_TEMPLATE,
                 "UTF-8");
}

static void template_variables_are_json_and_the_last_wins(void **state)
{
    const char *const good[] = {"a=1", "a={\"b\": \"=\"}", "bos_token=false", "tools=[{}]"};
    const char *const bad[] = {"a", "=1", "a=", "a=False", "a=text", "messages=[]"};
    const struct chat_options options = {.variables = good, .n_variables = ARRAY_SIZE(good)};

    put(*state, "tokenizer_config.json", "{\"bos_token\": \"B\"}");
    put(*state, "chat_template.jinja", "{{ a }} {{ bos_token }} {{ tools }}");
    assert_gives(*state, options, "\"a\"", "{'b': '='} False [{}]");
    assert_gives(*state, options, USER ", \"tools\": []}", "{'b': '='} False []");
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_int_equal(chat_check_variable(bad[i], &err), -1);
        assert_int_equal(err.status, STATUS_USAGE);
    }
}

static void messages_lose_nulls_and_gain_both_names_for_reasoning(void **state)
{
    put(*state, "chat_template.jinja", "{{ messages[0] }}");
    assert_gives(*state, plain,
                 "{\"messages\": [{\"role\": \"a\", \"content\": null, \"reasoning\": \"r\"}]}",
                 "{'thinking': 'r', 'role': 'a', 'reasoning': 'r', 'reasoning_content': 'r'}");
}

static void the_final_message_is_continued_as_the_template_spaces_it(void **state)
{
    const struct chat_options options = {.continue_final_message = true};
    const char *twice = "{\"messages\": [{\"role\": \"user\", \"content\": \" b \"},"
                        " {\"role\": \"assistant\", \"content\": \" b \"}]}";

    put(*state, "chat_template.jinja", "{{ add_generation_prompt }}" TURNS);
    assert_gives(*state, options, twice, "False<user> b </><assistant> b ");
    assert_fails(*state, options, "{\"messages\": [{\"role\": \"assistant\"}]}", CHAT_BAD_RECORD,
                 "no text to continue");
    put(*state, "chat_template.jinja", "{% for m in messages %}[{{ m.content|trim }}]{% endfor %}");
    assert_gives(*state, options, twice, "[b][b");
    put(*state, "chat_template.jinja", "{{ messages[0].content | join('+', 'text') }}.");
    assert_gives(*state, options,
                 "{\"messages\": [{\"role\": \"user\","
                 " \"content\": [{\"text\": \"a\"}, {\"text\": \"b\"}, {\"type\": \"image\"}]}]}",
                 "a+b");
    put(*state, "chat_template.jinja", "{{ messages[0].content }}");
    assert_fails(*state, options, twice, CHAT_BAD_RECORD, "cannot be continued");
}

static void a_malformed_conversation_is_the_records_fault(void **state)
{
    const char *const records[][2] = {
        {"{\"messages\": \"a\"}", "'messages' is a string"},
        {"{\"messages\": null}", "holds no message"},
        {"{\"messages\": []}", "holds no message"},
        {"{\"messages\": [{\"role\": \"user\"}, 1]}", "messages[1] is a number"},
        {"{\"messages\": [{\"text\": \"a\"}]}", "messages[0]: no 'role'"},
        {"{\"messages\": [{\"from\": \"human\"}]}", "without a 'value'"},
        {"{\"messages\": [{\"from\": \"cat\", \"value\": \"a\"}]}", "'from' is 'cat'"},
        {USER ", \"kwargs\": []}", "'chat_template_kwargs' is an array"},
        {USER ", \"kwargs\": {\"messages\": []}}", "cannot set 'messages'"},
        {USER ", \"tools\": {}}", "'tools' is an object"},
        {USER ", \"documents\": [\"a\"]}", "documents[0] is a string"},
        {"{\"messages\": [{\"role\": \"tool\"}]}", "chat_template.jinja:1: no tools"},
        {"{\"messages\": [{\"role\": \"user\", \"content\": 1}]}", ":2: cannot apply '+'"},
    };

    put(*state, "chat_template.jinja",
        "{{ raise_exception('no tools') if messages[0].role == 'tool' }}\n"
        "{{ '>' + messages[0].content }}");
    for (size_t i = 0; i < ARRAY_SIZE(records); i++)
        assert_fails(*state, plain, records[i][0], CHAT_BAD_RECORD, records[i][1]);
}

static void a_broken_template_ends_the_run(void **state)
{
    const char *const templates[][2] = {
        {"\n{% if %}", "chat_template.jinja:2: expected an expression"},
        {"{% if true %}\n{{ 1 | pprint }}{% endif %}", "chat_template.jinja:2: 'pprint' is not"},
        {"{% if true %}\n{{ 1 | other }}{% endif %}", "chat_template.jinja:2: there is no filter"},
        {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"},
        {"", "is empty"},
    };

    put(*state, "tokenizer_config.json", "{\"chat_template\": \"\\n\\n{{\"}");
    assert_fails(*state, plain, "\"a\"", CHAT_BAD_TEMPLATE, "config.json(chat_template):3: ");
    for (size_t i = 0; i < ARRAY_SIZE(templates); i++) {
        put(*state, "chat_template.jinja", templates[i][0]);
        assert_fails(*state, plain, "\"a\"", CHAT_BAD_TEMPLATE, templates[i][1]);
        assert_int_equal(err.status, STATUS_DATA);
    }
}

static void a_fault_that_only_one_record_meets_is_that_records_fault(void **state)
{
    put(*state, "chat_template.jinja",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() if messages[0].content == 'deep' }}");
    assert_fails(*state, plain, "\"deep\"", CHAT_BAD_RECORD, "too deeply");
    put(*state, "chat_template.jinja", "{{ 1 | from_json if messages[0].content == 'json' }}");
    assert_fails(*state, plain, "\"json\"", CHAT_BAD_RECORD, "no filter 'from_json'");
}

static void the_date_comes_from_source_date_epoch_in_utc(void **state)
{
    put(*state, "chat_template.jinja", "{{ strftime_now('%d %b %Y %H:%M') }}");
    unsetenv("SOURCE_DATE_EPOCH");
    assert_fails(*state, plain, "\"a\"", CHAT_BAD_TEMPLATE, "set SOURCE_DATE_EPOCH");
    setenv("TZ", "EAST-12", 1);
    setenv("SOURCE_DATE_EPOCH", "86399", 1);
    assert_gives(*state, plain, "\"a\"", "01 Jan 1970 23:59");
    setenv("SOURCE_DATE_EPOCH", "2024-01-01", 1);
    assert_fails(*state, plain, "\"a\"", CHAT_BAD_TEMPLATE, "seconds since 1970");
    unsetenv("SOURCE_DATE_EPOCH");
}

static void the_digest_follows_the_text_and_not_the_file(void **state)
{
    char first[DIGEST_HEX_SIZE];
    char next[DIGEST_HEX_SIZE];

    assert_int_equal(chat_template_digest(first, *state, &err), 0);
    put(*state, "tokenizer_config.json", "{\"chat_template\": \"{{\"}");
    assert_int_equal(chat_template_digest(first, *state, &err), 1);
    put(*state, "chat_template.jinja", "{{");
    assert_int_equal(chat_template_digest(next, *state, &err), 1);
    assert_string_equal(first, next);
    put(*state, "additional_chat_templates/tool_use.jinja", "a");
    assert_int_equal(chat_template_digest(next, *state, &err), 1);
    assert_string_not_equal(first, next);
    put(*state, "tokenizer_config.json", "[]");
    assert_int_equal(chat_template_digest(next, *state, &err), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_folder(templates_are_found_in_the_order_of_transformers),
        unit_test_in_folder(a_record_with_tools_takes_the_tool_use_template),
        unit_test_in_folder(special_tokens_are_variables),
        unit_test_in_folder(the_system_option_yields_to_a_records_own),
        unit_test_in_folder(template_variables_are_json_and_the_last_wins),
        unit_test_in_folder(messages_lose_nulls_and_gain_both_names_for_reasoning),
        unit_test_in_folder(the_final_message_is_continued_as_the_template_spaces_it),
        unit_test_in_folder(a_malformed_conversation_is_the_records_fault),
        unit_test_in_folder(a_broken_template_ends_the_run),
        unit_test_in_folder(a_fault_that_only_one_record_meets_is_that_records_fault),
        unit_test_in_folder(the_date_comes_from_source_date_epoch_in_utc),
        unit_test_in_folder(the_digest_follows_the_text_and_not_the_file),
    };

    unsetenv("SOURCE_DATE_EPOCH");

    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);

    buffer_free(&text);
    return n_failed;
}
