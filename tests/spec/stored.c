#include "tests/spec/spec.h"

#include <math.h>

static struct tensor part_of(const char *name, const char *part)
{
    return tensor_or_none(text("%s.%s", name, part));
}

/* The eight zero points of a word belong to eight rows. Both kinds of code are stored plus 8. */
static struct tensor from_int4(const char *name)
{
    struct tensor codes = part_of(name, "weight_packed");
    struct tensor scales = part_of(name, "weight_scale");
    struct tensor zero_points = part_of(name, "weight_zero_point");
    struct tensor weights = shaped(copy_of(FOR_TOKEN, values_of(codes)), codes.n_columns);

    for (int n = 0; n < codes.n_rows; n++) {
        for (int k = 0; k < codes.n_columns; k++) {
            int group = k / (codes.n_columns / scales.n_columns);
            float zero = zero_points.x ? row_of(zero_points, n / 8).x[group * 8 + n % 8] : 8;
            float *weight = &row_of(weights, n).x[k];

            *weight = (*weight - zero) * row_of(scales, n).x[group];
        }
    }
    return weights;
}

static struct tensor from_fp8(struct tensor codes, struct tensor scales)
{
    const cJSON *format = setting("quantization_config");
    const cJSON *group = member(member(member(format, "config_groups"), "group_0"), "weights");
    const cJSON *block = member(format, "weight_block_size") ?: member(group, "block_structure");
    int height = block->child->valueint;
    int width = block->child->next->valueint;
    struct tensor weights = shaped(copy_of(FOR_TOKEN, values_of(codes)), codes.n_columns);

    for (int n = 0; n < codes.n_rows; n++)
        for (int k = 0; k < codes.n_columns; k++)
            row_of(weights, n).x[k] *= row_of(scales, n / height).x[k / width];
    return weights;
}

struct tensor stored_matrix(const char *name)
{
    if (part_of(name, "weight_packed").x)
        return from_int4(name);

    struct tensor weights = tensor(text("%s.weight", name));
    struct tensor scales = part_of(name, "weight_scale");

    if (!scales.x)
        scales = part_of(name, "weight_scale_inv");
    return scales.x ? from_fp8(weights, scales) : weights;
}

static struct vector from_mxfp4(struct vector bytes, struct vector exponents)
{
    static const float values[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    struct vector weights = zeros(2 * bytes.n);

    for (int i = 0; i < weights.n; i++) {
        int code = (int)bytes.x[i / 2] >> i % 2 * 4;

        weights.x[i] =
            ldexpf(code & 8 ? -values[code & 7] : values[code & 7], (int)exponents.x[i / 32] - 127);
    }
    return weights;
}

struct vector share_of(const char *name, int expert, int n_experts)
{
    struct vector all = values_of(tensor_or_none(name));

    return all.x ? slice(all, expert, all.n / n_experts) : all;
}

struct tensor stored_expert(const char *name, int expert, int n_experts, int n_inputs)
{
    struct vector bytes = share_of(text("%s_blocks", name), expert, n_experts);

    if (bytes.x)
        return shaped(from_mxfp4(bytes, share_of(text("%s_scales", name), expert, n_experts)),
                      n_inputs);

    struct vector weights = share_of(name, expert, n_experts);

    if (family_is("gpt_oss"))
        return transposed(shaped(weights, weights.n / n_inputs));
    return shaped(weights, n_inputs);
}
