#include "job/guide.h"

#include <assert.h>
#include <string.h>

enum {
    SPENT_BITS = 20
};

static_assert(MAX_REASONING_TOKENS < 1 << SPENT_BITS, "a state counts up to the budget");

/* A state, unpacked. Until the opening marker is whole, its bytes may be the answer's, so the
 * grammar reads them too. */
struct place {
    uint32_t grammar;
    struct thinking thinking;
    uint32_t n_spent; /* tokens of thinking, up to the budget */
};

static uint64_t pack(struct place place)
{
    struct thinking thinking = place.thinking;
    uint64_t high = thinking.phase << 8 | thinking.header << 6 | thinking.n_matched;

    return (high << SPENT_BITS | place.n_spent) << 32 | place.grammar;
}

static struct place unpack(uint64_t state)
{
    unsigned high = (unsigned)(state >> (32 + SPENT_BITS));

    return (struct place){(uint32_t)state,
                          {high >> 8, high >> 6 & 3, high & 63},
                          (state >> 32) & ((1U << SPENT_BITS) - 1)};
}

static bool has_budget(const struct checked_request *checked)
{
    return checked->params.max_reasoning_tokens != NO_BUDGET;
}

static bool is_guided(const struct checked_request *checked)
{
    return checked->constraint || has_budget(checked);
}

/* The grammar's state on entering THINKING's phase. With channels, an answer needs its header. */
static uint32_t grammar_at(const struct checked_request *checked, struct thinking thinking)
{
    if (thinking.phase == THINKING_INSIDE ||
        (thinking.phase < THINKING_INSIDE && checked->markers.has_channels))
        return GRAMMAR_DEAD;
    return GRAMMAR_START;
}

uint64_t guide_start(const struct checked_request *checked, struct thinking thinking)
{
    return pack((struct place){grammar_at(checked, thinking), thinking});
}

static uint32_t read_answer(const struct checked_request *checked, uint32_t state, const char *text,
                            size_t length)
{
    if (!checked->constraint || state == GRAMMAR_DEAD)
        return state;
    return grammar_read(checked->constraint->grammar, state, text, length);
}

static bool is_dead(struct place place)
{
    return place.thinking.phase == THINKING_ANSWER && place.grammar == GRAMMAR_DEAD;
}

/* A special token is not shown, so it may be part of a marker but not of the answer. */
static struct place pass_before_answer(const struct checked_request *checked, struct place place,
                                       int32_t id)
{
    size_t length;
    const char *text = lexicon_token(&length, checked->spelling, id);
    bool is_special = tokenizer_is_special(checked->job->runtime->tokenizer, id);

    for (size_t i = 0; i < length && !is_dead(place); i++) {
        bool was_inside = place.thinking.phase == THINKING_INSIDE;

        place.thinking = thinking_step(&checked->markers, place.thinking, text[i]);
        if (was_inside || place.thinking.phase == THINKING_INSIDE ||
            place.thinking.phase == THINKING_GAP)
            place.grammar = grammar_at(checked, place.thinking);
        else
            place.grammar =
                is_special ? GRAMMAR_DEAD : read_answer(checked, place.grammar, &text[i], 1);
    }
    return place;
}

uint64_t guide_advance(const struct checked_request *checked, uint64_t state, int32_t id)
{
    struct place place = unpack(state);

    if (!is_guided(checked))
        return state;
    if (place.thinking.phase != THINKING_ANSWER) {
        place.n_spent += place.thinking.phase == THINKING_INSIDE &&
                         (int32_t)place.n_spent < checked->params.max_reasoning_tokens;
        place = pass_before_answer(checked, place, id);
    } else if (checked->constraint) {
        size_t length;
        const char *text = lexicon_token(&length, checked->constraint->lexicon, id);

        place.grammar = read_answer(checked, place.grammar, text, length);
    }
    return pack(place);
}

/* The text that must come next, as the budget is spent; else NULL. */
static const char *forced_text(const struct checked_request *checked, struct place place)
{
    if ((int32_t)place.n_spent != checked->params.max_reasoning_tokens)
        return NULL;
    return thinking_way_out(&checked->markers, place.thinking);
}

/* The longest token that starts TEXT and is no stop id, or TOKEN_NONE. */
static int32_t forced_token(const struct checked_request *checked, const char *text)
{
    for (size_t length = strlen(text); length > 0; length--) {
        int32_t id = lexicon_find(checked->spelling, text, length);

        if (id >= 0 && !checked_stops_at(checked, id))
            return id;
    }
    return TOKEN_NONE;
}

/* One token may end the thinking and start the answer, but only if it has the marker's last byte.
 */
static bool fits_before_answer(const struct checked_request *checked, struct place place,
                               int32_t id)
{
    const char *close = checked->markers.close;
    size_t length;
    const char *text = lexicon_token(&length, checked->spelling, id);

    if (place.thinking.phase == THINKING_INSIDE && !memchr(text, close[strlen(close) - 1], length))
        return length > 0;
    return length > 0 && !is_dead(pass_before_answer(checked, place, id));
}

static const uint32_t *mask_before_answer(const struct checked_request *checked, struct place place)
{
    uint32_t *mask;

    place.n_spent = 0;
    if (constraint_find_mask(&mask, checked->constraint, &checked->markers, pack(place)))
        return mask;
    for (int32_t id = 0; id < checked->spelling->n_tokens; id++)
        mask[id / 32] |= (uint32_t)fits_before_answer(checked, place, id) << id % 32;
    return mask;
}

/* The tokens that fit, if any of them is no stop id; else NULL. */
static const uint32_t *fitting_tokens(const struct checked_request *checked, struct place place)
{
    const struct constraint *constraint = checked->constraint;
    const uint32_t *mask =
        place.thinking.phase == THINKING_ANSWER
            ? grammar_mask(constraint->grammar, place.grammar, constraint->lexicon)
            : mask_before_answer(checked, place);
    int64_t n_others = 0;

    for (size_t i = 0; mask && i < checked->stop_ids.count; i++)
        n_others -= mask[checked->stop_ids.ids[i] / 32] >> checked->stop_ids.ids[i] % 32 & 1;
    for (int i = 0; mask && i < constraint->lexicon->n_tokens && n_others <= 0; i += 32)
        n_others += __builtin_popcount(mask[i / 32]);
    return n_others > 0 ? mask : NULL;
}

enum guide_verdict guide_judge(const struct checked_request *checked, uint64_t state)
{
    struct place place = unpack(state);
    const char *forced = forced_text(checked, place);

    if (forced)
        return forced_token(checked, forced) == TOKEN_NONE ? GUIDE_STUCK : GUIDE_GOES_ON;
    if (!checked->constraint || fitting_tokens(checked, place))
        return GUIDE_GOES_ON;
    return grammar_accepts(checked->constraint->grammar, place.grammar) ? GUIDE_COMPLETE
                                                                        : GUIDE_STUCK;
}

static uint64_t advance(const void *checked, uint64_t state, int32_t id)
{
    return guide_advance(checked, state, id);
}

static size_t mask_bytes(const struct checked_request *checked)
{
    return size_ceil_div((size_t)job_model(checked->job)->plan.n_vocab, 32) * sizeof(uint32_t);
}

static bool allow_only(uint32_t *mask, const struct checked_request *checked, int32_t id)
{
    if (id == TOKEN_NONE)
        return false;
    memset(mask, 0, mask_bytes(checked));
    mask[id / 32] = 1U << id % 32;
    return true;
}

/* Where nothing fits, the completion has ended, and only a draft looks further. */
static bool allow(uint32_t *mask, const void *context, uint64_t state)
{
    const struct checked_request *checked = context;
    struct place place = unpack(state);
    const char *forced = forced_text(checked, place);

    if (forced)
        return allow_only(mask, checked, forced_token(checked, forced));

    const uint32_t *fitting = checked->constraint ? fitting_tokens(checked, place) : NULL;

    if (!fitting)
        return false;

    uint32_t may_stop = grammar_accepts(checked->constraint->grammar, place.grammar);

    memcpy(mask, fitting, mask_bytes(checked));
    for (size_t i = 0; i < checked->stop_ids.count; i++) {
        int32_t id = checked->stop_ids.ids[i];

        mask[id / 32] = (mask[id / 32] & ~(1U << id % 32)) | may_stop << id % 32;
    }
    return true;
}

struct engine_guide guide_of(const struct checked_request *checked)
{
    return is_guided(checked) ? (struct engine_guide){advance, allow, checked}
                              : (struct engine_guide){0};
}
