#include "job/job.h"

#include <string.h>
#include <sys/param.h>

#include "base/version.h"
#include "format/json_writer.h"

int job_apply_generation_config(struct params *params, struct arena *arena, const struct job *job,
                                struct error *err)
{
    struct json *values;

    if (model_generation_params(&values, job_model(job), err) < 0)
        return -1;

    int32_t max_seq_len = params->max_seq_len;
    int result = params_set_object(params, arena, values, IN_RECORD, err);

    json_free(values);
    params->max_seq_len = MIN(params->max_seq_len, max_seq_len);
    return result < 0 ? error_prefix(err, "the checkpoint's generation config") : 0;
}

int job_check_params(const struct params *params, const struct job *job, int status,
                     struct error *err)
{
    const struct model *model = job_model(job);
    int context_length = shape_context(&model->shape, job->params.max_seq_len);

    if (params->max_seq_len > context_length)
        return error_set(err, status,
                         "a max-seq-len of %d is more than the model's context of %d; lower it",
                         params->max_seq_len, context_length);
    for (size_t i = 0; i < params->stop_token_id.count; i++)
        if (params->stop_token_id.ids[i] >= model->plan.n_vocab)
            return error_set(err, status, "the stop token id %d is not among the model's %d ids",
                             params->stop_token_id.ids[i], model->plan.n_vocab);
    for (size_t i = 0; i < params->logit_bias.count; i++)
        if (params->logit_bias.items[i].id >= model->plan.n_vocab)
            return error_set(err, status, "the biased token id %d is not among the model's %d ids",
                             params->logit_bias.items[i].id, model->plan.n_vocab);
    return 0;
}

/* Ascending, so that the same set is the same job. */
static struct id_list gather_eos(struct job *job)
{
    const struct model *model = job_model(job);
    int32_t tokenizer_id = tokenizer_eos(job->runtime->tokenizer);
    bool pending = tokenizer_id != TOKEN_NONE && tokenizer_id < model->plan.n_vocab;
    struct id_list eos = {arena_array(&job->arena, (size_t)model->ids.n_eos + 1, sizeof *eos.ids)};

    for (int i = 0; i < model->ids.n_eos; i++) {
        if (pending && tokenizer_id < model->ids.eos[i])
            eos.ids[eos.count++] = tokenizer_id;
        pending = pending && tokenizer_id > model->ids.eos[i];
        eos.ids[eos.count++] = model->ids.eos[i];
    }
    if (pending)
        eos.ids[eos.count++] = tokenizer_id;
    return eos;
}

static int check_head(const struct model *model, enum request_mode mode, struct error *err)
{
    if (model->shape.n_labels > 0 && mode != REQUEST_CLASSIFY)
        return error_set(err, STATUS_DATA,
                         "%s: is a classifier or a reward model, and predicts no tokens; run it "
                         "with --classify",
                         model->folders.named);
    if (model->shape.n_labels == 0 && mode == REQUEST_CLASSIFY)
        return error_set(err, STATUS_DATA,
                         "%s: is a language model; --classify takes a ForSequenceClassification "
                         "checkpoint, and --score gives this one's log-probabilities",
                         model->folders.named);
    return 0;
}

int job_init(struct job *job, const struct params *flags, const struct runtime *runtime,
             struct error *err)
{
    const struct model *model = runtime->models[0];
    struct params layer = *flags;

    *job = (struct job){
        .runtime = runtime,
        .params = params_defaults(model->shape.context_length),
        .bos = tokenizer_bos(runtime->tokenizer),
    };
    if (check_head(model, layer.mode, err) < 0)
        return -1;
    if (job->bos == TOKEN_NONE && model->ids.bos != MODEL_NO_ID)
        job->bos = model->ids.bos;
    if (layer.mode != REQUEST_GENERATE)
        params_keep_for_scoring(&layer);
    else if (layer.generation_config &&
             job_apply_generation_config(&job->params, &job->arena, job, err) < 0)
        return -1;
    params_overlay(&job->params, &layer);
    job->params.eos_token_ids = gather_eos(job);
    job->n_top = MAX(0, MIN(job->params.logprobs, model->plan.n_vocab));
    job->constraints = constraints_new(runtime->tokenizer, model->plan.n_vocab);
    if (job_check_params(&job->params, job, STATUS_USAGE, err) < 0)
        return -1;

    /* A bad constraint in the flags fails the job, and not each of its records. */
    struct constraint *constraint;
    int result = constraints_hold(&constraint, job->constraints, &job->params, err);

    constraint_release(constraint);
    return result;
}

void job_release(struct job *job)
{
    constraints_free(job->constraints);
    arena_free(&job->arena);
}

static const char *write_sampling(struct job *job)
{
    struct buffer text = {0};

    json_begin_object(&text);
    params_write(&text, &job->params, IN_JOB);
    json_end_object(&text);

    const char *sampling = arena_strdup(&job->arena, text.data);

    buffer_free(&text);
    return sampling;
}

int job_read_flags(struct params *out, struct arena *arena, const struct receipt *receipt,
                   struct error *err)
{
    struct json *object;
    int result = json_parse(&object, NULL, receipt->sampling, strlen(receipt->sampling), NULL, err);

    *out = params_unwritten(); /* or the generation config could set those anew */
    if (result == 0)
        result = params_set_object(out, arena, object, IN_JOB, err);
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

void job_receipt(struct receipt *out, struct job *job, struct sharding shard)
{
    static const char *const engine_names[] = {[ENGINE_CONTINUOUS] = "continuous",
                                               [ENGINE_BUCKETED] = "bucketed",
                                               [ENGINE_NO_CACHE] = "no-cache"};
    const struct runtime *runtime = job->runtime;
    const struct checkpoint_folders *folders = &runtime->models[0]->folders;
    const struct backend_info *info = &runtime->loaded[0].backend->info;
    struct gate_key key = runtime_gate_key(runtime);

    *out = (struct receipt){
        .version = align_version,
        .job = job->digest,
        .checkpoint = {folders->named, runtime->fingerprint.whole, runtime->files,
                       folders->adapter ? folders->base : NULL, folders->adapter},
        .tokenizer = tokenizer_digest(runtime->tokenizer),
        .numerics = runtime->numerics,
        .backend = {info->device, info->kernels, info->attention, (uint64_t)info->n_threads,
                    *info->fallback ? info->fallback : NULL},
        .engine = {engine_names[runtime->engine.mode], (uint64_t)runtime->engine.n_slots,
                   (uint64_t)job->params.max_seq_len, runtime->kv_bytes},
        .sampling = write_sampling(job),
        .shard = shard,
        .gates = {gate_store_status(&key, GATE_CACHE), gate_store_status(&key, GATE_BATCH),
                  gate_store_status(&key, GATE_REFERENCE)},
    };
    digest_job(job->digest, out);
}
