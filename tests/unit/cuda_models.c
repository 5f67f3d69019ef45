#include "tests/unit/cuda_models.h"

#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "tests/unit/transcript.h"
#include "tests/unit/unit.h"

/* Of a row of logits, relative to its length: a few roundings to bf16's 8 bits of mantissa. */
#define TENSOR_TOLERANCE 0.04

/* More are for a real card, which gets longer steps and one more schedule. */
enum {
    MAX_SMALL_SEQUENCES = 8
};

struct model_shape preset(const char *name, int n_layers)
{
    struct model_shape shape;
    struct error err;

    if (synthetic_preset(&shape, name, n_layers, &err) < 0)
        fail_msg("%s", err.message);
    return shape;
}

static struct transcript run_on_cpu(struct backend_options options, const struct script *script)
{
    options.numerics = NUMERICS_EXACT;

    struct backend *cpu = transcript_open(cpu_open, &options, script, 256);
    struct transcript transcript =
        transcript_run(cpu, script, (struct schedule){256, script->n_sequences, script->n_kept});

    backend_close(cpu);
    return transcript;
}

/* Whether a rounding can send a token to another expert, and so move its logits far. */
static bool chooses_experts(const struct plan *plan)
{
    for (const struct op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == OP_EXPERTS && plan->buffers[op->out].n_slots < op->matmul.n_experts)
            return true;
    return false;
}

/* One prefill, then small chunks and decoding on other pages, then drafts of one sequence. */
static void check_script(const struct backend_options *options, const struct script *script)
{
    bool is_large = script->n_sequences > MAX_SMALL_SEQUENCES;
    const struct schedule whole = {is_large ? 2048 : 192, script->n_sequences, script->n_kept};
    const struct schedule others[] = {
        {23, script->n_sequences, 1, .reverse_pages = true},
        {is_large ? 300 : 70, 1, 2, .no_graph = true},
        {whole.max_rows, script->n_sequences, 1},
    };
    struct backend *gpu = transcript_open(cuda_open, options, script, whole.max_rows);
    struct transcript first = transcript_run(gpu, script, whole);

    for (int i = 0; i < (is_large ? 3 : 2); i++)
        assert_transcripts_equal(&first, transcript_run(gpu, script, others[i]));
    backend_close(gpu);
    if (options->numerics == NUMERICS_EXACT)
        assert_transcripts_equal(&first, run_on_cpu(*options, script));
    else if (!chooses_experts(script->plan))
        assert_logits_near(&first, run_on_cpu(*options, script),
                           (options->int8 ? 2 : 1) * TENSOR_TOLERANCE);
    transcript_free(first);
}

void check_synthetic(const struct backend_options *options, struct synthetic *model,
                     int n_sequences, const int *lengths)
{
    check_script(options, &(struct script){&model->plan, n_sequences, lengths, 5});
    synthetic_free(model);
}

void check_model(struct backend_options options, struct model_shape shape, enum dtype dtype,
                 int n_sequences, const int *lengths)
{
    check_synthetic(&options, synthetic_new(&shape, dtype, 1), n_sequences, lengths);
}

void check_forms(struct backend_options options, struct model_shape shape,
                 const struct packed_form *form, int rank, int n_sequences, const int *lengths)
{
    struct synthetic *model = synthetic_new(&shape, DTYPE_BF16, 1);

    if (form)
        synthetic_pack(model, *form);
    if (rank > 0)
        synthetic_adapt(model, rank, rank % 2);
    check_synthetic(&options, model, n_sequences, lengths);
}

struct model_shape heads(int n_heads, int n_kv_heads, int head_dim, int window)
{
    struct model_shape shape = preset("llama", 1);

    shape.n_heads = n_heads;
    shape.n_kv_heads = n_kv_heads;
    shape.head_dim = shape.rope.n_rotary = head_dim;
    shape.window = window;
    shape.layers[0].kind = window > 0 ? LAYER_WINDOWED : LAYER_FULL;
    return shape;
}

struct model_shape experts(int n, int n_chosen)
{
    struct model_shape shape = preset("gpt_oss", 1);

    shape.n_vocab = 50;
    shape.experts.n = n;
    shape.experts.n_chosen = n_chosen;
    return shape;
}

struct model_shape gemma4_heads(int windowed_dim, int full_dim)
{
    struct model_shape shape = preset("gemma4", 0);

    for (int i = 0; i < shape.n_layers; i++) {
        shape.layers[i].has_experts = false;
        shape.layers[i].head_dim = shape.layers[i].kind == LAYER_FULL ? full_dim : windowed_dim;
    }
    shape.score_scale = 0;
    return shape;
}
