/* adapter_config.json, as peft writes it for LoRA. Modules are named here as peft names them: by
 * their whole path in the model. */
#ifndef ALIGN_MODEL_ADAPTER_CONFIG_H
#define ALIGN_MODEL_ADAPTER_CONFIG_H

#include "format/json.h"

#define ADAPTER_CONFIG "adapter_config.json"
#define ADAPTER_WEIGHTS "adapter_model.safetensors"
#define ADAPTER_PICKLE "adapter_model.bin"

enum adapter_task {
    ADAPTER_ANY_TASK,
    ADAPTER_CAUSAL_LM,
    ADAPTER_SEQ_CLS
};

/* Values for the modules whose names match a regular expression. */
struct adapter_patterns {
    size_t count;
    struct adapter_pattern *list;
};

struct adapter_config {
    const struct json *json;
    enum adapter_task task;
    int rank;
    double alpha;
    bool use_rslora, use_dora, lora_bias;
    struct adapter_patterns ranks, alphas;
    struct adapter_patterns targets, exclusions; /* where those are not lists */

    /* Set once a regular expression has taken too long. The answers below then mean nothing. */
    bool gave_up;
};

/* Borrows JSON. Refuses by name what is not plain LoRA or DoRA, or needs another base than the one
 * that was saved. OUT starts zeroed, and needs releasing either way. */
int adapter_config_read(struct adapter_config *out, const struct json *json, struct error *err);
void adapter_config_release(struct adapter_config *config);

int adapter_config_rank(struct adapter_config *config, const char *module);

/* What the product of B and A is multiplied by. */
double adapter_config_scale(struct adapter_config *config, const char *module);

/* Whether the config says which modules have LoRA, and whether MODULE, of a layer, is one. */
bool adapter_config_names_targets(const struct adapter_config *config);
bool adapter_config_targets(struct adapter_config *config, const char *module);

/* Whether target_parameters has the tensor NAME, and whether modules_to_save has its module. */
bool adapter_config_targets_tensor(const struct adapter_config *config, const char *name);
bool adapter_config_saves(const struct adapter_config *config, const char *name);

/* The list of the tokens whose rows were trained in MODULE, or NULL. */
const struct json *adapter_config_tokens(const struct adapter_config *config, const char *module);

#endif
