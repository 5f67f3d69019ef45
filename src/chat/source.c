#include "chat/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "format/json_writer.h"
#include "jinja/jinja.h"

/* A config that lists every added token runs to a few megabytes. */
#define MAX_CONFIG_BYTES ((size_t)64 << 20)

/* A JSON file of the checkpoint, which need not exist. */
struct config {
    char *path;
    struct json *root; /* NULL without the file */
};

static int config_read(struct config *config, const char *folder, const char *name,
                       struct error *err)
{
    const struct json_options options = {.nonfinite_as_null = true, .skip_bom = true};

    config->path = path_join(folder, name);
    if (!folder_has(folder, name))
        return 0;
    if (json_parse_file(&config->root, config->path, MAX_CONFIG_BYTES, &options, err) < 0)
        return -1;
    if (!json_is(config->root, JSON_OBJECT))
        return error_set(err, STATUS_DATA, "%s: holds %s, not an object", config->path,
                         json_describe(config->root));
    return 0;
}

static void config_free(struct config *config)
{
    free(config->path);
    json_free(config->root);
}

static bool has_template(const struct chat_source *source)
{
    return source->usual.name || source->with_tools.name;
}

static int read_template_file(struct chat_template_text *template, const char *folder,
                              const char *name, struct error *err)
{
    if (!folder_has(folder, name))
        return 0;
    template->name = path_join(folder, name);
    return file_read(&template->text, template->name, JINJA_MAX_SOURCE_BYTES, err);
}

/* The lines that messages name are those of the template, not of the file around it. */
static int take_template(struct chat_template_text *template, const struct config *config,
                         const char *label, const struct json *text, struct error *err)
{
    if (!json_is(text, JSON_STRING))
        return error_set(err, STATUS_DATA, "%s: the template '%s' is %s, not a string",
                         config->path, label, json_describe(text));
    free(template->name);
    template->name = xasprintf("%s(%s)", config->path, label);
    buffer_clear(&template->text);
    buffer_append(&template->text, text->text, text->length);
    return 0;
}

/* "chat_template" is a string, a list of {"name", "template"}, or an object from name to text. */
static int take_templates(struct chat_source *source, const struct config *config,
                          struct error *err)
{
    const struct json *templates = json_get(config->root, "chat_template");
    bool is_list = json_is(templates, JSON_ARRAY);

    if (json_is_absent(templates))
        return 0;
    if (!is_list && !json_is(templates, JSON_OBJECT))
        return take_template(&source->usual, config, "chat_template", templates, err);
    json_for_each (entry, templates) {
        const char *name = is_list ? json_c_string(json_get(entry, "name")) : entry->key;
        const struct json *text = is_list ? json_get(entry, "template") : entry;
        bool is_usual = name && strcmp(name, "default") == 0;

        if ((is_usual || (name && strcmp(name, "tool_use") == 0)) &&
            take_template(is_usual ? &source->usual : &source->with_tools, config, name, text,
                          err) < 0)
            return -1;
    }
    source->has_names = templates->count > 0;
    return 0;
}

/* Reads the file NAME, unless there is a template already. */
static int read_config_templates(struct chat_source *source, const char *folder, const char *name,
                                 struct error *err)
{
    struct config config = {0};
    int status = has_template(source) ? 0 : config_read(&config, folder, name, err);

    if (status == 0)
        status = take_templates(source, &config, err);
    config_free(&config);
    return status;
}

static int read_templates(struct chat_source *source, const char *folder, struct error *err)
{
    const char *with_tools = "additional_chat_templates/tool_use.jinja";

    if (read_template_file(&source->usual, folder, "chat_template.jinja", err) < 0 ||
        read_template_file(&source->with_tools, folder, with_tools, err) < 0 ||
        read_config_templates(source, folder, "tokenizer_config.json", err) < 0)
        return -1;

    /* Multimodal checkpoints may keep the template with their processor. */
    return read_config_templates(source, folder, "chat_template.json", err);
}

static bool names_token(const struct json *member)
{
    size_t n_suffix = strlen("_token");

    return member->key_length > n_suffix &&
           memcmp(member->key + member->key_length - n_suffix, "_token", n_suffix) == 0;
}

/* A token is saved as its text, or as an object with that as its "content". */
static void write_token(struct buffer *out, const struct json *member)
{
    const struct json *text = json_is(member, JSON_OBJECT) ? json_get(member, "content") : member;

    if (json_is(text, JSON_STRING)) {
        json_write_key_n(out, member->key, member->key_length);
        json_write_value(out, text);
    }
}

static void write_tokens(struct buffer *out, const struct json *config)
{
    const struct json *extras = json_get(config, "extra_special_tokens");

    json_for_each (member, config)
        if (names_token(member))
            write_token(out, member);
    json_for_each (member, json_is(extras, JSON_OBJECT) ? extras : NULL)
        write_token(out, member);
}

/* The older special_tokens_map.json overrides a config that does not list its added tokens. */
static int read_special_tokens(struct chat_source *source, const char *folder,
                               const struct config *config, struct error *err)
{
    struct config map = {0};
    struct buffer tokens = {0};
    int status = 0;

    if (!json_get(config->root, "added_tokens_decoder"))
        status = config_read(&map, folder, "special_tokens_map.json", err);
    if (status == 0) {
        json_begin_object(&tokens);
        write_tokens(&tokens, config->root);
        write_tokens(&tokens, map.root);
        json_end_object(&tokens);
        status = json_parse(&source->special_tokens, NULL, tokens.data, tokens.length, NULL, err);
    }
    buffer_free(&tokens);
    config_free(&map);
    return status;
}

int chat_source_read(struct chat_source *source, const char *folder,
                     const struct chat_options *options, struct error *err)
{
    struct config config = {0};
    int status = config_read(&config, folder, "tokenizer_config.json", err);

    if (status == 0)
        status = read_special_tokens(source, folder, &config, err);
    config_free(&config);
    if (status < 0)
        return -1;
    if (!options->template_path)
        return read_templates(source, options->template_folder ? options->template_folder : folder,
                              err);
    source->usual.name = xstrdup(options->template_path);
    return file_read_any(&source->usual.text, options->template_path, JINJA_MAX_SOURCE_BYTES, err);
}

int chat_source_check(const struct chat_source *source, const char *folder, struct error *err)
{
    if (has_template(source))
        return 0;
    if (source->has_names)
        return error_set(err, STATUS_DATA,
                         "%s: none of the chat templates is named 'default'; save one to a file "
                         "and pass --chat-template",
                         folder);
    return error_set(err, STATUS_DATA,
                     "%s: no chat template, as is usual for a base model; send plain prompts "
                     "without --chat, or pass --chat-template FILE",
                     folder);
}

void chat_source_free(struct chat_source *source)
{
    free(source->usual.name);
    buffer_free(&source->usual.text);
    free(source->with_tools.name);
    buffer_free(&source->with_tools.text);
    json_free(source->special_tokens);
}
