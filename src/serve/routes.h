/* The routes, and what their files share; private to src/serve. */
#ifndef ALIGN_SERVE_ROUTES_H
#define ALIGN_SERVE_ROUTES_H

#include "serve/server.h"

/* server.c: runtime_load, as for the first runtime. */
int server_load_runtime(const struct server *server, struct runtime *runtime, struct error *err);

/* routes.c: refuses a member of the body that is not null and not among NAMES, which end with NULL;
 * and a `model` that is not served. */
int exchange_check_fields(struct exchange *exchange, const char *const *names);

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* route_text.c */
int route_tokenize(struct exchange *exchange);
int route_detokenize(struct exchange *exchange);
int route_tokenizer_info(struct exchange *exchange);
void tokenizer_info_write(struct buffer *out, const char *folder, const struct chat_options *chat);

/* route_status.c */
int route_health(struct exchange *exchange);
int route_models(struct exchange *exchange);
int route_metrics(struct exchange *exchange);
int route_server_info(struct exchange *exchange);

/* route_trainer.c */
int route_pause(struct exchange *exchange);
int route_resume(struct exchange *exchange);
int route_update_weights(struct exchange *exchange);
int route_load_adapter(struct exchange *exchange);
int route_replace_adapter(struct exchange *exchange);
int route_unload_adapter(struct exchange *exchange);

#endif
