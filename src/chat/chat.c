#include "chat/chat.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "chat/messages.h"
#include "chat/source.h"
#include "jinja/jinja.h"

/* The last second of the year 9999, where Python's dates end. */
#define MAX_EPOCH 253402300799

struct variable {
    char *name;
    struct json *value;
};

struct chat {
    struct chat_source source;
    struct jinja *usual, *with_tools; /* either may be NULL, not both */
    char *system;
    struct variable *variables; /* [n_variables] */
    size_t n_variables;
    bool continues;
    bool has_now;
    int64_t now;
};

static int parse_variable(struct variable *out, const char *assignment, struct error *err)
{
    size_t n_name = strcspn(assignment, "=");
    const char *text = assignment + n_name + 1;

    if (n_name == 0 || !assignment[n_name])
        return error_set(err, STATUS_USAGE, "--template-var takes KEY=JSON, not '%s'", assignment);
    out->name = xmemdup(assignment, n_name);
    if (strcmp(out->name, "messages") == 0)
        return error_set(err, STATUS_USAGE, "--template-var cannot set 'messages'; a record does");
    if (json_parse(&out->value, &(struct json_fault){0}, text, strlen(text), NULL, err) < 0)
        return error_set(err, STATUS_USAGE,
                         "--template-var %s: the value is not JSON (%s); write true, false or "
                         "null in lower case, and a string as '%s=\"text\"'",
                         out->name, err->message, out->name);
    return 0;
}

static void free_variable(struct variable *variable)
{
    free(variable->name);
    json_free(variable->value);
}

int chat_check_variable(const char *assignment, struct error *err)
{
    struct variable variable = {0};
    int status = parse_variable(&variable, assignment, err);

    free_variable(&variable);
    return status;
}

/* The clock would give one command other prompts, and so other results, tomorrow. */
static int read_epoch(struct chat *chat, struct error *err)
{
    const char *text = getenv("SOURCE_DATE_EPOCH");

    if (!text || !*text)
        return 0;
    chat->has_now = true;
    chat->now = strtoll(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || chat->now > MAX_EPOCH)
        return error_set(err, STATUS_USAGE,
                         "SOURCE_DATE_EPOCH is '%s'; it takes the seconds since 1970, as "
                         "'date +%%s' prints them",
                         text);
    return 0;
}

static int read_options(struct chat *chat, const struct chat_options *options, struct error *err)
{
    if (options->system && !utf8_is_valid(options->system, strlen(options->system)))
        return error_set(err, STATUS_USAGE, "the text of --system is not valid UTF-8");
    chat->system = options->system ? xstrdup(options->system) : NULL;
    chat->continues = options->continue_final_message;
    chat->variables = xcalloc(options->n_variables, sizeof *chat->variables);
    chat->n_variables = options->n_variables;
    for (size_t i = 0; i < chat->n_variables; i++)
        if (parse_variable(&chat->variables[i], options->variables[i], err) < 0)
            return -1;
    return read_epoch(chat, err);
}

static int compile(struct jinja **out, const struct chat_template_text *template, struct error *err)
{
    if (!template->name)
        return 0;
    if (template->text.length == 0)
        return error_set(err, STATUS_DATA, "%s: the chat template is empty", template->name);
    return jinja_compile(out, template->name, template->text.data, template->text.length, err);
}

int chat_open(struct chat **out, const char *folder, const struct chat_options *options,
              struct error *err)
{
    struct chat *chat = xcalloc(1, sizeof *chat);

    if (read_options(chat, options, err) < 0 ||
        chat_source_read(&chat->source, folder, options->template_path, err) < 0 ||
        chat_source_check(&chat->source, folder, err) < 0 ||
        compile(&chat->usual, &chat->source.usual, err) < 0 ||
        compile(&chat->with_tools, &chat->source.with_tools, err) < 0) {
        chat_close(chat);
        return -1;
    }
    *out = chat;
    return 0;
}

void chat_close(struct chat *chat)
{
    if (!chat)
        return;
    chat_source_free(&chat->source);
    jinja_free(chat->usual);
    jinja_free(chat->with_tools);
    free(chat->system);
    for (size_t i = 0; i < chat->n_variables; i++)
        free_variable(&chat->variables[i]);
    free(chat->variables);
    free(chat);
}

/* An object in which later members override earlier ones. */
static struct json gather_variables(struct arena *arena, const struct chat *chat,
                                    const struct chat_input *input, const struct json *messages)
{
    enum {
        N_OWN = 6
    };
    const struct json null = {.type = JSON_NULL, .text = ""};
    const struct json prompts = {.type = JSON_BOOL, .boolean = !chat->continues, .text = ""};
    const struct json *tokens = chat->source.special_tokens;
    struct json *all = arena_array(arena, tokens->count + chat->n_variables + N_OWN, sizeof *all);
    size_t count = 0;

    json_for_each (token, tokens)
        all[count++] = *token;
    all[count++] = chat_member("tools", null);
    all[count++] = chat_member("documents", null);
    all[count++] = chat_member("add_generation_prompt", prompts);
    for (size_t i = 0; i < chat->n_variables; i++)
        all[count++] = chat_member(chat->variables[i].name, *chat->variables[i].value);
    if (!json_is_absent(input->tools))
        all[count++] = chat_member("tools", *input->tools);
    if (!json_is_absent(input->documents))
        all[count++] = chat_member("documents", *input->documents);
    all[count++] = *messages;
    return (struct json){.type = JSON_OBJECT, .text = "", .items = all, .count = count};
}

static enum jinja_result run_template(struct buffer *out, const struct chat *chat,
                                      const struct jinja *template, const struct json *variables,
                                      struct error *err)
{
    struct jinja_input input = {.variables = variables, .now = chat->has_now ? &chat->now : NULL};

    return jinja_render(out, template, &input, err);
}

/* How TEMPLATE fares on one word. No record is to blame for what goes wrong even then. */
static enum jinja_result try_a_word(struct arena *arena, const struct chat *chat,
                                    const struct jinja *template)
{
    const struct chat_input word = {.prompt = "Hello", .prompt_length = strlen("Hello")};
    struct chat_messages messages;
    struct buffer text = {0};

    if (chat_messages_prepare(&messages, arena, &word, NULL, false, NULL) < 0)
        return JINJA_FAILED;

    struct json variables = gather_variables(arena, chat, &word, &messages.list);
    enum jinja_result result = run_template(&text, chat, template, &variables, NULL);

    buffer_free(&text);
    return result;
}

static enum chat_result render(struct buffer *out, struct arena *arena, const struct chat *chat,
                               const struct chat_input *input, struct error *err)
{
    struct chat_messages messages;
    size_t start = out->length;

    if (chat_check_objects(input->tools, "tools", err) < 0 ||
        chat_check_objects(input->documents, "documents", err) < 0 ||
        chat_messages_prepare(&messages, arena, input, chat->system, chat->continues, err) < 0)
        return CHAT_BAD_RECORD;

    struct json variables = gather_variables(arena, chat, input, &messages.list);
    bool has_tools = !json_is_absent(json_get(&variables, "tools"));
    const struct jinja *template = has_tools && chat->with_tools ? chat->with_tools : chat->usual;

    if (!template) {
        error_format(err, STATUS_DATA,
                     "%s is the only chat template, and the record has no 'tools'",
                     chat->source.with_tools.name);
        return CHAT_BAD_RECORD;
    }

    enum jinja_result result = run_template(out, chat, template, &variables, err);

    if (result == JINJA_UNSUPPORTED || ((result == JINJA_OVER_LIMIT || result == JINJA_UNKNOWN) &&
                                        try_a_word(arena, chat, template) == result))
        return CHAT_BAD_TEMPLATE;
    if (result != JINJA_RENDERED)
        return CHAT_BAD_RECORD;
    if (messages.continued && chat_messages_cut(out, start, &messages, err) < 0) {
        buffer_truncate(out, start);
        return CHAT_BAD_RECORD;
    }
    return CHAT_RENDERED;
}

enum chat_result chat_render(struct buffer *out, const struct chat *chat,
                             const struct chat_input *input, struct error *err)
{
    struct arena arena = {0};
    enum chat_result result = render(out, &arena, chat, input, err);

    arena_free(&arena);
    return result;
}

int chat_template_digest(char out[DIGEST_HEX_SIZE], const char *folder, struct error *err)
{
    struct chat_source source = {0};
    int found = chat_source_read(&source, folder, NULL, err);

    if (found == 0 && chat_source_check(&source, folder, NULL) == 0) {
        struct digest *digest = digest_new(DIGEST_XXH3);

        digest_add_field(digest, buffer_string(&source.usual.text), source.usual.text.length);
        digest_add_field(digest, buffer_string(&source.with_tools.text),
                         source.with_tools.text.length);
        digest_hex(out, digest);
        digest_free(digest);
        found = 1;
    }
    chat_source_free(&source);
    return found;
}
