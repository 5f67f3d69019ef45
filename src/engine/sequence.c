#include "engine/sequence.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

struct sequence *sequence_new(const struct engine_request *request, int n_vocab, void *owner)
{
    struct sequence *sequence = xcalloc(1, sizeof *sequence);
    size_t n_prompt = (size_t)request->n_prompt;
    size_t n_new = (size_t)request->n_new;

    sequence->request = *request;
    sequence->owner = owner;
    sequence->n_vocab = n_vocab;
    sequence->tokens = xcalloc(n_prompt + n_new, sizeof(int32_t));
    sequence->request.prompt =
        memcpy(sequence->tokens, request->prompt, n_prompt * sizeof(int32_t));
    if (request->forced)
        sequence->request.forced =
            memcpy(sequence->tokens + n_prompt, request->forced, n_new * sizeof(int32_t));
    if (request->n_banned > 0)
        sequence->request.banned = sequence->banned =
            xmemdup(request->banned, (size_t)request->n_banned * sizeof *request->banned);
    if (request->n_biases > 0)
        sequence->request.biases = sequence->biases =
            xmemdup(request->biases, (size_t)request->n_biases * sizeof *request->biases);

    /* From here on it is like one that was preempted after the given tokens. But mirostat
     * has to pick those again, unheard, to come by its state. */
    sequence->request.n_prompt -= request->n_given;
    sequence->request.n_new += request->n_given;
    sequence->n_guided = sequence->request.n_prompt;
    sequence->mu = 2 * request->sampling.mirostat_tau;
    if (request->sampling.mirostat == 0)
        sequence->n_asked = sequence->n_reported = request->n_given;
    return sequence;
}

void sequence_free(struct sequence *sequence)
{
    free(sequence->tokens);
    free(sequence->banned);
    free(sequence->biases);
    tally_free(sequence->tally);
    free(sequence);
}

bool sequence_looks_back(const struct sequence *sequence)
{
    const struct engine_request *request = &sequence->request;

    return sampling_has_penalties(&request->sampling) || request->sampling.mirostat > 0 ||
           request->guide.allow;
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

    if (a->request.overlay != b->request.overlay)
        return 0;
    while (n < limit && a->tokens[n] == b->tokens[n])
        n++;
    return n;
}
