/* Any bytes as a config and as a generation config. A config that is accepted goes on through the
 * forward pass, and must give a plan with finite constants. */
#include "tests/fuzz/fuzz.h"

#include <math.h>

#include "model/config.h"
#include "model/forward.h"
#include "model/generation_config.h"

enum {
    MAX_VECTOR = 4096,
    MAX_TENSORS = 100
};

/* Matrices of any size exist, since nothing reads them. Long vectors and late layers do not. */
static int find_zeros(struct matrix_part *out, void *source, const struct tensor_spec *spec,
                      struct error *err)
{
    static const float zeros[MAX_VECTOR];
    int *n_found = source;

    if (++*n_found > MAX_TENSORS || (spec->n_dims != 2 && tensor_spec_count(spec) > MAX_VECTOR))
        return error_set(err, STATUS_DATA, "no such tensor");
    out->data = spec->n_dims == 2 ? NULL : zeros;
    return 0;
}

static void check_attention(const struct plan *plan, const struct op_attention *op)
{
    const struct plan_cache *cache = &plan->caches[op->cache];

    assert(op->n_heads % cache->n_kv_heads == 0);
    if (op->rotation == PLAN_NONE)
        return;
    assert(isfinite(plan->rotations[op->rotation].scale));
    assert(plan->rotations[op->rotation].n_rotary <= cache->head_dim);
}

static void check_plan(const struct plan *plan)
{
    for (int i = 0; i < plan->n_buffers; i++)
        assert(plan->buffers[i].width > 0);
    for (int i = 0; i < plan->n_vectors; i++)
        for (int j = 0; j < plan->vectors[i].n; j++)
            assert(isfinite(plan->vectors[i].values[j]));
    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (op->kind == OP_STORE)
            check_attention(plan, &op->attention);
        if (op->kind == OP_MIX)
            assert(isfinite(op->mix.scalar));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct special_ids ids = {.bos = MODEL_NO_ID};
    struct json *config = NULL;
    struct json *params = NULL;
    struct model_shape shape;
    struct plan plan = {0};
    struct error err;
    int n_found = 0;

    if (json_parse(&config, NULL, (const char *)data, size, NULL, &err) < 0)
        return 0;
    if (config_read(&shape, config, &err) == 0 &&
        forward_build(&plan, &shape, &(struct tensor_source){find_zeros, &n_found}, &err) == 0)
        check_plan(&plan);
    generation_add_ids(&ids, config, SHAPE_MAX_VOCAB, &err);
    generation_params(&params, config, &err);
    plan_release(&plan);
    json_free(params);
    json_free(config);
    return 0;
}
