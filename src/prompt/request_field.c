#include <strings.h>

#include "prompt/request_build.h"

static bool has_name(const struct json *member, const char *name)
{
    return member->key_length == strlen(name) && !strcasecmp(member->key, name);
}

/* A table that was saved as JSON has null in the columns that a row does not use. */
const struct json *request_find_field(const struct json *record, const char *const *names)
{
    if (!json_is(record, JSON_OBJECT))
        return NULL;
    for (const char *const *name = names; *name; name++)
        if (!json_is_absent(json_get(record, *name)))
            return json_get(record, *name);
    for (const char *const *name = names; *name; name++)
        json_for_each (member, record)
            if (has_name(member, *name) && !json_is_absent(member) && !json_key_is(member, *name))
                return member;
    return NULL;
}

static int fail_without_prompt(struct request *request, const char *wanted)
{
    enum {
        MAX_SHOWN = 12
    };
    const struct json *record = request->record;
    struct buffer names = {0};

    for (size_t i = 0; i < size_min(record->count, MAX_SHOWN); i++)
        buffer_printf(&names, "%s%.40s%s", i ? ", " : "", record->items[i].key,
                      json_is_absent(&record->items[i]) ? " (null)" : "");
    if (record->count == 0 || record->count > MAX_SHOWN)
        buffer_append_string(&names, record->count ? ", ..." : "no fields");
    if (wanted)
        request_fail(request, "no_prompt", "no field \"%s\"; the record has %s", wanted,
                     names.data);
    else
        request_fail(request, "no_prompt",
                     "no prompt, problem, question, text, messages or prompt_ids; the record has "
                     "%s; name the prompt's field with --field",
                     names.data);
    buffer_free(&names);
    return -1;
}

/* Two names fix what a field is.  Any other may hold a conversation, as training sets do, and one
 * that the user named may hold ids. */
static enum prompt_kind kind_of(const struct json *field, bool was_named)
{
    const struct json *first = json_is(field, JSON_ARRAY) ? json_at(field, 0) : NULL;

    if (has_name(field, "prompt_ids"))
        return PROMPT_IDS;
    if (has_name(field, "messages") || json_is(first, JSON_OBJECT))
        return PROMPT_MESSAGES;
    return was_named && json_is(first, JSON_NUMBER) ? PROMPT_IDS : PROMPT_TEXT;
}

int request_find_prompt(struct prompt_field *out, struct request *request, const char *wanted)
{
    const char *const named[] = {wanted, NULL};

    if (json_is(request->record, JSON_STRING)) {
        *out = (struct prompt_field){"prompt", request->record, PROMPT_TEXT};
        return 0;
    }

    const struct json *field = request_find_field(request->record, wanted ? named : prompt_fields);

    if (!field)
        return fail_without_prompt(request, wanted);
    *out = (struct prompt_field){field->key, field, kind_of(field, wanted != NULL)};
    if (out->kind == PROMPT_TEXT && !json_is(field, JSON_STRING))
        return request_fail(request, "bad_prompt", "\"%s\" is %s; a prompt is a string", field->key,
                            json_describe(field));
    return 0;
}

bool request_parse_ids(struct token_list *out, const struct json *list)
{
    if (!json_is(list, JSON_ARRAY))
        return false;
    json_for_each (item, list) {
        int64_t id;

        if (!json_to_int64(&id, item) || id < 0 || id > INT32_MAX)
            return false;
        token_list_push(out, (int32_t)id);
    }
    return true;
}

int request_read_ids(struct token_list *out, struct request *request, const struct json *list,
                     const char *name)
{
    if (request_parse_ids(out, list))
        return 0;
    return request_fail(request, "bad_token_id",
                        "\"%s\" must be a list of token ids, which are whole numbers from 0", name);
}

int request_encode(struct token_list *out, struct request *request,
                   const struct tokenizer *tokenizer, const char *text, size_t length,
                   enum tokenizer_frame frame)
{
    struct error err;

    if (tokenizer_encode(out, tokenizer, text, length, frame, &err) < 0)
        return request_fail(request, "cannot_tokenize", "%s", err.message);
    return 0;
}
