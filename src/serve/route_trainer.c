/* The routes with which a trainer changes what is served. */
#include "format/json_writer.h"
#include "serve/model_root.h"
#include "serve/routes.h"

static int say_done(struct exchange *exchange, const char *status)
{
    char fingerprint[CALL_FINGERPRINT_SIZE];

    desk_fingerprint(fingerprint, exchange->server->desk);
    json_begin_object(&exchange->reply);
    json_member_string(&exchange->reply, "status", status);
    json_member_string(&exchange->reply, "system_fingerprint", fingerprint);
    json_end_object(&exchange->reply);
    return 0;
}

int route_pause(struct exchange *exchange)
{
    static const char *const names[] = {
        [PAUSE_WAIT] = "wait", [PAUSE_KEEP] = "keep", [PAUSE_ABORT] = "abort"};

    if (exchange_check_fields(exchange, FIELDS("model")) < 0)
        return -1;
    for (enum pause pause = PAUSE_WAIT; pause <= PAUSE_ABORT; pause++) {
        if (!exchange->mode || strcmp(exchange->mode, names[pause]) == 0) {
            desk_pause(exchange->server->desk, pause);
            return say_done(exchange, "paused");
        }
    }
    return refuse_field(&exchange->why, "mode", "takes wait, keep or abort");
}

int route_resume(struct exchange *exchange)
{
    if (exchange_check_fields(exchange, FIELDS("model")) < 0)
        return -1;
    desk_pause(exchange->server->desk, PAUSE_NONE);
    return say_done(exchange, "resumed");
}

static int refuse_load(struct refusal *why, const char *field, const struct error *err)
{
    bool is_at_fault = err->status == STATUS_DATA || err->status == STATUS_NO_INPUT;

    refusal_label(why, "load_failed", field);
    return error_set(&why->error, is_at_fault ? HTTP_BAD_REQUEST : HTTP_UNAVAILABLE, "%s: %s",
                     field, err->message);
}

/* A folder that holds only an adapter names its base, which may be anywhere. */
static int check_base(const struct server *server, const char *folder, struct refusal *why)
{
    struct checkpoint_folders folders = {0};
    struct error err;
    int result = checkpoint_locate(&folders, folder, NULL, &err) < 0
                     ? refuse_load(why, "weight_dir", &err)
                     : model_root_check(server->root, folders.base, "weight_dir", why);

    checkpoint_release(&folders);
    return result;
}

static int load_successor(struct runtime **out, const struct server *server, const char *folder,
                          struct error *err)
{
    if (runtime_open_successor(out, server->runtime, folder, err) < 0 ||
        server_load_runtime(server, *out, err) < 0)
        return -1;
    if (engine_room(&(*out)->loaded[0]) + 1 < server->job.params.max_seq_len)
        return error_set(err, STATUS_TRY_LATER, "there is too little memory for its KV cache");
    return 0;
}

static int update_weights(struct server *server, const char *folder, struct refusal *why)
{
    struct runtime *runtime = NULL;
    struct error err;

    if (load_successor(&runtime, server, folder, &err) < 0) {
        runtime_close(runtime);
        return refuse_load(why, "weight_dir", &err);
    }
    desk_replace(server->desk, runtime);
    return 0;
}

int route_update_weights(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct refusal *why = &exchange->why;
    char *folder = NULL;

    pthread_mutex_lock(&server->loading);

    bool failed = exchange_check_fields(exchange, FIELDS("model", "weight_dir")) < 0 ||
                  model_root_find(&folder, server->root, exchange->body, "weight_dir", why) < 0 ||
                  check_base(server, folder, why) < 0 || update_weights(server, folder, why) < 0;

    if (!failed)
        say_done(exchange, "updated");
    pthread_mutex_unlock(&server->loading);
    free(folder);
    return failed ? -1 : 0;
}
