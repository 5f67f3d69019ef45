/* Scripted tokens in; thinking, answer and tool calls out, and what the guide allows on the way. */
#include "job/completion.h"

#include "format/json_writer.h"
#include "tests/unit/unit.h"

/* After the 256 bytes. Those before N_SPECIAL are special. */
static const char *const pieces[] = {
    "</s>",        "<|turn>",     "[THINK]",      "[/THINK]",     "[TOOL_CALLS]", "[ARGS]",
    "<|channel|>", "<|message|>", "<|end|>",      "<|start|>",    "<|call|>",     "<|constrain|>",
    "<|channel>",  "<channel|>",  "<|tool_call>", "<tool_call|>", "<|\"|>",       "<|python_tag|>",
    "assistant",   "final",       "think",        "</",           ">yes",         ">no",
};

enum {
    EOS = 256,
    N_SPECIAL = 18,
    N_VOCAB = 256 + ARRAY_SIZE(pieces),
};

static const struct markers think = {"<think>", "</think>"};
static const struct markers llama = {"<think>", "</think>", .has_bare_calls = true};
static const struct markers mistral = {"[THINK]", "[/THINK]"};
static const struct markers gemma = {"<|channel>thought", "<channel|>"};
static const struct markers oss = {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant",
                                   .has_channels = true};

#define ANALYSIS "<|channel|>analysis<|message|>"
#define FINAL "<|channel|>final<|message|>"
#define NEXT "<|end|><|start|>assistant"

static struct tokenizer *toy_tokenizer(void)
{
    struct buffer text = {0};
    struct tokenizer *tokenizer;
    struct error err;

    buffer_append_string(&text, "{\"added_tokens\":[");
    for (int i = 0; i < N_SPECIAL; i++) {
        buffer_printf(&text,
                      "%s{\"id\":%d,\"special\":true,\"normalized\":false,\"single_word\":false,"
                      "\"lstrip\":false,\"rstrip\":false",
                      i ? "," : "", EOS + i);
        json_member_string(&text, "content", pieces[i]);
        json_end_object(&text);
    }
    buffer_append_string(&text, "],\"decoder\":{\"type\":\"ByteFallback\"},\"model\":{\"type\":"
                                "\"BPE\",\"byte_fallback\":true,\"merges\":[],\"vocab\":{");
    for (int byte = 0; byte < 256; byte++)
        buffer_printf(&text, "\"<0x%02X>\":%d,", byte, byte);
    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++)
        json_member_uint(&text, pieces[i], EOS + i);
    buffer_append_string(&text, "}}}");
    if (tokenizer_parse(&tokenizer, text.data, text.length, &err) < 0)
        fail_msg("%s", err.message);
    buffer_free(&text);
    return tokenizer;
}

/* With pieces wherever they fit, or byte by byte. */
static struct token_list ids_of(const char *text, bool with_pieces)
{
    struct token_list list = {0};

    while (*text) {
        size_t i = with_pieces ? 0 : ARRAY_SIZE(pieces);

        while (i < ARRAY_SIZE(pieces) && strncmp(text, pieces[i], strlen(pieces[i])) != 0)
            i++;
        token_list_push(&list, i < ARRAY_SIZE(pieces) ? EOS + (int32_t)i : (unsigned char)*text);
        text += i < ARRAY_SIZE(pieces) ? strlen(pieces[i]) : 1;
    }
    return list;
}

struct scene {
    struct model model;
    struct runtime runtime;
    struct job job;
    struct checked_request *checked;
    struct completion *completion;
    struct buffer text, reasoning; /* as they were streamed */
};

/* RECORD has ' for ". */
static struct scene *begin(const struct markers *markers, const char *record, const char *prompt)
{
    static int32_t eos[] = {EOS};
    struct scene *scene = xcalloc(1, sizeof *scene);
    struct request *request = request_new("script", 1);
    char *text = xstrdup(record);

    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    assert_int_equal(json_parse(&request->record, NULL, text, strlen(text), NULL, NULL), 0);
    free(text);
    request->ids = ids_of(prompt, true);
    request->opens_turn = true;
    request->markers = *markers;
    scene->model.plan.n_vocab = N_VOCAB;
    scene->model.shape.context_length = 1000;
    scene->runtime = (struct runtime){.tokenizer = toy_tokenizer(), .models = {&scene->model}};
    scene->job = (struct job){.runtime = &scene->runtime, .params = params_defaults(1000)};
    scene->job.constraints = constraints_new(scene->runtime.tokenizer, N_VOCAB);
    scene->job.params.eos_token_ids = (struct id_list){eos, 1};
    scene->checked = check_request(request, &scene->job);
    if (request->code)
        fail_msg("%s", request->message);
    scene->completion = completion_new(scene->checked, &request->ids, 0);
    return scene;
}

static void finish(struct scene *scene)
{
    completion_free(scene->completion);
    checked_release(scene->checked);
    job_release(&scene->job);
    tokenizer_close(scene->runtime.tokenizer);
    buffer_free(&scene->text);
    buffer_free(&scene->reasoning);
    free(scene);
}

static void assert_grows(struct buffer *streamed, const char *text, size_t length)
{
    assert_true(length >= streamed->length);
    assert_memory_equal(text ? text : "", buffer_string(streamed), streamed->length);
    buffer_clear(streamed);
    buffer_append(streamed, text ? text : "", length);
}

static void stream(struct scene *scene)
{
    size_t length;
    const char *text = completion_text(&length, scene->completion);

    assert_grows(&scene->text, text, length);
    text = completion_reasoning(&length, scene->completion);
    assert_grows(&scene->reasoning, text, length);
}

static void play(struct scene *scene, const char *script, bool with_pieces)
{
    struct token_list ids = ids_of(script, with_pieces);

    for (size_t i = 0; i < ids.count && completion_push(scene->completion, ids.ids[i]); i++)
        stream(scene);
    token_list_free(&ids);
}

/* As "thinking|answer", with "-" for no thinking and "|name arguments" for each call. */
static void assert_ends_as(struct scene *scene, const char *wanted)
{
    struct completion_row row = {0};
    struct buffer found = {0};
    struct json *calls = NULL;

    completion_end(scene->completion);
    stream(scene);
    completion_describe(&row, scene->completion);
    buffer_printf(&found, "%.*s|%.*s", row.reasoning ? (int)row.reasoning_length : 1,
                  row.reasoning ? row.reasoning : "-", (int)row.text_length, row.text);
    if (row.tool_calls)
        assert_int_equal(
            json_parse(&calls, NULL, row.tool_calls, strlen(row.tool_calls), NULL, NULL), 0);
    json_for_each (call, calls)
        buffer_printf(&found, "|%s %s", json_get(json_get(call, "function"), "name")->text,
                      json_get(json_get(call, "function"), "arguments")->text);
    assert_string_equal(found.data, wanted);
    json_free(calls);
    buffer_free(&found);
    finish(scene);
}

static void check_once(const struct markers *markers, const char *record, const char *prompt,
                       const char *script, const char *wanted)
{
    struct scene *scene = begin(markers, record, prompt);

    play(scene, script, true);
    assert_ends_as(scene, wanted);
}

/* The same comes of special tokens and of their text. */
static void check(const struct markers *markers, const char *record, const char *prompt,
                  const char *script, const char *wanted)
{
    struct scene *scene = begin(markers, record, prompt);

    play(scene, script, false);
    assert_ends_as(scene, wanted);
    check_once(markers, record, prompt, script, wanted);
}

#define THINKS "{'params':{'reasoning':true}}"
#define CALLS "{'params':{'reasoning':true,'parse_tool_calls':true}}"

TEST(thinking_is_split_from_the_answer)
{
    check(&think, THINKS, "Q", "<think>\nwhy\n</think>\n\n  so", "why|  so");
    check(&think, THINKS, "Q", "\n<think></think>so", "|so");
    check(&think, THINKS, "Q", "<think>a</</thin</think>b</think>", "a</</thin|b</think>");
    check(&mistral, THINKS, "Q", "[THINK]why[/THINK]so", "why|so");
    check(&gemma, THINKS, "Q", "<|channel>thought\nwhy\n<channel|>so", "why|so");
    check(&think, "{}", "Q", "<think>why</think>so", "-|<think>why</think>so");
}

TEST(a_reply_that_does_not_start_by_thinking_is_all_answer)
{
    check(&think, THINKS, "Q", " <thinker> a", "-| <thinker> a");
    check(&think, THINKS, "Q", "so <think>a</think>", "-|so <think>a</think>");
    check(&think, THINKS, "Q", "<thi", "-|<thi");
}

TEST(thinking_that_is_cut_off_leaves_no_answer)
{
    check(&think, THINKS, "Q", "<think>why</thi", "why</thi|");
    check(&oss, THINKS, NEXT, ANALYSIS "why" NEXT "<|channel|>fin", "why|");
}

TEST(a_prompt_may_have_opened_or_closed_the_thinking)
{
    check(&think, THINKS, "A: <think>\n", "why</think>so", "why|so");
    check(&think, THINKS, "A\n<think>\nWell,", " why</think>so", "why|so");
    check(&think, THINKS, "<think>\n\n</think>\n\n", "<think>so", "-|<think>so");
    check(&think, THINKS, "Use <think> tags.", "so", "-|so");
    check(&think, THINKS, "<think>a</think>b\nQ", "<think>why</think>so", "why|so");
    check(&think, THINKS, "<think>a<|turn>", "so", "-|so");
    check(&gemma, THINKS, "<|turn><|channel>thought\n", "why<channel|>so", "why|so");
    check(&oss, THINKS, NEXT ANALYSIS, "why" NEXT FINAL "so", "why|so");
    check(&oss, THINKS, NEXT FINAL "It is", " so", "-| so");
}

TEST(channels_are_read_by_their_headers)
{
    check(&oss, THINKS, NEXT, ANALYSIS "a" NEXT ANALYSIS "b" NEXT FINAL "so", "a\nb|so");
    check(&oss, THINKS, NEXT, "<|channel|>final <|constrain|>json<|message|>{}", "-|{}");
}

TEST(stop_strings_apply_to_the_answer_only)
{
    check(&think, "{'params':{'reasoning':true,'stop':['\\n','x']}}", "Q",
          "<think>\nx\n</think>\n\nso\nmore", "x|so");
}

TEST(half_a_character_stays_in_the_thinking)
{
    check(&mistral, THINKS, "Q", "[THINK]\xe2[/THINK]so", "\uFFFD|so");
}

TEST(each_family_has_its_calls_found)
{
    static const char *const scripts[] = {
        "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": [1, \"x\"]}}\n</tool_call>",
        "<tool_call>{\"arguments\": \"{\\\"a\\\": [1, \\\"x\\\"]}\", \"name\": \"f\"}</tool_call>",
        "<tool_call>\n<function=f>\n<parameter=a>\n[1, 'x']\n</parameter>\n</function>\n"
        "</tool_call>",
        "<tool_call>f\n<arg_key>a</arg_key>\n<arg_value>[1, \"x\"]</arg_value>\n</tool_call>",
        "[TOOL_CALLS][{\"name\": \"f\", \"arguments\": {\"a\": [1, \"x\"]}, \"id\": \"i\"}]",
        "[TOOL_CALLS]f[ARGS]{\"a\": [1, \"x\"]}",
        "[TOOL_CALLS]f[CALL_ID]abc123def[ARGS]{\"a\": [1, \"x\"]}",
        "{\"name\": \"f\", \"parameters\": {\"a\": [1, \"x\"]}}",
        "<|python_tag|>{\"name\": \"f\", \"parameters\": {\"a\": [1, \"x\"]}}",
        "<|tool_call|>[{\"name\": \"f\", \"arguments\": {\"a\": [1, \"x\"]}}]",
        "<|tool_call|>[{\"name\": \"f\", \"arguments\": {\"a\": [1, \"x\"]}}]<|/tool_call|>",
        "<|tool_call>call:f{a:[1,<|\"|>x<|\"|>]}<tool_call|>",
        "<function_calls>f(a=(1, '\\x78'))</function_calls>",
        " to=functions.f<|channel|>commentary json<|message|>{\"a\":[1,\"x\"]}<|call|>",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n"
        "{\"a\": [1, \"x\"]}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    };

    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        check(&llama, CALLS, "Q", scripts[i], "-||f {\"a\":[1,\"x\"]}");
    check(&oss, CALLS, NEXT,
          ANALYSIS "why" NEXT "<|channel|>commentary<|message|>Wait." NEXT
                   "<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}<|call|>",
          "why\nWait.||f {}");
}

#define CALL "<tool_call>{\"name\":\"f\",\"arguments\":{}}</tool_call>"

TEST(text_around_calls_stays_and_thinking_has_none)
{
    check(&think, CALLS, "Q", "So:\n" CALL "\n" CALL "\n", "-|So:|f {}|f {}");
    check(&think, CALLS, "Q", CALL "\na " CALL " b\n", "-|a b\n|f {}|f {}");
    check(&think, CALLS, "Q", "<think>" CALL "</think>so ", CALL "|so ");
    check(&think, CALLS, "Q",
          "<tool_call>{\"name\":\"f\",\"arguments\":{\"a\":\"</tool_call>\"}}</tool_call>",
          "-||f {\"a\":\"</tool_call>\"}");
}

TEST(a_call_that_does_not_parse_stays_text)
{
    static const char *const scripts[] = {
        "<tool_call>{\"name\":\"f\",\"arguments\":{]}</tool_call>",
        "<tool_call>{\"name\":\"f\",\"arguments\":{}}",
        "<tool_call>{\"name\":\"f\",\"arguments\":[1]}</tool_call>",
        "<tool_call>{\"name\":\"f\",\"args\":{\"a\":1}}</tool_call>",
        "<tool_call>{\"name\":1,\"arguments\":{}}</tool_call>",
        "<tool_call>word</tool_call>",
        "<tool_call><function=f><parameter=a>1</function></tool_call>",
        "<function_calls>f(a=1)\ng(b)</function_calls>",
        "{\"name\": \"f\", \"parameters\": {}}",
    };

    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++) {
        char *wanted = xasprintf("-|%s", scripts[i]);

        check(&think, CALLS, "Q", scripts[i], wanted);
        free(wanted);
    }
    check(&llama, CALLS, "Q", "{\"name\": \"Ann\"}", "-|{\"name\": \"Ann\"}");
    check(&think, CALLS, "Q", "<tool_call>{" CALL, "-|<tool_call>{|f {}");
}

TEST(what_stops_the_answer_may_end_its_call)
{
    check(&think, "{'params':{'parse_tool_calls':true,'stop':'</tool_call>'}}", "Q", "a" CALL CALL,
          "-|a|f {}");
    check(&think, "{'params':{'parse_tool_calls':true,'stop':'END'}}", "Q", CALL "bENDc",
          "-|b|f {}");
    check_once(&think, "{'params':{'parse_tool_calls':true,'stop_token_id':271}}", "Q",
               "<|tool_call>call:f{}<tool_call|>", "-||f {}");
}

TEST(the_tool_says_which_tagged_values_are_text)
{
    check(&think,
          "{'params':{'parse_tool_calls':true},'tools':[{'function':{'name':'f','parameters':{"
          "'properties':{'a':{'type':'string'},'b':{'type':'integer'},"
          "'c':{'anyOf':[{'type':'string'},{'type':'null'}]}}}}}]}",
          "Q",
          "<tool_call><function=f><parameter=a>1</parameter><parameter=b>1</parameter>"
          "<parameter=c>None</parameter><parameter=d>\n 1 a\n\n</parameter></function></tool_call>"
          "<tool_call>f</tool_call>",
          "-||f {\"a\":\"1\",\"b\":1,\"c\":null,\"d\":\" 1 a\\n\"}|f {}");
}

/* Fills MASK, and returns how many tokens it allows. */
static int allowed(uint32_t *mask, const struct scene *scene)
{
    struct engine_guide guide = guide_of(scene->checked);
    int count = 0;

    if (!guide.allow(mask, guide.context, completion_guide_state(scene->completion)))
        return N_VOCAB;
    for (int id = 0; id < N_VOCAB; id++)
        count += (int)(mask[id / 32] >> id % 32 & 1);
    return count;
}

static bool allows(const struct scene *scene, const char *piece)
{
    struct token_list ids = ids_of(piece, true);
    uint32_t mask[N_VOCAB / 32 + 1];
    int32_t id = ids.ids[0];

    token_list_free(&ids);
    return allowed(mask, scene) == N_VOCAB || mask[id / 32] >> id % 32 & 1;
}

/* Takes tokens for as long as there is no choice, and holds them against TEXT. */
static void assert_forces(struct scene *scene, const char *text)
{
    struct token_list ids = ids_of(text, true);
    uint32_t mask[N_VOCAB / 32 + 1];

    for (size_t i = 0; i < ids.count; i++) {
        assert_int_equal(allowed(mask, scene), 1);
        assert_true(mask[ids.ids[i] / 32] >> ids.ids[i] % 32 & 1);
        completion_push(scene->completion, ids.ids[i]);
    }
    assert_int_not_equal(allowed(mask, scene), 1);
    token_list_free(&ids);
}

static void check_budget(const struct markers *markers, const char *script, const char *forced,
                         const char *wanted)
{
    struct scene *scene = begin(markers, "{'params':{'max_reasoning_tokens':2}}", NEXT);

    play(scene, script, true);
    assert_forces(scene, forced);
    play(scene, "so", true);
    assert_ends_as(scene, wanted);
}

TEST(a_spent_budget_forces_the_end_of_the_thinking)
{
    check_budget(&think, "<think>ab", "</think>", "ab|so");
    check_budget(&think, "<think>a</", "think>", "a|so");
    check_budget(&think, "<think>a", "", "aso|");
    check_budget(&think, "abc", "", "-|abcso");
    check_budget(&mistral, "[THINK]ab", "[/THINK]", "ab|so");
    check_budget(&oss, ANALYSIS "ab", NEXT FINAL, "ab|so");
}

#define CHOOSES "{'params':{'reasoning':true,'choice':['yes','maybe']}}"

TEST(a_constraint_holds_the_answer_and_leaves_the_thinking_free)
{
    struct scene *scene = begin(&think, CHOOSES, "Q");

    assert_true(allows(scene, "y") && allows(scene, "<"));
    assert_false(allows(scene, "n") || allows(scene, "</") || allows(scene, "</s>"));
    play(scene, "<think>", true);
    assert_true(allows(scene, "n") && allows(scene, ">no"));
    assert_false(allows(scene, "</s>"));
    play(scene, "no</think", true);
    assert_true(allows(scene, ">yes") && allows(scene, "n"));
    assert_false(allows(scene, ">no"));
    play(scene, ">\n\n\n\n", true);
    assert_false(allows(scene, "\n") || allows(scene, "n"));
    play(scene, "maybe", true);
    assert_int_equal(completion_verdict(scene->completion), GUIDE_COMPLETE);
    assert_ends_as(scene, "no|maybe");
}

TEST(a_constrained_answer_has_its_header_and_no_special_token)
{
    struct scene *scene = begin(&oss, CHOOSES, NEXT);

    assert_true(allows(scene, "<|channel|>"));
    assert_false(allows(scene, "y"));
    play(scene, ANALYSIS "no" NEXT FINAL, true);
    assert_true(allows(scene, "y"));
    assert_false(allows(scene, "<|channel|>"));
    finish(scene);
    scene = begin(&mistral, "{'params':{'reasoning':true,'regex':'.*'}}", "Q");
    assert_true(allows(scene, "[THINK]") && allows(scene, "</s>"));
    assert_false(allows(scene, "[ARGS]"));
    finish(scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thinking_is_split_from_the_answer),
        cmocka_unit_test(a_reply_that_does_not_start_by_thinking_is_all_answer),
        cmocka_unit_test(thinking_that_is_cut_off_leaves_no_answer),
        cmocka_unit_test(a_prompt_may_have_opened_or_closed_the_thinking),
        cmocka_unit_test(channels_are_read_by_their_headers),
        cmocka_unit_test(stop_strings_apply_to_the_answer_only),
        cmocka_unit_test(half_a_character_stays_in_the_thinking),
        cmocka_unit_test(each_family_has_its_calls_found),
        cmocka_unit_test(text_around_calls_stays_and_thinking_has_none),
        cmocka_unit_test(a_call_that_does_not_parse_stays_text),
        cmocka_unit_test(what_stops_the_answer_may_end_its_call),
        cmocka_unit_test(the_tool_says_which_tagged_values_are_text),
        cmocka_unit_test(a_spent_budget_forces_the_end_of_the_thinking),
        cmocka_unit_test(a_constraint_holds_the_answer_and_leaves_the_thinking_free),
        cmocka_unit_test(a_constrained_answer_has_its_header_and_no_special_token),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
