#include "tokenizer/pipeline.h"

/* "truncation" and "padding" are left out: they shape batches for training, and transformers
 * turns them off unless it is asked for them. */
static int load_parts(struct tokenizer *tokenizer, struct digest *digest, const struct json *root,
                      const struct json *added, struct error *err)
{
    const struct json *version = json_get(root, "version");

    if (!json_get(root, "model"))
        return error_set(err, STATUS_DATA, "not a tokenizer: it has no \"model\"");
    if (version && !json_string_is(version, "1.0"))
        return error_set(err, STATUS_DATA, "version \"%.20s\" is not supported; align reads 1.0",
                         version->text);
    if (bpe_load(&tokenizer->bpe, &tokenizer->vocabulary, digest, json_get(root, "model"), err) < 0)
        return error_prefix(err, "model");
    if (normalizer_load(&tokenizer->normalizer, digest, json_get(root, "normalizer"), err) < 0)
        return error_prefix(err, "normalizer");
    if (pretokenizer_load(&tokenizer->pretokenizer, digest, json_get(root, "pre_tokenizer"), err) <
        0)
        return error_prefix(err, "pre_tokenizer");
    if (added_load(&tokenizer->added, &tokenizer->vocabulary, digest, tokenizer->normalizer, added,
                   err) < 0)
        return error_prefix(err, "added_tokens");
    if (postprocessor_load(&tokenizer->postprocessor, digest, json_get(root, "post_processor"),
                           err) < 0)
        return error_prefix(err, "post_processor");
    if (decoder_load(&tokenizer->decoder, digest, json_get(root, "decoder"), err) < 0)
        return error_prefix(err, "decoder");
    return 0;
}

int pipeline_load(struct tokenizer **out, const struct json *root, const struct json *added,
                  struct error *err)
{
    struct tokenizer *tokenizer = xcalloc(1, sizeof *tokenizer);
    struct digest *digest = digest_new(DIGEST_XXH3);

    if (load_parts(tokenizer, digest, root, added, err) < 0) {
        digest_free(digest);
        tokenizer_close(tokenizer);
        return -1;
    }
    digest_hex(tokenizer->digest, digest);
    digest_free(digest);

    /* Until the files beside it say otherwise. */
    const struct token_list *leading = &tokenizer->postprocessor.leading;

    tokenizer->bos = leading->count > 0 ? leading->ids[0] : TOKEN_NONE;
    tokenizer->eos = TOKEN_NONE;
    *out = tokenizer;
    return 0;
}

int tokenizer_parse(struct tokenizer **out, const char *text, size_t length, struct error *err)
{
    struct json *root;

    if (json_parse(&root, NULL, text, length, NULL, err) < 0)
        return -1;

    int result = pipeline_load(out, root, json_get(root, "added_tokens"), err);

    json_free(root);
    return result;
}

void tokenizer_close(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    vocabulary_free(&tokenizer->vocabulary);
    added_free(&tokenizer->added);
    normalizer_free(tokenizer->normalizer);
    pretokenizer_free(tokenizer->pretokenizer);
    bpe_free(&tokenizer->bpe);
    postprocessor_free(&tokenizer->postprocessor);
    decoder_free(&tokenizer->decoder);
    free(tokenizer);
}

const char *tokenizer_digest(const struct tokenizer *tokenizer)
{
    return tokenizer->digest;
}

bool tokenizer_same_vocabulary(const struct tokenizer *a, const struct tokenizer *b)
{
    return vocabulary_equal(&a->vocabulary, &b->vocabulary);
}

size_t tokenizer_size(const struct tokenizer *tokenizer)
{
    return tokenizer->vocabulary.size;
}

int32_t tokenizer_find(const struct tokenizer *tokenizer, const char *text, size_t length)
{
    return vocabulary_find(&tokenizer->vocabulary, text, length);
}

bool tokenizer_is_added(const struct tokenizer *tokenizer, int32_t id)
{
    const struct map *added = &tokenizer->vocabulary.added;

    for (size_t i = 0; i < added->count; i++)
        if (added->entries[i].number == id)
            return true;
    return false;
}

bool tokenizer_is_special(const struct tokenizer *tokenizer, int32_t id)
{
    const struct token *token = vocabulary_token(&tokenizer->vocabulary, id);

    return token && token->is_special;
}

int32_t tokenizer_bos(const struct tokenizer *tokenizer)
{
    return tokenizer->bos;
}

int32_t tokenizer_eos(const struct tokenizer *tokenizer)
{
    return tokenizer->eos;
}

int32_t tokenizer_start(const struct tokenizer *tokenizer)
{
    static const char gpt2_default[] = "<|endoftext|>";

    if (tokenizer->bos != TOKEN_NONE)
        return tokenizer->bos;
    if (tokenizer->eos != TOKEN_NONE)
        return tokenizer->eos;
    return tokenizer_find(tokenizer, gpt2_default, strlen(gpt2_default));
}
