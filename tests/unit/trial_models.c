/* The models of the trials. */
#include "tests/unit/trial.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "tests/unit/dice.h"

static void roll_attention(struct model_shape *shape, bool long_run, struct dice *dice)
{
    static const int head_dims[] = {2, 6, 16, 22, 40, 64, 70};
    static const int windows[] = {1, 2, 15, 16, 33, 256, 270};

    shape->n_kv_heads = dice_between(dice, 1, long_run ? 1 : 3);
    shape->n_heads = shape->n_kv_heads * dice_between(dice, 1, long_run ? 3 : 7);
    shape->head_dim = head_dims[dice_between(dice, 0, long_run ? 3 : 6)] + dice_one_in(dice, 4);
    if (shape->rope.n_rotary > 0)
        shape->rope.n_rotary = 2 * dice_between(dice, 1, shape->head_dim / 2);
    shape->window = DICE_PICK(dice, windows);
    if (shape->family->modules->qkv) {
        shape->n_kv_heads = shape->n_heads;
        shape->width = shape->n_heads * shape->head_dim;
    }
}

static void roll_recurrence(struct plan_recurrence *shape, struct dice *dice)
{
    static const int value_dims[] = {1, 7, 16, 35, 64, 83};

    shape->n_key_heads = dice_between(dice, 1, 3);
    shape->n_value_heads = shape->n_key_heads * dice_between(dice, 1, 3);
    shape->key_dim = dice_between(dice, 1, 36);
    shape->value_dim = DICE_PICK(dice, value_dims);
    shape->n_taps = dice_between(dice, 1, 5);
}

static void roll_experts(struct model_experts *experts, bool long_run, struct dice *dice)
{
    bool grouped = experts->n_groups > 1;
    int group_size = dice_between(dice, 2, grouped ? 5 : 20);

    experts->n = (grouped ? experts->n_groups : 1) * group_size;
    experts->n_chosen = dice_between(dice, 1, (int)size_min(long_run ? 2 : 6, group_size));
    experts->width = dice_between(dice, 1, long_run ? 20 : 70);
}

static struct packed_form roll_packing(struct dice *dice)
{
    struct packed_form form = {.code = dice_between(dice, CODE_E4M3, CODE_U4)};

    form.block = CODE_BLOCK_UNIT * dice_between(dice, 1, 3);
    form.has_zeros = code_usual_zero(form.code) > 0 && dice_one_in(dice, 2);
    form.scale_dtype = dice_between(dice, DTYPE_F32, DTYPE_BF16);
    return form;
}

static void roll_forms(struct model_trial *trial, struct dice *dice)
{
    trial->dtype = dice_between(dice, DTYPE_F32, DTYPE_BF16);
    trial->kv_dtype = dice_one_in(dice, 3) ? DTYPE_F32 : DTYPE_F16;
    trial->int8 = dice_one_in(dice, 3);
    if (dice_one_in(dice, 3))
        trial->packing = roll_packing(dice);
    trial->rank = dice_one_in(dice, 3) ? dice_between(dice, 1, 40) : 0;
    trial->dora = dice_one_in(dice, 3);
}

struct model_trial trial_random_model(uint64_t seed)
{
    static const int lengths[] = {20, 20, 50, 70, 70, 290, 530};
    struct dice dice = {seed};
    struct model_trial trial = {.seed = seed};
    struct model_shape *shape = &trial.shape;

    synthetic_preset(shape, synthetic_preset_name((int)(seed % SYNTHETIC_N_FAMILY_PRESETS)), 0,
                     NULL);
    roll_forms(&trial, &dice);
    trial.n_tokens = DICE_PICK(&dice, lengths);
    trial.max_rows = dice_between(&dice, 8, 130);

    bool long_run = trial.n_tokens > 100;

    shape->n_vocab = shape->layer_input_vocab = dice_between(&dice, 2, 90);
    shape->width = dice_between(&dice, 3, long_run ? 40 : 100);
    shape->mlp_width = dice_between(&dice, 1, long_run ? 40 : 140);
    shape->tied = dice_one_in(&dice, 4);
    if (!shape->tied && dice_one_in(&dice, 6))
        shape->n_labels = dice_between(&dice, 1, 3);
    roll_attention(shape, long_run, &dice);
    if (shape->family->recurrent)
        roll_recurrence(&shape->recurrence, &dice);
    if (shape->experts.n > 0)
        roll_experts(&shape->experts, long_run, &dice);
    return trial;
}

/* As where one product serves N_PARTS modules: each run of outputs keeps a run of the inputs. */
static void keep_diagonal(const struct matrix *matrix, size_t n_parts)
{
    size_t n_in = matrix->n_in;
    float *weights = (float *)matrix->parts[0].data;

    for (size_t i = 0; i < matrix->n_out * n_in; i++)
        if (i / n_in * n_parts / matrix->n_out != i % n_in * n_parts / n_in)
            weights[i] = 0;
}

struct synthetic *trial_new_model(const struct model_trial *trial)
{
    struct synthetic *model = synthetic_new(&trial->shape, trial->dtype, trial->seed);
    const struct plan *plan = &model->plan;

    if (trial->packing.code != CODE_NONE)
        synthetic_pack(model, trial->packing);
    if (trial->rank > 0)
        synthetic_adapt(model, trial->rank, trial->dora);
    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if ((op->kind == OP_MATMUL || op->kind == OP_EXPERTS) && op->matmul.is_update)
            keep_diagonal(&plan->matrices[op->matmul.matrix], 1 + op->matmul.matrix % 3);
    return model;
}

struct model_trial trial_cuda_model(uint64_t seed)
{
    struct model_trial trial = trial_random_model(seed);

    if (!getenv("ALIGN_TEST_SEEDS") && trial.n_tokens > 20)
        trial.n_tokens = 20;
    if (!getenv("ALIGN_TEST_GPU") && trial.shape.width > 100) { /* It is that of all heads. */
        trial.shape.n_heads = trial.shape.n_kv_heads = 2;
        trial.shape.width = 2 * trial.shape.head_dim;
    }
    return trial;
}

int trial_n_seeds(int usual)
{
    const char *wanted = getenv("ALIGN_TEST_SEEDS");

    return wanted ? (int)strtol(wanted, NULL, 10) : usual;
}
