/* Each gate can fail: a fault is planted between the engine and a sound backend, and must be caught
 * where it first shows. */
#include "verify/gate.h"

#include "cpu/cpu.h"
#include "model/model.h"
#include "tests/unit/unit.h"

enum {
    N_PROMPTS = 6,
    N_PAGES = 256,
    MAX_POSITIONS = 512
};
enum {
    BAD_SLOT = 20,
    BAD_STEP = 7,
    STALE_FROM = 2 * PAGE_TOKENS
};

enum fault {
    FAULT_NONE,
    FAULT_SLOT,
    FAULT_STALE_PAGE,
    FAULT_ROPE_BASE
};

struct faulty {
    struct backend backend;
    struct backend *sound;
    enum fault fault;
};

static int faulty_submit(struct backend *backend, const struct batch *batch, struct error *err)
{
    struct faulty *faulty = (struct faulty *)backend;
    struct span spans[GATE_SLOTS];
    int32_t pages[GATE_SLOTS][MAX_POSITIONS / PAGE_TOKENS];
    struct batch changed = *batch;

    /* From some position on, decoding reads its first page again in place of its second. */
    for (int i = 0; i < batch->n_spans; i++) {
        spans[i] = batch->spans[i];
        if (faulty->fault == FAULT_STALE_PAGE && spans[i].n_rows == 1 &&
            spans[i].position >= STALE_FROM) {
            memcpy(pages[i], spans[i].pages,
                   (size_t)(spans[i].position / PAGE_TOKENS + 1) * sizeof(int32_t));
            pages[i][1] = pages[i][0];
            spans[i].pages = pages[i];
        }
    }
    changed.spans = spans;
    if (faulty->sound->ops->submit(faulty->sound, &changed, err) < 0)
        return -1;

    /* One bit of one logit, in a slot that only a full batch reaches. */
    if (faulty->fault == FAULT_SLOT && batch->n_spans > BAD_SLOT && batch->n_picks > BAD_SLOT &&
        batch->picks[BAD_SLOT].step == BAD_STEP)
        *(unsigned char *)batch->picks[BAD_SLOT].logits ^= 1;
    return 0;
}

static int faulty_wait(const struct pick_result **out, struct backend *backend, struct error *err)
{
    struct backend *sound = ((struct faulty *)backend)->sound;

    return sound->ops->wait(out, sound, err);
}

static enum token_role role_of(const void *context, int32_t id)
{
    (void)context, (void)id;
    return TOKEN_ORDINARY;
}

/* A larger base leaves the first frequency at 1, and lowers each next one more. */
static void spoil_frequencies(struct plan *plan)
{
    struct plan_vector *frequencies = &plan->vectors[plan->rotations[0].frequencies];
    float factor = 1;

    for (int i = 0; i < frequencies->n; i++) {
        frequencies->values[i] *= factor;
        factor *= 0.5F;
    }
}

static void check_verdict(struct verdict *verdict, const char *wanted)
{
    assert_int_equal(verdict->passed, wanted == NULL);
    assert_contains(verdict->evidence.data, wanted ? wanted : "\"first_divergence\":null");
    buffer_free(&verdict->evidence);
    buffer_free(&verdict->reason);
}

/* Each of the three is NULL for a gate that must pass, or a part of its evidence. */
static void check(enum fault fault, const char *cache, const char *batch, const char *reference)
{
    static const struct backend_ops ops = {.submit = faulty_submit, .wait = faulty_wait};
    struct engine_config config = {.n_slots = GATE_SLOTS,
                                   .prefill_chunk = 512,
                                   .prefix_cache = true,
                                   .n_stages = 1,
                                   .draft_tokens = 4};
    struct faulty faulty = {.fault = fault};
    struct engine_model loaded = {&faulty.backend, .n_pages = N_PAGES, .cost = {1e9, 0, 0, 1e9}};
    struct gate_subject subject = {&loaded, config};
    struct gate_prompt prompts[N_PROMPTS] = {0};
    struct verdict verdict = {0};
    char *folder = unit_source_path("tests/fixtures/llama");
    char *path = path_join(folder, "reference.jsonl");
    struct model *model;

    assert_int_equal(model_open(&model, folder, NULL), 0);
    if (fault == FAULT_ROPE_BASE)
        spoil_frequencies(&model->plan);
    loaded.n_vocab = model->plan.n_vocab;
    loaded.limits = engine_limits(&config, MAX_POSITIONS, 0);
    assert_int_equal(cpu_open(&faulty.sound,
                              &(struct backend_options){.n_threads = 1, .kv_dtype = DTYPE_F32},
                              NULL),
                     0);
    assert_int_equal(faulty.sound->ops->load(faulty.sound, &model->plan, &loaded.limits, NULL), 0);
    assert_int_equal(faulty.sound->ops->reserve(faulty.sound, N_PAGES, 0, NULL), 0);
    faulty.backend = (struct backend){&ops, faulty.sound->info};
    for (int i = 0; i < N_PROMPTS; i++) {
        prompts[i].index = (uint64_t)i;
        for (int j = 0; j < 12 + i / 2 * 7; j++)
            token_list_push(&prompts[i].ids, 5 + (i * 31 + j * 17) % 300);
    }
    assert_int_equal(gate_cache(&verdict, &subject, prompts, N_PROMPTS, NULL), 0);
    check_verdict(&verdict, cache);
    assert_int_equal(
        gate_batch(&verdict, &subject, prompts, N_PROMPTS, &(struct special_check){role_of}, NULL),
        0);
    check_verdict(&verdict, batch);
    assert_int_equal(
        gate_reference(&verdict, &subject, path, (struct reference_limits){1, 1, 1e-3}, NULL), 0);
    check_verdict(&verdict, reference);
    for (int i = 0; i < N_PROMPTS; i++)
        token_list_free(&prompts[i].ids);
    backend_close(faulty.sound);
    model_close(model);
    free(path);
    free(folder);
}

TEST(a_sound_backend_passes)
{
    check(FAULT_NONE, NULL, NULL, NULL);
}

/* Slot 20 of 32 holds prompt 20 % 6. */
TEST(a_row_that_depends_on_its_slot_fails_the_batch_gate)
{
    check(FAULT_SLOT, NULL, "{\"way\":\"32 slots\",\"prompt\":2,\"step\":7,", NULL);
}

/* Prompt 0 has 12 tokens, so step 21 is the first to read from position 32. The batch gate sees it
 * too, since a draft is checked in a span of several rows. */
TEST(a_stale_page_fails_the_cache_gate)
{
    check(FAULT_STALE_PAGE, "{\"way\":\"cached\",\"prompt\":0,\"step\":21,",
          "\"first_divergence\":{", NULL);
}

/* The reference's first prompt is one token, which nothing rotates, and at step 1 transformers
 * itself moves by less than the threshold under these frequencies. */
TEST(a_wrong_rope_base_fails_only_the_reference_gate)
{
    check(FAULT_ROPE_BASE, NULL, NULL, "{\"way\":\"reference\",\"prompt\":0,\"step\":2,");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_backend_passes),
        cmocka_unit_test(a_row_that_depends_on_its_slot_fails_the_batch_gate),
        cmocka_unit_test(a_stale_page_fails_the_cache_gate),
        cmocka_unit_test(a_wrong_rope_base_fails_only_the_reference_gate),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
