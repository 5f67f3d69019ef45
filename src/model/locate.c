#include "model/locate.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "model/adapter_config.h"
#include "model/weights.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum {
    MAX_REF_BYTES = 256,
    MAX_CONFIG_BYTES = 8 << 20
};

static const struct {
    const char *variable, *below;
} cache_places[] = {
    {"HF_HUB_CACHE", ""},
    {"HUGGINGFACE_HUB_CACHE", ""},
    {"HF_HOME", "/hub"},
    {"XDG_CACHE_HOME", "/huggingface/hub"},
    {"HOME", "/.cache/huggingface/hub"},
};

/* NULL if no variable says where it is. */
static char *cache_folder(void)
{
    const char *home = getenv("HOME");

    for (size_t i = 0; i < ARRAY_SIZE(cache_places); i++) {
        const char *value = getenv(cache_places[i].variable);

        if (!value || !*value)
            continue;
        if (home && strncmp(value, "~/", 2) == 0)
            return xasprintf("%s%s%s", home, value + 1, cache_places[i].below);
        return xasprintf("%s%s", value, cache_places[i].below);
    }
    return NULL;
}

/* The length of the organisation, model or revision name that starts TEXT. */
static size_t name_length(const char *text)
{
    return *text == '.' ? 0 : strspn(text, NAME_CHARACTERS);
}

static bool is_name(const char *text)
{
    return *text && !text[name_length(text)];
}

/* Where the cache would keep NAME; NULL if that is neither ORG/NAME nor an older bare name. */
static char *repository_folder(const char *cache, const char *name)
{
    size_t length = name_length(name);

    if (is_name(name))
        return xasprintf("%s/models--%s", cache, name);
    if (length > 0 && name[length] == '/' && is_name(name + length + 1))
        return xasprintf("%s/models--%.*s--%s", cache, (int)length, name, name + length + 1);
    return NULL;
}

/* REVISION is a branch, a tag or a commit. NULL if the cache has no snapshot of it. */
static char *find_snapshot(const char *repository, const char *revision)
{
    char *path = xasprintf("%s/refs/%s", repository, revision);
    struct buffer ref = {0};
    char *snapshot = NULL;

    if (!strstr(revision, "..") && file_read(&ref, path, MAX_REF_BYTES, NULL) == 0) {
        buffer_truncate(&ref, strcspn(ref.data, "\r\n"));
        revision = ref.data;
    }
    if (is_name(revision))
        snapshot = xasprintf("%s/snapshots/%s", repository, revision);
    buffer_free(&ref);
    free(path);
    if (snapshot && file_is_folder(snapshot))
        return snapshot;
    free(snapshot);
    return NULL;
}

static int find_in_cache(char **out, const char *cache, const char *name, const char *revision,
                         struct error *err)
{
    char *repository = cache ? repository_folder(cache, name) : NULL;

    if (!repository)
        return error_set(err, STATUS_NO_INPUT, "%s: no such folder", name);
    *out = find_snapshot(repository, revision ? revision : "main");
    if (!*out && file_is_folder(repository))
        error_format(err, STATUS_NO_INPUT,
                     "%s: %s has no snapshot of %s; name a folder in its snapshots/", name,
                     repository, revision ? revision : "the main branch");
    else if (!*out)
        error_format(err, STATUS_NO_INPUT,
                     "%s: no such folder, and no such model in the hub cache %s; if it is on the "
                     "hub, fetch it with `hf download %s`",
                     name, cache, name);
    free(repository);
    return *out ? 0 : -1;
}

static int locate(char **out, const char *name, const char *revision, struct error *err)
{
    const char *extension = strrchr(name, '.');

    if (file_is_folder(name)) {
        *out = xstrdup(name);
        return 0;
    }
    if (file_exists(name) && extension && strcmp(extension, ".gguf") == 0)
        return error_set(err, STATUS_DATA,
                         "%s: GGUF is not supported; name a folder with safetensors weights", name);
    if (file_exists(name))
        return error_set(err, STATUS_NO_INPUT, "%s is a file; name the checkpoint's folder", name);

    char *cache = cache_folder();
    int result = find_in_cache(out, cache, name, revision, err);
    free(cache);
    return result;
}

int model_locate(char **out, const char *name, struct error *err)
{
    return locate(out, name, NULL, err);
}

int folder_read_config(struct json **out, const char *folder, const char *name, struct error *err)
{
    const struct json_options options = {.nonfinite_as_null = true, .skip_bom = true};
    char *path = path_join(folder, name);
    int result = json_parse_file(out, path, MAX_CONFIG_BYTES, &options, err);

    if (result == 0 && !json_is(*out, JSON_OBJECT))
        result =
            error_set(err, STATUS_DATA, "%s holds %s, not an object", path, json_describe(*out));
    free(path);
    return result;
}

static bool is_bare_adapter(const char *folder)
{
    return folder_has(folder, ADAPTER_CONFIG) && !weights_are_in(folder);
}

static int locate_named_base(char **out, const char *adapter, const struct json *config,
                             struct error *err)
{
    const char *name = json_c_string(json_get(config, "base_model_name_or_path"));

    if (!name || !*name)
        return error_set(err, STATUS_DATA, "%s/" ADAPTER_CONFIG " names no base model", adapter);
    if (locate(out, name, json_c_string(json_get(config, "revision")), err) < 0)
        return error_prefix(err, "the base of %s", adapter);
    if (is_bare_adapter(*out))
        return error_set(err, STATUS_DATA, "the base of %s, %s, has no weights but an adapter's",
                         adapter, *out);
    return 0;
}

static int locate_base(char **out, const char *adapter, struct error *err)
{
    struct json *config = NULL;
    int result = folder_read_config(&config, adapter, ADAPTER_CONFIG, err);

    if (result == 0 && locate_named_base(out, adapter, config, err) < 0)
        result = error_append(err, "; name the base with -c BASE --adapter %s", adapter);
    json_free(config);
    return result;
}

static int locate_adapter(struct checkpoint_folders *out, const char *adapter, struct error *err)
{
    if (is_bare_adapter(out->base))
        return error_set(err, STATUS_USAGE,
                         "%s is an adapter itself; with --adapter, -c must name the base",
                         out->base);
    if (model_locate(&out->adapter, adapter, err) < 0)
        return -1;
    if (!folder_has(out->adapter, ADAPTER_CONFIG))
        return error_set(err, STATUS_DATA,
                         "%s has no " ADAPTER_CONFIG "; name the folder that peft saved",
                         out->adapter);
    return 0;
}

int checkpoint_locate(struct checkpoint_folders *out, const char *name, const char *adapter,
                      struct error *err)
{
    if (model_locate(&out->base, name, err) < 0)
        return -1;
    out->named = out->base;
    if (adapter)
        return locate_adapter(out, adapter, err);
    if (is_bare_adapter(out->base)) {
        out->adapter = out->base;
        out->base = NULL;
        return locate_base(&out->base, out->adapter, err);
    }
    /* Merging an adapter may leave its config behind. */
    if (folder_has(out->base, ADAPTER_CONFIG) &&
        (folder_has(out->base, ADAPTER_WEIGHTS) || folder_has(out->base, ADAPTER_PICKLE)))
        out->adapter = xstrdup(out->base);
    return 0;
}

void checkpoint_release(struct checkpoint_folders *folders)
{
    free(folders->base);
    free(folders->adapter);
}

const char *checkpoint_folder_of(const struct checkpoint_folders *folders, const char *name)
{
    return folders->adapter && folder_has(folders->adapter, name) ? folders->adapter
                                                                  : folders->base;
}

static bool has_template(const char *folder)
{
    const struct json_options options = {.nonfinite_as_null = true, .skip_bom = true};
    char *path = path_join(folder, "tokenizer_config.json");
    struct json *config = NULL;
    bool found = folder_has(folder, "chat_template.jinja") ||
                 folder_has(folder, "additional_chat_templates") ||
                 folder_has(folder, "chat_template.json");

    /* One that cannot be read counts, so that it is reported. */
    if (!found && folder_has(folder, "tokenizer_config.json"))
        found = json_parse_file(&config, path, MAX_CONFIG_BYTES, &options, NULL) < 0 ||
                !json_is_absent(json_get(config, "chat_template"));
    json_free(config);
    free(path);
    return found;
}

int text_folders_locate(struct text_folders *out, const struct checkpoint_folders *checkpoint,
                        const char *chosen, struct error *err)
{
    if (chosen) {
        if (model_locate(&out->tokenizer, chosen, err) < 0)
            return -1;
        out->template = xstrdup(out->tokenizer);
        return 0;
    }

    bool has_own = checkpoint->adapter && has_template(checkpoint->adapter);

    out->tokenizer = xstrdup(checkpoint_folder_of(checkpoint, CHECKPOINT_TOKENIZER));
    out->template = xstrdup(has_own ? checkpoint->adapter : checkpoint->base);
    return 0;
}

void text_folders_release(struct text_folders *folders)
{
    free(folders->tokenizer);
    free(folders->template);
}
