/* What align-serve answers, apart from HTTP: a loaded model, its desk, and a function for each
 * route. Any number of threads may call those at once while one is in desk_run. */
#ifndef ALIGN_SERVE_SERVER_H
#define ALIGN_SERVE_SERVER_H

#include "serve/desk.h"

struct server_options {
    struct runtime_options runtime; /* its guard needs an on_warning */
    struct params flags;            /* the defaults of requests */
    struct chat_options chat;
    const char *model_name; /* NULL for the checkpoint as it was named */
    const char *model_root; /* or NULL */
    int32_t max_queue, max_samples, max_logprobs;
};

/* Start one as `= {0}`. */
struct server {
    const struct server_options *options;
    const char *name;
    char *root;              /* the model root without links, or NULL */
    struct runtime *runtime; /* the first */
    int planned_length;      /* the max_seq_len that it was loaded for */
    struct job job;
    struct receipt receipt;
    struct request_maker *maker;
    struct buffer tokenizer_info;
    struct desk *desk;
    time_t created;
    pthread_mutex_t loading; /* for the routes that load */
    pthread_mutex_t reading; /* for large bodies, which can take 70 times their size to parse */
};

/* OPTIONS must outlive the server, which needs closing either way. */
int server_open(struct server *server, const struct server_options *options, struct error *err);
void server_close(struct server *server);

/* One request and what becomes of it. Start one as `= {0}`. */
struct exchange {
    struct server *server;
    const struct route *route;
    const char *mode;  /* of the query, or NULL */
    struct json *body; /* an object */
    const char *model; /* the server's name, or else an adapter's in the body */

    /* A route gives one of these three. A call has been submitted, and is for the caller to follow
     * with desk_wait. */
    struct buffer reply;
    struct call *call;
    struct refusal why;

    bool has_place; /* at the desk */
};

struct route {
    const char *method, *path;
    int (*answer)(struct exchange *exchange);
    enum api api;             /* 0 unless it generates */
    const char *content_type; /* NULL for JSON */
    bool loads;               /* or unloads; such routes take turns */
};

/* Sets the exchange's route, or refuses. */
int exchange_route(struct exchange *exchange, const char *method, const char *path);

/* Runs the route. BODY is JSON text, or empty. */
int exchange_answer(struct exchange *exchange, const struct buffer *body);

/* Drops its call, if that is not over. */
void exchange_release(struct exchange *exchange);

#endif
