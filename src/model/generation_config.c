#include "model/generation_config.h"

#include <string.h>

#include "base/alloc.h"
#include "format/json_writer.h"
#include "model/fields.h"

#define NO_OPTION "give the options yourself, without --generation-config"

static const struct unsupported_key unsupported_keys[] = {
    {"num_beams", "1", NO_OPTION},
    {"num_beam_groups", "1", NO_OPTION},
    {"num_return_sequences", "1", NO_OPTION},
    {"penalty_alpha", "0", NO_OPTION},
    {"dola_layers", NULL, NO_OPTION},
    {"top_h", NULL, NO_OPTION},
    {"epsilon_cutoff", "0", NO_OPTION},
    {"eta_cutoff", "0", NO_OPTION},
    {"encoder_repetition_penalty", "1", NO_OPTION},
    {"no_repeat_ngram_size", "0", NO_OPTION},
    {"encoder_no_repeat_ngram_size", "0", NO_OPTION},
    {"exponential_decay_length_penalty", NULL, NO_OPTION},
    {"min_length", "0", NO_OPTION},
    {"max_time", NULL, NO_OPTION},
    {"bad_words_ids", NULL, NO_OPTION},
    {"force_words_ids", NULL, NO_OPTION},
    {"constraints", NULL, NO_OPTION},
    {"suppress_tokens", NULL, NO_OPTION},
    {"begin_suppress_tokens", NULL, NO_OPTION},
    {"forced_bos_token_id", NULL, NO_OPTION},
    {"forced_eos_token_id", NULL, NO_OPTION},
    {"forced_decoder_ids", NULL, NO_OPTION},
    {"guidance_scale", "1", NO_OPTION},
    {"token_healing", "false", NO_OPTION},
    {"watermarking_config", NULL, NO_OPTION},
};

static const struct {
    const char *key, *param;
} plain_keys[] = {
    {"top_k", "top_k"},
    {"top_p", "top_p"},
    {"min_p", "min_p"},
    {"typical_p", "typical_p"},
    {"repetition_penalty", "repetition_penalty"},
    {"presence_penalty", "presence_penalty"},
    {"frequency_penalty", "frequency_penalty"},
    {"max_new_tokens", "max_new_tokens"},
    {"min_new_tokens", "min_tokens"},
    {"stop_strings", "stop"},
};

static int read_id(int32_t *out, const struct json *value, const char *key, int n_vocab,
                   struct error *err)
{
    int64_t id = MODEL_NO_ID;

    if (!json_is_absent(value) && !json_to_int64(&id, value))
        return error_set(err, STATUS_DATA, "%s holds %s, which is no token id", key,
                         value->type == JSON_NUMBER ? value->text : json_describe(value));
    *out = id >= 0 && id < n_vocab ? (int32_t)id : MODEL_NO_ID;
    return 0;
}

static int add_eos(struct special_ids *ids, const struct json *value, int n_vocab,
                   struct error *err)
{
    int32_t id = MODEL_NO_ID;
    int at = 0;

    if (read_id(&id, value, "eos_token_id", n_vocab, err) < 0)
        return -1;
    while (at < ids->n_eos && ids->eos[at] < id)
        at++;
    if (id == MODEL_NO_ID || (at < ids->n_eos && ids->eos[at] == id))
        return 0;
    if (ids->n_eos == MODEL_MAX_EOS_IDS)
        return error_set(err, STATUS_DATA, "eos_token_id has more than %d ids", MODEL_MAX_EOS_IDS);
    memmove(&ids->eos[at + 1], &ids->eos[at], (size_t)(ids->n_eos++ - at) * sizeof id);
    ids->eos[at] = id;
    return 0;
}

int generation_add_ids(struct special_ids *ids, const struct json *config, int n_vocab,
                       struct error *err)
{
    const struct json *eos = json_get(config, "eos_token_id");

    if (ids->bos == MODEL_NO_ID &&
        read_id(&ids->bos, json_get(config, "bos_token_id"), "bos_token_id", n_vocab, err) < 0)
        return -1;
    if (!json_is(eos, JSON_ARRAY))
        return add_eos(ids, eos, n_vocab, err);
    json_for_each (item, eos)
        if (add_eos(ids, item, n_vocab, err) < 0)
            return -1;
    return 0;
}

static void copy_key(struct buffer *params, const char *param, const struct fields *fields,
                     const char *key)
{
    if (fields_has(fields, key)) {
        json_write_key(params, param);
        json_write_value(params, json_get(fields->object, key));
    }
}

/* transformers has a list of [ids, bias]. With one id, that is a logit bias. */
static void write_biases(struct buffer *params, struct fields *fields)
{
    static const struct unsupported_key others = {"sequence_bias", NULL, NO_OPTION};
    const struct json *list = json_get(fields->object, others.key);
    bool all_single = json_is(list, JSON_ARRAY);

    json_write_key(params, "logit_bias");
    json_begin_object(params);
    json_for_each (pair, list) {
        const struct json *ids = json_at(pair, 0);

        all_single &=
            json_count(pair) == 2 && json_count(ids) == 1 && json_is(json_at(ids, 0), JSON_NUMBER);
        if (!all_single)
            break;
        json_write_key(params, json_at(ids, 0)->text);
        json_write_value(params, json_at(pair, 1));
    }
    json_end_object(params);
    if (!all_single)
        fields_refuse_any(fields, &others, 1);
}

static void write_params(struct buffer *params, struct fields *fields)
{
    json_begin_object(params);
    if (!fields_bool_or(fields, "do_sample", true))
        json_member_int(params, "temperature", 0);
    else if (fields_has(fields, "do_sample") && !fields_has(fields, "temperature"))
        json_member_int(params, "temperature", 1);
    else
        copy_key(params, "temperature", fields, "temperature");
    for (size_t i = 0; i < ARRAY_SIZE(plain_keys); i++)
        copy_key(params, plain_keys[i].param, fields, plain_keys[i].key);
    if (fields_has(fields, "sequence_bias"))
        write_biases(params, fields);
    if (!fields_has(fields, "max_new_tokens"))
        copy_key(params, "max_seq_len", fields, "max_length");
    json_end_object(params);
}

int generation_params(struct json **out, const struct json *config, struct error *err)
{
    struct fields fields = {.object = config, .err = err};
    struct buffer params = {0};

    fields_refuse_any(&fields, unsupported_keys, ARRAY_SIZE(unsupported_keys));
    write_params(&params, &fields);

    int result = fields.failed ? -1 : json_parse(out, NULL, params.data, params.length, NULL, err);
    buffer_free(&params);
    return result;
}
