/* Keeps what a request has loaded under --model-root. ROOT is a path without links, or NULL, which
 * refuses everything. */
#ifndef ALIGN_SERVE_MODEL_ROOT_H
#define ALIGN_SERVE_MODEL_ROOT_H

#include "format/json.h"
#include "serve/refusal.h"

/* Sets *OUT, which the caller frees, to the folder that the member FIELD of BODY names, absolutely
 * or from ROOT. It must lie under ROOT, and so must all that the links in it lead to. */
int model_root_find(char **out, const char *root, const struct json *body, const char *field,
                    struct refusal *why);

/* The same check for a FOLDER that one of those refers to. */
int model_root_check(const char *root, const char *folder, const char *field, struct refusal *why);

#endif
