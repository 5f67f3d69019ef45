/* One HTTP request to generate, from its body to the last of its choices.
 *
 * Its connection's thread opens it, which renders, tokenizes and checks the prompts and compiles
 * their constraint. It then lies with the desk until it is over, and is closed by that thread. */
#ifndef ALIGN_SERVE_CALL_H
#define ALIGN_SERVE_CALL_H

#include <pthread.h>

#include "prompt/request_maker.h"
#include "serve/body.h"
#include "serve/choice.h"

enum {
    CALL_FINGERPRINT_SIZE = 256
};

/* What all calls share. Nothing changes it. */
struct call_rules {
    const struct job *job;
    const struct request_maker *maker;
    int32_t max_samples;  /* over the prompts of a call */
    int32_t max_logprobs; /* the largest K */
};

/* One request for the runner: to generate from a prompt, or to score it for `echo`. */
struct task {
    struct call *call;
    struct checked_request *checked; /* NULL if there is nothing (left) to run */
    struct choice *choices;          /* one for each sample */
    int64_t n_left;                  /* samples that are not done */
};

struct call_prompt {
    struct token_list ids;
    struct buffer text; /* for `echo` */
    uint64_t seed;
    bool is_greedy;
    struct task *scoring, *generating;
};

enum call_state {
    CALL_NEW,
    CALL_WAITING,
    CALL_RUNNING,
    CALL_OVER,
};

struct call {
    struct json *root;
    struct body body;
    time_t created;
    const char *model;           /* as the reply names it; for the caller to set */
    struct job job, scoring_job; /* the server's, with the log-probabilities that are asked for */
    struct call_prompt *prompts; /* [body.n_prompts] */
    size_t n_samples;            /* of each prompt */
    struct task *tasks;          /* [n_tasks], two for each prompt */
    struct choice *choices;      /* [n_choices]: of each prompt, its scores and then its samples */
    size_t n_tasks, n_choices;

    /* Under the desk's lock. */
    enum call_state state;
    size_t n_fed, n_left; /* tasks that the runner has had, and that are not done */
    bool has_news;
    struct refusal failure; /* unless its status is 0; the desk then drops what is left */
    pthread_cond_t changed;
    struct served_adapter *adapter; /* or NULL */
    struct call *next;

    /* Set by the desk before there is any news. */
    uint64_t number;
    char fingerprint[CALL_FINGERPRINT_SIZE];
};

/* Takes ROOT, an object. *OUT needs closing either way. */
int call_open(struct call **out, enum api api, struct json *root, const struct call_rules *rules,
              struct refusal *why);

/* It must be new or over. Accepts NULL. */
void call_close(struct call *call);

/* Under the desk's lock: moves each choice's news to its `taken`, which must have been used up. The
 * samples of a prompt wait for its scores, which come first in a reply. */
void call_take_news(struct call *call);

/* The request of the body's prompt NUMBER, unchecked; NULL if it is refused. */
struct request *call_make_request(const struct body *body, size_t number,
                                  const struct request_maker *maker, struct refusal *why);

/* Appends the text of IDS, with its special tokens. */
void call_decode(struct buffer *out, const struct tokenizer *tokenizer,
                 const struct token_list *ids);

#endif
