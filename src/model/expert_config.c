#include "model/expert_config.h"

#include <limits.h>

#include "base/alloc.h"

#define DENSE "this family has no experts"

/* So that the outputs of all experts can be counted in an int. */
enum {
    MAX_EXPERT_WIDTH = SHAPE_MAX_WIDTH / 4
};

/* transformers takes these for one another, and may save a config with another than it read. */
static const struct unsupported_key count_keys[] = {
    {"num_experts", "0", DENSE},
    {"num_local_experts", "0", DENSE},
    {"n_routed_experts", "0", DENSE},
};

static int read_count(struct fields *fields, const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(count_keys); i++)
        if (fields_has(fields, count_keys[i].key))
            key = count_keys[i].key;
    return fields_int(fields, key, 1, SHAPE_MAX_EXPERTS);
}

static void read_groups(struct model_experts *experts, struct fields *fields)
{
    experts->n_groups = fields_int_option(fields, "n_group", 1, SHAPE_MAX_EXPERTS, 1);
    experts->n_open_groups = fields_int_option(fields, "topk_group", 1, experts->n_groups, 1);

    int n_members = experts->n / experts->n_groups;
    if (experts->n_groups > 1 && (experts->n % experts->n_groups != 0 || n_members < 2))
        fields_fail(fields, "n_group (%d) does not cut %d experts into equal groups of two or more",
                    experts->n_groups, experts->n);
    if (experts->n_open_groups * n_members < experts->n_chosen)
        fields_fail(fields, "topk_group (%d) leaves fewer experts than the %d that a token takes",
                    experts->n_open_groups, experts->n_chosen);
}

static int read_shared_width(struct fields *fields, int width)
{
    int n_shared = fields_int_option(fields, "n_shared_experts", 1, SHAPE_MAX_WIDTH / width, 0);

    return fields_int_option(fields, "shared_expert_intermediate_size", 1, SHAPE_MAX_WIDTH,
                             n_shared * width);
}

static void read_dense_list(struct model_shape *shape, struct fields *fields, const char *key)
{
    const struct json *list = fields_get(fields, key);
    bool valid = json_is_absent(list) || list->type == JSON_ARRAY;

    json_for_each (item, list) {
        int64_t index = -1;

        valid = valid && json_to_int64(&index, item);
        if (index >= 0 && index < shape->n_layers)
            shape->layers[index].has_experts = false;
    }
    if (!valid)
        fields_fail(fields, "%s must be a list of layers", key);
}

static void place_experts(struct model_shape *shape, struct fields *fields)
{
    int first = fields_int_option(fields, "first_k_dense_replace", 0, INT_MAX, 0);
    int period = fields_int_option(fields, "decoder_sparse_step", 1, INT_MAX, 1);

    for (int i = first; i < shape->n_layers; i++)
        shape->layers[i].has_experts = (i + 1) % period == 0;
    if (fields_knows(fields, "mlp_only_layers"))
        read_dense_list(shape, fields, "mlp_only_layers");
}

void expert_config_read(struct model_shape *shape, struct fields *fields)
{
    const struct family_experts *names = shape->family->experts;
    struct model_experts *experts = &shape->experts;

    if (!names)
        fields_refuse_any(fields, count_keys, ARRAY_SIZE(count_keys));
    if (!names || !fields_bool_option(fields, "enable_moe_block", true))
        return;
    experts->n = read_count(fields, names->n_key);
    experts->n_chosen = fields_int(fields, names->n_chosen_key, 1, experts->n);
    experts->width = fields_int(fields, names->width_key, 1, MAX_EXPERT_WIDTH);
    experts->shared_width = read_shared_width(fields, experts->width);
    experts->normalized = fields_bool_option(fields, "norm_topk_prob", true);
    experts->scale = (float)fields_number_option(fields, "routed_scaling_factor", 0, 1e6, 1);
    read_groups(experts, fields);
    place_experts(shape, fields);
}
