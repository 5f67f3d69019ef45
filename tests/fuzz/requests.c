/* Any record gives a request or an error row in every mode, and that row reads back as itself. */
#include "prompt/request.h"
#include "tests/fuzz/fuzz.h"

static const char template_text[] =
    "{{ tools | tojson if tools }}{% for m in messages %}<s>{{ m.role }} {{ m.content + '' }}"
    "{% for call in m.tool_calls %}{{ call | tojson }}{% endfor %}</s>\n{% endfor %}"
    "{{ '<s>assistant ' + start | default('') if add_generation_prompt }}";

static struct tokenizer *tokenizer;
static char *folder;
static char template_path[32];

static void prepare(void)
{
    int fd = memfd_create("template", 0);

    folder = path_join(getenv("ALIGN_SRCDIR"), "tests/fixtures/metaspace");
    snprintf(template_path, sizeof template_path, "/proc/self/fd/%d", fd);
    if (file_write(fd, template_text, strlen(template_text), NULL) < 0 ||
        tokenizer_open(&tokenizer, folder, NULL) < 0)
        abort();
}

static void check_request(const struct request *request, enum request_mode mode)
{
    assert(request->input && !request->code == !request->message);
    assert((request->n_continuations > 0) == (!request->code && mode != REQUEST_GENERATE));
    assert((request->context.count > 0) ==
           (request->n_continuations > 0 && mode != REQUEST_CLASSIFY));
    for (size_t i = 0; i < request->n_continuations; i++)
        assert(request->continuations[i].count > 0);
}

/* Appends the rows of the records in TEXT. */
static void write_rows(struct buffer *rows, struct request_options options, const void *text,
                       size_t size)
{
    struct prompt_source file = {.path = fuzz_file(text, size)};
    struct request_source *source;
    struct request *request;
    struct error err;
    int result;

    options.input.sources = &file;
    options.input.n_sources = 1;
    if (request_source_open(&source, &options, tokenizer, folder, &err) < 0)
        abort();
    while ((result = request_source_next(&request, source, &err)) > 0) {
        check_request(request, options.mode);
        request_write_row(rows, request, tokenizer);
        request_free(request);
    }
    assert(result == 0 || err.status == STATUS_DATA);
    request_source_close(source);
}

/* The first byte chooses the options. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!tokenizer)
        prepare();
    if (size == 0)
        return 0;

    struct request_options options = {
        .input.format = data[0] & 4 ? PROMPT_FORMAT_CSV : PROMPT_FORMAT_JSON,
        .mode = data[0] & 3,
        .use_chat = data[0] & 8,
        .drop_answer = data[0] & 16,
        .chat = {template_path, .continue_final_message = data[0] & 32},
        .keep_empty = true,
    };
    struct buffer rows = {0}, again = {0};

    write_rows(&rows, options, data + 1, size - 1);
    options.input.format = PROMPT_FORMAT_JSON;
    write_rows(&again, options, buffer_string(&rows), rows.length);

    /* A row that was written by hand may lack what the first reading adds. */
    assert(memmem(data, size, "row_type", strlen("row_type")) ||
           !strcmp(buffer_string(&rows), buffer_string(&again)));
    buffer_free(&rows);
    buffer_free(&again);
    return 0;
}
