#include "chat/forms.h"

#include <string.h>

#include "chat/tree.h"

/* Some templates want an id of nine letters and digits, and a description for everything. */
#define ASK "{\"role\":\"user\",\"content\":\"Hello\"}"
#define CALLS(arguments)                                                                           \
    "\"tool_calls\":[{\"id\":\"call00001\",\"type\":\"function\",\"function\":{\"name\":\"find\"," \
    "\"arguments\":" arguments "}}]"
#define TEXT_CALLS CALLS("\"{\\\"word\\\": \\\"Zqx\\\"}\"")
#define OBJECT_CALLS CALLS("{\"word\":\"Zqx\"}")
#define RESULT "{\"role\":\"tool\",\"name\":\"find\",\"tool_call_id\":\"call00001\""

static const char tools[] =
    "[{\"type\":\"function\",\"function\":{\"name\":\"find\",\"description\":\"Finds.\","
    "\"parameters\":{\"type\":\"object\",\"properties\":{\"word\":{\"type\":\"string\","
    "\"description\":\"A word.\"}},\"required\":[\"word\"]}}}]";

/* What follows the role of a message, for each enum chat_blank. */
static const char *const blanks[] = {"", ",\"content\":\"\"", ",\"content\":null"};

/* A line break comes out as it is only where the list is not printed whole. */
static const char parts[] = ",\"content\":[{\"type\":\"text\",\"text\":\"Zqx\\nOne\"},"
                            "{\"type\":\"text\",\"text\":\"Zqx\\nTwo\"}]";

struct trial {
    const struct jinja *template;
    const struct json *variables;
    struct buffer text; /* of the last rendering */
};

static struct json parse_list(struct arena *arena, const char *text)
{
    struct json string = tree_string(text, strlen(text));
    struct json list = {0};

    tree_parse(&list, arena, &string, JSON_ARRAY);
    return list;
}

/* Renders the messages that FORMAT spells. */
PRINTF_LIKE(3, 4) static bool renders(struct trial *trial, bool with_tools, const char *format, ...)
{
    static const struct jinja_limits limits = {1 << 20, 16 << 20, 1 << 20};
    static const int64_t any_time = 0;
    struct arena arena = {0};
    struct buffer messages = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&messages, format, arguments);
    va_end(arguments);

    struct json variables =
        tree_with(&arena, *trial->variables, "messages", parse_list(&arena, messages.data));
    struct jinja_input input = {&variables, &any_time, &limits};

    if (with_tools)
        variables = tree_with(&arena, variables, "tools", parse_list(&arena, tools));
    buffer_clear(&trial->text);

    enum jinja_result result = jinja_render(&trial->text, trial->template, &input, NULL);

    buffer_free(&messages);
    arena_free(&arena);
    return result == JINJA_RENDERED;
}

static bool shows(const struct trial *trial, const char *part)
{
    return strstr(buffer_string(&trial->text), part) != NULL;
}

static bool renders_call(struct trial *trial, const char *content, const char *calls,
                         const char *result)
{
    return renders(trial, true, "[" ASK ",{\"role\":\"assistant\"%s,%s}," RESULT "%s}]", content,
                   calls, result);
}

/* A conversation in which SPEAKER's message has CONTENT. */
static bool renders_content(struct trial *trial, const struct chat_forms *forms,
                            enum chat_speaker speaker, const char *content)
{
    static const char *const around[][2] = {
        [SPEAKER_SYSTEM] = {"{\"role\":\"system\"", "}," ASK},
        [SPEAKER_USER] = {"{\"role\":\"user\"", "}"},
        [SPEAKER_ASSISTANT] = {ASK ",{\"role\":\"assistant\"", "}," ASK},
    };

    if (speaker == SPEAKER_TOOL)
        return renders_call(trial, blanks[forms->blank_beside_calls],
                            forms->takes_argument_text ? TEXT_CALLS : OBJECT_CALLS, content);

    /* A template for tools alone may fail without any. */
    return renders(trial, false, "[%s%s%s]", around[speaker][0], content, around[speaker][1]) ||
           renders(trial, true, "[%s%s%s]", around[speaker][0], content, around[speaker][1]);
}

/* Some templates write the calls only if the content is None, and some fail unless it is text.
 * Text that is encoded again has a backslash before its quotes. */
static void find_call_forms(struct chat_forms *forms, struct trial *trial)
{
    static const char result[] = ",\"content\":\"Done\"";

    for (enum chat_blank blank = BLANK_ABSENT; blank <= BLANK_NULL; blank++) {
        forms->takes_argument_text =
            renders_call(trial, blanks[blank], TEXT_CALLS, result) && shows(trial, "Zqx\"");
        if (forms->takes_argument_text ||
            (renders_call(trial, blanks[blank], OBJECT_CALLS, result) && shows(trial, "Zqx"))) {
            forms->blank_beside_calls = blank;
            return;
        }
    }
    if (!renders_content(trial, forms, SPEAKER_ASSISTANT, blanks[BLANK_ABSENT]))
        forms->blank_beside_calls = BLANK_EMPTY;
}

/* A template that writes only the first part is better off with one text, if it takes that. */
static bool takes_parts(struct trial *trial, const struct chat_forms *forms,
                        enum chat_speaker speaker)
{
    if (!renders_content(trial, forms, speaker, parts) || !shows(trial, "Zqx\nOne"))
        return false;
    return shows(trial, "Zqx\nTwo") ||
           !renders_content(trial, forms, speaker, ",\"content\":\"Zqx\"") || !shows(trial, "Zqx");
}

struct chat_forms chat_forms_find(const struct jinja *template, const struct buffer *source,
                                  const struct json *variables)
{
    struct trial trial = {template, variables};
    struct chat_forms forms = {0};

    /* Many templates would print any role, but their models have never seen this one. */
    forms.takes_developer = strstr(buffer_string(source), "'developer'") ||
                            strstr(buffer_string(source), "\"developer\"");
    find_call_forms(&forms, &trial);
    for (enum chat_speaker speaker = 0; speaker < N_SPEAKERS; speaker++) {
        forms.takes_parts[speaker] = takes_parts(&trial, &forms, speaker);
        if (!renders_content(&trial, &forms, speaker, blanks[BLANK_ABSENT]) &&
            renders_content(&trial, &forms, speaker, blanks[BLANK_EMPTY]))
            forms.blank[speaker] = BLANK_EMPTY;
    }
    buffer_free(&trial.text);
    return forms;
}
