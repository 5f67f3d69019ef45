#include "engine/tally.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/alloc.h"

static void append(struct tally *tally, int32_t id, float bias)
{
    if ((size_t)tally->n_listed == tally->capacity) {
        ARRAY_GROW(tally->list, tally->capacity, tally->capacity + 1);
        tally->n_seen = xreallocarray(tally->n_seen, tally->capacity, sizeof *tally->n_seen);
    }
    tally->list[tally->n_listed] = (struct adjustment){id, ADJUSTMENT_UNSEEN, bias};
    tally->n_seen[tally->n_listed] = 0;
    tally->place_of[id] = ++tally->n_listed;
}

struct tally *tally_new(const struct engine_request *request, int n_vocab)
{
    struct tally *tally = xcalloc(1, sizeof *tally + (size_t)n_vocab * sizeof *tally->place_of);

    tally->request = request;
    tally->n_vocab = n_vocab;
    for (int i = 0; i < request->n_biases; i++)
        append(tally, request->biases[i].id, request->biases[i].bias);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    free(tally->list);
    free(tally->n_seen);
    free(tally);
}

static void count_in(struct tally *tally, int position)
{
    int32_t id = tally->request->prompt[position];

    if (id >= tally->n_vocab) /* a draft model's padding */
        return;
    if (tally->place_of[id] == 0)
        append(tally, id, 0);

    int place = tally->place_of[id] - 1;

    if (tally->n_seen[place]++ == 0)
        tally->list[place].n_output = 0;
    tally->list[place].n_output += position >= tally->request->n_prompt;
}

static void count_out(struct tally *tally, int position)
{
    int32_t id = tally->request->prompt[position];

    if (id >= tally->n_vocab)
        return;

    int place = tally->place_of[id] - 1;

    if (--tally->n_seen[place] > 0) {
        tally->list[place].n_output -= position >= tally->request->n_prompt;
    } else if (place < tally->request->n_biases) {
        tally->list[place].n_output = ADJUSTMENT_UNSEEN;
    } else {
        tally->list[place] = tally->list[--tally->n_listed];
        tally->n_seen[place] = tally->n_seen[tally->n_listed];
        tally->place_of[tally->list[place].id] = place + 1;
        tally->place_of[id] = 0;
    }
}

void tally_move(struct tally *tally, int n_tokens)
{
    const struct engine_request *request = tally->request;
    int first = request->sampling.repetition_penalty != 1 ? 0 : request->n_prompt;

    if (!sampling_has_penalties(&request->sampling))
        return;
    if (request->penalty_window > 0)
        first = MAX(first, n_tokens - request->penalty_window);
    if (tally->first == tally->end)
        tally->first = tally->end = first;
    while (tally->end < n_tokens)
        count_in(tally, tally->end++);
    while (tally->first > first)
        count_in(tally, --tally->first);
    while (tally->end > n_tokens)
        count_out(tally, --tally->end);
    while (tally->first < first)
        count_out(tally, tally->first++);
}
