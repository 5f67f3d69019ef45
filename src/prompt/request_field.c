/* What the fields of a record mean. */
#include <strings.h>

#include "prompt/request_build.h"

static bool has_name(const struct json *member, const char *name)
{
    return member->key_length == strlen(name) && !strcasecmp(member->key, name);
}

/* The first of NAMES that RECORD has, by exact case first and then by any.
 * A table that was saved as JSON has null in the columns that a row does not use. */
static const struct json *find_field(const struct json *record, const char *const *names)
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

const struct json *record_field(const struct json *record, const char *name)
{
    return find_field(record, (const char *const[]){name, NULL});
}

static int fail_without_prompt(struct request *request, const struct json *record,
                               const char *wanted)
{
    enum {
        MAX_SHOWN = 12
    };
    size_t count = json_is(record, JSON_OBJECT) ? record->count : 0;
    struct buffer names = {0};

    for (size_t i = 0; i < size_min(count, MAX_SHOWN); i++)
        buffer_printf(&names, "%s%.40s%s", i ? ", " : "", record->items[i].key,
                      json_is_absent(&record->items[i]) ? " (null)" : "");
    if (count == 0 || count > MAX_SHOWN)
        buffer_append_string(&names, count ? ", ..." : "no fields");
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

struct prompt_field record_prompt(const struct json *record, const char *wanted)
{
    const char *const named[] = {wanted, NULL};

    if (json_is(record, JSON_STRING))
        return (struct prompt_field){PROMPT_TEXT, *record};

    const struct json *field = find_field(record, wanted ? named : prompt_fields);

    return field ? (struct prompt_field){kind_of(field, wanted != NULL), *field}
                 : (struct prompt_field){PROMPT_NONE};
}

int build_check_prompt(struct build *build, const struct prompt_field *prompt)
{
    if (prompt->kind == PROMPT_NONE)
        return fail_without_prompt(build->request, build->record, build->builder->options.field);
    if (prompt->kind == PROMPT_TEXT && prompt->value.type != JSON_STRING)
        return request_fail(build->request, "bad_prompt", "\"%s\" is %s; a prompt is a string",
                            prompt->value.key, json_describe(&prompt->value));
    return 0;
}

static int find_continuations(struct answers *out, struct build *build, const struct json *field)
{
    bool is_choices = has_name(field, "choices");

    if (has_name(field, "continuation_ids")) {
        *out = (struct answers){ANSWERS_IDS, field, 1};
        return 0;
    }
    if (is_choices && (!json_is(field, JSON_ARRAY) || field->count == 0))
        return request_fail(build->request, "bad_continuation",
                            "\"%s\" must be a list of one or more strings", field->key);
    *out = (struct answers){ANSWERS_CONTINUATIONS, is_choices ? field->items : field,
                            is_choices ? field->count : 1};
    for (size_t i = 0; i < out->count; i++)
        if (!json_is(&out->items[i], JSON_STRING))
            return request_fail(build->request, "bad_continuation",
                                "a continuation is %s, not a string",
                                json_describe(&out->items[i]));
    return 0;
}

/* A text, one message or several. */
static bool is_answer(const struct json *value)
{
    return json_is(value, JSON_STRING) || json_is(value, JSON_OBJECT) ||
           json_is(json_at(value, 0), JSON_OBJECT);
}

static int find_completions(struct answers *out, struct build *build)
{
    const struct json *chosen = record_field(build->record, "chosen");
    const struct json *rejected = record_field(build->record, "rejected");
    const struct json *completion = record_field(build->record, "completion");

    if (chosen && rejected && !build->completion) {
        const struct json pair[] = {*chosen, *rejected};

        *out = (struct answers){ANSWERS_COMPLETIONS, arena_memdup(&build->arena, pair, sizeof pair),
                                2, true};
    } else if (completion || build->completion) {
        *out = (struct answers){ANSWERS_COMPLETIONS,
                                build->completion ? build->completion : completion, 1};
    } else if (is_answer(chosen) || is_answer(rejected)) {
        return request_fail(build->request, "no_continuation",
                            "the record has only one of \"chosen\" and \"rejected\"");
    }
    for (const struct json *item = out->items; out->count && item < out->items + out->count; item++)
        if (!is_answer(item))
            return request_fail(build->request, "bad_continuation",
                                "\"%s\" is %s; an answer is a string or a list of messages",
                                item->key, json_describe(item));
    return 0;
}

int build_find_answers(struct answers *out, struct build *build)
{
    static const char *const names[] = {"continuation_ids", "continuation", "choices", NULL};
    const struct json *field = build->completion ? NULL : find_field(build->record, names);

    *out = (struct answers){ANSWERS_NONE};
    return field ? find_continuations(out, build, field) : find_completions(out, build);
}
