#include "engine/sequence.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

struct sequence *sequence_new(const struct engine_request *request, int n_vocab, void *owner)
{
    struct sequence *sequence = xcalloc(1, sizeof *sequence);
    size_t n_prompt = (size_t)request->n_prompt;
    size_t n_new = (size_t)request->n_new;

    sequence->request = *request;
    sequence->owner = owner;
    sequence->n_vocab = n_vocab;
    sequence->n_guided = request->n_prompt;
    sequence->tokens = xcalloc(n_prompt + n_new, sizeof(int32_t));
    sequence->request.prompt =
        memcpy(sequence->tokens, request->prompt, n_prompt * sizeof(int32_t));
    if (request->forced)
        sequence->request.forced =
            memcpy(sequence->tokens + n_prompt, request->forced, n_new * sizeof(int32_t));
    if (request->n_banned > 0) {
        sequence->banned = xcalloc((size_t)request->n_banned, sizeof(int32_t));
        memcpy(sequence->banned, request->banned, (size_t)request->n_banned * sizeof(int32_t));
    }
    sequence->request.banned = sequence->banned;

    /* From here on it is like one that was preempted after the given tokens. */
    sequence->request.n_prompt -= request->n_given;
    sequence->request.n_new += request->n_given;
    sequence->n_asked = sequence->n_reported = request->n_given;
    return sequence;
}

void sequence_free(struct sequence *sequence)
{
    free(sequence->tokens);
    free(sequence->banned);
    free(sequence);
}

bool sequence_has_penalties(const struct sequence *sequence)
{
    const struct sampling *sampling = &sequence->request.sampling;

    return sampling->repetition_penalty != 1 || sampling->presence_penalty != 0 ||
           sampling->frequency_penalty != 0;
}

bool sequence_looks_back(const struct sequence *sequence)
{
    return sequence_has_penalties(sequence) || sequence->request.guide.allow;
}

bool sequence_allow(uint32_t *mask, struct sequence *sequence, int n_tokens)
{
    const struct engine_guide *guide = &sequence->request.guide;
    uint64_t state = sequence->request.guide_state;

    for (int i = sequence->n_guided; i < n_tokens; i++) {
        if (sequence->tokens[i] >= sequence->n_vocab) /* a draft model's padding */
            return false;
        state = guide->advance(guide->context, state, sequence->tokens[i]);
        if (i < sequence_n_final(sequence)) {
            sequence->request.guide_state = state;
            sequence->n_guided = i + 1;
        }
    }
    return guide->allow(mask, guide->context, state);
}

int sequence_common_prefix(const struct sequence *a, const struct sequence *b)
{
    int limit = MIN(a->request.n_prompt, b->request.n_prompt);
    int n = 0;

    while (n < limit && a->tokens[n] == b->tokens[n])
        n++;
    return n;
}
