#include "tests/spec/spec.h"

#include <math.h>
#include <regex.h>

/* peft matches a key of alpha_pattern against the end of the module's name. */
static double alpha_of(const char *name)
{
    const cJSON *entry;

    cJSON_ArrayForEach (entry, adapter_setting("alpha_pattern")) {
        regex_t pattern;

        if (regcomp(&pattern, text("(^|\\.)%s$", entry->string), REG_EXTENDED) != 0)
            fail("cannot read the pattern %s", entry->string);

        bool matches = regexec(&pattern, text("model.%s", name), 0, NULL, 0) == 0;

        regfree(&pattern);
        if (matches)
            return entry->valuedouble;
    }
    return number(adapter_setting("lora_alpha"), NAN);
}

struct update update_of(const char *name, struct tensor a, struct tensor b, struct vector bias)
{
    double r = a.n_rows;
    float s = (float)(alpha_of(name) / (flag(adapter_setting("use_rslora"), false) ? sqrt(r) : r));

    return (struct update){
        .a = shaped(scaled(values_of(a), s), a.n_columns),
        .b = b,
        .bias = bias.x ? scaled(bias, s) : bias,
        .magnitude = values_of(tensor_or_none(text("%s.lora_magnitude_vector", name))),
    };
}

struct update update_of_layer(const char *name)
{
    struct tensor a = tensor_or_none(text("%s.lora_A.weight", name));

    if (!a.x)
        return (struct update){0};
    return update_of(name, a, tensor(text("%s.lora_B.weight", name)),
                     values_of(tensor_or_none(text("%s.lora_B.bias", name))));
}

/* A is [expert][rank][input], and B [output][rank][expert]. */
struct update update_of_expert(const char *name, int expert, int n_experts)
{
    struct tensor a = tensor_or_none(text("%s.lora_A.weight", name));

    if (!a.x)
        return (struct update){0};

    struct vector b = values_of(tensor(text("%s.lora_B.weight", name)));

    a = shaped(share_of(text("%s.lora_A.weight", name), expert, n_experts), a.n_columns);
    return update_of(name, a, shaped(every(b, 1, n_experts, expert), a.n_rows), (struct vector){0});
}

struct vector dora_gains(const struct update *update, struct tensor base)
{
    struct vector gains = zeros(base.n_rows);

    for (int n = 0; n < base.n_rows; n++) {
        double sum = 0;

        for (int k = 0; k < base.n_columns; k++) {
            float w = row_of(base, n).x[k];

            for (int j = 0; j < update->a.n_rows; j++)
                w = w + row_of(update->b, n).x[j] * row_of(update->a, j).x[k];
            sum += (double)w * w;
        }
        gains.x[n] = update->magnitude.x[n] / (float)sqrt(sum);
    }
    return gains;
}
