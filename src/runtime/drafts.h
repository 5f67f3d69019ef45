/* Where drafts come from, and the earlier answers of those that are streams. */
#ifndef ALIGN_RUNTIME_DRAFTS_H
#define ALIGN_RUNTIME_DRAFTS_H

#include "engine/engine.h"
#include "stream/answers.h"
#include "tokenizer/tokenizer.h"

enum draft_kind {
    DRAFT_NGRAM,
    DRAFT_STREAM,
    DRAFT_MODEL,
    DRAFT_MTP,
    N_DRAFT_KINDS
};

/* As --draft and the benchmark name them. */
extern const char *const draft_kind_names[N_DRAFT_KINDS];

struct draft_source {
    enum draft_kind kind;
    const char *path; /* of the stream or the checkpoint */
};

/* Start one as `= {0}`. */
struct draft_streams {
    struct answers_file *files[ENGINE_MAX_STAGES];
    int count;
};

/* Opens those of SOURCES that are streams, and fails as answers_open does. */
int draft_streams_open(struct draft_streams *streams, const struct draft_source *sources,
                       int n_sources, struct error *err);
void draft_streams_close(struct draft_streams *streams);

/* Appends each stream's answer for HEAD, as the `answers` of an engine_request. */
void draft_streams_find(struct token_list *out, const struct draft_streams *streams,
                        const struct row_head *head, const struct tokenizer *tokenizer,
                        int n_vocab);

#endif
