/* Who may use the server. With a key, whoever has it. Without one, any program that can reach it,
 * but no web page: a browser gives those away by their headers. */
#ifndef ALIGN_SERVE_ACCESS_H
#define ALIGN_SERVE_ACCESS_H

#include <stdbool.h>

#include "serve/refusal.h"

struct access {
    const char *key;  /* or NULL */
    const char *host; /* as --host gave it */
};

/* Each is NULL if the request has no such header. */
struct access_headers {
    const char *authorization, *host, *origin, *fetch_site;
    const char *content_type; /* NULL too if there is no body */
};

int access_check(const struct access *access, const struct access_headers *headers,
                 struct refusal *why);

#endif
