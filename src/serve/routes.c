/* From a method and a path to an answer. */
#include "serve/routes.h"

enum {
    LARGE_BYTES = 1 << 20
};

/* Sets the exchange's `model`. */
static int check_model(struct exchange *exchange)
{
    const struct server *server = exchange->server;
    const struct json *model = json_get(exchange->body, "model");

    exchange->model = server->name;
    if (json_is_absent(model) || json_string_is(model, server->name))
        return 0;
    exchange->model = json_c_string(model);
    if (!exchange->model)
        return refuse_field(&exchange->why, "model", "takes a name from /v1/models");
    return desk_check_adapter(server->desk, exchange->model, &exchange->why);
}

int exchange_check_fields(struct exchange *exchange, const char *const *names)
{
    json_for_each (member, exchange->body) {
        const char *const *name = names;

        while (*name && !json_key_is(member, *name))
            name++;
        if (!*name && member->type != JSON_NULL)
            return refuse_field(&exchange->why, member->key,
                                "this field is not supported; see align-serve(1)");
    }
    return check_model(exchange);
}

static int route_generate(struct exchange *exchange)
{
    const struct server *server = exchange->server;
    const struct call_rules rules = {&server->job, server->maker, server->options->max_samples,
                                     server->options->max_logprobs};
    struct json *body = exchange->body;

    if (check_model(exchange) < 0)
        return -1;
    exchange->body = NULL;
    if (call_open(&exchange->call, exchange->route->api, body, &rules, &exchange->why) < 0)
        return -1;
    exchange->call->model = exchange->model;
    return desk_submit(server->desk, exchange->call, exchange->model != server->name,
                       &exchange->why);
}

static const struct route routes[] = {
    {"POST", "/v1/completions", route_generate, API_TEXT},
    {"POST", "/v1/chat/completions", route_generate, API_CHAT},
    {"POST", "/inference/v1/generate", route_generate, API_IDS},
    {"POST", "/tokenize", route_tokenize},
    {"POST", "/detokenize", route_detokenize},
    {"GET", "/tokenizer_info", route_tokenizer_info},
    {"GET", "/v1/models", route_models},
    {"GET", "/health", route_health},
    {"GET", "/metrics", route_metrics, .content_type = "text/plain; version=0.0.4; charset=utf-8"},
    {"GET", "/server_info", route_server_info},
    {"POST", "/pause", route_pause},
    {"POST", "/resume", route_resume},
    {"POST", "/update_weights", route_update_weights, .loads = true},
    {"POST", "/v1/load_lora_adapter", route_load_adapter, .loads = true},
    {"POST", "/load_lora_adapter", route_replace_adapter, .loads = true},
    {"POST", "/v1/unload_lora_adapter", route_unload_adapter, .loads = true},
};

int exchange_route(struct exchange *exchange, const char *method, const char *path)
{
    for (const struct route *route = routes; route < routes + ARRAY_SIZE(routes); route++) {
        if (strcmp(route->path, path) != 0)
            continue;
        exchange->route = route;
        if (strcmp(route->method, strcmp(method, "HEAD") == 0 ? "GET" : method) == 0)
            return 0;
        return refuse(&exchange->why, HTTP_WRONG_METHOD, "method_not_allowed", "%s takes %s", path,
                      route->method);
    }
    return refuse(&exchange->why, HTTP_NOT_FOUND, "not_found",
                  "there is no route %.200s; align-serve(1) lists them", path);
}

static int run_route(struct exchange *exchange, const char *text, size_t length)
{
    static const struct json_options options = {.skip_bom = true};
    struct refusal *why = &exchange->why;
    struct error err;

    if (json_parse(&exchange->body, NULL, text, length, &options, &err) < 0)
        return refuse(why, HTTP_BAD_REQUEST, "bad_json", "the body is not JSON: %s", err.message);
    if (exchange->body->type != JSON_OBJECT)
        return refuse(why, HTTP_BAD_REQUEST, "bad_json", "the body is %s; it must be an object",
                      json_describe(exchange->body));
    return exchange->route->answer(exchange);
}

int exchange_answer(struct exchange *exchange, const struct buffer *body)
{
    struct server *server = exchange->server;
    pthread_mutex_t *turn = exchange->route->loads       ? &server->loading
                            : body->length > LARGE_BYTES ? &server->reading
                                                         : NULL;

    if (exchange->route->api && desk_enter(server->desk, &exchange->why) < 0)
        return -1;
    exchange->has_place = exchange->route->api != 0;
    if (turn)
        pthread_mutex_lock(turn);

    int result = body->length > 0 ? run_route(exchange, body->data, body->length)
                                  : run_route(exchange, "{}", strlen("{}"));

    if (turn)
        pthread_mutex_unlock(turn);
    return result;
}

void exchange_release(struct exchange *exchange)
{
    if (exchange->has_place)
        desk_leave(exchange->server->desk, exchange->call);
    json_free(exchange->body);
    buffer_free(&exchange->reply);
}
