/* The server on a socket. Each connection has a thread, which may take its time: it does not keep
 * the engine waiting while it reads, tokenizes or writes.
 *
 *     http_listen, server_open, http_start, desk_run, http_close */
#ifndef ALIGN_SERVE_HTTP_H
#define ALIGN_SERVE_HTTP_H

#include "serve/access.h"
#include "serve/server.h"

struct http_options {
    struct access access;
    bool no_api_key; /* an address other than loopback needs no key */
    int32_t port;    /* 0 for a free one */
    uint64_t max_body;
    int32_t idle_seconds;
};

/* Start one as `= {0}`. */
struct http {
    const struct http_options *options;
    char *url; /* scheme, host and port; NULL until it listens */
    int socket;
    struct server *server;
    struct MHD_Daemon *daemon;
};

/* Takes the port, so that a mistake shows before the model is loaded. Fails with status 64 for an
 * address that is unknown or needs a key, and 69 for one that cannot be had. */
int http_listen(struct http *http, const struct http_options *options, struct error *err);

int http_start(struct http *http, struct server *server, struct error *err);

/* Closes all connections, and waits for their threads. */
void http_close(struct http *http);

#endif
