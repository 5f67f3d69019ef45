#include "job/params.h"

#include <assert.h>
#include <float.h>
#include <string.h>

#include "base/alloc.h"
#include "format/json_writer.h"

enum {
    MAX_SAMPLES = 1 << 24,
    PER_RECORD = IN_JOB | IN_RECORD,
    LATER = PER_RECORD | WHEN_SET,
    PER_JOB = IN_JOB | IN_SCORING,
};

#define PARAM(name, kind) #name, kind, FIELD(params, name)

/* The order of the rows is that of the receipt and the digests. A new row goes anywhere, and is
 * WHEN_SET. */
const struct option_row params_table[] = {
    {PARAM(mode, OPTION_CHOICE), CHOICES("generate", "score", "score-rolling", "classify"),
     .traits = PER_JOB},

    {.help = "Length:", .group = HELP_LENGTH},
    {PARAM(max_new_tokens, OPTION_COUNT), "N", "Generate at most N tokens", .standard = 300,
     .min = 1, .max = INT32_MAX, .traits = PER_RECORD | EXTENDS},
    {PARAM(max_seq_len, OPTION_COUNT), "N",
     "Limit prompt plus output (default: the model's context)", .min = 2, .max = INT32_MAX,
     .traits = PER_RECORD | IN_SCORING | EXTENDS},
    {PARAM(min_tokens, OPTION_COUNT), "N", "Mask the stop ids for the first N tokens",
     .max = INT32_MAX, .traits = PER_RECORD},
    {PARAM(ignore_eos, OPTION_SWITCH), NULL, "Go on past EOS", .traits = PER_RECORD},
    {PARAM(truncate, OPTION_CHOICE), NULL, "Cut the start of a long prompt",
     CHOICES("none", "left"), .traits = PER_RECORD | IN_SCORING},

    {.help = "Stopping:", .group = HELP_STOPPING},
    {PARAM(stop, OPTION_STRINGS), "TEXT", "Stop at TEXT; repeatable", .traits = PER_RECORD},
    {PARAM(stop_policy, OPTION_CHOICE), NULL, "What becomes of the stop text",
     CHOICES("trim", "keep"), .traits = PER_RECORD},
    {PARAM(stop_token_id, OPTION_IDS), "ID", "Stop at this token too; repeatable", .max = INT32_MAX,
     .traits = PER_RECORD},
    {PARAM(keep_special_tokens, OPTION_SWITCH), NULL, "Show special tokens in the text",
     .traits = PER_RECORD},

    {.help = "Sampling:", .group = HELP_SAMPLING},
    {PARAM(samples, OPTION_COUNT), "N", "Completions for each prompt", .standard = 1, .min = 1,
     .max = MAX_SAMPLES, .traits = PER_RECORD | EXTENDS, .letter = 'n'},
    {PARAM(seed, OPTION_SEED), "N", "Seed the random numbers (default: 0)", .traits = PER_RECORD},
    {PARAM(temperature, OPTION_REAL), "T", "Sample at T (default: 0, greedy)", .max = FLT_MAX,
     .traits = PER_RECORD},
    {PARAM(top_k, OPTION_COUNT), "K", "Keep the K likeliest tokens; 0 and -1 keep all",
     .max = INT32_MAX, .traits = PER_RECORD | MINUS_ONE_IS_OFF},
    {PARAM(top_p, OPTION_REAL), "P", "Keep the fewest tokens whose probabilities reach P",
     .standard = 1, .min = FLT_MIN, .max = 1, .traits = PER_RECORD},
    {PARAM(min_p, OPTION_REAL), "P", "Keep the tokens at least P times as likely as the best",
     .max = 1, .traits = PER_RECORD},
    {PARAM(typical_p, OPTION_REAL), "P", "Keep the most typical tokens, up to probability P",
     .standard = 1, .min = FLT_MIN, .max = 1, .traits = LATER},
    {PARAM(top_n_sigma, OPTION_REAL), "N", "Keep logits within N standard deviations of the best",
     .max = FLT_MAX, .traits = LATER | MINUS_ONE_IS_OFF},
    {PARAM(tail_free, OPTION_REAL), "Z", "Cut the tail, after the share Z of the curvature",
     .standard = 1, .min = FLT_MIN, .max = 1, .traits = LATER},
    {PARAM(mirostat, OPTION_COUNT), "V", "Steer the surprise with mirostat 1 or 2", .max = 2,
     .traits = LATER},
    {PARAM(mirostat_tau, OPTION_REAL), "BITS", "The surprise that it aims at", .standard = 5,
     .max = 100, .traits = LATER},
    {PARAM(mirostat_eta, OPTION_REAL), "X", "How fast it steers", .standard = 0.1, .max = 100,
     .traits = LATER},
    {PARAM(logit_bias, OPTION_BIASES), "ID=BIAS", "Add BIAS to a token's logit; repeatable",
     .traits = LATER},
    {PARAM(repetition_penalty, OPTION_REAL), "X", "Scale down tokens of the prompt and output",
     .standard = 1, .min = FLT_MIN, .max = FLT_MAX, .traits = PER_RECORD},
    {PARAM(presence_penalty, OPTION_REAL), "X", "Take X from tokens of the output", .min = -FLT_MAX,
     .max = FLT_MAX, .traits = PER_RECORD},
    {PARAM(frequency_penalty, OPTION_REAL), "X",
     "Take X from tokens of the output for each time they came", .min = -FLT_MAX, .max = FLT_MAX,
     .traits = PER_RECORD},
    {PARAM(penalty_last_n, OPTION_COUNT), "N", "Penalize only the last N tokens (default: -1, all)",
     .standard = -1, .min = -1, .max = INT32_MAX, .traits = LATER},
    {PARAM(generation_config, OPTION_SWITCH), NULL, "Start from the checkpoint's own values",
     .traits = PER_RECORD},

    {.help = "Constraints:", .group = HELP_CONSTRAINTS},
    {PARAM(json_schema, OPTION_SCHEMA), "FILE", "Write JSON that fits this schema",
     .traits = LATER | CONSTRAINS},
    {PARAM(regex, OPTION_STRING), "PATTERN", "Write text that matches PATTERN whole",
     .traits = LATER | CONSTRAINS},
    {PARAM(choice, OPTION_STRINGS), "TEXT", "Write one of these texts; repeatable",
     .traits = LATER | CONSTRAINS},

    {.help = "Reasoning and tools:", .group = HELP_REPLIES},
    {PARAM(reasoning, OPTION_SWITCH), NULL, "Put the thinking in a key of its own",
     .traits = LATER},
    {PARAM(max_reasoning_tokens, OPTION_COUNT), "N",
     "The same, and end the thinking after N tokens", .standard = NO_BUDGET,
     .max = MAX_REASONING_TOKENS, .traits = LATER},
    {PARAM(parse_tool_calls, OPTION_SWITCH), NULL, "Put tool calls in a key of their own",
     .traits = LATER},

    {PARAM(eos_token_ids, OPTION_IDS), .max = INT32_MAX, .traits = PER_JOB},
    {PARAM(logprobs, OPTION_COUNT), "K", "Add each token's log-probability, and the K best",
     .standard = NO_LOGPROBS, .max = INT32_MAX, .traits = PER_JOB, .group = HELP_OUTPUT},
    {PARAM(logprobs_mode, OPTION_CHOICE), NULL,
     "Log-probabilities before or after temperature and filters", CHOICES("raw", "processed"),
     .traits = IN_JOB | WHEN_SET},
    {PARAM(echo, OPTION_SWITCH), NULL, "Add the prompt and its ids", .traits = PER_JOB},
    {0},
};

static_assert(ARRAY_SIZE(params_table) <= PARAMS_MAX_ROWS, "each row needs a bit of `given`");

#define for_each_param(row, wanted)                                                                \
    for (const struct option_row *(row) = params_table; !option_is_end(row); (row)++)              \
        if ((row)->name && ((row)->traits & (wanted)) == (wanted))

static uint64_t bit_of(const struct option_row *row)
{
    return (uint64_t)1 << (row - params_table);
}

struct params params_defaults(int context_length)
{
    struct params params = {0};

    options_set_defaults(&params, params_table);
    params.max_seq_len = context_length;
    return params;
}

struct params params_unwritten(void)
{
    struct params layer = params_defaults(0);

    for_each_param (row, WHEN_SET)
        params_mark_given(&layer, row);
    return layer;
}

const struct option_row *params_find(const char *name, unsigned traits)
{
    for_each_param (row, traits)
        if (strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

void params_mark_given(struct params *layer, const struct option_row *row)
{
    layer->given |= bit_of(row);
}

bool params_has(const struct params *layer, const char *name)
{
    return layer->given & bit_of(params_find(name, IN_JOB));
}

static int refuse_name(const char *name, unsigned traits, struct error *err)
{
    const char *separator = "";

    error_format(err, STATUS_DATA, "'%.64s' is no option; use one of", name);
    for_each_param (row, traits) {
        error_format_suffix(err, "%s %s", separator, row->name);
        separator = ",";
    }
    return -1;
}

static int refuse_value(const struct option_row *row, const struct json *value, struct error *err)
{
    struct buffer wanted = {0};

    option_describe(&wanted, row);
    error_format(err, STATUS_DATA, "%s takes %s, not %.64s", row->name, wanted.data,
                 value->type == JSON_NUMBER ? value->text : json_describe(value));
    buffer_free(&wanted);
    return -1;
}

int params_set_json(struct params *layer, struct arena *arena, const char *name,
                    const struct json *value, unsigned traits, struct error *err)
{
    const struct option_row *row = params_find(name, traits);

    if (!row)
        return refuse_name(name, traits, err);
    if (json_is_absent(value))
        return 0;
    params_mark_given(layer, row);
    return option_set_json(layer, arena, row, value) ? 0 : refuse_value(row, value, err);
}

int params_set_object(struct params *layer, struct arena *arena, const struct json *object,
                      unsigned traits, struct error *err)
{
    if (!json_is_absent(object) && object->type != JSON_OBJECT)
        return error_set(err, STATUS_DATA, "is %s; it must be an object", json_describe(object));
    json_for_each (member, object) {
        if (strlen(member->key) != member->key_length)
            return refuse_name(member->key, traits, err);
        if (params_set_json(layer, arena, member->key, member, traits, err) < 0)
            return -1;
    }
    return 0;
}

void params_overlay(struct params *params, const struct params *layer)
{
    if (params_count_set(layer, CONSTRAINS) > 0)
        params_copy(params, layer, CONSTRAINS);
    for_each_param (row, IN_JOB)
        if (layer->given & bit_of(row))
            option_copy(params, layer, row);
    params->given |= layer->given;
}

int params_count_set(const struct params *params, unsigned trait)
{
    int count = 0;

    for_each_param (row, trait)
        count += !option_has_default(params, row);
    return count;
}

void params_copy(struct params *params, const struct params *other, unsigned trait)
{
    for_each_param (row, trait)
        option_copy(params, other, row);
}

const char *params_keep_for_scoring(struct params *layer)
{
    const char *dropped = NULL;

    for_each_param (row, IN_JOB) {
        if ((row->traits & IN_SCORING) || !(layer->given & bit_of(row)))
            continue;
        layer->given &= ~bit_of(row);
        option_copy(layer, &(struct params){0}, row);
        dropped = dropped ? dropped : row->name;
    }
    return dropped;
}

void params_write(struct buffer *out, const struct params *params, unsigned trait)
{
    for_each_param (row, trait) {
        if ((row->traits & WHEN_SET) && option_has_default(params, row))
            continue;
        json_write_key(out, row->name);
        option_write(out, params, row);
    }
}
