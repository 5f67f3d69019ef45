#include "stream/receipt.h"

#include <assert.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/alloc.h"
#include "format/json_writer.h"

enum key_kind {
    KEY_STRING,          /* const char * */
    KEY_OPTIONAL_STRING, /* the same, or NULL */
    KEY_SHA256,          /* char[DIGEST_HEX_SIZE] */
    KEY_COUNT,           /* uint64_t */
    KEY_MEASURE,         /* double */
    KEY_RUN_MEASURE,     /* the same, in a summary that has run_s */
    KEY_GATE,            /* enum gate_status */
    KEY_OBJECT,          /* const char *, JSON text */
    KEY_OPTIONAL_JSON,   /* the same, or NULL */
    KEY_FORMAT,          /* these two have no field */
    KEY_USABLE,
};

struct key {
    const char *group; /* NULL at the top level */
    const char *name;  /* NULL ends a table */
    enum key_kind kind;
    size_t offset;
};

/* A key has the name of its field. */
#define KEY(type, name, kind)                                                                      \
    {                                                                                              \
        NULL, #name, kind, offsetof(struct type, name)                                             \
    }
#define SUBKEY(type, group, name, kind)                                                            \
    {                                                                                              \
#group, #name, kind, offsetof(struct type, group.name) /* NOLINT(*-macro-parentheses) */   \
    }

static const struct key receipt_keys[] = {
    {NULL, "format", KEY_FORMAT, 0},
    KEY(receipt, version, KEY_STRING),
    KEY(receipt, job, KEY_STRING),
    SUBKEY(receipt, checkpoint, path, KEY_STRING),
    SUBKEY(receipt, checkpoint, base, KEY_OPTIONAL_STRING),
    SUBKEY(receipt, checkpoint, adapter, KEY_OPTIONAL_STRING),
    SUBKEY(receipt, checkpoint, fingerprint, KEY_STRING),
    SUBKEY(receipt, checkpoint, files, KEY_OPTIONAL_JSON),
    KEY(receipt, tokenizer, KEY_STRING),
    KEY(receipt, numerics, KEY_STRING),
    SUBKEY(receipt, backend, device, KEY_STRING),
    SUBKEY(receipt, backend, kernels, KEY_STRING),
    SUBKEY(receipt, backend, attn, KEY_STRING),
    SUBKEY(receipt, backend, threads, KEY_COUNT),
    SUBKEY(receipt, backend, fallback, KEY_OPTIONAL_STRING),
    SUBKEY(receipt, engine, mode, KEY_STRING),
    SUBKEY(receipt, engine, n_slots, KEY_COUNT),
    SUBKEY(receipt, engine, max_seq_len, KEY_COUNT),
    SUBKEY(receipt, engine, kv_bytes, KEY_COUNT),
    KEY(receipt, sampling, KEY_OBJECT),
    SUBKEY(receipt, shard, index, KEY_COUNT),
    SUBKEY(receipt, shard, count, KEY_COUNT),
    SUBKEY(receipt, gates, cache, KEY_GATE),
    SUBKEY(receipt, gates, batch, KEY_GATE),
    SUBKEY(receipt, gates, reference, KEY_GATE),
    {NULL, "engine_generated_numbers_usable", KEY_USABLE, 0},
    {0},
};

static const struct key summary_keys[] = {
    KEY(summary, n_prompts, KEY_COUNT),
    KEY(summary, prompts_sha256, KEY_SHA256),
    KEY(summary, n_rows, KEY_COUNT),
    KEY(summary, n_errors, KEY_COUNT),
    KEY(summary, n_length, KEY_COUNT),
    KEY(summary, n_reused, KEY_COUNT),
    KEY(summary, rows_sha256, KEY_SHA256),
    SUBKEY(summary, throughput, wall_s, KEY_MEASURE),
    SUBKEY(summary, throughput, prompt_tokens, KEY_COUNT),
    SUBKEY(summary, throughput, shared_prompt_tokens, KEY_COUNT),
    SUBKEY(summary, throughput, generated_tokens, KEY_COUNT),
    SUBKEY(summary, throughput, accepted_draft_tokens, KEY_COUNT),
    SUBKEY(summary, throughput, tokens_per_s, KEY_MEASURE),
    SUBKEY(summary, throughput, run_s, KEY_RUN_MEASURE),
    SUBKEY(summary, throughput, run_tokens_per_s, KEY_RUN_MEASURE),
    {0},
};

static const char *const gate_names[] = {
    [GATE_PENDING] = "PENDING",
    [GATE_PASS] = "PASS",
    [GATE_FAIL] = "FAIL",
};

const char *gate_status_name(enum gate_status status)
{
    return gate_names[status];
}

bool receipt_is_usable(const struct receipt *receipt)
{
    return receipt->gates.cache == GATE_PASS && receipt->gates.batch == GATE_PASS &&
           receipt->gates.reference == GATE_PASS;
}

static void write_text(struct buffer *line, const struct key *key, const char *text)
{
    if (!text && (key->kind == KEY_OPTIONAL_JSON || key->kind == KEY_OPTIONAL_STRING))
        return;
    assert(text && "a receipt has all of its keys");
    json_write_key(line, key->name);
    if (key->kind == KEY_STRING || key->kind == KEY_OPTIONAL_STRING)
        json_write_string(line, text);
    else
        json_write_raw(line, text, strlen(text));
}

static void write_key(struct buffer *line, const struct key *key, const void *row)
{
    const void *field = (const char *)row + key->offset;

    switch (key->kind) {
    case KEY_STRING:
    case KEY_OPTIONAL_STRING:
    case KEY_OBJECT:
    case KEY_OPTIONAL_JSON:
        write_text(line, key, *(const char *const *)field);
        break;
    case KEY_SHA256:
        json_member_string(line, key->name, field);
        break;
    case KEY_COUNT:
        json_member_uint(line, key->name, *(const uint64_t *)field);
        break;
    case KEY_MEASURE:
        json_member_double(line, key->name, *(const double *)field);
        break;
    case KEY_RUN_MEASURE:
        if (((const struct summary *)row)->throughput.run_s > 0)
            json_member_double(line, key->name, *(const double *)field);
        break;
    case KEY_GATE:
        json_member_string(line, key->name, gate_names[*(const enum gate_status *)field]);
        break;
    case KEY_FORMAT:
        json_member_int(line, key->name, STREAM_FORMAT);
        break;
    case KEY_USABLE:
        json_member_bool(line, key->name, receipt_is_usable(row));
        break;
    }
}

static bool same_group(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static void write_row(struct buffer *line, const char *type, const struct key *keys,
                      const void *row)
{
    const char *group = NULL;

    json_begin_object(line);
    json_member_string(line, "row_type", type);
    for (const struct key *key = keys; key->name; group = key++->group) {
        if (key->group && !same_group(key->group, group))
            json_member_object(line, key->group);
        write_key(line, key, row);
        if (key->group && !same_group(key->group, key[1].group))
            json_end_object(line);
    }
    json_end_object(line);
    buffer_append_byte(line, '\n');
}

void receipt_write(struct buffer *line, const struct receipt *receipt)
{
    write_row(line, "receipt", receipt_keys, receipt);
}

void summary_write(struct buffer *line, const struct summary *summary)
{
    write_row(line, "summary", summary_keys, summary);
}

static bool read_string(const char **out, struct arena *strings, const struct json *value)
{
    *out = json_c_string(value) ? arena_strdup(strings, value->text) : NULL;
    return *out != NULL;
}

static bool read_json(const char **out, struct arena *strings, const struct json *value)
{
    struct buffer text = {0};

    json_write_value(&text, value);
    *out = arena_strdup(strings, text.data);
    buffer_free(&text);
    return true;
}

static bool read_sha256(char out[DIGEST_HEX_SIZE], const struct json *value)
{
    if (!json_c_string(value) || value->length >= DIGEST_HEX_SIZE)
        return false;
    memcpy(out, value->text, value->length + 1);
    return true;
}

static bool read_measure(double *out, const struct json *value)
{
    return json_to_double(out, value) && *out >= 0;
}

static bool read_gate(enum gate_status *out, const struct json *value)
{
    for (enum gate_status status = 0; status < ARRAY_SIZE(gate_names); status++) {
        if (json_string_is(value, gate_names[status])) {
            *out = status;
            return true;
        }
    }
    return false;
}

static bool read_key(void *field, struct arena *strings, enum key_kind kind,
                     const struct json *value)
{
    uint64_t format;

    switch (kind) {
    case KEY_STRING:
        return read_string(field, strings, value);
    case KEY_OPTIONAL_STRING:
        return json_is_absent(value) || read_string(field, strings, value);
    case KEY_SHA256:
        return read_sha256(field, value);
    case KEY_COUNT:
        return json_to_uint64(field, value);
    case KEY_MEASURE:
        return read_measure(field, value);
    case KEY_RUN_MEASURE:
        return json_is_absent(value) || read_measure(field, value);
    case KEY_GATE:
        return read_gate(field, value);
    case KEY_OBJECT:
        return json_is(value, JSON_OBJECT) && read_json(field, strings, value);
    case KEY_OPTIONAL_JSON:
        return json_is_absent(value) || read_json(field, strings, value);
    case KEY_FORMAT:
        return json_to_uint64(&format, value) && format == STREAM_FORMAT;
    case KEY_USABLE:
        return json_is(value, JSON_BOOL);
    }
    return false;
}

static int read_keys(void *row, struct arena *strings, const char *type, const struct key *keys,
                     const struct json *root, struct error *err)
{
    uint64_t format;

    if (json_to_uint64(&format, json_get(root, "format")) && format > STREAM_FORMAT)
        return error_set(err, STATUS_DATA,
                         "the stream has format %" PRIu64 ", and this version reads up to format "
                         "%d; use a newer align",
                         format, STREAM_FORMAT);
    for (const struct key *key = keys; key->name; key++) {
        const struct json *value =
            json_get(key->group ? json_get(root, key->group) : root, key->name);

        if (!read_key((char *)row + key->offset, strings, key->kind, value))
            return error_set(err, STATUS_DATA, "the %s has no valid \"%s%s%s\"", type,
                             key->group ? key->group : "", key->group ? "." : "", key->name);
    }
    return 0;
}

static int read_row(void *row, struct arena *strings, const char *type, const struct key *keys,
                    struct row_span line, struct error *err)
{
    struct json *root;

    if (json_parse(&root, NULL, line.text, line.length, NULL, err) < 0)
        return error_prefix(err, "the %s", type);

    int result = read_keys(row, strings, type, keys, root, err);

    json_free(root);
    return result;
}

int receipt_read(struct receipt *out, struct arena *strings, struct row_span line,
                 struct error *err)
{
    *out = (struct receipt){0};
    if (read_row(out, strings, "receipt", receipt_keys, line, err) < 0)
        return -1;
    if (out->shard.index >= out->shard.count)
        return error_set(err, STATUS_DATA,
                         "the receipt names shard %" PRIu64 "/%" PRIu64 ", which cannot exist",
                         out->shard.index, out->shard.count);
    return 0;
}

int summary_read(struct summary *out, struct row_span line, struct error *err)
{
    *out = (struct summary){0};
    return read_row(out, NULL, "summary", summary_keys, line, err);
}
