/* A tokenizer as it lies in a checkpoint's folder. */
#include <sys/stat.h>

#include "base/file.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/side_files.h"

enum {
    MAX_FILE_BYTES = 256 << 20,
};

static int explain_absence(const char *folder, struct error *err)
{
    static const char *const other_forms[] = {"tokenizer.model", "tokenizer.model.v3",
                                              "tekken.json", "vocab.json"};
    struct stat status;

    if (stat(folder, &status) < 0)
        return error_errno(err, STATUS_NO_INPUT, "%s", folder);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, STATUS_NO_INPUT,
                         "%s: not a folder; name the folder that holds tokenizer.json", folder);
    for (size_t i = 0; i < ARRAY_SIZE(other_forms); i++)
        if (folder_has(folder, other_forms[i]))
            return error_set(err, STATUS_DATA,
                             "%s: there is only %s, and no tokenizer.json; make one in Python with "
                             "transformers.AutoTokenizer.from_pretrained(DIR).save_pretrained(DIR)",
                             folder, other_forms[i]);
    return error_set(err, STATUS_DATA,
                     "%s: no tokenizer.json; name a folder that has one with --tokenizer", folder);
}

static bool is_lfs_pointer(const char *path)
{
    enum {
        MAX_POINTER_BYTES = 1024
    };
    struct buffer text = {0};
    bool is_pointer = file_read(&text, path, MAX_POINTER_BYTES, NULL) == 0 &&
                      span_starts_with((struct span){text.data, text.length},
                                       "version https://git-lfs.github.com/");

    buffer_free(&text);
    return is_pointer;
}

/* Leaves *OUT NULL if there is no such file. */
static int read_json(struct json **out, const char *folder, const char *name, struct error *err)
{
    static const struct json_options options = {.nonfinite_as_null = true, .skip_bom = true};

    if (!folder_has(folder, name))
        return 0;

    char *path = path_join(folder, name);
    int result = json_parse_file(out, path, MAX_FILE_BYTES, &options, err);

    if (result < 0 && is_lfs_pointer(path))
        result = error_set(err, STATUS_DATA,
                           "%s: a Git LFS pointer, not the file itself; run `git lfs pull`", path);
    free(path);
    return result;
}

/* Sets *ID to the token that the files name as KEY.  Where none has KEY, as with GPT-2, the default
 * is in the code of transformers; config.json has the same. */
static void find_named(int32_t *id, const struct tokenizer *tokenizer,
                       const struct side_files *files, const char *key, const char *config_key)
{
    const struct json *name = side_files_get(files, key);
    int64_t number;

    if (json_is(name, JSON_OBJECT))
        name = json_get(name, "content");
    if (json_is(name, JSON_STRING))
        *id = tokenizer_find(tokenizer, name->text, name->length);
    else if (!name && *id == TOKEN_NONE &&
             json_to_int64(&number, json_get(files->config, config_key)) && number >= 0 &&
             number < (int64_t)tokenizer_size(tokenizer))
        *id = (int32_t)number;
}

static int read_side_files(struct side_files *files, const char *folder, struct error *err)
{
    /* Its faults are for those who load the model to report. */
    read_json(&files->config, folder, "config.json", NULL);
    if (read_json(&files->tokenizer_config, folder, "tokenizer_config.json", err) < 0 ||
        read_json(&files->special_tokens_map, folder, "special_tokens_map.json", err) < 0)
        return -1;
    if (json_get(files->tokenizer_config, "added_tokens_decoder"))
        return 0;
    return read_json(&files->added_tokens, folder, "added_tokens.json", err);
}

static int load(struct tokenizer **out, const struct json *root, const struct side_files *files,
                const char *folder, struct error *err)
{
    const struct json *own = json_get(root, "added_tokens");
    struct json *all = NULL;

    if ((json_is_absent(own) || json_is(own, JSON_ARRAY)) &&
        side_files_add_tokens(&all, files, own, err) < 0)
        return error_prefix(err, "%s", folder);

    int result = pipeline_load(out, root, all ? all : own, err);

    json_free(all);
    if (result < 0)
        return error_prefix(err, "%s/tokenizer.json", folder);
    find_named(&(*out)->bos, *out, files, "bos_token", "bos_token_id");
    find_named(&(*out)->eos, *out, files, "eos_token", "eos_token_id");
    return 0;
}

int tokenizer_open(struct tokenizer **out, const char *folder, struct error *err)
{
    struct side_files files = {0};
    struct json *root = NULL;

    if (read_json(&root, folder, "tokenizer.json", err) < 0)
        return -1;
    if (!root)
        return explain_absence(folder, err);

    int result =
        read_side_files(&files, folder, err) < 0 ? -1 : load(out, root, &files, folder, err);

    json_free(root);
    json_free(files.tokenizer_config);
    json_free(files.special_tokens_map);
    json_free(files.added_tokens);
    json_free(files.config);
    return result;
}
