/* Text to token ids and back, as the tokenizers library does it for a BPE tokenizer.json.
 *
 * A tokenizer never changes once it is loaded, so any number of threads may use it at once.
 * A part of the file that is not implemented is refused by name when it loads. */
#ifndef ALIGN_TOKENIZER_TOKENIZER_H
#define ALIGN_TOKENIZER_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "tokenizer/token_list.h"

struct tokenizer;

/* Reads FOLDER/tokenizer.json, and from the files beside it added tokens, BOS and EOS.
 * Fails with status 66 if FOLDER cannot be read, and 65 for what it holds or lacks. */
int tokenizer_open(struct tokenizer **out, const char *folder, struct error *err);

/* The same for the text of a tokenizer.json alone. */
int tokenizer_parse(struct tokenizer **out, const char *text, size_t length, struct error *err);

void tokenizer_close(struct tokenizer *tokenizer);

/* In hex.  It covers all that decides ids and text, and not how the files are laid out, which of
 * them lists an added token, or which tokens are BOS and EOS. */
const char *tokenizer_digest(const struct tokenizer *tokenizer);

/* Whether every id is the same token to both. */
bool tokenizer_same_vocabulary(const struct tokenizer *a, const struct tokenizer *b);

/* One more than the largest id. */
size_t tokenizer_size(const struct tokenizer *tokenizer);

/* The id of the token that tokenizer.json spells TEXT, or TOKEN_NONE. */
int32_t tokenizer_find(const struct tokenizer *tokenizer, const char *text, size_t length);

/* ID may be any number.  An added token is cut out of a text whole; a special one is added too. */
bool tokenizer_is_added(const struct tokenizer *tokenizer, int32_t id);
bool tokenizer_is_special(const struct tokenizer *tokenizer, int32_t id);

/* These three may be TOKEN_NONE.  The last is what an empty context is scored after: BOS, else
 * EOS, else the <|endoftext|> that GPT-2 and its heirs have for both. */
int32_t tokenizer_bos(const struct tokenizer *tokenizer);
int32_t tokenizer_eos(const struct tokenizer *tokenizer);
int32_t tokenizer_start(const struct tokenizer *tokenizer);

/* Which of the post-processor's tokens go around a text.  Those that lead are left out when the
 * text starts with them, so that there is one BOS and not two. */
enum tokenizer_frame {
    TOKENIZER_BARE,
    TOKENIZER_LEADING,
    TOKENIZER_FRAMED,
};

/* Appends the ids of TEXT, in which NUL is a character.  Fails with status 65, and leaves OUT as
 * it was, if TEXT is not UTF-8 or drives one of the tokenizer's patterns past its limits. */
int tokenizer_encode(struct token_list *out, const struct tokenizer *tokenizer, const char *text,
                     size_t length, enum tokenizer_frame frame, struct error *err);

/* Appends the bytes that ID adds in the middle of a text, which may be part of a character; none
 * for a special token or an id without a token. */
void tokenizer_token_bytes(struct buffer *out, const struct tokenizer *tokenizer, int32_t id);

/* The same, but a special token has its text too. */
void tokenizer_token_spelling(struct buffer *out, const struct tokenizer *tokenizer, int32_t id);

/* Ids to text, one at a time:
 *
 *     struct detokenizer *stream = detokenizer_new(tokenizer, prompt, n_prompt, false);
 *     for each id:  n_special = detokenizer_push(&text, stream, id);
 *     detokenizer_flush(&text, stream);
 *     detokenizer_free(stream);
 *
 * Only whole characters are appended, as soon as they are whole, and never taken back.  The
 * CONTEXT decides whether a leading space is kept, and adds no text of its own. */
struct detokenizer;

struct detokenizer *detokenizer_new(const struct tokenizer *tokenizer, const int32_t *context,
                                    size_t n_context, bool keep_special);
void detokenizer_free(struct detokenizer *stream);

/* Appends what ID adds, which is nothing for an id without a token.  A special token's text is
 * always appended, for stop strings to match.  Without KEEP_SPECIAL, returns how many bytes at the
 * end of OUT are such text, for the caller to hide; else, and for other tokens, 0. */
size_t detokenizer_push(struct buffer *out, struct detokenizer *stream, int32_t id);

/* Appends U+FFFD for a character that was left unfinished. */
void detokenizer_flush(struct buffer *out, struct detokenizer *stream);

/* Appends the text of IDS, with special tokens hidden unless the stream keeps them, and flushes.
 * Seeing all the ids, it can follow the library where pushing cannot: one bad byte in a run of
 * <0x..> tokens turns the whole run into U+FFFD. */
void detokenizer_finish(struct buffer *out, struct detokenizer *stream, const int32_t *ids,
                        size_t n_ids);

#endif
