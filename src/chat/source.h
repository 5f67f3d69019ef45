/* Where a checkpoint keeps its chat templates and special tokens. */
#ifndef ALIGN_CHAT_SOURCE_H
#define ALIGN_CHAT_SOURCE_H

#include "base/buffer.h"
#include "chat/chat.h"

struct chat_template_text {
    char *name; /* for messages; NULL if there is no such template */
    struct buffer text;
};

struct chat_source {
    struct chat_template_text usual;      /* the only one, or the one named "default" */
    struct chat_template_text with_tools; /* the one named "tool_use" */
    bool has_names;                       /* the checkpoint lists its templates by name */
    struct json *special_tokens;          /* an object of strings: bos_token and the like */
};

/* Reads them from FOLDER, in transformers' order of precedence; OPTIONS may name another place for
 * the templates. *SOURCE starts zeroed, and is freed either way. */
int chat_source_read(struct chat_source *source, const char *folder,
                     const struct chat_options *options, struct error *err);
void chat_source_free(struct chat_source *source);

/* Fails, saying what to do, if there is no template to use. */
int chat_source_check(const struct chat_source *source, const char *folder, struct error *err);

#endif
