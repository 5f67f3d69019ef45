/* What transformers reads beside a tokenizer.json; private to this folder. */
#ifndef ALIGN_TOKENIZER_SIDE_FILES_H
#define ALIGN_TOKENIZER_SIDE_FILES_H

#include "format/json.h"

/* NULL where there is no such file. */
struct side_files {
    struct json *tokenizer_config;
    struct json *special_tokens_map;
    struct json *added_tokens;
    struct json *config;
};

/* What the files give for KEY, such as "bos_token"; NULL if they are silent. */
const struct json *side_files_get(const struct side_files *files, const char *key);

/* Sets *OUT, for the caller to free, to OWN, which is the "added_tokens" of the tokenizer.json,
 * and after them the tokens that FILES add or change, in that form. */
int side_files_add_tokens(struct json **out, const struct side_files *files, const struct json *own,
                          struct error *err);

#endif
