/* The adapters that requests have loaded, by name. */
#include "serve/desk_internal.h"

struct served_adapter *desk_find_adapter(const struct desk *desk, const char *name)
{
    struct served_adapter *adapter = desk->adapters;

    while (adapter && (adapter->state != ADAPTER_SERVED || strcmp(adapter->name, name) != 0))
        adapter = adapter->next;
    return adapter;
}

static int refuse_name(struct refusal *why, const char *name)
{
    return refuse(why, HTTP_NOT_FOUND, "model_not_found",
                  "the model '%.200s' is not served here; /v1/models lists those that are", name);
}

int desk_hold_adapter(struct desk *desk, struct call *call, struct refusal *why)
{
    call->adapter = desk_find_adapter(desk, call->model);
    if (!call->adapter)
        return refuse_name(why, call->model);
    call->adapter->n_calls++;
    return 0;
}

int desk_check_adapter(struct desk *desk, const char *name, struct refusal *why)
{
    pthread_mutex_lock(&desk->lock);

    int result = desk_find_adapter(desk, name) ? 0 : refuse_name(why, name);

    pthread_mutex_unlock(&desk->lock);
    return result;
}

void desk_list_adapters(struct buffer *names, struct desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    for (const struct served_adapter *adapter = desk->adapters; adapter; adapter = adapter->next)
        if (adapter->state == ADAPTER_SERVED)
            buffer_append(names, adapter->name, strlen(adapter->name) + 1);
    pthread_mutex_unlock(&desk->lock);
}

static void free_adapter(struct served_adapter *adapter)
{
    runtime_adapter_close(adapter->loaded);
    free(adapter->name);
    free(adapter);
}

/* The calls that wait for one of the same name get this one. */
static void serve_adapter(struct desk *desk, struct served_adapter *adapter)
{
    struct served_adapter *old = desk_find_adapter(desk, adapter->name), **end = &desk->adapters;

    for (struct call *call = desk->waiting; call && old; call = call->next) {
        if (call->adapter != old)
            continue;
        call->adapter = adapter;
        old->n_calls--;
        adapter->n_calls++;
    }
    if (old)
        old->state = ADAPTER_RETIRED;
    while (*end)
        end = &(*end)->next;
    *end = adapter;
    adapter->state = ADAPTER_SERVED;
}

int desk_add_adapter(struct desk *desk, const char *name, struct runtime_adapter *loaded,
                     struct error *err)
{
    struct served_adapter *adapter = xmalloc(sizeof *adapter);

    error_format(err, STATUS_UNAVAILABLE, "the server is shutting down");
    pthread_mutex_lock(&desk->lock);
    *adapter = (struct served_adapter){xstrdup(name), loaded, desk_newest(desk)};
    desk->newcomer = adapter;
    desk->newcomer_error = err;
    pthread_cond_signal(&desk->work);
    while (desk->newcomer && !desk->is_closing)
        pthread_cond_wait(&desk->calm, &desk->lock);
    desk->newcomer = NULL;

    bool is_served = adapter->state != ADAPTER_NEW;

    pthread_mutex_unlock(&desk->lock);
    if (!is_served)
        free_adapter(adapter);
    return is_served ? 0 : -1;
}

int desk_remove_adapter(struct desk *desk, const char *name, struct refusal *why)
{
    pthread_mutex_lock(&desk->lock);

    struct served_adapter *adapter = desk_find_adapter(desk, name);

    if (adapter)
        adapter->state = ADAPTER_RETIRED;
    pthread_mutex_unlock(&desk->lock);
    return adapter ? 0 : refuse_name(why, name);
}

void desk_retire_adapters(struct desk *desk)
{
    for (struct served_adapter *adapter = desk->adapters; adapter; adapter = adapter->next)
        adapter->state = ADAPTER_RETIRED;
    for (struct call *call = desk->waiting, *next; call; call = next) {
        next = call->next;
        if (!call->adapter)
            continue;
        refuse(&call->failure, HTTP_NOT_FOUND, "model_not_found",
               "the adapter '%.200s' was unloaded by an update of the weights", call->model);
        desk_end_call(desk, call);
    }
}

void desk_sweep_adapters(struct desk *desk, const struct runtime *runtime)
{
    for (struct served_adapter **link = &desk->adapters; *link;) {
        struct served_adapter *adapter = *link;

        if (adapter->state != ADAPTER_RETIRED || adapter->n_calls > 0 ||
            adapter->runtime != runtime) {
            link = &adapter->next;
            continue;
        }
        *link = adapter->next;
        runtime_adapter_detach(adapter->loaded, runtime);
        free_adapter(adapter);
    }
}

void desk_tend_adapters(struct desk *desk)
{
    struct served_adapter *adapter = desk->newcomer;

    desk_sweep_adapters(desk, desk->runtime);
    desk_sweep_adapters(desk, desk->successor);
    if (!adapter)
        return;
    if (runtime_adapter_attach(adapter->loaded, adapter->runtime, desk->newcomer_error) == 0)
        serve_adapter(desk, adapter);
    desk->newcomer = NULL;
    pthread_cond_broadcast(&desk->calm);
}
