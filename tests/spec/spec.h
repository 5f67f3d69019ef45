/* A second implementation of exact-1 and block-1, written from align-numerics(7) and the checkpoint
 * formats alone. It includes and links nothing of align, takes one token at a time, and exits on
 * any error. When it disagrees with align, either a kernel or the manual is wrong: do not settle
 * that by copying from the kernels. */
#ifndef ALIGN_TESTS_SPEC_H
#define ALIGN_TESTS_SPEC_H

#include <cJSON.h>
#include <stdbool.h>
#include <stdint.h>

/* vector.c */

struct vector {
    int n;
    float *x;
};

/* [n_rows][n_columns]. Leading dimensions count as rows. */
struct tensor {
    int n_rows, n_columns;
    float *x;
    bool is_bf16; /* in the checkpoint */
};

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory that lasts until forget is called for its span or a longer one. */
enum span {
    FOR_TOKEN,
    FOR_SEQUENCE,
    FOR_EVER
};

void *allocate(enum span span, size_t n, size_t size);
void forget(enum span span);
struct vector copy_of(enum span span, struct vector v);
void put(struct vector into, struct vector v);

/* Views. A slice is run INDEX of the runs of N values. */
struct vector slice(struct vector v, int index, int n);
struct vector values_of(struct tensor t);
struct vector row_of(struct tensor t, int row);
struct tensor shaped(struct vector v, int n_columns);

/* The results of these last for the token. */
char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct vector zeros(int n);
struct vector filled(int n, float x);
struct vector plus(struct vector a, struct vector b); /* A itself, if B has no values */
struct vector times(struct vector a, struct vector b);
struct vector scaled(struct vector v, float factor);
struct vector each(float (*function)(float), struct vector v);
struct tensor transposed(struct tensor t);

/* Run WHICH of every N_KINDS runs of SIZE values. */
struct vector every(struct vector v, int size, int n_kinds, int which);

/* checkpoint.c */

#define QWEN3_5 "qwen3_5_text qwen3_5_moe_text"
#define GEMMA4 "gemma4_text"
#define GEMMA "gemma2 gemma3_text " GEMMA4

void checkpoint_open(const char *folder, const char *adapter);

/* NAME is without the prefix of the model, as "layers.0.mlp.up_proj.weight". Values are widened,
 * and an I32 gives its eight 4-bit codes. `x` is NULL if there is no such tensor. */
struct tensor tensor_or_none(const char *name);
struct tensor tensor(const char *name);

/* A key of the text model's config, or of the adapter's; NULL if it is missing or null. */
const cJSON *setting(const char *key);
const cJSON *adapter_setting(const char *key);
int count(const char *key);
bool family_is(const char *model_types); /* separated by spaces */

const cJSON *member(const cJSON *object, const char *key);
double number(const cJSON *item, double otherwise);
bool flag(const cJSON *item, bool otherwise);

/* stored.c: "QUANTIZED CHECKPOINTS" */

struct tensor stored_matrix(const char *name);

/* One expert's part of the tensor NAME: as it lies there, or as [output][input]. */
struct vector share_of(const char *name, int expert, int n_experts);
struct tensor stored_expert(const char *name, int expert, int n_experts, int n_inputs);

/* arithmetic.c: "Notation" and "Functions" */

float chain(struct vector x, struct vector y);
float lane_sum(struct vector v);
float lane_sum_of_squares(struct vector v);
float maximum(struct vector v);
float spec_exp(float x);
float spec_log(float x);
float spec_log1p(float y);
float softplus(float x);
float sigmoid(float x);
float silu(float x);
float gelu(float x);
float gelu_erf(float x);
float cap(float x, float c);
double exp_in_double(double x);
double log_in_double(double x);
float round_to_f16(float x);
float round_up_to_bf16(float x);

/* adapter.c: "ADAPTERS" */

/* With the scale in `a` and `bias`. Without an adapter, none of these has values. */
struct update {
    struct tensor a, b;
    struct vector bias, magnitude;
};

struct update update_of(const char *name, struct tensor a, struct tensor b, struct vector bias);
struct update update_of_layer(const char *name);
struct update update_of_expert(const char *name, int expert, int n_experts);
struct vector dora_gains(const struct update *update, struct tensor base);

/* linear.c: matrix products and embeddings, and "INT8" */

#define NO_RESIDUAL ((struct vector){0})

extern bool use_int8;

struct linear {
    struct tensor weights;
    struct vector bias;
    struct update update;
    bool precise; /* never rounded */
    bool is_head;
};

struct linear linear_named(const char *name);
struct vector linear_apply(const struct linear *layer, struct vector in, struct vector residual);
struct vector linear(const char *name, struct vector in);
struct vector precise_linear(const char *name, struct vector in);
struct vector embedding(const char *name, int id);

/* rotation.c: "Rotation" */

extern int max_seq_len;

int n_rotating(int head_size);
void rotate(struct vector head, int position, bool in_sliding_layer);
float query_factor(int position);

/* layers.c: the arithmetic of norms, "Attention" and "Gated DeltaNet" */

extern bool cache_is_f16;

struct vector norm(struct vector v, struct vector weight, bool centred);

/* What one layer remembers of the sequence. */
struct memory {
    struct vector *keys, *values; /* [position], all heads */
    struct vector *channels;      /* [position], of a DeltaNet before its convolution */
    struct vector state;
};

struct attention {
    int head_size, window;
    float scale, cap;
    const float *sinks; /* [head], or NULL */
};

/* One query head, and what it looks at. */
struct look {
    const struct memory *memory;
    const struct attention *attention;
    struct vector query;
    int kv_head;
};

/* M, L and O of one query head, or m, l and o of one chunk. */
struct softmax {
    float top, total;
    struct vector out;
};

void remember(struct memory *memory, int position, struct vector keys, struct vector values);
struct vector attend(const struct memory *memory, int position, struct vector queries,
                     const struct attention *attention);
struct vector convolve(struct memory *memory, int position, struct vector channels,
                       struct tensor taps);

/* Advances one value head, whose STATE is [value][key], and returns o. */
struct vector recur(struct vector state, struct vector q, struct vector k, struct vector v,
                    float beta, float decay);

/* block.c: "BLOCK" */

extern bool use_block;

struct vector block_product(struct tensor matrix, struct vector in);
struct vector block_embedding(struct vector row);

/* Over the keys from FIRST to LAST, which lie in one chunk and are remembered unrounded. */
struct softmax block_chunk(const struct look *look, int first, int last);

/* model.c: how each family puts its layers together */

/* One layer at one position. */
struct place {
    int layer, position;
    struct memory *memories; /* [layer] */
};

int n_layers(void);
const char *name_in(const struct place *at, const char *part);
struct vector weights_in(const struct place *at, const char *part);
struct vector norm_by(const char *name, struct vector v);

bool is_also_head(const char *table);
void model_start(int n_positions);
struct vector model_run(int token, int position); /* up to the last norm */
struct vector model_logits(struct vector hidden);

/* attention.c: each family's sublayers that look back, up to their last product */

struct vector self_attention(const struct place *at, struct vector in);
struct vector delta_net(const struct place *at, struct vector in);

/* experts.c: "MLP" and "Experts" */

struct vector mlp_hidden(const char *name, struct vector in); /* up to its last product */
const char *router_of(const struct place *at);                /* NULL in a dense layer */
struct vector experts(const struct place *at, struct vector to_route, struct vector in);

/* pick.c and filters.c: "LOGITS" */

struct sampler {
    float temperature, top_p, min_p, repetition, presence, frequency;
    float top_n_sigma, tail_free, typical_p, tau, eta, mu;
    int top_k, last_n, mirostat;
    uint64_t seed, index;
    uint32_t sample;
    const cJSON *banned; /* ids, or NULL */
    const cJSON *biases; /* by id, or NULL */
};

float sum_in_parts(struct vector terms);
struct vector log_probabilities(struct vector logits);

/* The index that follows ID in the order of a top list, or the first one for -1. */
int next_greatest(struct vector logits, int id);

/* The row of "Processed log-probabilities". TOKENS has the prompt, then STEP ids of the output. */
struct vector processed(struct vector logits, const struct sampler *sampler, const int *tokens,
                        int n_prompt, int step);

/* Steps 2 to 9, with -infinity for what is not kept. */
struct vector filtered(struct vector x, const struct sampler *sampler);
float next_mu(struct vector z, int winner, const struct sampler *sampler);
int pick(struct vector z, const struct sampler *sampler, int step);

#endif
