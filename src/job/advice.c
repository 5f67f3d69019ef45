#include "job/advice.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Many completions hit the limit if these many do, and one in so many. */
enum {
    MIN_CUT = 4,
    CUT_ONE_IN = 10
};

PRINTF_LIKE(2, 3) static void say(const struct advice *advice, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *message = xvasprintf(format, arguments);

    va_end(arguments);
    advice->warn(advice->context, message);
    free(message);
}

/* The option that a record's MEMBER looks like, under our name or that of a common API; or NULL. */
static const char *option_like(const struct json *member)
{
    static const char *const synonyms[][2] = {
        {"n", "samples"},
        {"num_return_sequences", "samples"},
        {"max_completion_tokens", "max_new_tokens"},
        {"stop_token_ids", "stop_token_id"},
        {"sampling_params", "temperature"},
        {"response_format", "json_schema"},
    };
    const struct option_row *row = params_find(member->key, IN_RECORD);

    /* Data sets have columns of this name. */
    if (json_key_is(member, "choice"))
        return NULL;
    for (size_t i = 0; i < ARRAY_SIZE(synonyms) && !row; i++)
        if (json_key_is(member, synonyms[i][0]))
            return synonyms[i][1];
    return row ? row->name : NULL;
}

static bool check_stray_keys(const struct advice *advice, const struct request *request)
{
    if (!json_is(request->record, JSON_OBJECT))
        return false;
    json_for_each (member, request->record) {
        const char *option = json_is_absent(member) ? NULL : option_like(member);

        if (!option || json_get(json_get(request->record, "params"), option))
            continue;
        say(advice,
            "%s:%" PRIu64 ": \"%s\" is only carried along, and sets no option; to set one for a "
            "record, write \"params\": {\"%s\": ...}",
            request->file, request->line, member->key, option);
        return true;
    }
    return false;
}

static bool check_greedy(const struct advice *advice, const struct params *params)
{
    if (params->temperature == 0 && (params->mirostat > 0 || params->typical_p < 1 ||
                                     params->tail_free < 1 || params->top_n_sigma > 0)) {
        say(advice, "mirostat and the other filters do nothing at temperature 0, which is greedy; "
                    "give a --temperature above 0");
        return true;
    }
    if (params->samples == 1 || (params->temperature > 0 && params->top_k != 1))
        return false;
    say(advice, "the %d samples of a prompt are greedy, so they are all the same; %s",
        params->samples,
        params->top_k == 1 ? "raise --top-k, and give a --temperature above 0"
                           : "give a --temperature above 0");
    return true;
}

static bool stops_at(const struct checked_request *checked, int32_t id, const char *text)
{
    const struct string_list *stops = &checked->params.stop;

    for (size_t i = 0; i < checked->stop_ids.count; i++)
        if (checked->stop_ids.ids[i] == id)
            return true;
    for (size_t i = 0; i < stops->count; i++)
        if (strstr(text, stops->items[i].text))
            return true;
    return false;
}

static bool check_turn_end(const struct advice *advice, const struct checked_request *checked)
{
    int32_t id = checked->request->turn_end;

    if (id == TOKEN_NONE || checked->params.ignore_eos)
        return false;

    struct detokenizer *detokenizer =
        detokenizer_new(checked->job->runtime->tokenizer, NULL, 0, true);
    struct buffer text = {0};

    detokenizer_push(&text, detokenizer, id);
    detokenizer_flush(&text, detokenizer);

    bool runs_on = !stops_at(checked, id, buffer_string(&text));

    if (runs_on)
        say(advice,
            "the chat template ends a turn with %s, which is no EOS of this checkpoint, so answers "
            "will run past it; add --stop-token-id %d",
            buffer_string(&text), id);
    buffer_free(&text);
    detokenizer_free(detokenizer);
    return runs_on;
}

void advice_on_request(struct advice *advice, const struct checked_request *checked)
{
    if (checked->request->code)
        return;
    advice->n_requests++;
    advice->n_truncated += checked->is_truncated;
    if (!job_generates(checked->job))
        return;
    advice->could_stop |= !checked->params.ignore_eos;
    advice->said_stray_key = advice->said_stray_key || check_stray_keys(advice, checked->request);
    advice->said_greedy = advice->said_greedy || check_greedy(advice, &checked->params);
    advice->said_turn_end = advice->said_turn_end || check_turn_end(advice, checked);
}

void advice_on_summary(const struct advice *advice, const struct summary *summary)
{
    uint64_t n_completions = summary->n_rows - summary->n_errors;

    if (advice->n_truncated > 0)
        say(advice,
            "%" PRIu64 " of %" PRIu64 " prompts were truncated, and lost their start; shorten "
            "them, raise --max-seq-len or lower --max-new-tokens",
            advice->n_truncated, advice->n_requests);
    if (advice->could_stop && summary->n_length >= MIN_CUT &&
        summary->n_length * CUT_ONE_IN >= n_completions)
        say(advice,
            "%" PRIu64 " of %" PRIu64 " completions were cut at the length limit; raise "
            "--max-new-tokens, with --extend to keep what was generated",
            summary->n_length, n_completions);
}
