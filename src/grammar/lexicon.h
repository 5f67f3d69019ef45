/* The bytes of every token, as a trie that a grammar can walk in one pass. */
#ifndef ALIGN_GRAMMAR_LEXICON_H
#define ALIGN_GRAMMAR_LEXICON_H

#include <stdint.h>

#include "base/buffer.h"

/* Nodes are in preorder, without the root. Tokens with the same bytes are siblings. */
struct lexicon_node {
    uint32_t after; /* the first node that is not below this one */
    int32_t token;  /* that ends here, or n_tokens */
    uint16_t depth; /* from 0 */
    uint8_t byte;
};

struct trie {
    struct lexicon_node *nodes;
    size_t count;
};

enum {
    LEXICON_MAX_PLAIN = 24
};

struct lexicon {
    int32_t n_tokens;
    struct buffer bytes;
    size_t *starts; /* [n_tokens + 1], in `bytes` */

    struct trie all;
    size_t max_depth;

    /* Most tokens are plain: a few whole characters that a JSON string need not escape. Inside a
     * string only their length matters, so only the others have to be walked. */
    uint32_t *plain[LEXICON_MAX_PLAIN + 1]; /* [n]: a mask of those with up to n characters */
    struct trie others;
};

/* APPEND adds the bytes of a token to OUT. One that has none is in no mask. */
struct lexicon *lexicon_new(int32_t n_tokens,
                            void (*append)(struct buffer *out, const void *context, int32_t id),
                            const void *context);
void lexicon_free(struct lexicon *lexicon);

/* The highest id of a token that is TEXT, which is not empty; or -1. */
int32_t lexicon_find(const struct lexicon *lexicon, const char *text, size_t length);

/* Of a mask. It has a bit to spare, for the nodes at which no token ends. */
static inline size_t lexicon_mask_words(const struct lexicon *lexicon)
{
    return (size_t)lexicon->n_tokens / 32 + 1;
}

static inline const char *lexicon_token(size_t *length, const struct lexicon *lexicon, int32_t id)
{
    *length = lexicon->starts[id + 1] - lexicon->starts[id];
    return buffer_string(&lexicon->bytes) + lexicon->starts[id];
}

#endif
