#include "verify/verification.h"

#include <sys/param.h>

#include "format/json_writer.h"
#include "job/check.h"
#include "verify/builtin.h"

struct verification {
    const struct verify_context *context;
    const struct verification_options *options;
    struct runtime *runtime;
    struct job job;
    struct gate_subject subject;
    struct gate_prompt *prompts;
    size_t n_prompts, capacity;
    bool builtin;
    int status;
};

/* The error row of a bad prompt, or the prompt's place in the list. */
static int take_prompt(struct verification *run, struct request *request, struct error *err)
{
    size_t context_length = (size_t)run->job.params.max_seq_len;

    if (run->builtin)
        request->ids.count =
            size_min(request->ids.count, size_min(BUILTIN_MAX_TOKENS, context_length / 2));

    struct checked_request *checked = check_request(request, &run->job);
    struct gate_prompt prompt = {.index = request->index};
    struct buffer line = {0};
    int result = 0;

    if (request->code) {
        run->context->on_problem(request->message);
        run->status = STATUS_ERROR_ROWS;
        request_write_row(&line, request, run->runtime->tokenizer);
        result = output_write(run->context->output, line.data, line.length, err);
    } else if ((result = checked_prompt(&prompt.ids, checked, 0, err)) == 0) {
        ARRAY_GROW(run->prompts, run->capacity, run->n_prompts + 1);
        run->prompts[run->n_prompts++] = prompt;
    }
    buffer_free(&line);
    checked_release(checked);
    return result;
}

static int read_prompts(struct verification *run, struct error *err)
{
    struct request_options options = run->context->request;
    struct request_source *source;
    struct request *request;
    int result;

    run->builtin = options.input.n_sources == 0;
    if (run->builtin) {
        options.input.sources = builtin_prompts;
        options.input.n_sources = BUILTIN_N_PROMPTS;
    }
    options.chat.template_folder = run->runtime->folders.template;
    if (request_source_open(&source, &options, run->runtime->tokenizer,
                            run->runtime->folders.tokenizer, err) < 0)
        return -1;
    while ((result = request_source_next(&request, source, err)) > 0 &&
           (result = take_prompt(run, request, err)) == 0)
        continue;
    request_source_close(source);
    if (result == 0 && run->n_prompts == 0)
        return error_set(err, STATUS_DATA, "none of the prompts can be run");
    return result;
}

/* The gates need more slots than the user may have asked for, and drafts in any case. */
static int load(struct verification *run, struct error *err)
{
    struct runtime *runtime = run->runtime;
    int n_slots = runtime->engine.n_slots;

    if (n_slots > 0)
        runtime->engine.n_slots = MAX(n_slots, GATE_SLOTS);
    runtime->engine.n_stages = MAX(runtime->engine.n_stages, 1);
    if (runtime_load(runtime, run->job.params.max_seq_len, 0, err) < 0)
        return -1;
    run->subject = (struct gate_subject){&runtime->loaded[0], runtime->engine};
    if (n_slots > 0)
        run->subject.config.n_slots = n_slots;
    return 0;
}

static enum token_role role_of(const void *context, int32_t id)
{
    const struct job *job = context;

    for (size_t i = 0; i < job->params.eos_token_ids.count; i++)
        if (job->params.eos_token_ids.ids[i] == id)
            return TOKEN_ENDS_TEXT;
    return tokenizer_is_special(job->runtime->tokenizer, id) ? TOKEN_SPECIAL : TOKEN_ORDINARY;
}

static int judge(struct verdict *out, const struct verification *run, enum gate gate,
                 struct error *err)
{
    const struct verification_options *options = run->options;
    struct special_check special = {role_of, &run->job, options->strict_special_tokens};

    if (gate == GATE_CACHE)
        return gate_cache(out, &run->subject, run->prompts,
                          run->builtin ? size_min(run->n_prompts, BUILTIN_N_SHORT) : run->n_prompts,
                          err);
    if (gate == GATE_BATCH)
        return gate_batch(out, &run->subject, run->prompts, run->n_prompts, &special, err);
    return gate_reference(out, &run->subject, options->reference, options->limits, err);
}

static bool is_looser(struct reference_limits limits)
{
    return limits.min_top1 < REFERENCE_DEFAULTS.min_top1 ||
           limits.min_top5 < REFERENCE_DEFAULTS.min_top5 ||
           limits.max_logprob_diff > REFERENCE_DEFAULTS.max_logprob_diff;
}

static int report(const struct verification *run, enum gate gate, enum gate_status status,
                  const struct verdict *verdict, bool recorded, struct error *err)
{
    const struct guard_options *guard = &run->runtime->options.guard;
    struct gate_key key = runtime_gate_key(run->runtime);
    struct buffer text = {0};

    buffer_printf(&text, "%s: %s: %s", gate_names[gate], gate_status_name(status),
                  verdict->reason.data);
    if (status == GATE_FAIL)
        run->context->on_problem(text.data);
    else if (guard->on_note)
        guard->on_note(guard->context, text.data);
    buffer_clear(&text);
    json_begin_object(&text);
    json_member_string(&text, "row_type", "gate");
    json_member_string(&text, "gate", gate_names[gate]);
    json_member_string(&text, "status", gate_status_name(status));
    json_member_bool(&text, "recorded", recorded);
    json_member_string(&text, "fingerprint", key.fingerprint);
    json_member_string(&text, "numerics", key.numerics);
    json_member_string(&text, "device", key.device);
    json_write_key(&text, "evidence");
    json_write_raw(&text, verdict->evidence.data, verdict->evidence.length);
    json_end_object(&text);
    buffer_append_byte(&text, '\n');

    int result = output_write(run->context->output, text.data, text.length, err);

    buffer_free(&text);
    return result;
}

static int settle(struct verification *run, enum gate gate, struct verdict *verdict,
                  struct error *err)
{
    const struct verification_options *options = run->options;
    struct gate_key key = runtime_gate_key(run->runtime);

    if (gate == GATE_REFERENCE && !options->reference) {
        buffer_append_string(&verdict->evidence, "null");
        buffer_append_string(&verdict->reason, "not run; give --reference FILE");
        return report(run, gate, gate_store_status(&key, gate), verdict, false, err);
    }
    if (judge(verdict, run, gate, err) < 0)
        return -1;

    enum gate_status status = verdict->passed ? GATE_PASS : GATE_FAIL;
    bool too_easy = gate == GATE_REFERENCE && verdict->passed && is_looser(options->limits);
    bool record = options->record && !too_easy;

    if (too_easy)
        buffer_append_string(&verdict->reason, "; not recorded, as the thresholds were loosened");
    if (!verdict->passed)
        run->status = STATUS_CHECK_FAILED;

    /* The row is worth having even if the record cannot be written. */
    bool unwritable =
        record && gate_store_record(&key, gate, status, verdict->evidence.data, err) < 0;

    return report(run, gate, status, verdict, record && !unwritable, err) < 0 || unwritable ? -1
                                                                                            : 0;
}

/* A mistyped path should not wait for the other two gates. */
static int check_reference_opens(const char *path, struct error *err)
{
    struct prompt_source source = {.path = path};
    struct prompt_reader *reader = NULL;
    int result = path ? prompt_reader_open(&reader, &(struct prompt_input){&source, 1}, err) : 0;

    prompt_reader_close(reader);
    return result;
}

static int run_gates(struct verification *run, struct error *err)
{
    if (check_reference_opens(run->options->reference, err) < 0 ||
        runtime_open(&run->runtime, &run->context->runtime, err) < 0 ||
        job_init(&run->job, &run->options->flags, run->runtime, err) < 0 ||
        read_prompts(run, err) < 0 || load(run, err) < 0)
        return -1;
    for (enum gate gate = 0; gate < N_GATES; gate++) {
        struct verdict verdict = {0};
        int result = run->options->chosen[gate] ? settle(run, gate, &verdict, err) : 0;

        buffer_free(&verdict.evidence);
        buffer_free(&verdict.reason);
        if (result < 0)
            return -1;
    }
    return run->status;
}

int verification_run(const struct verify_context *context,
                     const struct verification_options *options, struct error *err)
{
    struct verification run = {.context = context, .options = options};
    int result = run_gates(&run, err);

    for (size_t i = 0; i < run.n_prompts; i++)
        token_list_free(&run.prompts[i].ids);
    free(run.prompts);
    job_release(&run.job);
    runtime_close(run.runtime);
    return result;
}
