#include "runtime/cards.h"

#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "cuda/cuda.h"
#include "runtime/pipeline.h"
#include "runtime/selfcheck.h"

/* Up to USUAL_SLOTS, a slot is worth its buffers if a short sequence fits. More would only be
 * preempted unless a typical one does. */
enum {
    USUAL_SLOTS = 256,
    SHORT_TOKENS = 64
};

int cards_survey(struct cards *cards, struct error *err)
{
    const struct runtime *runtime = cards->runtime;
    const struct backend_options *options = &runtime->options.device.backend;
    struct cut_demand *demand = &cards->demand;
    size_t draft_bytes = 0;

    *demand = (struct cut_demand){&runtime->models[0]->plan, options};
    demand->n_cards = MAX(options->n_cards, 1);
    if (pipeline_survey(demand->free_bytes, runtime->loaded[0].backend, demand->n_cards, err) < 0)
        return -1;
    for (int i = 1; i < runtime->n_models; i++)
        draft_bytes += plan_weight_bytes(&runtime->models[i]->plan,
                                         options->int8 ? WEIGHTS_INT8 : WEIGHTS_STORED);
    for (int i = 0; i < demand->n_cards; i++)
        demand->free_bytes[i] -= MIN(demand->free_bytes[i], draft_bytes / (size_t)demand->n_cards);
    return 0;
}

/* The miniature has so few layers that a card of its pipeline might run hardly a kernel. */
int cards_check(const struct cards *cards, struct error *err)
{
    const struct device_options *device = &cards->runtime->options.device;
    const struct model *model = cards->runtime->models[0];

    for (int i = 0; device->backend.n_cards > 1 && i < device->backend.n_cards; i++) {
        struct device_options card = device_card(device, i);

        if (selfcheck_device(&card, model, err) < 0)
            return error_prefix(err, "cuda:%d", card.backend.device);
    }
    return selfcheck_device(device, model, err);
}

static struct cut_demand demand_for(const struct cards *cards, int n_slots, int n_tokens)
{
    struct cut_demand demand = cards->demand;
    struct engine_config config = cards->runtime->engine;

    config.n_slots = n_slots;
    demand.limits = engine_limits(&config, cards->max_seq_len, 0);
    demand.n_tokens = MIN(n_tokens, cards->max_seq_len);
    return demand;
}

static bool can_fill(const struct cards *cards, int n_slots)
{
    const uint64_t *kv_memory = cards->runtime->options.kv_memory;
    struct cut_demand demand =
        demand_for(cards, n_slots, n_slots > USUAL_SLOTS ? CUT_TYPICAL_TOKENS : SHORT_TOKENS);
    double bytes = cut_sequence_bytes(demand.plan, demand.options->kv_dtype, demand.n_tokens);

    return cut_balance(&demand).n_sequences >= n_slots &&
           (!kv_memory || n_slots * bytes <= (double)*kv_memory);
}

int cards_n_slots(const struct cards *cards)
{
    static const int counts[] = {1024, 768, 512, 384, USUAL_SLOTS, 128, 64, 32};
    size_t i = 0;

    while (i + 1 < ARRAY_SIZE(counts) && !can_fill(cards, counts[i]))
        i++;
    return counts[i];
}

size_t cards_most_free(const struct cards *cards)
{
    size_t most = 0;

    for (int i = 0; i < cards->demand.n_cards; i++)
        most = MAX(most, cards->demand.free_bytes[i]);
    return most;
}

/* The fewest cards, with these among them, that hold a sequence of N_TOKENS; or 0. */
static int n_needed(const struct cards *cards, int n_tokens)
{
    struct cut_demand demand = demand_for(cards, cards->runtime->engine.n_slots, n_tokens);

    while (cut_balance(&demand).n_sequences < 1) {
        if (demand.n_cards == BACKEND_MAX_CARDS)
            return 0;
        demand.free_bytes[demand.n_cards++] = cards_most_free(cards);
    }
    return demand.n_cards;
}

int cards_advise(const struct cards *cards, struct error *err)
{
    if (!err || err->status != STATUS_TRY_LATER || cards_most_free(cards) == 0)
        return -1;

    int n_least = n_needed(cards, SHORT_TOKENS);
    int n_longest = n_needed(cards, cards->max_seq_len);

    if (n_least == 0)
        return error_append(err, "; more cards of this size would not be enough");
    /* By the estimate they were enough, so it was a little short or the user set the limit. */
    if (n_least == cards->demand.n_cards) {
        if (cards->runtime->options.kv_memory || !strstr(err->message, "GPU memory") ||
            n_least == BACKEND_MAX_CARDS)
            return -1;
        n_least++;
    }
    error_append(err, "; the model needs %d cards of this size, as in --device cuda:0", n_least);
    for (int i = 1; i < n_least; i++)
        error_append(err, ",%d", i);
    if (n_longest > n_least)
        error_append(err, ", and %d for a sequence of %d tokens", n_longest, cards->max_seq_len);
    return -1;
}

static double bytes_on_card(const struct engine_model *models, int n_models, int card)
{
    double bytes = 0;

    for (const struct engine_model *model = models; model < models + n_models; model++) {
        const struct backend_info *info = &pipeline_card(model->backend, card)->info;

        bytes += (double)info->page_bytes * model->n_pages +
                 (double)info->window_page_bytes * model->n_window_pages +
                 (double)info->state_bytes * model->n_states;
    }
    return bytes;
}

int cards_divide_memory(uint64_t *out, struct engine_model *models, int n_models, int n_cards,
                        struct kv_demand demand, struct error *err)
{
    size_t free_bytes[BACKEND_MAX_CARDS];
    double all_free = 1;

    if (pipeline_survey(free_bytes, models[0].backend, n_cards, err) < 0)
        return -1;
    for (int i = 0; i < n_cards; i++) {
        free_bytes[i] = cuda_usable_bytes(free_bytes[i]);
        all_free += (double)free_bytes[i];
    }

    double part = MIN((double)demand.max_bytes / all_free, 1);

    for (;;) {
        double excess = 1;

        if (kv_budget_divide(out, models, n_models, &demand, err) < 0)
            return -1;
        for (int i = 0; i < n_cards; i++)
            excess = MAX(excess,
                         bytes_on_card(models, n_models, i) / (part * (double)free_bytes[i] + 1));
        if (excess == 1)
            return 0;
        demand.max_bytes = MIN(*out - 1, (uint64_t)((double)*out / excess));
    }
}
