#include "job/extend.h"

#include <math.h>
#include <string.h>

static bool extends(const char *option)
{
    return params_find(option, EXTENDS) != NULL;
}

/* LongRoPE chooses its frequencies by the job's --max-seq-len. */
static int check_rope(const struct params *earlier, const struct job *job, struct error *err)
{
    const struct rope *rope = &job_model(job)->shape.rope;

    if (rope->kind == ROPE_LONG && (earlier->max_seq_len > rope->original_context) !=
                                       (job->params.max_seq_len > rope->original_context))
        return error_set(err, STATUS_DATA,
                         "this model gives other tokens once --max-seq-len is above %.0f, so that "
                         "stream cannot be extended across it",
                         (double)rope->original_context);
    return 0;
}

int extension_open(struct extension *extension, const char *const *paths, size_t n_paths,
                   const struct job *job, const struct receipt *receipt, struct error *err)
{
    struct stored *stored = &extension->stored;

    stored->may_differ = extends;
    for (size_t i = 0; i < n_paths; i++)
        if (stored_add(stored, paths[i], receipt, err) < 0)
            return stored_advise(err, "--extend takes streams that differ only in --samples, "
                                      "--max-new-tokens and --max-seq-len");
    extension->jobs = arena_array(&extension->arena, stored->n_files + 1, sizeof *extension->jobs);
    for (size_t i = 0; i < stored->n_files; i++) {
        const struct result_reader *reader = stored->files[i].reader;

        if (job_read_flags(&extension->jobs[i], &extension->arena, result_reader_receipt(reader),
                           err) < 0 ||
            check_rope(&extension->jobs[i], job, err) < 0)
            return error_prefix(err, "%s", result_reader_name(reader));
    }
    return stored_rewind(stored, err);
}

struct search {
    const struct extension *extension;
    const struct sample *sample;
    struct arena arena;
    struct row_tokens best;
};

/* Whether ROW answers this request under the limits of its own job and record. Its digest proves
 * that nothing else differs, but for how much --truncate cut to make room. */
static bool is_same_request(struct search *search, const struct row *row, const struct json *parsed,
                            struct params earlier)
{
    const struct checked_request *checked = search->sample->checked;
    struct params params = checked->params;
    struct params layer = {0};
    char digest[DIGEST_HEX_SIZE];
    uint64_t n_prompt = 0;

    if (check_read_params(&layer, &search->arena, json_get(parsed, "input"), NULL) < 0)
        return false;
    params_overlay(&earlier, &layer);
    params_copy(&params, &earlier, EXTENDS);
    checked_digest(digest, checked, &params);
    json_to_uint64(&n_prompt, json_get(parsed, "n_prompt_tokens"));
    return (row_answers(row, digest) || row_answers(row, checked->digest)) &&
           n_prompt == search->sample->n_prompt;
}

static bool read_id(int32_t *out, const struct json *value, const struct job *job)
{
    int64_t id = -1;

    json_to_int64(&id, value);
    *out = (int32_t)id;
    return id >= 0 && id < job_model(job)->plan.n_vocab;
}

/* What a filter dropped is not listed. */
static bool read_top(int32_t *ids, float *logprobs, const struct json *list, const struct job *job)
{
    for (int i = 0; i < job->n_top; i++) {
        const struct json *pair = json_at(list, (size_t)i);

        ids[i] = 0;
        logprobs[i] = -INFINITY;
        if (pair && !read_id(&ids[i], json_at(pair, 0), job))
            return false;
        json_to_float(&logprobs[i], json_at(pair, 1));
    }
    return job->n_top == 0 || json_count(list) > 0;
}

static bool read_tokens(struct row_tokens *out, struct arena *arena, const struct json *row,
                        const struct job *job)
{
    const struct json *listed = json_get(row, "token_ids");
    const struct json *listed_logprobs = json_get(row, "logprobs");
    const struct json *listed_top = json_get(row, "top_logprobs");
    size_t count = json_count(listed);
    size_t n_top = (size_t)job->n_top;
    int32_t *ids = arena_array(arena, count, sizeof *ids);
    float *logprobs = arena_array(arena, count, sizeof *logprobs);
    int32_t *top_ids = arena_array(arena, count, (n_top + 1) * sizeof *top_ids);
    float *top_logprobs = arena_array(arena, count, (n_top + 1) * sizeof *top_logprobs);

    for (size_t i = 0; i < count; i++) {
        logprobs[i] = 0;
        if (!read_id(&ids[i], json_at(listed, i), job) ||
            (job->params.logprobs != NO_LOGPROBS &&
             !json_to_float(&logprobs[i], json_at(listed_logprobs, i))) ||
            !read_top(top_ids + i * n_top, top_logprobs + i * n_top, json_at(listed_top, i), job))
            return false;
    }
    *out = (struct row_tokens){count, ids, true, logprobs, n_top, top_ids, top_logprobs};
    return true;
}

static void consider(void *context, size_t file, const struct row *row)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    struct search *search = context;
    struct row_tokens tokens;
    struct json *parsed;

    if (json_parse(&parsed, NULL, row->line.text, row->line.length, &options, NULL) == 0 &&
        json_count(json_get(parsed, "token_ids")) > search->best.count &&
        is_same_request(search, row, parsed, search->extension->jobs[file]) &&
        read_tokens(&tokens, &search->arena, parsed, search->sample->checked->job))
        search->best = tokens;
    json_free(parsed);
}

int extension_apply(struct extension *extension, struct sample *sample, struct error *err)
{
    struct search search = {extension, sample};
    const struct row place = {.index = sample->checked->request->index, .sample = sample->number};
    int result = stored_visit(&extension->stored, &place, consider, &search, err);

    if (result == 0 && search.best.count > 0 && sample_has_more(sample))
        sample_continue(sample, &search.best);
    arena_free(&search.arena);
    return result;
}

void extension_close(struct extension *extension)
{
    stored_close(&extension->stored);
    arena_free(&extension->arena);
}
