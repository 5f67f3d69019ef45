#include "chat/chat.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "chat/messages.h"
#include "chat/source.h"
#include "chat/tree.h"
#include "jinja/jinja.h"

/* The last second of the year 9999, where Python's dates end. */
#define MAX_EPOCH 253402300799

struct variable {
    char *name;
    struct json *value;
};

struct template
{
    struct jinja *program; /* NULL if there is no such template */
    struct chat_forms forms;
};

struct chat {
    struct chat_source source;
    struct template usual, with_tools; /* one at least has a program */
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

/* An object in which later members override earlier ones. */
static struct json gather_variables(struct arena *arena, const struct chat *chat,
                                    const struct chat_input *input, bool continues)
{
    enum {
        N_OWN = 6
    };
    const struct json null = {.type = JSON_NULL, .text = ""};
    const struct json prompts = {
        .type = JSON_BOOL, .boolean = !continues && !input->is_closed, .text = ""};
    const struct json *tokens = chat->source.special_tokens;
    size_t count = 0;
    struct json *all =
        arena_array(arena, tokens->count + chat->n_variables + json_count(input->variables) + N_OWN,
                    sizeof *all);

    json_for_each (token, tokens)
        all[count++] = *token;
    all[count++] = tree_member("tools", null);
    all[count++] = tree_member("documents", null);
    all[count++] = tree_member("add_generation_prompt", prompts);
    for (size_t i = 0; i < chat->n_variables; i++)
        all[count++] = tree_member(chat->variables[i].name, *chat->variables[i].value);
    json_for_each (variable, input->variables)
        if (variable->type != JSON_NULL)
            all[count++] = *variable;
    if (!json_is_absent(input->tools))
        all[count++] = tree_member("tools", *input->tools);
    if (!json_is_absent(input->documents))
        all[count++] = tree_member("documents", *input->documents);
    if (input->is_closed)
        all[count++] = tree_member("add_generation_prompt", prompts);
    return tree_container(JSON_OBJECT, all, count);
}

static int compile(struct template *out, const struct chat *chat,
                   const struct chat_template_text *source, struct error *err)
{
    if (!source->name)
        return 0;
    if (source->text.length == 0)
        return error_set(err, STATUS_DATA, "%s: the chat template is empty", source->name);
    if (jinja_compile(&out->program, source->name, source->text.data, source->text.length, err) < 0)
        return -1;

    struct arena arena = {0};
    struct json variables = gather_variables(&arena, chat, &(struct chat_input){0}, false);

    out->forms = chat_forms_find(out->program, &source->text, &variables);
    arena_free(&arena);
    return 0;
}

int chat_open(struct chat **out, const char *folder, const struct chat_options *options,
              struct error *err)
{
    struct chat *chat = xcalloc(1, sizeof *chat);

    if (read_options(chat, options, err) < 0 ||
        chat_source_read(&chat->source, folder, options, err) < 0 ||
        chat_source_check(&chat->source, folder, err) < 0 ||
        compile(&chat->usual, chat, &chat->source.usual, err) < 0 ||
        compile(&chat->with_tools, chat, &chat->source.with_tools, err) < 0) {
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
    jinja_free(chat->usual.program);
    jinja_free(chat->with_tools.program);
    free(chat->system);
    for (size_t i = 0; i < chat->n_variables; i++)
        free_variable(&chat->variables[i]);
    free(chat->variables);
    free(chat);
}

static enum jinja_result run_template(struct buffer *out, struct arena *arena,
                                      const struct chat *chat, const struct template *template,
                                      struct json variables, struct json messages,
                                      struct error *err)
{
    struct json all = tree_with(arena, variables, "messages", messages);
    struct jinja_input input = {.variables = &all, .now = chat->has_now ? &chat->now : NULL};

    return jinja_render(out, template->program, &input, err);
}

/* How TEMPLATE fares on one word. No record is to blame for what goes wrong even then. */
static enum jinja_result try_a_word(struct arena *arena, const struct chat *chat,
                                    const struct template *template)
{
    struct json word = tree_message(arena, "user", tree_string("Hello", strlen("Hello")));
    struct json variables = gather_variables(arena, chat, &(struct chat_input){0}, chat->continues);
    struct buffer text = {0};
    enum jinja_result result = run_template(&text, arena, chat, template, variables,
                                            tree_container(JSON_ARRAY, &word, 1), NULL);

    buffer_free(&text);
    return result;
}

static int check_input(const struct chat_input *input, struct error *err)
{
    if (!json_is_absent(input->variables) && input->variables->type != JSON_OBJECT)
        return error_set(err, STATUS_DATA, "'chat_template_kwargs' is %s, not an object",
                         json_describe(input->variables));
    if (!json_is_absent(json_get(input->variables, "messages")))
        return error_set(err, STATUS_DATA, "'chat_template_kwargs' cannot set 'messages'");
    if (chat_check_objects(input->tools, "tools", err) < 0)
        return -1;
    return chat_check_objects(input->documents, "documents", err);
}

static const struct template *choose_template(const struct chat *chat, const struct json *variables,
                                              struct error *err)
{
    if (chat->with_tools.program && !json_is_absent(json_get(variables, "tools")))
        return &chat->with_tools;
    if (chat->usual.program)
        return &chat->usual;
    error_format(err, STATUS_DATA, "%s is the only chat template, and the record has no 'tools'",
                 chat->source.with_tools.name);
    return NULL;
}

bool chat_continues(const struct chat *chat, const struct chat_input *input)
{
    bool continues = chat->continues;

    json_to_bool(&continues, json_get(input->variables, "continue_final_message"));
    return continues && !input->is_closed;
}

static enum chat_result render(struct buffer *out, struct arena *arena, const struct chat *chat,
                               const struct chat_input *input, struct error *err)
{
    bool continues = chat_continues(chat, input);
    struct json variables = gather_variables(arena, chat, input, continues);
    const struct template *template = choose_template(chat, &variables, err);

    if (!template)
        return CHAT_BAD_RECORD;

    struct regular regular = {arena, &template->forms,
                              regular_is_padded(input->messages, input->tools)};
    struct chat_messages messages;
    size_t start = out->length;

    if (chat_messages_prepare(&messages, &regular, input, chat->system, continues, err) < 0)
        return CHAT_BAD_RECORD;
    if (regular.is_padded && !json_is_absent(input->tools))
        variables = tree_with(arena, variables, "tools", tree_without_nulls(arena, *input->tools));

    enum jinja_result result =
        run_template(out, arena, chat, template, variables, messages.list, err);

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
    enum chat_result result =
        check_input(input, err) < 0 ? CHAT_BAD_RECORD : render(out, &arena, chat, input, err);

    arena_free(&arena);
    return result;
}

bool chat_mentions(const struct chat *chat, const char *text)
{
    return strstr(buffer_string(&chat->source.usual.text), text) ||
           strstr(buffer_string(&chat->source.with_tools.text), text);
}

int chat_template_digest(char out[DIGEST_HEX_SIZE], const char *folder, struct error *err)
{
    struct chat_source source = {0};
    int found = chat_source_read(&source, folder, &(struct chat_options){0}, err);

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
