#include "prompt/request_maker.h"

#include "prompt/request_build.h"

/* Each record gets a copy of the builder, since building writes to it. */
struct request_maker {
    struct builder builder;
    struct error no_chat; /* why the builder has no chat */
};

int request_maker_open(struct request_maker **out, const struct chat_options *chat,
                       const struct tokenizer *tokenizer, const char *folder, struct error *err)
{
    struct builder builder = {{.chat = *chat}, tokenizer, folder};

    if (builder_open_chat(&builder) < 0 && (chat->template_path || chat->n_variables > 0)) {
        *err = builder.fault;
        return -1;
    }
    *out = xmemdup(&(struct request_maker){builder, builder.fault}, sizeof **out);
    (*out)->builder.fault.status = 0;
    return 0;
}

void request_maker_close(struct request_maker *maker)
{
    if (maker)
        chat_close(maker->builder.chat);
    free(maker);
}

struct request *request_make(const struct request_maker *maker, const struct buffer *record,
                             enum tokenizer_frame frame)
{
    static const struct json_options options = {.max_depth = JSON_MAX_DEPTH};
    struct builder builder = maker->builder;
    struct request *request = request_new("request", 1);
    struct build build = {&builder, request, .frame = frame};
    struct error err;

    json_parse(&request->record, NULL, record->data, record->length, &options, &err);
    build.record = request->record;
    if (!build.record)
        request_fail(request, "bad_json", "%s", err.message);
    else if (!builder.chat && record_prompt(build.record, NULL).kind == PROMPT_MESSAGES)
        builder.fault = maker->no_chat;
    else if (build_request(&build) == 0 && request->ids.count == 0)
        request_fail(request, "empty_prompt", "the prompt has no tokens to go on from");
    if (builder.fault.status)
        request_fail(request, "bad_template", "%s", builder.fault.message);
    arena_free(&build.arena);
    return request;
}
