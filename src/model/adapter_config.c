#include "model/adapter_config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/alloc.h"
#include "model/fields.h"

#define MATCH_LIMIT "(*LIMIT_MATCH=1000000)" /* names are short, so only a runaway gets so far */
#define MAX_ALPHA 1e9
#define PLAIN_LORA "only plain LoRA and DoRA are"

enum {
    MAX_RANK = 1 << 13,
    MAX_PATTERNS = 1 << 12,
    DEFAULT_RANK = 8,
    DEFAULT_ALPHA = 8,
};

struct adapter_pattern {
    pcre2_code *code;
    double value;
};

static const struct unsupported_key unsupported_keys[] = {
    {"layer_replication", NULL, "merge the adapter and save the whole model"},
    {"alora_invocation_tokens", NULL, "an adapter must apply to every token"},
    {"use_qalora", "false", PLAIN_LORA},
    {"use_bdlora", "false", PLAIN_LORA},
    {"arrow_config", NULL, PLAIN_LORA},
    {"kasa_config", NULL, PLAIN_LORA},
    {"velora_config", NULL, PLAIN_LORA},
    {"monteclora_config", NULL, PLAIN_LORA},
};

/* The initialisations that leave the base's weights alone. */
static const char *const harmless_starts[] = {"gaussian", "eva", "orthogonal", "mica", "nora"};

static void check_kind(struct fields *fields)
{
    const struct json *start = json_get(fields->object, "init_lora_weights");
    bool harmless = !json_is(start, JSON_STRING);

    if (!fields_has(fields, "peft_type"))
        fields_fail(fields, "peft_type is missing; is this an adapter's config?");
    if (!json_string_is(json_get(fields->object, "peft_type"), "LORA"))
        fields_refuse(fields, "peft_type", "only LORA is; merge the adapter into its base");
    fields_refuse_any(fields, unsupported_keys, ARRAY_SIZE(unsupported_keys));
    for (size_t i = 0; i < ARRAY_SIZE(harmless_starts) && !harmless; i++)
        harmless = strcasecmp(start->text, harmless_starts[i]) == 0;
    if (!harmless)
        fields_refuse(fields, "init_lora_weights",
                      "it changes the base's weights; merge the adapter, or save it as plain LoRA "
                      "with path_initial_model_for_weight_conversion");
}

static enum adapter_task read_task(struct fields *fields)
{
    const char *task = fields_string_or(fields, "task_type", NULL);

    if (!task)
        return ADAPTER_ANY_TASK;
    if (strcmp(task, "SEQ_CLS") == 0)
        return ADAPTER_SEQ_CLS;
    if (strcmp(task, "CAUSAL_LM") != 0)
        fields_refuse(fields, "task_type", "only CAUSAL_LM and SEQ_CLS are");
    return ADAPTER_CAUSAL_LM;
}

/* EXPRESSION must match a whole name or, with ANY_START, its end from some step on. */
static void add_pattern(struct adapter_patterns *patterns, struct fields *fields, const char *key,
                        const char *expression, bool any_start, double value)
{
    char *whole = xasprintf(MATCH_LIMIT "%s(?:%s)", any_start ? "(?:.*\\.)?" : "", expression);
    PCRE2_SIZE offset = 0;
    int fault = 0;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)whole, PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_ENDANCHORED, &fault, &offset, NULL);

    free(whole);
    if (!code) {
        fields_fail(fields, "%s has \"%s\", which is no regular expression", key, expression);
        return;
    }
    patterns->list = xreallocarray(patterns->list, patterns->count + 1, sizeof *patterns->list);
    patterns->list[patterns->count++] = (struct adapter_pattern){code, value};
}

static void read_values(struct adapter_patterns *out, struct fields *fields, const char *key,
                        bool are_ranks)
{
    struct fields values = {json_get(fields->object, key), fields->err, fields->failed};

    if (!json_is_absent(values.object) &&
        (values.object->type != JSON_OBJECT || values.object->count > MAX_PATTERNS))
        fields_fail(&values, "%s must be an object of at most %d patterns", key, MAX_PATTERNS);
    for (size_t i = 0; i < json_count(values.object) && !values.failed; i++) {
        const char *name = values.object->items[i].key;

        add_pattern(out, &values, key, name, true,
                    are_ranks ? fields_int(&values, name, 1, MAX_RANK)
                              : fields_number(&values, name, -MAX_ALPHA, MAX_ALPHA));
    }
    fields->failed = values.failed;
}

/* KEY is a list of names or, where there is an OUT, perhaps a regular expression. */
static void read_names(struct adapter_patterns *out, struct fields *fields, const char *key)
{
    const struct json *names = json_get(fields->object, key);
    bool is_list = json_is(names, JSON_ARRAY);

    json_for_each (name, names)
        is_list &= json_c_string(name) != NULL;
    if (out && json_c_string(names))
        add_pattern(out, fields, key, names->text, false, 0);
    else if (!is_list && !json_is_absent(names))
        fields_fail(fields, "%s must be a list of names", key);
}

int adapter_config_read(struct adapter_config *out, const struct json *json, struct error *err)
{
    struct fields fields = {json, err};

    out->json = json;
    check_kind(&fields);
    out->task = read_task(&fields);
    out->rank = fields_int_or(&fields, "r", 1, MAX_RANK, DEFAULT_RANK);
    out->alpha = fields_number_or(&fields, "lora_alpha", -MAX_ALPHA, MAX_ALPHA, DEFAULT_ALPHA);
    out->use_rslora = fields_bool_or(&fields, "use_rslora", false);
    out->use_dora = fields_bool_or(&fields, "use_dora", false);
    out->lora_bias = fields_bool_or(&fields, "lora_bias", false);
    if (out->use_dora && out->lora_bias)
        fields_refuse(&fields, "lora_bias", "peft does not allow it with use_dora");
    read_values(&out->ranks, &fields, "rank_pattern", true);
    read_values(&out->alphas, &fields, "alpha_pattern", false);
    read_names(&out->targets, &fields, "target_modules");
    read_names(&out->exclusions, &fields, "exclude_modules");
    read_names(NULL, &fields, "target_parameters");
    read_names(NULL, &fields, "modules_to_save");
    return fields.failed ? -1 : 0;
}

void adapter_config_release(struct adapter_config *config)
{
    struct adapter_patterns *all[] = {&config->ranks, &config->alphas, &config->targets,
                                      &config->exclusions};

    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        for (size_t j = 0; j < all[i]->count; j++)
            pcre2_code_free(all[i]->list[j].code);
        free(all[i]->list);
    }
}

/* The first that matches NAME, or NULL. */
static const struct adapter_pattern *find_pattern(struct adapter_config *config,
                                                  const struct adapter_patterns *patterns,
                                                  const char *name)
{
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    const struct adapter_pattern *found = NULL;

    if (!match)
        alloc_failed();
    for (size_t i = 0; i < patterns->count && !found && !config->gave_up; i++) {
        int result = pcre2_match(patterns->list[i].code, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0,
                                 0, match, NULL);

        if (result >= 0)
            found = &patterns->list[i];
        config->gave_up = result < 0 && result != PCRE2_ERROR_NOMATCH;
    }
    pcre2_match_data_free(match);
    return found;
}

int adapter_config_rank(struct adapter_config *config, const char *module)
{
    const struct adapter_pattern *pattern = find_pattern(config, &config->ranks, module);

    return pattern ? (int)pattern->value : config->rank;
}

double adapter_config_scale(struct adapter_config *config, const char *module)
{
    const struct adapter_pattern *pattern = find_pattern(config, &config->alphas, module);
    double rank = adapter_config_rank(config, module);

    return (pattern ? pattern->value : config->alpha) / (config->use_rslora ? sqrt(rank) : rank);
}

/* Whether END is all of NAME, or its last steps. */
static bool ends_with(const char *name, const char *end)
{
    size_t start = strlen(name) - size_min(strlen(end), strlen(name));

    return strcmp(name + start, end) == 0 && (start == 0 || name[start - 1] == '.');
}

static const struct json *find_listed(const struct adapter_config *config, const char *key,
                                      const char *name)
{
    json_for_each (item, json_get(config->json, key))
        if (ends_with(name, item->text))
            return item;
    return NULL;
}

static bool is_transformed(const struct adapter_config *config, const char *module)
{
    const struct json *layers = json_get(config->json, "layers_to_transform");
    int64_t wanted = 0;
    long layer = strtol(module + strcspn(module, "0123456789"), NULL, 10);

    if (json_to_int64(&wanted, layers))
        return wanted == layer;
    json_for_each (item, layers)
        if (json_to_int64(&wanted, item) && wanted == layer)
            return true;
    return json_count(layers) == 0;
}

bool adapter_config_names_targets(const struct adapter_config *config)
{
    const struct json *targets = json_get(config->json, "target_modules");

    return !json_is_absent(targets) && !json_string_is(targets, "all-linear");
}

bool adapter_config_targets(struct adapter_config *config, const char *module)
{
    const struct json *target = find_listed(config, "target_modules", module);

    if (find_pattern(config, &config->exclusions, module) ||
        find_listed(config, "exclude_modules", module) || adapter_config_saves(config, module))
        return false;
    if (target)
        return strcmp(target->text, module) == 0 || is_transformed(config, module);
    return find_pattern(config, &config->targets, module) != NULL;
}

bool adapter_config_targets_tensor(const struct adapter_config *config, const char *name)
{
    return find_listed(config, "target_parameters", name) != NULL;
}

bool adapter_config_saves(const struct adapter_config *config, const char *name)
{
    char *module = xstrdup(name);
    bool saved = false;

    for (char *end = module + strlen(module); end && !saved; end = strrchr(module, '.')) {
        *end = '\0';
        saved = find_listed(config, "modules_to_save", module) != NULL;
    }
    free(module);
    return saved;
}

const struct json *adapter_config_tokens(const struct adapter_config *config, const char *module)
{
    const struct json *tokens = json_get(config->json, "trainable_token_indices");

    if (json_is(tokens, JSON_OBJECT))
        json_for_each (list, tokens)
            if (ends_with(module, list->key))
                return list;
    return json_is(tokens, JSON_ARRAY) ? tokens : NULL;
}
