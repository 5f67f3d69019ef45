/* Any text as a reply, under each kind of markers. What was streamed is never taken back, the calls
 * are JSON with objects as their arguments, and a reply without one keeps its text. */
#include "chat/calls.h"

#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"
#include "tests/fuzz/fuzz.h"

static const struct markers kinds[] = {
    {"<think>", "</think>", .has_bare_calls = true},
    {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", .has_channels = true},
};

static struct json *parse(const char *text, size_t length)
{
    struct json *value;

    json_parse(&value, NULL, text, length, NULL, NULL);
    assert(value);
    return value;
}

static size_t check_calls(const struct buffer *text)
{
    struct json *calls = parse(text->data, text->length);
    size_t count = calls->count;

    json_for_each (call, calls) {
        const struct json *function = json_get(call, "function");
        const struct json *written = json_get(function, "arguments");
        struct json *arguments = parse(written->text, written->length);

        assert(arguments->type == JSON_OBJECT && json_get(function, "name")->length > 0);
        json_free(arguments);
    }
    json_free(calls);
    return count;
}

static void read_reply(const struct markers *markers, const struct buffer *reply)
{
    struct thinking_split split = {markers};
    struct veiled_text answer = {0};
    struct calls_watch watch = {0};
    struct buffer text = {0}, calls = {0};

    thinking_after_prompt(markers, reply);
    for (size_t i = 0; i < reply->length; i++) {
        thinking_split_add(&answer, &split, &reply->data[i], 1, false);
        calls_watch(&watch, &answer, markers);
    }
    thinking_split_end(&answer, &split);
    calls_extract(&text, &calls, &(struct calls_input){&answer, SIZE_MAX, markers, NULL, ""});
    assert(check_calls(&calls) > 0 || text.length == answer.bytes.length);
    assert(text.length >= watch.n_safe &&
           memcmp(buffer_string(&text), buffer_string(&answer.bytes), watch.n_safe) == 0);
    assert(utf8_is_valid(buffer_string(&text), text.length));
    thinking_split_release(&split);
    veiled_free(&answer);
    buffer_free(&text);
    buffer_free(&calls);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer reply = {0};

    utf8_repair(&reply, (const char *)data, size);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        read_reply(&kinds[i], &reply);
    buffer_free(&reply);
    return 0;
}
