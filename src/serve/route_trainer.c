/* The routes with which a trainer changes what is served. */
#include "format/json_writer.h"
#include "serve/model_root.h"
#include "serve/routes.h"

/* With the fingerprint of the ADAPTER of that name, or of the model for NULL. */
static int say_done(struct exchange *exchange, const char *status, const char *adapter)
{
    char fingerprint[CALL_FINGERPRINT_SIZE];

    desk_fingerprint(fingerprint, exchange->server->desk, adapter);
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
            return say_done(exchange, "paused", NULL);
        }
    }
    return refuse_field(&exchange->why, "mode", "takes wait, keep or abort");
}

int route_resume(struct exchange *exchange)
{
    if (exchange_check_fields(exchange, FIELDS("model")) < 0)
        return -1;
    desk_pause(exchange->server->desk, PAUSE_NONE);
    return say_done(exchange, "resumed", NULL);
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
    bool failed = exchange_check_fields(exchange, FIELDS("model", "weight_dir")) < 0 ||
                  model_root_find(&folder, server->root, exchange->body, "weight_dir", why) < 0 ||
                  check_base(server, folder, why) < 0 || update_weights(server, folder, why) < 0;

    free(folder);
    return failed ? -1 : say_done(exchange, "updated", NULL);
}

static int read_name(const char **out, const struct exchange *exchange, struct refusal *why)
{
    *out = json_c_string(json_get(exchange->body, "lora_name"));
    if (*out && **out && strcmp(*out, exchange->server->name) != 0)
        return 0;
    return refuse_field(why, "lora_name", "takes a name other than that of the model");
}

static int add_adapter(struct exchange *exchange, const char *name)
{
    const struct server *server = exchange->server;
    struct refusal *why = &exchange->why;
    struct runtime_adapter *adapter;
    struct error err;
    char *folder;
    int result = model_root_find(&folder, server->root, exchange->body, "lora_path", why);

    if (result == 0 &&
        (runtime_adapter_open(&adapter, desk_runtime(server->desk), folder, &err) < 0 ||
         desk_add_adapter(server->desk, name, adapter, &err) < 0))
        result = refuse_load(why, "lora_path", &err);
    free(folder);
    return result;
}

static int load_adapter(struct exchange *exchange, bool may_replace)
{
    struct refusal *why = &exchange->why;
    const char *name;

    if (exchange_check_fields(exchange, FIELDS("model", "lora_name", "lora_path", "load_inplace")) <
            0 ||
        read_name(&name, exchange, why) < 0 ||
        body_read_switch(&may_replace, exchange->body, "load_inplace", why) < 0)
        return -1;
    if (!may_replace && desk_check_adapter(exchange->server->desk, name, &(struct refusal){0}) == 0)
        return refuse_field(why, "lora_name",
                            "'%.200s' has already been loaded; set load_inplace to replace it",
                            name);
    return add_adapter(exchange, name) < 0 ? -1 : say_done(exchange, "loaded", name);
}

int route_load_adapter(struct exchange *exchange)
{
    return load_adapter(exchange, false);
}

int route_replace_adapter(struct exchange *exchange)
{
    return load_adapter(exchange, true);
}

int route_unload_adapter(struct exchange *exchange)
{
    const char *name;

    if (exchange_check_fields(exchange, FIELDS("model", "lora_name")) < 0 ||
        read_name(&name, exchange, &exchange->why) < 0 ||
        desk_remove_adapter(exchange->server->desk, name, &exchange->why) < 0)
        return -1;
    return say_done(exchange, "unloaded", NULL);
}
