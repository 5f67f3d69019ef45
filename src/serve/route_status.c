/* The routes that say what is served, and how it goes. */
#include <inttypes.h>

#include "format/json_writer.h"
#include "serve/routes.h"

int route_health(struct exchange *exchange)
{
    buffer_append_string(&exchange->reply, "{\"status\":\"ok\"}");
    return 0;
}

static void write_model(struct buffer *out, const struct server *server, const char *name)
{
    json_begin_object(out);
    json_member_string(out, "id", name);
    json_member_string(out, "object", "model");
    json_member_int(out, "created", server->created);
    json_member_string(out, "owned_by", "align");
    json_member_string(out, "parent", name == server->name ? NULL : server->name);
    json_member_int(out, "max_model_len", server->job.params.max_seq_len);
    json_end_object(out);
}

int route_models(struct exchange *exchange)
{
    struct buffer *out = &exchange->reply;
    struct buffer names = {0};

    desk_list_adapters(&names, exchange->server->desk);
    json_begin_object(out);
    json_member_string(out, "object", "list");
    json_member_array(out, "data");
    write_model(out, exchange->server, exchange->server->name);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        write_model(out, exchange->server, names.data + at);
    json_end_array(out);
    json_end_object(out);
    buffer_free(&names);
    return 0;
}

int route_metrics(struct exchange *exchange)
{
    struct desk_figures now = desk_figures(exchange->server->desk);
    const struct metric {
        const char *name, *help;
        uint64_t value;
    } metrics[] = {
        {"requests_running", "Requests that the engine works on.", now.n_running},
        {"requests_waiting", "Requests that have not begun.", now.n_waiting},
        {"paused", "1 between /pause and /resume.", now.pause != PAUSE_NONE},
        {"requests_total", "Requests that have begun.", now.n_begun},
        {"requests_dropped_total", "Requests that failed, or whose client hung up.", now.n_dropped},
        {"prompt_tokens_total", "Tokens of the prompts of all samples.", now.prompt_tokens},
        {"shared_prompt_tokens_total", "Those found in the cache.", now.shared_prompt_tokens},
        {"generated_tokens_total", "Tokens that were generated.", now.generated_tokens},
        {"weight_updates_total", "Updates of the weights that succeeded.", now.n_updates},
    };

    for (const struct metric *metric = metrics; metric < metrics + ARRAY_SIZE(metrics); metric++)
        buffer_printf(
            &exchange->reply, "# HELP align_%s %s\n# TYPE align_%s %s\nalign_%s %" PRIu64 "\n",
            metric->name, metric->help, metric->name,
            strstr(metric->name, "_total") ? "counter" : "gauge", metric->name, metric->value);
    return 0;
}

/* TRL reads this much of vLLM's configuration. Only memory limits the adapters. */
static void write_vllm_config(struct buffer *out, const struct server *server)
{
    json_member_object(out, "vllm_config");
    json_member_object(out, "model_config");
    json_member_string(out, "model", server->name);
    json_member_int(out, "max_model_len", server->job.params.max_seq_len);
    json_member_string(out, "logprobs_mode",
                       server->job.params.logprobs_mode == LOGPROBS_RAW ? "raw_logprobs"
                                                                        : "processed_logprobs");
    json_end_object(out);
    json_member_object(out, "parallel_config");
    json_member_int(out, "data_parallel_size", 1);
    json_end_object(out);
    json_write_key(out, "lora_config");
    if (server->root)
        buffer_printf(out, "{\"max_loras\":%d,\"max_lora_rank\":%d}", INT32_MAX, INT32_MAX);
    else
        json_write_null(out);
    json_end_object(out);
}

int route_server_info(struct exchange *exchange)
{
    struct buffer *out = &exchange->reply;
    char fingerprint[CALL_FINGERPRINT_SIZE];

    desk_fingerprint(fingerprint, exchange->server->desk, NULL);
    json_begin_object(out);
    json_member_string(out, "system_fingerprint", fingerprint);
    json_member_bool(out, "paused", desk_figures(exchange->server->desk).pause != PAUSE_NONE);
    write_vllm_config(out, exchange->server);
    json_end_object(out);
    return 0;
}
