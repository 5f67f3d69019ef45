#include "job/constraint.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "format/json_writer.h"

/* Beyond these, the grammars that no request holds go, the least recently used first. */
enum {
    MAX_KEPT = 256,
    MAX_KEPT_BYTES = 256 << 20
};

enum {
    MAX_EARLY_MASKS = 64
};

struct early_mask {
    struct markers markers;
    uint64_t state;
    uint32_t *bits;
};

struct constraints {
    const struct tokenizer *tokenizer;
    int n_vocab;

    pthread_mutex_t mutex; /* for all that follows, and for each constraint's place and holders */
    struct constraint *newest;

    /* Once a request has needed them. */
    struct lexicon *lexicon, *spelling;
    struct markers markers;
};

struct constraints *constraints_new(const struct tokenizer *tokenizer, int n_vocab)
{
    struct constraints fresh = {tokenizer, n_vocab, PTHREAD_MUTEX_INITIALIZER};

    return xmemdup(&fresh, sizeof fresh);
}

static size_t mask_bytes(const struct constraint *constraint)
{
    return size_ceil_div((size_t)constraint->lexicon->n_tokens, 32) * sizeof(uint32_t);
}

static void forget_early_masks(struct constraint *constraint)
{
    while (constraint->n_early_masks > 0)
        free(constraint->early_masks[--constraint->n_early_masks].bits);
}

bool constraint_find_mask(uint32_t **out, struct constraint *constraint,
                          const struct markers *markers, uint64_t state)
{
    for (size_t i = 0; i < constraint->n_early_masks; i++) {
        const struct early_mask *mask = &constraint->early_masks[i];

        *out = mask->bits;
        if (mask->state == state && memcmp(&mask->markers, markers, sizeof *markers) == 0)
            return true;
    }
    if (constraint->n_early_masks == MAX_EARLY_MASKS)
        forget_early_masks(constraint);

    size_t count = ++constraint->n_early_masks;

    *out = xcalloc(1, mask_bytes(constraint));
    constraint->early_masks =
        xreallocarray(constraint->early_masks, count, sizeof *constraint->early_masks);
    constraint->early_masks[count - 1] = (struct early_mask){*markers, state, *out};
    return false;
}

static void forget_beyond(struct constraints *constraints, size_t max_count, size_t max_bytes)
{
    size_t count = 0, n_bytes = 0;

    for (struct constraint **link = &constraints->newest; *link;) {
        struct constraint *constraint = *link;

        if (constraint->n_holders == 0)
            n_bytes += grammar_bytes(constraint->grammar) +
                       constraint->n_early_masks * mask_bytes(constraint);
        if (constraint->n_holders > 0 || (++count <= max_count && n_bytes <= max_bytes)) {
            link = &constraint->older;
            continue;
        }
        *link = constraint->older;
        grammar_free(constraint->grammar);
        forget_early_masks(constraint);
        free(constraint->early_masks);
        buffer_free(&constraint->key);
        free(constraint);
    }
}

void constraints_free(struct constraints *constraints)
{
    if (!constraints)
        return;
    forget_beyond(constraints, 0, 0);
    lexicon_free(constraints->lexicon);
    lexicon_free(constraints->spelling);
    free(constraints);
}

static void append_token(struct buffer *out, const void *tokenizer, int32_t id)
{
    tokenizer_token_bytes(out, tokenizer, id);
}

static void append_spelling(struct buffer *out, const void *tokenizer, int32_t id)
{
    tokenizer_token_spelling(out, tokenizer, id);
}

const struct lexicon *constraints_spelling(struct constraints *constraints)
{
    pthread_mutex_lock(&constraints->mutex);
    if (!constraints->spelling)
        constraints->spelling =
            lexicon_new(constraints->n_vocab, append_spelling, constraints->tokenizer);
    pthread_mutex_unlock(&constraints->mutex);
    return constraints->spelling;
}

struct markers constraints_markers(struct constraints *constraints,
                                   const struct text_folders *folders)
{
    struct chat *chat = NULL;

    pthread_mutex_lock(&constraints->mutex);
    if (!constraints->markers.open[0]) {
        chat_open(&chat, folders->tokenizer,
                  &(struct chat_options){.template_folder = folders->template}, NULL);
        constraints->markers = markers_find(chat);
        chat_close(chat);
    }
    pthread_mutex_unlock(&constraints->mutex);
    return constraints->markers;
}

/* KEY is an object whose one member is the option. */
static int compile(struct grammar **out, const struct buffer *key, struct error *err)
{
    struct json *object;

    if (json_parse(&object, NULL, key->data, key->length, NULL, err) < 0)
        return -1;

    const struct json *value = json_at(object, 0);
    int result;

    if (json_key_is(value, "regex"))
        result = grammar_from_pattern(out, value->text, value->length, err);
    else if (json_key_is(value, "choice"))
        result = grammar_from_choices(out, value, err);
    else
        result = grammar_from_schema(out, value, err);
    if (result < 0)
        error_format_prefix(err, "%s", value->key);
    json_free(object);
    return result;
}

/* Takes it out of the list. */
static struct constraint *take_out(struct constraints *constraints, const char *key)
{
    for (struct constraint **link = &constraints->newest; *link; link = &(*link)->older) {
        struct constraint *constraint = *link;

        if (strcmp(constraint->key.data, key) == 0) {
            *link = constraint->older;
            return constraint;
        }
    }
    return NULL;
}

/* Holds FRESH once it has a grammar, and before that the one with its key, if there is one. */
static struct constraint *hold(struct constraints *constraints, const struct constraint *fresh)
{
    pthread_mutex_lock(&constraints->mutex);

    struct constraint *constraint =
        fresh->grammar ? xmemdup(fresh, sizeof *fresh) : take_out(constraints, fresh->key.data);

    if (!constraints->lexicon)
        constraints->lexicon =
            lexicon_new(constraints->n_vocab, append_token, constraints->tokenizer);
    if (fresh->grammar)
        constraint->lexicon = constraints->lexicon;
    if (constraint) {
        constraint->n_holders++;
        constraint->older = constraints->newest;
        constraints->newest = constraint;
        forget_beyond(constraints, MAX_KEPT, MAX_KEPT_BYTES);
    }
    pthread_mutex_unlock(&constraints->mutex);
    return constraint;
}

int constraints_hold(struct constraint **out, struct constraints *constraints,
                     const struct params *params, struct error *err)
{
    int n_set = params_count_set(params, CONSTRAINS);
    struct constraint fresh = {.owner = constraints};

    *out = NULL;
    if (n_set == 0)
        return 0;
    if (n_set > 1)
        return error_set(err, STATUS_DATA,
                         "json_schema, regex and choice are three constraints; give one of them");
    json_begin_object(&fresh.key);
    params_write(&fresh.key, params, CONSTRAINS);
    json_end_object(&fresh.key);
    *out = hold(constraints, &fresh);
    if (!*out && compile(&fresh.grammar, &fresh.key, err) == 0)
        *out = hold(constraints, &fresh);
    else
        buffer_free(&fresh.key);
    return *out ? 0 : -1;
}

void constraint_release(struct constraint *constraint)
{
    if (!constraint)
        return;

    struct constraints *owner = constraint->owner;

    pthread_mutex_lock(&owner->mutex);
    constraint->n_holders--;
    pthread_mutex_unlock(&owner->mutex);
}
