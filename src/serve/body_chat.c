/* The fields that only /v1/chat/completions has. */
#include "format/json_writer.h"
#include "serve/body.h"

/* A template that knows images would put their markers in the prompt, with nothing behind them. */
static int check_parts(const struct json *messages, struct refusal *why)
{
    json_for_each (message, messages) {
        const struct json *content = json_get(message, "content");

        json_for_each (part, json_is(content, JSON_ARRAY) ? content : NULL) {
            const struct json *type = json_get(part, "type");

            if (type && !json_get(part, "text"))
                return refuse_field(why, "messages",
                                    "a part of type '%.40s' is not supported; send only text",
                                    type->text);
        }
    }
    return 0;
}

static int read_logprobs(struct body *body, struct refusal *why)
{
    const struct json *top = json_get(body->root, "top_logprobs");
    bool is_wanted = false;
    int64_t n_top = -1;

    if (body_read_switch(&is_wanted, body->root, "logprobs", why) < 0)
        return -1;
    if (json_is_absent(top) || (json_to_int64(&n_top, top) && n_top == 0))
        return is_wanted ? body_set_text(body, "logprobs", "0", "logprobs", why) : 0;
    if (!is_wanted)
        return refuse_field(why, top->key, "needs logprobs to be true");
    return body_set(body, "logprobs", top, top->key, why);
}

/* Later members override earlier ones, so chat_template_kwargs comes last. */
static int read_variables(struct body *body, struct refusal *why)
{
    const struct json *effort = json_get(body->root, "reasoning_effort");
    const struct json *given = json_get(body->root, "chat_template_kwargs");
    struct buffer *out = &body->variables;
    bool continues = false, prompts = true;

    if (body_read_switch(&continues, body->root, "continue_final_message", why) < 0 ||
        body_read_switch(&prompts, body->root, "add_generation_prompt", why) < 0)
        return -1;
    if (continues && prompts && !json_is_absent(json_get(body->root, "add_generation_prompt")))
        return refuse_field(why, "continue_final_message", "excludes add_generation_prompt");
    if (continues)
        json_member_bool(out, "continue_final_message", true);
    if (!prompts)
        json_member_bool(out, "add_generation_prompt", false);
    if (!json_is_absent(effort) && effort->type != JSON_STRING)
        return refuse_field(why, effort->key, "takes a word such as low or high");
    if (!json_is_absent(effort)) {
        json_write_member(out, effort);
        json_member_bool(out, "enable_thinking", !json_string_is(effort, "none"));
    }
    if (!json_is_absent(given) && (given->type != JSON_OBJECT || json_get(given, "chat_template")))
        return refuse_field(why, given->key, "takes an object of variables, and no chat_template");
    json_for_each (variable, given)
        json_write_member(out, variable);
    return 0;
}

/* VALUE is part of a schema that moves to PLACE in a larger one, which its references follow. */
static void write_moved(struct buffer *out, const struct json *value, size_t place)
{
    bool is_object = value->type == JSON_OBJECT;

    if (json_key_is(value, "$ref") && value->text[0] == '#') {
        char *target = xasprintf("#/anyOf/%zu/properties/arguments%s", place, value->text + 1);

        json_write_string(out, target);
        free(target);
    } else if (value->count == 0 || json_key_is(value, "const")) {
        json_write_value(out, value);
    } else {
        (is_object ? json_begin_object : json_begin_array)(out);
        json_for_each (item, value) {
            if (is_object)
                json_write_key_n(out, item->key, item->key_length);
            write_moved(out, item, place);
        }
        (is_object ? json_end_object : json_end_array)(out);
    }
}

/* The schema of {"name": ..., "arguments": ...} for FUNCTION. */
static void write_call_schema(struct buffer *out, const struct json *function, size_t place)
{
    const struct json *parameters = json_get(function, "parameters");

    json_begin_object(out);
    buffer_append_string(out, "\"type\":\"object\",\"properties\":{\"name\":{\"const\":");
    json_write_value(out, json_get(function, "name"));
    buffer_append_string(out, "},\"arguments\":");
    if (json_count(parameters) > 0)
        write_moved(out, parameters, place);
    else
        buffer_append_string(out, "{\"const\":{}}");
    buffer_append_string(out, "},\"required\":[\"name\",\"arguments\"],");
    json_member_bool(out, "additionalProperties", false);
    json_end_object(out);
}

/* Of the tool NAME, or of any for NULL. */
static int force_call(struct body *body, const struct json *tools, const char *name,
                      struct refusal *why)
{
    struct buffer schema = {0};
    size_t count = 0;

    buffer_append_string(&schema, "{\"anyOf\":[");
    json_for_each (tool, tools) {
        const struct json *function = json_get(tool, "function");
        const struct json *own = json_get(function, "name");

        if (json_is(own, JSON_STRING) && (!name || json_string_is(own, name)))
            write_call_schema(&schema, function, count++);
    }
    buffer_append_string(&schema, "]}");
    body->forces_call = true;

    int result = count == 0 ? refuse_field(why, "tool_choice", "tools has no such function")
                            : body_set_text(body, "json_schema", schema.data, "tool_choice", why);

    buffer_free(&schema);
    return result;
}

static int read_tool_choice(struct body *body, struct refusal *why)
{
    const struct json *tools = json_get(body->root, "tools");
    const struct json *choice = json_get(body->root, "tool_choice");
    const char *name = json_c_string(json_get(json_get(choice, "function"), "name"));
    bool is_parallel = true;

    if (body_read_switch(&is_parallel, body->root, "parallel_tool_calls", why) < 0)
        return -1;
    body->one_call = !is_parallel;
    if (name || json_string_is(choice, "required"))
        return force_call(body, tools, name, why);
    if (json_string_is(choice, "none"))
        return 0;
    if (!json_is_absent(choice) && !json_string_is(choice, "auto"))
        return refuse_field(why, choice->key, "takes none, auto, required or one function");
    if (json_count(tools) == 0 || params_has(&body->layer, "parse_tool_calls"))
        return 0;
    return body_set_text(body, "parse_tool_calls", "true", "tools", why);
}

int body_read_chat(struct body *body, struct refusal *why)
{
    if (check_parts(body->prompts, why) < 0 || read_logprobs(body, why) < 0 ||
        read_variables(body, why) < 0)
        return -1;
    return read_tool_choice(body, why);
}
