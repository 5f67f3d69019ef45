#include "serve/model_root.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"

static bool is_under(const char *root, const char *path)
{
    char *real = path_resolve(path);
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    bool is_inside =
        real && strncmp(real, root, length) == 0 && (real[length] == '/' || !real[length]);

    free(real);
    return is_inside;
}

/* The index of a checkpoint may name files in folders below it. */
static bool links_stay_under(const char *root, const char *folder)
{
    char *paths[] = {xstrdup(folder), NULL};
    FTS *walk = fts_open(paths, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    const FTSENT *entry = NULL;

    while (walk && (entry = fts_read(walk)) && is_under(root, entry->fts_path))
        continue;

    bool stay = walk && !entry;

    if (walk)
        fts_close(walk);
    free(paths[0]);
    return stay;
}

/* What lies outside gets one answer, whether or not it exists. */
int model_root_check(const char *root, const char *folder, const char *field, struct refusal *why)
{
    if (!is_under(root, folder) || !links_stay_under(root, folder)) {
        refusal_label(why, "outside_model_root", field);
        return error_set(&why->error, HTTP_FORBIDDEN,
                         "%s: the folder, its base model or a link in it leads out of --model-root",
                         field);
    }
    return file_is_folder(folder) ? 0 : refuse_field(why, field, "%s is no folder", folder);
}

int model_root_find(char **out, const char *root, const struct json *body, const char *field,
                    struct refusal *why)
{
    const char *path = json_c_string(json_get(body, field));

    *out = NULL;
    if (!root)
        return refuse(why, HTTP_FORBIDDEN, "no_model_root",
                      "this server loads nothing; start it with --model-root DIR");
    if (!path || !*path)
        return refuse_field(why, field, "takes the path of a folder under --model-root");
    *out = path[0] == '/' ? xstrdup(path) : path_join(root, path);
    return model_root_check(root, *out, field, why);
}
