#include <inttypes.h>
#include <math.h>

#include "format/json_writer.h"
#include "prompt/prompts.h"
#include "verify/evidence.h"
#include "verify/gate.h"
#include "verify/reference_row.h"

struct tally {
    struct evidence evidence;
    double tolerance; /* a step further off than this has diverged */
    uint64_t n_top1, n_top5;
    double gap_sum;
};

/* A row being scored. */
struct trial {
    struct tally *tally;
    struct reference_row row;
    uint64_t number;
    int step;
};

static float margin_of(const struct reference_step *step)
{
    return step->n_top > 1 ? step->top[0].logprob - step->top[1].logprob : NAN;
}

/* TOKEN is NULL where our logits were not finite. */
static void count_step(struct trial *trial, const struct engine_token *token)
{
    struct tally *tally = trial->tally;
    const struct reference_step *step = &trial->row.steps[trial->step];
    float gap = token ? fabsf(token->logprob - step->logprob) : INFINITY;
    bool is_best = false;

    for (int i = 0; token && i < step->n_top; i++) {
        if (step->top[i].id == token->picked) {
            is_best = step->top[i].logprob == step->top[0].logprob;
            tally->n_top5++;
            break;
        }
    }
    tally->n_top1 += is_best;
    tally->gap_sum += gap;
    evidence_add(&tally->evidence, gap, margin_of(step));
    if (!is_best || !(gap <= tally->tolerance))
        evidence_diverge(&tally->evidence, (struct divergence){"reference", trial->number,
                                                               trial->step, margin_of(step)});
    trial->step++;
}

static bool on_token(void *owner, const struct engine_token *token)
{
    count_step(owner, token);
    return true;
}

static void on_end(void *owner, enum engine_end end)
{
    if (end == ENGINE_END_INVALID)
        count_step(owner, NULL);
}

static int add_trial(struct engine *engine, struct trial *trial, const struct prompt_record *record,
                     const struct engine_model *model, struct error *err)
{
    struct reference_row *row = &trial->row;

    if (record->code)
        return error_set(err, STATUS_DATA, "%s", record->message);
    if (reference_row_read(row, record->value, model->n_vocab, err) < 0)
        return -1;
    if (row->prompt.count + row->tokens.count - 1 > (size_t)model->limits.max_positions)
        return error_set(err, STATUS_DATA, "the row is longer than the model's context of %d",
                         model->limits.max_positions);

    struct engine_request request = {
        .prompt = row->prompt.ids,
        .n_prompt = (int)row->prompt.count,
        .forced = row->tokens.ids,
        .n_new = (int)row->tokens.count,
        .sampling = SAMPLING_GREEDY,
        .want_logprob = true,
    };

    return engine_add(engine, &request, trial, err);
}

/* So that a stream of align-generate --echo --logprobs 5 from another device can be the reference.
 */
static bool is_framing(const struct json *value)
{
    const struct json *type = json_get(value, "row_type");

    return json_string_is(type, "receipt") || json_string_is(type, "summary");
}

/* Scores the next GATE_SLOTS rows. Returns 1 if more may follow. */
static int score_some(struct tally *tally, struct engine *engine, struct prompt_reader *reader,
                      const struct engine_model *model, struct error *err)
{
    struct trial trials[GATE_SLOTS] = {0};
    struct prompt_record record;
    int result = 1;

    for (int n = 0; n < GATE_SLOTS && result > 0;) {
        result = prompt_reader_next(&record, reader, err);
        if (result <= 0 || is_framing(record.value))
            continue;
        trials[n] = (struct trial){.tally = tally, .number = tally->evidence.n_prompts++};
        if (add_trial(engine, &trials[n++], &record, model, err) < 0)
            result = error_prefix(err, "%s:%" PRIu64, record.file, record.line);
    }
    while (result >= 0 && !engine_is_idle(engine))
        if (engine_step(engine, err) < 0)
            result = -1;
    for (int i = 0; i < GATE_SLOTS; i++)
        reference_row_release(&trials[i].row);
    return result;
}

static void conclude(struct verdict *out, const struct tally *tally, struct reference_limits limits)
{
    struct buffer *json = &out->evidence;
    double n_steps = (double)tally->evidence.n_compared;
    double top1 = (double)tally->n_top1 / n_steps;
    double top5 = (double)tally->n_top5 / n_steps;
    double gap = tally->gap_sum / n_steps;

    out->passed =
        top1 >= limits.min_top1 && top5 >= limits.min_top5 && gap <= limits.max_logprob_diff;
    json_begin_object(json);
    evidence_write(json, &tally->evidence);
    json_member_double(json, "top1", top1);
    json_member_double(json, "top5", top5);
    json_member_double(json, "mean_logprob_diff", gap);
    json_member_double(json, "min_top1", limits.min_top1);
    json_member_double(json, "min_top5", limits.min_top5);
    json_member_double(json, "max_logprob_diff", limits.max_logprob_diff);
    json_end_object(json);
    buffer_printf(&out->reason,
                  "over %.0f tokens, top-1 %.4f, top-5 %.4f, mean log-probability gap %.2g",
                  n_steps, top1, top5, gap);
    if (!out->passed && tally->evidence.first.way) {
        buffer_append_string(&out->reason, "; ");
        evidence_describe(&out->reason, &tally->evidence.first);
    }
}

int gate_reference(struct verdict *out, const struct gate_subject *subject, const char *path,
                   struct reference_limits limits, struct error *err)
{
    struct prompt_source source = {.path = path};
    struct prompt_input input = {&source, 1, PROMPT_FORMAT_JSON};
    struct prompt_reader *reader;
    struct tally tally = {.tolerance = limits.max_logprob_diff};
    int result = 1;

    if (prompt_reader_open(&reader, &input, err) < 0)
        return -1;

    struct engine *engine =
        engine_new(subject->model, &subject->config, (struct engine_listener){on_token, on_end});

    evidence_init(&tally.evidence);
    while (result > 0)
        result = score_some(&tally, engine, reader, subject->model, err);
    engine_free(engine);
    prompt_reader_close(reader);
    if (result < 0)
        return -1;
    if (tally.evidence.n_compared == 0)
        return error_set(err, STATUS_DATA, "%s: holds no reference row", path);
    conclude(out, &tally, limits);
    return 0;
}
