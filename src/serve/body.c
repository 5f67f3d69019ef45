#include "serve/body.h"

#include <string.h>

#include "format/json_writer.h"

enum {
    ANY = API_TEXT | API_CHAT | API_IDS,
    OPENAI = API_TEXT | API_CHAT,
};

/* A field with neither `read`, `option` nor `only` is read elsewhere, or changes no result. */
struct field {
    const char *name;
    unsigned apis;
    int (*read)(struct body *body, const struct json *member, struct refusal *why);
    const char *option; /* that it is another name for */
    const char *only;   /* the one value, as JSON, that is supported */
};

int body_set(struct body *body, const char *name, const struct json *value, const char *field,
             struct refusal *why)
{
    struct error err;

    if (params_has(&body->layer, name))
        return refuse_field(why, field, "another field sets %s too; give one of them", name);
    if (params_set_json(&body->layer, &body->arena, name, value, IN_JOB, &err) < 0)
        return refuse_field(why, field, "%s", err.message);
    if (params_find(name, IN_RECORD)) {
        json_write_key(&body->params, name);
        json_write_value(&body->params, value);
    }
    return 0;
}

int body_set_text(struct body *body, const char *name, const char *json_text, const char *field,
                  struct refusal *why)
{
    struct json *value;
    struct error err;
    int result = json_parse(&value, NULL, json_text, strlen(json_text), NULL, &err) < 0
                     ? refuse_field(why, field, "%s", err.message)
                     : body_set(body, name, value, field, why);

    json_free(value);
    return result;
}

static int read_switch(bool *out, const struct json *member, struct refusal *why)
{
    if (json_is_absent(member) || json_to_bool(out, member))
        return 0;
    return refuse_field(why, member->key, "takes true or false, not %s", json_describe(member));
}

int body_read_switch(bool *out, const struct json *object, const char *name, struct refusal *why)
{
    return read_switch(out, json_get(object, name), why);
}

static int read_prompt(struct body *body, const struct json *member, struct refusal *why)
{
    bool is_list = member->type == JSON_ARRAY && body->api == API_TEXT &&
                   !json_is(json_at(member, 0), JSON_NUMBER);

    body->prompts = is_list ? member->items : member;
    body->n_prompts = is_list ? member->count : 1;
    for (size_t i = 0; i < body->n_prompts; i++) {
        const struct json *prompt = &body->prompts[i];

        if (prompt->type != JSON_ARRAY && (prompt->type != JSON_STRING || body->api != API_TEXT))
            return refuse_field(why, member->key, "takes %s, not %s",
                                body->api == API_TEXT ? "text or token ids, or a list of either"
                                                      : "a list",
                                json_describe(prompt));
    }
    return 0;
}

static int read_max_tokens(struct body *body, const struct json *member, struct refusal *why)
{
    int64_t count = -1;

    if (json_key_is(member, "max_tokens") &&
        !json_is_absent(json_get(body->root, "max_completion_tokens")))
        return 0;
    body->generates = body->api != API_TEXT || !json_to_int64(&count, member) || count != 0;
    return body->generates ? body_set(body, "max_new_tokens", member, member->key, why) : 0;
}

static int read_best_of(struct body *body, const struct json *member, struct refusal *why)
{
    int64_t n = 1, best_of = 0;

    json_to_int64(&n, json_get(body->root, "n"));
    if (json_to_int64(&best_of, member) && best_of == n)
        return 0;
    return refuse_field(why, member->key, "is not supported, unless it equals n");
}

static int read_skip_special(struct body *body, const struct json *member, struct refusal *why)
{
    bool skips = true;

    if (read_switch(&skips, member, why) < 0)
        return -1;
    return skips ? 0 : body_set_text(body, "keep_special_tokens", "true", member->key, why);
}

static int read_include_stop(struct body *body, const struct json *member, struct refusal *why)
{
    bool includes = false;

    if (read_switch(&includes, member, why) < 0)
        return -1;
    return includes ? body_set_text(body, "stop_policy", "\"keep\"", member->key, why) : 0;
}

static int read_stream_options(struct body *body, const struct json *member, struct refusal *why)
{
    if (member->type != JSON_OBJECT)
        return refuse_field(why, member->key, "takes an object");
    json_for_each (option, member)
        if (!json_key_is(option, "include_usage") && option->type != JSON_NULL &&
            (option->type != JSON_BOOL || option->boolean))
            return refuse_field(why, member->key, "%.64s is not supported", option->key);
    return body_read_switch(&body->stream_usage, member, "include_usage", why);
}

static int read_response_format(struct body *body, const struct json *member, struct refusal *why)
{
    const struct json *type = json_get(member, "type");
    const struct json *schema = json_get(json_get(member, "json_schema"), "schema");

    if (json_string_is(type, "text"))
        return 0;
    if (json_string_is(type, "json_object"))
        return body_set_text(body, "json_schema", "{\"type\":\"object\"}", member->key, why);
    if (json_string_is(type, "json_schema") && !json_is_absent(schema))
        return body_set(body, "json_schema", schema, member->key, why);
    return refuse_field(why, member->key,
                        "takes the type text, json_object, or json_schema with a schema in "
                        "json_schema.schema");
}

static int read_structured(struct body *body, const struct json *member, struct refusal *why)
{
    if (member->type != JSON_OBJECT)
        return refuse_field(why, member->key, "takes an object");
    json_for_each (kind, member) {
        const char *option = json_key_is(kind, "json") ? "json_schema" : kind->key;

        if (kind->type == JSON_NULL)
            continue;
        if (!params_find(option, CONSTRAINS))
            return refuse_field(why, member->key,
                                "%.64s is not supported; use json, regex or choice", kind->key);
        if (body_set(body, option, kind, member->key, why) < 0)
            return -1;
    }
    return 0;
}

static int read_template(struct body *body, const struct json *member, struct refusal *why)
{
    (void)body;
    return refuse_field(why, member->key,
                        "a request cannot bring a template; start the server with --chat-template");
}

static int read_fields(struct body *body, const struct json *object, struct refusal *why);

static const struct field fields[] = {
    {"model", ANY},
    {"prompt", API_TEXT, read_prompt},
    {"messages", API_CHAT, read_prompt},
    {"token_ids", API_IDS, read_prompt},
    {"sampling_params", API_IDS, read_fields},
    {"max_tokens", ANY, read_max_tokens},
    {"max_completion_tokens", ANY, read_max_tokens},
    {"n", ANY, .option = "samples"},
    {"best_of", OPENAI, read_best_of},
    {"stop_token_ids", ANY, .option = "stop_token_id"},
    {"skip_special_tokens", ANY, read_skip_special},
    {"include_stop_str_in_output", ANY, read_include_stop},
    {"logprobs", API_TEXT | API_IDS, .option = "logprobs"},
    {"logprobs_mode", ANY, .option = "logprobs_mode"},
    {"response_format", OPENAI, read_response_format},
    {"structured_outputs", ANY, read_structured},
    {"guided_json", OPENAI, .option = "json_schema"},
    {"guided_regex", OPENAI, .option = "regex"},
    {"guided_choice", OPENAI, .option = "choice"},
    {"stream_options", OPENAI, read_stream_options},
    {"chat_template", ANY, read_template},

    /* read_switches */
    {"echo", API_TEXT},
    {"stream", OPENAI},
    {"add_special_tokens", API_TEXT},
    {"return_token_ids", ANY},
    {"return_tokens_as_token_ids", ANY},

    /* body_read_chat */
    {"logprobs", API_CHAT},
    {"top_logprobs", API_CHAT},
    {"tools", API_CHAT},
    {"tool_choice", API_CHAT},
    {"parallel_tool_calls", API_CHAT},
    {"documents", API_CHAT},
    {"chat_template_kwargs", ANY},
    {"add_generation_prompt", API_CHAT},
    {"continue_final_message", API_CHAT},
    {"reasoning_effort", API_CHAT},

    {"echo", ANY, .only = "false"},
    {"stream", ANY, .only = "false"},
    {"add_special_tokens", ANY, .only = "false"},
    {"use_beam_search", ANY, .only = "false"},
    {"suffix", API_TEXT, .only = "\"\""},
    {"modalities", API_CHAT, .only = "[\"text\"]"},

    {"user", ANY},
    {"metadata", ANY},
    {"store", ANY},
    {"service_tier", ANY},
    {"safety_identifier", ANY},
    {"prompt_cache_key", ANY},
    {"cache_salt", ANY},
    {"priority", ANY},
    {"request_id", ANY},
};

static int check_only(const struct json *member, const char *only, struct refusal *why)
{
    struct buffer text = {0};

    json_write_value(&text, member);

    bool is_it = strcmp(text.data, only) == 0;

    buffer_free(&text);
    return is_it ? 0 : refuse_field(why, member->key, "only %s is supported here", only);
}

static int read_field(struct body *body, const struct json *member, struct refusal *why)
{
    for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
        if ((field->apis & body->api) && json_key_is(member, field->name))
            return field->read     ? field->read(body, member, why)
                   : field->option ? body_set(body, field->option, member, member->key, why)
                   : field->only   ? check_only(member, field->only, why)
                                   : 0;

    /* The memory is planned for one max_seq_len. */
    if (strlen(member->key) != member->key_length || !params_find(member->key, IN_RECORD) ||
        json_key_is(member, "max_seq_len"))
        return refuse_field(why, member->key, "this field is not supported; see align-serve(1)");
    return body_set(body, member->key, member, member->key, why);
}

static int read_switches(struct body *body, const struct json *object, struct refusal *why)
{
    bool is_framed = body->frame == TOKENIZER_FRAMED;

    if (body_read_switch(&body->echo, object, "echo", why) < 0 ||
        body_read_switch(&body->stream, object, "stream", why) < 0 ||
        body_read_switch(&is_framed, object, "add_special_tokens", why) < 0 ||
        body_read_switch(&body->with_ids, object, "return_token_ids", why) < 0 ||
        body_read_switch(&body->ids_as_tokens, object, "return_tokens_as_token_ids", why) < 0)
        return -1;
    body->frame = is_framed ? TOKENIZER_FRAMED : TOKENIZER_BARE;
    return 0;
}

static int read_fields(struct body *body, const struct json *object, struct refusal *why)
{
    const struct json *twice = object->type == JSON_OBJECT ? json_find_duplicate(object) : NULL;

    if (object->type != JSON_OBJECT)
        return refuse_field(why, object->key, "takes an object");
    if (twice)
        return refuse_field(why, twice->key, "is given twice");
    json_for_each (member, object)
        if (member->type != JSON_NULL && read_field(body, member, why) < 0)
            return -1;
    return read_switches(body, object, why);
}

static const char *prompt_field(enum api api)
{
    return api == API_TEXT ? "prompt" : api == API_CHAT ? "messages" : "token_ids";
}

int body_read(struct body *out, enum api api, const struct json *root, struct refusal *why)
{
    *out = (struct body){api, .frame = TOKENIZER_FRAMED, .generates = true, .root = root};
    if (read_fields(out, root, why) < 0)
        return -1;
    if (out->n_prompts == 0)
        return refuse_field(why, prompt_field(api), "is missing or empty");
    if (!out->generates && !out->echo)
        return refuse_field(why, "max_tokens", "must be at least 1, unless echo is true");
    if (api == API_IDS)
        out->with_ids = out->ids_as_tokens = true;
    return api == API_CHAT ? body_read_chat(out, why) : 0;
}

void body_release(struct body *body)
{
    buffer_free(&body->params);
    buffer_free(&body->variables);
    arena_free(&body->arena);
}

static void write_object(struct buffer *out, const char *key, const struct buffer *members)
{
    json_member_object(out, key);
    buffer_append(out, buffer_string(members), members->length);
    json_end_object(out);
}

void body_write_record(struct buffer *out, const struct body *body, size_t number)
{
    const struct json *prompt = &body->prompts[number];

    json_begin_object(out);
    json_write_key(out, body->api == API_CHAT         ? "messages"
                        : prompt->type == JSON_STRING ? "prompt"
                                                      : "prompt_ids");
    json_write_value(out, prompt);
    json_for_each (member, body->root)
        if ((json_key_is(member, "tools") || json_key_is(member, "documents")) &&
            (member->type != JSON_ARRAY || member->count > 0))
            json_write_member(out, member);
    write_object(out, "chat_template_kwargs", &body->variables);
    write_object(out, "params", &body->params);
    json_end_object(out);
}
