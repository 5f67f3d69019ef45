/* The routes of the tokenizer. */
#include "chat/source.h"
#include "format/json_writer.h"
#include "serve/routes.h"

static int tokenize_messages(struct token_list *out, struct exchange *exchange)
{
    struct body body;
    struct request *request = NULL;

    if (body_read(&body, API_CHAT, exchange->body, &exchange->why) == 0)
        request = call_make_request(&body, 0, exchange->server->maker, &exchange->why);
    body_release(&body);
    if (!request)
        return -1;
    token_list_extend(out, &request->ids, 0);
    request_free(request);
    return 0;
}

static int tokenize_prompt(struct token_list *out, struct exchange *exchange)
{
    const struct json *prompt = json_get(exchange->body, "prompt");
    struct refusal *why = &exchange->why;
    bool is_framed = true;
    struct error err;

    if (exchange_check_fields(exchange, FIELDS("model", "prompt", "add_special_tokens")) < 0 ||
        body_read_switch(&is_framed, exchange->body, "add_special_tokens", why) < 0)
        return -1;
    if (!json_is(prompt, JSON_STRING))
        return refuse_field(why, "prompt", "takes text, not %s", json_describe(prompt));
    if (tokenizer_encode(out, exchange->server->runtime->tokenizer, prompt->text, prompt->length,
                         is_framed ? TOKENIZER_FRAMED : TOKENIZER_BARE, &err) < 0)
        return refuse_field(why, "prompt", "%s", err.message);
    return 0;
}

int route_tokenize(struct exchange *exchange)
{
    bool is_chat = !json_is_absent(json_get(exchange->body, "messages"));
    struct buffer *out = &exchange->reply;
    struct token_list ids = {0};
    int result = (is_chat ? tokenize_messages : tokenize_prompt)(&ids, exchange);

    json_begin_object(out);
    json_member_uint(out, "count", ids.count);
    json_member_int(out, "max_model_len", exchange->server->job.params.max_seq_len);
    json_write_key(out, "tokens");
    json_write_int32_array(out, ids.ids, ids.count);
    json_end_object(out);
    token_list_free(&ids);
    return result;
}

static int read_tokens(struct token_list *out, struct exchange *exchange)
{
    const struct job *job = &exchange->server->job;
    size_t n_vocab =
        size_max(tokenizer_size(job->runtime->tokenizer), (size_t)job_model(job)->plan.n_vocab);
    bool are_ids = request_parse_ids(out, json_get(exchange->body, "tokens"));

    for (size_t i = 0; i < out->count; i++)
        are_ids &= (size_t)out->ids[i] < n_vocab;
    return are_ids ? 0
                   : refuse_field(&exchange->why, "tokens", "takes a list of ids from 0 to %zu",
                                  n_vocab - 1);
}

int route_detokenize(struct exchange *exchange)
{
    struct token_list ids = {0};
    struct buffer text = {0};

    if (exchange_check_fields(exchange, FIELDS("model", "tokens")) < 0)
        return -1;

    int result = read_tokens(&ids, exchange);

    if (result == 0)
        call_decode(&text, exchange->server->runtime->tokenizer, &ids);
    json_begin_object(&exchange->reply);
    json_member_string_n(&exchange->reply, "prompt", buffer_string(&text), text.length);
    json_end_object(&exchange->reply);
    buffer_free(&text);
    token_list_free(&ids);
    return result;
}

/* What cannot be read is null, as a checkpoint needs no template to be served. */
void tokenizer_info_write(struct buffer *out, const char *folder, const struct chat_options *chat)
{
    static const char *const keys[] = {"bos_token", "eos_token", "pad_token", "unk_token"};
    struct chat_source source = {0};
    struct error ignored;

    chat_source_read(&source, folder, chat, &ignored);
    json_begin_object(out);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        json_write_key(out, keys[i]);
        json_write_value(out, json_get(source.special_tokens, keys[i]));
    }
    json_member_string(out, "chat_template", source.usual.name ? source.usual.text.data : NULL);
    json_end_object(out);
    chat_source_free(&source);
}

int route_tokenizer_info(struct exchange *exchange)
{
    const struct buffer *info = &exchange->server->tokenizer_info;

    buffer_append(&exchange->reply, info->data, info->length);
    return 0;
}
