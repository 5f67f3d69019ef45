#include "engine/lookup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/alloc.h"

enum {
    MAX_ORDER = 8,
    SLOTS_PER_TOKEN = 8,
    NEAR = 24,                   /* tokens that may have been put in or left out */
    MAX_UNUSED = 2,              /* corpora that no sequence is using */
    MAX_CORPUS_TOKENS = 1 << 20, /* beyond which newcomers start another */
};

/* The lengths of the n-grams that are indexed. */
static const bool is_order[MAX_ORDER + 1] = {[2] = true, [3] = true, [5] = true, [8] = true};

/* The prompt, or an output after the last tokens of the prompt. */
struct text {
    int32_t *tokens;
    size_t capacity;
    int length, n_indexed;
    bool is_answer;
};

/* Before the token at `position` of a text. */
struct spot {
    int32_t text, position;
};

struct corpus {
    struct text *texts; /* the prompt first */
    size_t n_texts, capacity, n_tokens;

    /* By an n-gram's hash, where it last ended. Another may take its slot, which costs a draft. */
    struct spot *slots;
    size_t n_slots;

    int n_users;
    struct corpus *older;
};

/* What a sequence keeps between rounds. */
struct trail {
    struct corpus *corpus;
    int own;           /* its text */
    int n_copied;      /* of its tokens, into that */
    struct spot match; /* where the last one would go on */
};

static uint64_t hash_one_more(uint64_t hash, int32_t token)
{
    hash = (hash + (uint32_t)token + 1) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static void index_text(struct corpus *corpus, int number)
{
    struct text *text = &corpus->texts[number];

    for (; text->n_indexed < text->length; text->n_indexed++) {
        uint64_t hash = 0;

        for (int n = 1; n <= MIN(MAX_ORDER, text->n_indexed); n++) {
            hash = hash_one_more(hash, text->tokens[text->n_indexed - n]);
            if (is_order[n])
                corpus->slots[hash & (corpus->n_slots - 1)] =
                    (struct spot){number, text->n_indexed};
        }
    }
}

static void append(struct corpus *corpus, int number, const int32_t *tokens, int count)
{
    struct text *text = &corpus->texts[number];

    ARRAY_GROW(text->tokens, text->capacity, (size_t)text->length + count + 1);
    memcpy(text->tokens + text->length, tokens, (size_t)count * sizeof *tokens);
    text->length += count;
    corpus->n_tokens += (size_t)count;
    if (corpus->n_tokens * SLOTS_PER_TOKEN <= corpus->n_slots) {
        index_text(corpus, number);
        return;
    }
    while (corpus->n_tokens * SLOTS_PER_TOKEN > corpus->n_slots)
        corpus->n_slots = MAX(2 * corpus->n_slots, 1024);
    free(corpus->slots);
    corpus->slots = xcalloc(corpus->n_slots, sizeof *corpus->slots);
    for (int i = 0; i < (int)corpus->n_texts; i++) {
        corpus->texts[i].n_indexed = 0;
        index_text(corpus, i);
    }
}

static int add_text(struct corpus *corpus, const int32_t *tokens, int count, bool is_answer)
{
    ARRAY_GROW(corpus->texts, corpus->capacity, corpus->n_texts + 1);
    corpus->texts[corpus->n_texts++] = (struct text){.is_answer = is_answer};
    append(corpus, (int)corpus->n_texts - 1, tokens, count);
    return (int)corpus->n_texts - 1;
}

static struct corpus *corpus_for(struct lookup *lookup, const int32_t *prompt, int n_prompt)
{
    struct corpus *corpus = lookup->newest;

    for (; corpus; corpus = corpus->older)
        if (corpus->texts[0].length == n_prompt && corpus->n_tokens < MAX_CORPUS_TOKENS &&
            memcmp(corpus->texts[0].tokens, prompt, (size_t)n_prompt * sizeof *prompt) == 0)
            return corpus;
    corpus = xcalloc(1, sizeof *corpus);
    add_text(corpus, prompt, n_prompt, false);
    corpus->older = lookup->newest;
    return lookup->newest = corpus;
}

/* The trail starts at the beginning of the first earlier answer, or of the first output. */
static struct trail *begin_trail(struct lookup *lookup, const struct sequence *sequence)
{
    const struct engine_request *request = &sequence->request;
    struct corpus *corpus = corpus_for(lookup, sequence->tokens, request->n_prompt);
    int n_lead = MIN(request->n_prompt, LOOKUP_MAX_MATCH);
    const int32_t *lead = sequence->tokens + request->n_prompt - n_lead;
    struct trail trail = {corpus, .n_copied = request->n_prompt, {1, n_lead}};

    if (request->n_answer_tokens > 0)
        trail.match.text = (int)corpus->n_texts;
    for (int i = 0, start = 0; i < request->n_answer_tokens; i++) {
        if (request->answers[i] != ENGINE_ANSWER_END)
            continue;
        append(corpus, add_text(corpus, lead, n_lead, true), request->answers + start, i - start);
        start = i + 1;
    }
    trail.own = add_text(corpus, lead, n_lead, false);
    corpus->n_users++;
    return xmemdup(&trail, sizeof trail);
}

static void catch_up(struct trail *trail, const struct sequence *sequence)
{
    int n_new = sequence_n_final(sequence) - trail->n_copied;

    append(trail->corpus, trail->own, sequence->tokens + trail->n_copied, n_new);
    trail->n_copied += n_new;
    trail->match.position += n_new;
}

struct search {
    const struct corpus *corpus;
    const int32_t *end; /* of the sequence */
    int max_length;
    struct spot best;
    int length;
};

static void consider(struct search *search, struct spot spot)
{
    const struct text *text = &search->corpus->texts[spot.text];
    int limit = spot.position < text->length ? MIN(search->max_length, spot.position) : 0;
    int length = 0;

    while (length < limit && text->tokens[spot.position - 1 - length] == search->end[-1 - length])
        length++;
    if (length > search->length) {
        search->best = spot;
        search->length = length;
    }
}

struct lookup_match lookup_find(struct lookup *lookup, struct sequence *sequence)
{
    if (!sequence->trail)
        sequence->trail = begin_trail(lookup, sequence);

    struct trail *trail = sequence->trail;
    const struct corpus *corpus = trail->corpus;
    int n_final = sequence_n_final(sequence);
    struct search search = {corpus, sequence->tokens + n_final, MIN(n_final, LOOKUP_MAX_MATCH)};
    uint64_t hash = 0;

    catch_up(trail, sequence);
    for (int i = 0; i <= 2 * NEAR; i++)
        consider(&search, (struct spot){trail->match.text,
                                        trail->match.position + (i % 2 ? (i + 1) / 2 : -i / 2)});
    for (int n = 1; n <= MIN(MAX_ORDER, n_final); n++) {
        hash = hash_one_more(hash, search.end[-n]);
        if (is_order[n])
            consider(&search, corpus->slots[hash & (corpus->n_slots - 1)]);
    }

    bool is_in_answer = corpus->texts[search.best.text].is_answer;

    /* One token says little, but near its place in an answer to the same prompt. */
    if (search.length < 2 && !(is_in_answer && search.best.text == trail->match.text))
        return (struct lookup_match){0};
    trail->match = search.best;
    return (struct lookup_match){search.length, is_in_answer};
}

/* A match near the end of the sequence's own text repeats, as a loop would. */
int lookup_draft(struct sequence *sequence, int n_wanted)
{
    const struct trail *trail = sequence->trail;
    const struct text *text = &trail->corpus->texts[trail->match.text];
    int32_t *draft = sequence->tokens + sequence_n_final(sequence);
    int n_left = text->length - trail->match.position;

    if (trail->match.text != trail->own)
        n_wanted = MIN(n_wanted, n_left);
    for (int i = 0; i < n_wanted; i++)
        draft[i] = text->tokens[trail->match.position + i % n_left];
    return n_wanted;
}

static void drop_unused(struct lookup *lookup, int n_kept)
{
    for (struct corpus **link = &lookup->newest; *link;) {
        struct corpus *corpus = *link;

        if (corpus->n_users > 0 || n_kept-- > 0) {
            link = &corpus->older;
            continue;
        }
        *link = corpus->older;
        for (size_t i = 0; i < corpus->n_texts; i++)
            free(corpus->texts[i].tokens);
        free(corpus->texts);
        free(corpus->slots);
        free(corpus);
    }
}

void lookup_forget(struct lookup *lookup, struct sequence *sequence)
{
    if (!sequence->trail)
        return;
    catch_up(sequence->trail, sequence);
    sequence->trail->corpus->n_users--;
    free(sequence->trail);
    sequence->trail = NULL;
    drop_unused(lookup, MAX_UNUSED);
}

void lookup_release(struct lookup *lookup)
{
    drop_unused(lookup, 0);
}
