/* All that decides a job's rows besides the weights and the records, and the receipt that says so.
 */
#ifndef ALIGN_JOB_SETTINGS_H
#define ALIGN_JOB_SETTINGS_H

#include "job/params.h"
#include "prompt/request.h"
#include "runtime/runtime.h"

#define NO_LOGPROBS (-1)

struct settings_options {
    struct params flags;
    enum request_mode mode;
    int logprobs; /* K, or NO_LOGPROBS */
    bool echo;
};

/* Start one as `= {0}`. */
struct settings {
    const struct runtime *runtime;
    struct params params; /* the defaults, the generation config if asked for, and the flags */
    enum request_mode mode;
    int logprobs, n_top; /* n_top is K, or the whole vocabulary if that is less */
    bool echo;
    struct id_list eos;
    int32_t bos; /* or TOKEN_NONE */

    struct arena arena;
    char job[DIGEST_HEX_SIZE]; /* set by settings_receipt */
};

/* Needs an open runtime, loaded or not. It and the flags' lists must outlive the settings. */
int settings_init(struct settings *settings, const struct settings_options *options,
                  const struct runtime *runtime, struct error *err);
void settings_release(struct settings *settings);

/* The options of an earlier job, from its receipt's `sampling`. Lists go into ARENA. */
int settings_options_read(struct settings_options *out, struct arena *arena, const char *sampling,
                          struct error *err);

/* Lays the checkpoint's generation config over PARAMS. Fails with status 65. */
int settings_apply_generation_config(struct params *params, struct arena *arena,
                                     const struct model *model, struct error *err);

/* Fails with STATUS unless PARAMS stay inside the model's context and vocabulary. */
int settings_check_params(const struct params *params, const struct model *model, int status,
                          struct error *err);

/* Needs a loaded runtime. The receipt's strings last as long as the settings. */
void settings_receipt(struct receipt *out, struct settings *settings, struct sharding shard);

#endif
