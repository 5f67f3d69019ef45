/* random-checkpoint SHAPE FOLDER [LAYERS]
 *
 * Writes a bf16 checkpoint with random weights in the shape of a published model, for measuring
 * speed where the real weights are not at hand. transformers reads the dense ones too. The
 * weights are the same on every run. Benchmarks should ignore EOS, which such a model may pick at
 * any time. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/utf8.h"
#include "format/json_writer.h"
#include "model/synthetic.h"
#include "model/weights.h"

enum {
    SEED = 1,
    DATA_ALIGNMENT = 64
};

static const char *const special_tokens[] = {"<pad>", "<s>", "</s>"};

static const char tokenizer_config[] =
    "{\"tokenizer_class\": \"PreTrainedTokenizerFast\", \"bos_token\": \"<s>\", \"eos_token\": "
    "\"</s>\", \"chat_template\": \"{% for message in messages %}<s>{{ message.role }}: "
    "{{ message.content }}</s>{% endfor %}{% if add_generation_prompt %}<s>assistant:"
    "{% endif %}\"}\n";

static const char byte_level[] =
    "{\"type\":\"ByteLevel\",\"add_prefix_space\":false,\"trim_offsets\":true,\"use_regex\":true}";

struct tensor_list {
    struct tensor_spec *specs;
    size_t count, capacity;
    struct arena zeros;
};

/* The forward pass reads its vectors, so those get something to read. */
static int note_tensor(struct matrix_part *out, void *source, const struct tensor_spec *spec,
                       struct error *err)
{
    struct tensor_list *list = source;

    (void)err;
    ARRAY_GROW(list->specs, list->capacity, list->count + 1);
    list->specs[list->count++] = *spec;
    if (spec->n_dims != 2)
        out->data = arena_array(&list->zeros, tensor_spec_count(spec), sizeof(float));
    return 0;
}

static size_t tensor_bytes(const struct tensor_spec *spec)
{
    return tensor_spec_count(spec) * dtype_bytes(DTYPE_BF16);
}

static void write_entry(struct buffer *out, const char *prefix, const struct tensor_spec *spec,
                        size_t offset)
{
    char *name =
        xasprintf("%s%s", strcmp(spec->name, FORWARD_HEAD_TENSOR) ? prefix : "", spec->name);

    json_member_object(out, name);
    json_member_string(out, "dtype", "BF16");
    json_write_key(out, "shape");
    json_write_int32_array(out, spec->dims, (size_t)spec->n_dims);
    json_member_array(out, "data_offsets");
    json_write_uint(out, offset);
    json_write_uint(out, offset + tensor_bytes(spec));
    json_end_array(out);
    json_end_object(out);
    free(name);
}

static int write_header(int fd, const struct tensor_list *list, const char *prefix,
                        struct error *err)
{
    struct buffer header = {0};
    unsigned char length[8];
    size_t offset = 0;

    buffer_append_string(&header, "{\"__metadata__\":{\"format\":\"pt\"}");
    for (size_t i = 0; i < list->count; i++) {
        write_entry(&header, prefix, &list->specs[i], offset);
        offset += tensor_bytes(&list->specs[i]);
    }
    json_end_object(&header);
    while ((sizeof length + header.length) % DATA_ALIGNMENT != 0)
        buffer_append_byte(&header, ' ');
    for (size_t i = 0; i < sizeof length; i++)
        length[i] = (unsigned char)((uint64_t)header.length >> 8 * i);

    bool failed = file_write(fd, length, sizeof length, err) < 0 ||
                  file_write(fd, header.data, header.length, err) < 0;
    buffer_free(&header);
    return failed ? -1 : 0;
}

static int write_data(int fd, const struct tensor_list *list, struct error *err)
{
    struct buffer values = {0};
    int result = 0;

    for (size_t i = 0; i < list->count && result == 0; i++) {
        size_t size = tensor_bytes(&list->specs[i]);

        synthetic_fill(buffer_reserve(&values, size), &list->specs[i], DTYPE_BF16, SEED);
        result = file_write(fd, values.data, size, err);
    }
    buffer_free(&values);
    return result;
}

static int write_tensors(int fd, const struct model_shape *shape, struct error *err)
{
    struct tensor_list list = {0};
    struct plan plan = {0};
    bool failed =
        forward_build(&plan, shape, &(struct tensor_source){note_tensor, &list}, err) < 0 ||
        write_header(fd, &list, shape->family->prefix, err) < 0 || write_data(fd, &list, err) < 0;

    plan_release(&plan);
    arena_free(&list.zeros);
    free(list.specs);
    return failed ? -1 : 0;
}

static int write_weights(const char *path, const struct model_shape *shape, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return error_errno(err, STATUS_IO, "%s", path);

    int result = write_tensors(fd, shape, err);
    if (close(fd) < 0 && result == 0)
        result = error_errno(err, STATUS_IO, "cannot write");
    if (result == 0)
        return 0;
    unlink(path);
    return error_prefix(err, "%s", path);
}

/* A token for each byte, in the alphabet of byte-level BPE, and then words to fill the vocabulary.
 * No merge makes the words, but they give every id some text. */
static void write_vocabulary(struct buffer *out, int n_vocab)
{
    int32_t next_stand_in = 0x100;
    int id = 0;

    json_member_object(out, "vocab");
    for (size_t i = 0; i < ARRAY_SIZE(special_tokens); i++)
        json_member_int(out, special_tokens[i], id++);
    for (int byte = 0; byte < 0x100; byte++) {
        bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        char text[UTF8_MAX_BYTES];

        json_write_key_n(out, text, utf8_encode(text, visible ? byte : next_stand_in++));
        json_write_int(out, id++);
    }
    for (; id < n_vocab; id++)
        buffer_printf(out, ",\"Ġw%d\":%d", id, id);
    json_end_object(out);
}

static char *tokenizer_text(int n_vocab)
{
    struct buffer text = {0};

    buffer_printf(&text, "{\"version\":\"1.0\",\"pre_tokenizer\":%s,\"decoder\":%s", byte_level,
                  byte_level);
    json_member_array(&text, "added_tokens");
    for (size_t i = 0; i < ARRAY_SIZE(special_tokens); i++)
        buffer_printf(&text,
                      "%s{\"id\":%zu,\"content\":\"%s\",\"special\":true,\"normalized\":false,"
                      "\"single_word\":false,\"lstrip\":false,\"rstrip\":false}",
                      i ? "," : "", i, special_tokens[i]);
    buffer_append_string(&text, "],\"model\":{\"type\":\"BPE\",\"merges\":[]");
    write_vocabulary(&text, n_vocab);
    buffer_append_string(&text, "}}\n");
    return buffer_take(&text);
}

static int write_text(const char *folder, const char *name, const char *text, struct error *err)
{
    char *path = path_join(folder, name);
    int result = file_replace(path, text, strlen(text), err);

    free(path);
    return result;
}

/* The weights go first: they refuse a folder that already holds some. */
static int write_checkpoint(const char *folder, const char *preset, int n_layers, struct error *err)
{
    struct model_shape shape;
    char *sizes = NULL;

    if (synthetic_preset(&shape, preset, n_layers, err) < 0 || file_make_folders(folder, err) < 0 ||
        synthetic_preset_config(&sizes, preset, n_layers, err) < 0)
        return -1;

    char *weights = path_join(folder, WEIGHTS_SINGLE);
    char *tokenizer = tokenizer_text(shape.n_vocab);
    char *config = xasprintf(
        "{\"torch_dtype\": \"bfloat16\", \"bos_token_id\": 1, \"eos_token_id\": 2, %s", sizes + 1);
    bool failed = write_weights(weights, &shape, err) < 0 ||
                  write_text(folder, "tokenizer.json", tokenizer, err) < 0 ||
                  write_text(folder, "tokenizer_config.json", tokenizer_config, err) < 0 ||
                  write_text(folder, "config.json", config, err) < 0;
    free(config);
    free(tokenizer);
    free(weights);
    free(sizes);
    return failed ? -1 : 0;
}

static int usage(void)
{
    fprintf(stderr, "usage: random-checkpoint SHAPE FOLDER [LAYERS]\nshapes:");
    for (int i = 0; synthetic_preset_name(i); i++)
        fprintf(stderr, " %s", synthetic_preset_name(i));
    fputc('\n', stderr);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    struct error err;
    long n_layers = 0;
    char *end = NULL;

    if (argc != 3 && argc != 4)
        return usage();
    if (argc == 4) {
        n_layers = strtol(argv[3], &end, 10);
        if (*end || n_layers < 1 || n_layers > SHAPE_MAX_LAYERS)
            return usage();
    }
    if (write_checkpoint(argv[2], argv[1], (int)n_layers, &err) < 0) {
        fprintf(stderr, "random-checkpoint: %s\n", err.message);
        return err.status;
    }
    return STATUS_OK;
}
