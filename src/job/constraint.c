#include "job/constraint.h"

#include <stdlib.h>
#include <string.h>

#include "format/json_writer.h"

/* Beyond these, the grammars that no request holds go, the least recently used first. */
enum {
    MAX_KEPT = 256,
    MAX_KEPT_BYTES = 256 << 20
};

struct constraints {
    const struct tokenizer *tokenizer;
    int n_vocab;
    struct lexicon *lexicon; /* once a request has needed it */
    struct constraint *newest;
};

struct constraints *constraints_new(const struct tokenizer *tokenizer, int n_vocab)
{
    return xmemdup(&(struct constraints){tokenizer, n_vocab}, sizeof(struct constraints));
}

static void forget_beyond(struct constraints *constraints, size_t max_count, size_t max_bytes)
{
    size_t count = 0, n_bytes = 0;

    for (struct constraint **link = &constraints->newest; *link;) {
        struct constraint *constraint = *link;

        n_bytes += grammar_bytes(constraint->grammar);
        if (constraint->n_holders > 0 || (++count <= max_count && n_bytes <= max_bytes)) {
            link = &constraint->older;
            continue;
        }
        *link = constraint->older;
        grammar_free(constraint->grammar);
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
    free(constraints);
}

static void append_token(struct buffer *out, const void *tokenizer, int32_t id)
{
    tokenizer_token_bytes(out, tokenizer, id);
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
static struct constraint *find(struct constraints *constraints, const char *key)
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

int constraints_hold(struct constraint **out, struct constraints *constraints,
                     const struct params *params, struct error *err)
{
    int n_set = params_count_set(params, CONSTRAINS);
    struct constraint fresh = {0};

    *out = NULL;
    if (n_set != 1)
        return n_set == 0 ? 0
                          : error_set(err, STATUS_DATA,
                                      "json_schema, regex and choice are three constraints; give "
                                      "one of them");
    json_begin_object(&fresh.key);
    params_write(&fresh.key, params, CONSTRAINS);
    json_end_object(&fresh.key);
    if ((*out = find(constraints, fresh.key.data)) || compile(&fresh.grammar, &fresh.key, err) < 0)
        buffer_free(&fresh.key);
    else
        *out = xmemdup(&fresh, sizeof fresh);
    if (!*out)
        return -1;
    if (!constraints->lexicon)
        constraints->lexicon =
            lexicon_new(constraints->n_vocab, append_token, constraints->tokenizer);
    (*out)->lexicon = constraints->lexicon;
    (*out)->n_holders++;
    (*out)->older = constraints->newest;
    constraints->newest = *out;
    forget_beyond(constraints, MAX_KEPT, MAX_KEPT_BYTES);
    return 0;
}

void constraint_release(struct constraint *constraint)
{
    if (constraint)
        constraint->n_holders--;
}
