/* A second implementation of exact-1, written from align-numerics(7) and the checkpoint formats
 * alone. It includes and links nothing of align, takes one token at a time, and exits on any error.
 * When it disagrees with align, either a kernel or the manual is wrong: do not settle that by
 * copying from the kernels. */
#ifndef ALIGN_TESTS_SPEC_H
#define ALIGN_TESTS_SPEC_H

#include <cJSON.h>
#include <stdbool.h>
#include <stdint.h>

/* memory.c */

struct vector {
    int n;
    float *x;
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

/* These last for the token. A slice is no copy. */
char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct vector zeros(int n);
struct vector slice(struct vector v, int index, int n);

struct vector copy_of(enum span span, struct vector v);

/* checkpoint.c */

/* [n_rows][n_columns], widened. Leading dimensions count as rows. `x` is NULL if there is none. */
struct tensor {
    int n_rows, n_columns;
    float *x;
};

void checkpoint_open(const char *folder);

/* NAME is without the prefix of the model, as "layers.0.mlp.up_proj.weight". */
struct tensor tensor_or_none(const char *name);
struct tensor tensor(const char *name);
struct vector values_of(struct tensor t);
struct vector row_of(struct tensor t, int row);

/* A key of the text model's config, or NULL if it is missing or null. */
const cJSON *setting(const char *key);
bool family_is(const char *model_types); /* separated by spaces */

const cJSON *member(const cJSON *object, const char *key);
double number(const cJSON *item, double otherwise);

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
double exp_in_double(double x);
double log_in_double(double x);
float round_to_f16(float x);
float round_up_to_bf16(float x);

/* product.c: matrix products and embeddings, and "INT8" */

extern bool use_int8;

/* The layer NAME, with its bias if it has one. */
struct vector linear(const char *name, struct vector in);
struct vector product(struct tensor matrix, struct vector in);
struct vector embedding(struct tensor table, int id);

/* rotation.c: "Rotation". Turns one head in place. */
void rotate(struct vector head, int position);

/* layers.c: "LAYERS" */

extern bool cache_is_f16;

struct vector add(struct vector a, struct vector b);
struct vector norm(struct vector v, struct vector weight, float epsilon, bool centred);

/* What one layer remembers of the sequence. */
struct memory {
    struct vector *keys, *values; /* [position], all heads */
    struct vector *channels;      /* [position], of a DeltaNet before its convolution */
    struct vector state;
};

struct attention {
    int head_size, window;
    float scale;
};

void remember(struct memory *memory, int position, struct vector keys, struct vector values);
struct vector attend(const struct memory *memory, int position, struct vector queries,
                     const struct attention *attention);
struct vector convolve(struct memory *memory, int position, struct vector channels,
                       struct tensor taps);

/* Advances one value head, whose STATE is [value][key], and returns o. */
struct vector recur(struct vector state, struct vector q, struct vector k, struct vector v,
                    float beta, float decay);

/* model.c: how each family puts those together */

void model_start(int n_positions);
struct vector model_logits(int token, int position, bool wanted);

/* pick.c: "LOGITS" */

struct sampler {
    float temperature, top_p, min_p, repetition, presence, frequency;
    int top_k;
    uint64_t seed, index;
    uint32_t sample;
    const cJSON *banned; /* ids, or NULL */
};

struct vector log_probabilities(struct vector logits);

/* The id that follows ID in a top list, or the first one for -1. */
int next_likeliest(struct vector logits, int id);

/* The token after the N_PROMPT ids of the prompt and the STEP ids of the output in TOKENS. */
int pick(struct vector logits, const struct sampler *sampler, const int *tokens, int n_prompt,
         int step);

#endif
