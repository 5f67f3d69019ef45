#include "job/guide.h"

#include <string.h>

uint64_t guide_start(const struct checked_request *checked)
{
    (void)checked;
    return GRAMMAR_START;
}

uint64_t guide_advance(const struct checked_request *checked, uint64_t state, int32_t id)
{
    const struct constraint *constraint = checked->constraint;
    size_t length;

    if (!constraint)
        return state;

    const char *text = lexicon_token(&length, constraint->lexicon, id);

    return grammar_read(constraint->grammar, (uint32_t)state, text, length);
}

/* The tokens that fit, if any of them is no stop id; else NULL. */
static const uint32_t *fitting_tokens(const struct checked_request *checked, uint32_t state)
{
    const struct constraint *constraint = checked->constraint;
    const uint32_t *mask = grammar_mask(constraint->grammar, state, constraint->lexicon);
    int64_t n_others = 0;

    for (size_t i = 0; mask && i < checked->stop_ids.count; i++)
        n_others -= mask[checked->stop_ids.ids[i] / 32] >> checked->stop_ids.ids[i] % 32 & 1;
    for (int i = 0; mask && i < constraint->lexicon->n_tokens && n_others <= 0; i += 32)
        n_others += __builtin_popcount(mask[i / 32]);
    return n_others > 0 ? mask : NULL;
}

enum guide_verdict guide_judge(const struct checked_request *checked, uint64_t state)
{
    if (!checked->constraint || fitting_tokens(checked, (uint32_t)state))
        return GUIDE_GOES_ON;
    return grammar_accepts(checked->constraint->grammar, (uint32_t)state) ? GUIDE_COMPLETE
                                                                          : GUIDE_STUCK;
}

static uint64_t advance(const void *checked, uint64_t state, int32_t id)
{
    return guide_advance(checked, state, id);
}

/* Where nothing fits, the completion has ended, and only a draft looks further. */
static bool allow(uint32_t *mask, const void *context, uint64_t state)
{
    const struct checked_request *checked = context;
    const struct constraint *constraint = checked->constraint;
    const uint32_t *fitting = fitting_tokens(checked, (uint32_t)state);
    uint32_t may_stop = grammar_accepts(constraint->grammar, (uint32_t)state);

    if (!fitting)
        return false;
    memcpy(mask, fitting, size_ceil_div((size_t)constraint->lexicon->n_tokens, 32) * sizeof *mask);
    for (size_t i = 0; i < checked->stop_ids.count; i++) {
        int32_t id = checked->stop_ids.ids[i];

        mask[id / 32] = (mask[id / 32] & ~(1U << id % 32)) | may_stop << id % 32;
    }
    return true;
}

struct engine_guide guide_of(const struct checked_request *checked)
{
    return checked->constraint ? (struct engine_guide){advance, allow, checked}
                               : (struct engine_guide){0};
}
