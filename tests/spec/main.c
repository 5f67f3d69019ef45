/* Usage: align-generate --echo --logprobs K ... | tests/spec/exact
 *
 * Works out again each token, log-probability and classifier's logit in a result stream,
 * from the checkpoint and the options that its receipt names. Prints how many values it compared.
 * Exits with 1 at the first that differs in any bit, and with 2 if it cannot do its work. */
#include "tests/spec/spec.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cJSON *receipt, *row;
static uint64_t seed;
static long n_compared;
static float mu; /* after the last step */

static float option_or(const char *name, double otherwise)
{
    return (float)number(member(member(receipt, "sampling"), name), otherwise);
}

static float option(const char *name)
{
    return option_or(name, 0);
}

static void read_receipt(const char *line)
{
    const char *seed_text = strstr(line, "\"seed\":"); /* a double cannot hold it */

    receipt = cJSON_Parse(line);

    const char *numerics = cJSON_GetStringValue(member(receipt, "numerics"));

    use_block = numerics && strstr(numerics, "block-1,") == numerics;
    if (!numerics || (!use_block && strstr(numerics, "exact-1,") != numerics))
        fail("the stream does not start with a receipt of exact-1 or block-1");
    cache_is_f16 = strstr(numerics, "kv=f16");
    use_int8 = strstr(numerics, "quantize=int8");
    seed = seed_text ? strtoull(strchr(seed_text, ':') + 1, NULL, 10) : 0;
    max_seq_len = (int)option("max_seq_len");

    const cJSON *checkpoint = member(receipt, "checkpoint");

    checkpoint_open((member(checkpoint, "base") ?: member(checkpoint, "path"))->valuestring,
                    cJSON_GetStringValue(member(checkpoint, "adapter")));
}

static struct sampler sampler_at(int step)
{
    const cJSON *stop_ids = member(member(receipt, "sampling"), "eos_token_ids");

    return (struct sampler){
        .temperature = option("temperature"),
        .top_k = (int)option("top_k"),
        .top_p = option("top_p"),
        .min_p = option("min_p"),
        .repetition = option("repetition_penalty"),
        .presence = option("presence_penalty"),
        .frequency = option("frequency_penalty"),
        .top_n_sigma = option("top_n_sigma"),
        .tail_free = option_or("tail_free", 1),
        .typical_p = option_or("typical_p", 1),
        .tau = option_or("mirostat_tau", 5),
        .eta = option_or("mirostat_eta", 0.1),
        .mu = step > 0 ? mu : 2 * option_or("mirostat_tau", 5),
        .last_n = (int)option_or("penalty_last_n", -1),
        .mirostat = (int)option("mirostat"),
        .biases = member(member(receipt, "sampling"), "logit_bias"),
        .seed = seed,
        .index = (uint64_t)member(row, "index")->valuedouble,
        .sample = (uint32_t)member(row, "sample")->valueint,
        .banned = step < (int)option("min_tokens") && !option("ignore_eos") ? stop_ids : NULL,
    };
}

static void compare(const char *what, int step, const cJSON *theirs, float ours)
{
    if (!cJSON_IsNumber(theirs))
        fail("a row has no %s; run align-generate with --logprobs", what);
    if ((float)theirs->valuedouble != ours)
        errx(1, "record %d, step %d: the %s is %.9g in the stream, and %.9g by the manual",
             member(row, "index")->valueint, step, what, (float)theirs->valuedouble, ours);
    n_compared++;
}

static const cJSON *at_step(const char *key, int step)
{
    return cJSON_GetArrayItem(member(row, key), step);
}

static void check_step(struct vector logits, const int *tokens, int n_prompt, int step)
{
    struct sampler sampler = sampler_at(step);
    struct vector z = processed(logits, &sampler, tokens, n_prompt, step);
    const char *mode = cJSON_GetStringValue(member(member(receipt, "sampling"), "logprobs_mode"));
    struct vector x = mode && strcmp(mode, "processed") == 0 ? z : logits;
    struct vector logprobs = log_probabilities(x);
    const cJSON *pair;
    int id = -1;

    if (sampler.mirostat > 0)
        mu = next_mu(z, tokens[n_prompt + step], &sampler);
    if (member(row, "finish_reason"))
        compare("token", step, at_step("token_ids", step), (float)pick(z, &sampler, step));
    compare("log-probability", step, at_step("logprobs", step),
            logprobs.x[tokens[n_prompt + step]]);
    cJSON_ArrayForEach (pair, at_step("top_logprobs", step)) {
        id = next_greatest(x, id);
        compare("id in the top list", step, pair->child, (float)id);
        compare("log-probability in the top list", step, pair->child->next, logprobs.x[id]);
    }
}

static void check_classification(void)
{
    int n_tokens = cJSON_GetArraySize(member(row, "prompt_ids"));
    struct vector hidden = {0};

    model_start(n_tokens);
    for (int position = 0; position < n_tokens; position++)
        hidden = model_run(at_step("prompt_ids", position)->valueint, position);

    struct vector logits = precise_linear("score", hidden);

    for (int i = 0; i < logits.n; i++)
        compare("logit", 0, at_step("logits", i), logits.x[i]);
    forget(FOR_SEQUENCE);
}

static void check_row(void)
{
    int n_prompt = cJSON_GetArraySize(member(row, "prompt_ids"));
    int n_tokens = n_prompt + cJSON_GetArraySize(member(row, "token_ids"));
    int *tokens = allocate(FOR_SEQUENCE, (size_t)n_tokens, sizeof *tokens);

    if (n_prompt == 0)
        fail("a row has no prompt_ids; run align-generate with --echo");
    for (int i = 0; i < n_tokens; i++)
        tokens[i] = (i < n_prompt ? at_step("prompt_ids", i) : at_step("token_ids", i - n_prompt))
                        ->valueint;
    model_start(n_tokens);
    for (int position = 0; position < n_tokens - 1; position++) {
        int step = position + 1 - n_prompt;
        struct vector hidden = model_run(tokens[position], position);

        if (step >= 0)
            check_step(model_logits(hidden), tokens, n_prompt, step);
        forget(FOR_TOKEN);
    }
    forget(FOR_SEQUENCE);
}

int main(void)
{
    static char *line;
    size_t size = 0;

    if (getline(&line, &size, stdin) < 0)
        fail("the stream is empty");
    read_receipt(line);
    while (getline(&line, &size, stdin) > 0) {
        row = cJSON_Parse(line);
        if (member(row, "token_ids"))
            check_row();
        else if (member(row, "logits"))
            check_classification();
        else if (!member(row, "n_rows"))
            fail("not a result: %s", line);
        cJSON_Delete(row);
    }
    if (n_compared == 0)
        fail("the stream has no result");
    printf("%ld\n", n_compared);
    return 0;
}
