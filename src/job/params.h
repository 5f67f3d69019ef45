/* The options that decide a job's rows. They come in layers, each of which sets some: the defaults,
 * the generation config, flags, a record's `max_tokens`, its `params`. */
#ifndef ALIGN_JOB_PARAMS_H
#define ALIGN_JOB_PARAMS_H

#include "job/option.h"
#include "prompt/request.h"

enum truncate {
    TRUNCATE_NONE,
    TRUNCATE_LEFT
};
enum stop_policy {
    STOP_POLICY_TRIM,
    STOP_POLICY_KEEP
};
enum logprobs_mode {
    LOGPROBS_RAW,
    LOGPROBS_PROCESSED
};

#define NO_LOGPROBS (-1)
#define NO_BUDGET (-1)
#define MAX_REASONING_TOKENS 1000000

/* Zeroed, it is a layer that sets nothing. Lists live in the arena that the setter was given. */
struct params {
    uint64_t given; /* a bit for each row of the table */
    enum request_mode mode;

    int32_t max_new_tokens, max_seq_len, min_tokens;
    bool ignore_eos;
    enum truncate truncate;

    struct string_list stop;
    enum stop_policy stop_policy;
    struct id_list stop_token_id, eos_token_ids;
    bool keep_special_tokens;

    int32_t samples;
    uint64_t seed;
    float temperature;
    int32_t top_k;
    float top_p, min_p, repetition_penalty, presence_penalty, frequency_penalty;
    int32_t penalty_last_n; /* -1 for all */
    struct bias_list logit_bias;
    float top_n_sigma, tail_free, typical_p;
    int32_t mirostat;
    float mirostat_tau, mirostat_eta;
    bool generation_config;

    struct string json_schema, regex;
    struct string_list choice;

    bool reasoning, parse_tool_calls;
    int32_t max_reasoning_tokens; /* or NO_BUDGET */

    int32_t logprobs; /* K, or NO_LOGPROBS */
    enum logprobs_mode logprobs_mode;
    bool echo;
};

static inline bool params_split_reasoning(const struct params *params)
{
    return params->reasoning || params->max_reasoning_tokens != NO_BUDGET;
}

enum {
    PARAMS_MAX_ROWS = 64
};

extern const struct option_row params_table[];

struct params params_defaults(int context_length);

/* A layer that sets each option which params_write may leave out to what it then has. */
struct params params_unwritten(void);

/* The row of the option NAME ("top_p") if it has all of TRAITS; else NULL. */
const struct option_row *params_find(const char *name, unsigned traits);

void params_mark_given(struct params *layer, const struct option_row *row);
bool params_has(const struct params *layer, const char *name);

/* Sets the option NAME, which must have TRAITS; null sets nothing. Fails with status 65. */
int params_set_json(struct params *layer, struct arena *arena, const char *name,
                    const struct json *value, unsigned traits, struct error *err);

/* The same for each member of OBJECT. */
int params_set_object(struct params *layer, struct arena *arena, const struct json *object,
                      unsigned traits, struct error *err);

/* Takes over what LAYER sets, sharing its lists. */
void params_overlay(struct params *params, const struct params *layer);

/* How many options with TRAIT do not have their default. */
int params_count_set(const struct params *params, unsigned trait);

/* Takes over OTHER's value of every option with TRAIT, set or not. */
void params_copy(struct params *params, const struct params *other, unsigned trait);

/* Unsets all that only generating has a use for. Returns the name of one such, or NULL. */
const char *params_keep_for_scoring(struct params *layer);

/* Appends the options with TRAIT as members of a JSON object, which params_set_object reads back
 * exactly. Digests are made of this text. */
void params_write(struct buffer *out, const struct params *params, unsigned trait);

#endif
