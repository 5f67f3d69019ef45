#include "serve/access.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/digest.h"

/* Digests are compared, so that the time it takes says nothing of the key. */
static bool bears_key(const char *authorization, const char *key)
{
    static const char scheme[] = "Bearer ";
    char wanted[DIGEST_HEX_SIZE], given[DIGEST_HEX_SIZE];

    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    authorization += strlen(scheme);
    digest_hex_of(wanted, DIGEST_SHA256, key, strlen(key));
    digest_hex_of(given, DIGEST_SHA256, authorization, strlen(authorization));
    return strcmp(wanted, given) == 0;
}

/* A page can have its own domain's name lead to this machine, and is then of the same origin as
 * the server. It cannot do that with an address, or with a name that is not its own. */
static bool names_this_server(const struct access *access, const char *header)
{
    bool is_v6 = header[0] == '[';
    char *name = xmemdup(header + is_v6, strcspn(header + is_v6, is_v6 ? "]" : ":"));
    char own[HOST_NAME_MAX + 1] = "";
    struct in6_addr address;

    gethostname(own, sizeof own);

    bool does = inet_pton(is_v6 ? AF_INET6 : AF_INET, name, &address) == 1 ||
                strcasecmp(name, "localhost") == 0 || strcasecmp(name, access->host) == 0 ||
                strcasecmp(name, own) == 0;

    free(name);
    return does;
}

static bool is_json(const char *content_type)
{
    static const char json[] = "application/json";

    return strcspn(content_type, "; \t") == strlen(json) &&
           strncasecmp(content_type, json, strlen(json)) == 0;
}

int access_check(const struct access *access, const struct access_headers *headers,
                 struct refusal *why)
{
    if (access->key)
        return bears_key(headers->authorization, access->key)
                   ? 0
                   : refuse(why, HTTP_UNAUTHORIZED, "invalid_api_key",
                            "send the server's ALIGN_API_KEY as 'Authorization: Bearer KEY'");

    /* "none" is an address that the user typed. */
    if (headers->origin || (headers->fetch_site && strcmp(headers->fetch_site, "none") != 0))
        return refuse(why, HTTP_FORBIDDEN, "from_a_web_page",
                      "a server without ALIGN_API_KEY takes no request from a web page");
    if (headers->host && !names_this_server(access, headers->host))
        return refuse(why, HTTP_FORBIDDEN, "unknown_host",
                      "a server without ALIGN_API_KEY must be called by its address, as localhost, "
                      "by its machine's name or by its --host");

    /* An old browser sends a form without an Origin, but never as JSON. */
    if (headers->content_type && !is_json(headers->content_type))
        return refuse(why, HTTP_WRONG_TYPE, "not_json",
                      "send the body with 'Content-Type: application/json'");
    return 0;
}
