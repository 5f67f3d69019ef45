#include "grammar/lexicon.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

static int compare_tokens(const void *a, const void *b, void *lexicon)
{
    size_t a_length, b_length;
    const char *a_text = lexicon_token(&a_length, lexicon, *(const int32_t *)a);
    const char *b_text = lexicon_token(&b_length, lexicon, *(const int32_t *)b);
    int order = memcmp(a_text, b_text, size_min(a_length, b_length));

    return order ? order : (a_length > b_length) - (a_length < b_length);
}

static void build_trie(struct trie *trie, const struct lexicon *lexicon, const int32_t *sorted,
                       int32_t count)
{
    size_t *path = xcalloc(lexicon->max_depth, sizeof *path); /* the nodes of the last token */
    size_t n_path = 0;
    size_t capacity = 0;

    for (int32_t i = 0; i < count; i++) {
        size_t length, n_shared = 0;
        const uint8_t *text = (const uint8_t *)lexicon_token(&length, lexicon, sorted[i]);

        if (length == 0)
            continue;
        while (n_shared < size_min(n_path, length - 1) &&
               trie->nodes[path[n_shared]].byte == text[n_shared])
            n_shared++;
        while (n_path > n_shared)
            trie->nodes[path[--n_path]].after = (uint32_t)trie->count;
        ARRAY_GROW(trie->nodes, capacity, trie->count + length);
        for (; n_path < length; n_path++) {
            path[n_path] = trie->count;
            trie->nodes[trie->count++] =
                (struct lexicon_node){0, n_path + 1 == length ? sorted[i] : lexicon->n_tokens,
                                      (uint16_t)n_path, text[n_path]};
        }
    }
    while (n_path > 0)
        trie->nodes[path[--n_path]].after = (uint32_t)trie->count;
    free(path);
}

/* The number of characters in a plain token; 0 for any other. */
static size_t plain_length(const struct lexicon *lexicon, int32_t id)
{
    size_t length;
    const char *text = lexicon_token(&length, lexicon, id);

    for (size_t i = 0; i < length; i++)
        if ((uint8_t)text[i] < ' ' || text[i] == '"' || text[i] == '\\')
            return 0;

    size_t count = utf8_is_valid(text, length) ? utf8_count(text, length) : 0;

    return count <= LEXICON_MAX_PLAIN ? count : 0;
}

/* Leaves the other tokens in SORTED, and returns their number. */
static int32_t set_plain_apart(struct lexicon *lexicon, int32_t *sorted)
{
    size_t n_words = lexicon_mask_words(lexicon);
    int32_t n_others = 0;

    for (size_t n = 0; n <= LEXICON_MAX_PLAIN; n++)
        lexicon->plain[n] = xcalloc(n_words, sizeof(uint32_t));
    for (int32_t i = 0; i < lexicon->n_tokens; i++) {
        int32_t id = sorted[i];
        size_t n = plain_length(lexicon, id);

        if (n > 0)
            lexicon->plain[n][id / 32] |= 1U << id % 32;
        else
            sorted[n_others++] = id;
    }
    for (size_t n = 1; n <= LEXICON_MAX_PLAIN; n++)
        for (size_t i = 0; i < n_words; i++)
            lexicon->plain[n][i] |= lexicon->plain[n - 1][i];
    return n_others;
}

struct lexicon *lexicon_new(int32_t n_tokens,
                            void (*append)(struct buffer *out, const void *context, int32_t id),
                            const void *context)
{
    struct lexicon *lexicon = xcalloc(1, sizeof *lexicon);
    int32_t *sorted = xcalloc((size_t)n_tokens, sizeof *sorted);

    lexicon->n_tokens = n_tokens;
    lexicon->starts = xcalloc((size_t)n_tokens + 1, sizeof *lexicon->starts);
    for (int32_t id = 0; id < n_tokens; id++) {
        append(&lexicon->bytes, context, id);
        if (lexicon->bytes.length - lexicon->starts[id] > UINT16_MAX)
            buffer_truncate(&lexicon->bytes, lexicon->starts[id]);
        lexicon->starts[id + 1] = lexicon->bytes.length;
        lexicon->max_depth =
            size_max(lexicon->max_depth, lexicon->bytes.length - lexicon->starts[id]);
        sorted[id] = id;
    }
    qsort_r(sorted, (size_t)n_tokens, sizeof *sorted, compare_tokens, lexicon);
    build_trie(&lexicon->all, lexicon, sorted, n_tokens);
    build_trie(&lexicon->others, lexicon, sorted, set_plain_apart(lexicon, sorted));
    free(sorted);
    return lexicon;
}

void lexicon_free(struct lexicon *lexicon)
{
    if (!lexicon)
        return;
    buffer_free(&lexicon->bytes);
    free(lexicon->starts);
    free(lexicon->all.nodes);
    free(lexicon->others.nodes);
    for (size_t n = 0; n <= LEXICON_MAX_PLAIN; n++)
        free(lexicon->plain[n]);
    free(lexicon);
}

int32_t lexicon_find(const struct lexicon *lexicon, const char *text, size_t length)
{
    int32_t found = -1;
    size_t depth = 0;

    for (size_t i = 0; i < lexicon->all.count && lexicon->all.nodes[i].depth == depth;) {
        struct lexicon_node node = lexicon->all.nodes[i];
        bool is_on_path = node.byte == (uint8_t)text[depth];

        if (is_on_path && depth + 1 < length && node.after > i + 1) {
            depth++;
            i++;
            continue;
        }
        if (is_on_path && depth + 1 == length && node.token < lexicon->n_tokens &&
            node.token > found)
            found = node.token;
        i = node.after;
    }
    return found;
}
