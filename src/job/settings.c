#include "job/settings.h"

#include <string.h>
#include <sys/param.h>

#include "format/json_writer.h"

static const char *const mode_names[] = {[REQUEST_GENERATE] = "generate",
                                         [REQUEST_SCORE] = "score",
                                         [REQUEST_ROLLING] = "score-rolling"};

int settings_apply_generation_config(struct params *params, struct arena *arena,
                                     const struct model *model, struct error *err)
{
    struct json *values;

    if (model_generation_params(&values, model, err) < 0)
        return -1;

    int32_t max_seq_len = params->max_seq_len;
    int result = params_set_object(params, arena, values, err);

    json_free(values);
    params->max_seq_len = MIN(params->max_seq_len, max_seq_len);
    return result < 0 ? error_prefix(err, "the checkpoint's generation config") : 0;
}

int settings_check_params(const struct params *params, const struct model *model, int status,
                          struct error *err)
{
    if (params->max_seq_len > model->shape.context_length)
        return error_set(err, status,
                         "a max-seq-len of %d is more than the model's context of %d; lower it",
                         params->max_seq_len, model->shape.context_length);
    for (size_t i = 0; i < params->stop_token_id.count; i++)
        if (params->stop_token_id.ids[i] >= model->plan.n_vocab)
            return error_set(err, status, "the stop token id %d is not among the model's %d ids",
                             params->stop_token_id.ids[i], model->plan.n_vocab);
    return 0;
}

/* Ascending, so that the same set is the same job. */
static void gather_eos(struct settings *settings, const struct model *model, int32_t tokenizer_id)
{
    struct id_list *eos = &settings->eos;
    bool pending = tokenizer_id != TOKEN_NONE && tokenizer_id < model->plan.n_vocab;

    eos->ids = arena_array(&settings->arena, (size_t)model->ids.n_eos + 1, sizeof *eos->ids);
    for (int i = 0; i < model->ids.n_eos; i++) {
        if (pending && tokenizer_id < model->ids.eos[i])
            eos->ids[eos->count++] = tokenizer_id;
        pending = pending && tokenizer_id > model->ids.eos[i];
        eos->ids[eos->count++] = model->ids.eos[i];
    }
    if (pending)
        eos->ids[eos->count++] = tokenizer_id;
}

int settings_init(struct settings *settings, const struct settings_options *options,
                  const struct runtime *runtime, struct error *err)
{
    const struct model *model = runtime->models[0];
    struct params flags = options->flags;

    *settings = (struct settings){
        .runtime = runtime,
        .params = params_defaults(model->shape.context_length),
        .mode = options->mode,
        .logprobs = options->logprobs,
        .n_top = MAX(0, MIN(options->logprobs, model->plan.n_vocab)),
        .echo = options->echo,
        .bos = tokenizer_bos(runtime->tokenizer),
    };
    if (settings->bos == TOKEN_NONE && model->ids.bos != MODEL_NO_ID)
        settings->bos = model->ids.bos;
    gather_eos(settings, model, tokenizer_eos(runtime->tokenizer));
    if (options->mode != REQUEST_GENERATE)
        params_keep_for_scoring(&flags);
    else if (flags.generation_config &&
             settings_apply_generation_config(&settings->params, &settings->arena, model, err) < 0)
        return -1;
    params_overlay(&settings->params, &flags);
    return settings_check_params(&settings->params, model, STATUS_USAGE, err);
}

void settings_release(struct settings *settings)
{
    arena_free(&settings->arena);
}

static const char *write_sampling(struct settings *settings)
{
    struct buffer text = {0};

    json_begin_object(&text);
    json_member_string(&text, "mode", mode_names[settings->mode]);
    params_write(&text, &settings->params);
    json_write_key(&text, "eos_token_ids");
    json_write_int32_array(&text, settings->eos.ids, settings->eos.count);
    if (settings->logprobs == NO_LOGPROBS)
        json_member_null(&text, "logprobs");
    else
        json_member_int(&text, "logprobs", settings->logprobs);
    json_member_bool(&text, "echo", settings->echo);
    json_end_object(&text);

    const char *sampling = arena_strdup(&settings->arena, text.data);

    buffer_free(&text);
    return sampling;
}

/* Fails for a member that write_sampling would not have written. */
static int read_member(struct settings_options *out, struct arena *arena, const struct json *member,
                       struct error *err)
{
    int64_t logprobs = NO_LOGPROBS;
    bool valid = false;

    if (json_key_is(member, "mode")) {
        for (size_t i = 0; i < ARRAY_SIZE(mode_names) && !valid; i++) {
            out->mode = (enum request_mode)i;
            valid = json_string_is(member, mode_names[i]);
        }
    } else if (json_key_is(member, "logprobs")) {
        valid = json_is_absent(member) ||
                (json_to_int64(&logprobs, member) && logprobs >= 0 && logprobs <= INT32_MAX);
        out->logprobs = (int)logprobs;
    } else if (json_key_is(member, "echo")) {
        valid = json_to_bool(&out->echo, member);
    } else if (json_key_is(member, "eos_token_ids")) {
        valid = member->type == JSON_ARRAY; /* they come from the checkpoint again */
    } else {
        return params_set_json(&out->flags, arena, member->key, member, err);
    }
    return valid ? 0 : error_set(err, STATUS_DATA, "%s has a wrong value", member->key);
}

int settings_options_read(struct settings_options *out, struct arena *arena, const char *sampling,
                          struct error *err)
{
    struct json *object;
    int result = json_parse(&object, NULL, sampling, strlen(sampling), NULL, err);

    *out = (struct settings_options){.logprobs = NO_LOGPROBS};
    if (result == 0 && object->type != JSON_OBJECT)
        result = error_set(err, STATUS_DATA, "is %s, not an object", json_describe(object));
    for (size_t i = 0; result == 0 && i < object->count; i++)
        result = read_member(out, arena, &object->items[i], err);
    json_free(object);
    return result < 0 ? error_prefix(err, "the receipt's sampling") : 0;
}

static void digest_job(char *out, const struct receipt *receipt)
{
    struct digest *digest = digest_new(DIGEST_SHA256);

    digest_add_u64(digest, STREAM_FORMAT);
    digest_add_string(digest, receipt->checkpoint.fingerprint);
    digest_add_string(digest, receipt->tokenizer);
    digest_add_string(digest, receipt->numerics);
    digest_add_string(digest, receipt->sampling);
    digest_hex(out, digest);
    digest_free(digest);
}

void settings_receipt(struct receipt *out, struct settings *settings, struct sharding shard)
{
    static const char *const engine_names[] = {[ENGINE_CONTINUOUS] = "continuous",
                                               [ENGINE_BUCKETED] = "bucketed",
                                               [ENGINE_NO_CACHE] = "no-cache"};
    const struct runtime *runtime = settings->runtime;
    const struct backend_info *info = &runtime->loaded[0].backend->info;
    struct gate_key key = runtime_gate_key(runtime);

    *out = (struct receipt){
        .version = PACKAGE_VERSION,
        .job = settings->job,
        .checkpoint = {runtime->models[0]->folder, runtime->fingerprint.whole, runtime->files},
        .tokenizer = tokenizer_digest(runtime->tokenizer),
        .numerics = runtime->numerics,
        .backend = {info->device, info->kernels, info->attention, (uint64_t)info->n_threads},
        .engine = {engine_names[runtime->engine.mode], (uint64_t)runtime->engine.n_slots,
                   (uint64_t)settings->params.max_seq_len, runtime->kv_bytes},
        .sampling = write_sampling(settings),
        .shard = shard,
        .gates = {gate_store_status(&key, GATE_CACHE), gate_store_status(&key, GATE_BATCH),
                  gate_store_status(&key, GATE_REFERENCE)},
    };
    digest_job(settings->job, out);
}
