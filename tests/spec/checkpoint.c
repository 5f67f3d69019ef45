#include "tests/spec/spec.h"

#include <glob.h>
#include <math.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_TENSORS = 4096
};

static const cJSON *whole_config, *config, *adapter_config;

const cJSON *member(const cJSON *object, const char *key)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);

    return cJSON_IsNull(item) ? NULL : item;
}

double number(const cJSON *item, double otherwise)
{
    if (cJSON_IsBool(item))
        return cJSON_IsTrue(item);
    return item ? item->valuedouble : otherwise;
}

bool flag(const cJSON *item, bool otherwise)
{
    return number(item, otherwise) != 0;
}

const cJSON *setting(const char *key)
{
    return member(config, key);
}

const cJSON *adapter_setting(const char *key)
{
    return member(adapter_config, key);
}

int count(const char *key)
{
    if (!setting(key))
        fail("the config has no %s", key);
    return setting(key)->valueint;
}

bool family_is(const char *model_types)
{
    const char *own = setting("model_type")->valuestring;

    for (const char *at = model_types; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");

        if (length == strlen(own) && strncmp(at, own, length) == 0)
            return true;
        at += length;
    }
    return false;
}

static char *read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    struct stat status;

    if (!file || stat(path, &status) < 0)
        fail("cannot open %s", path);

    char *data = allocate(FOR_TOKEN, (size_t)status.st_size + 1, 1);

    if (fread(data, (size_t)status.st_size, 1, file) != 1)
        fail("cannot read %s", path);
    fclose(file);
    return data;
}

/* A finite number of a few bits: the sign, then the exponent and the fraction. */
static float small_float(int code, int n_exponent_bits, int n_fraction_bits)
{
    int bias = (1 << (n_exponent_bits - 1)) - 1;
    int exponent = code >> n_fraction_bits & ((1 << n_exponent_bits) - 1);
    int digits = (code & ((1 << n_fraction_bits) - 1)) | (exponent > 0) << n_fraction_bits;
    float value = ldexpf((float)digits, (exponent > 0 ? exponent : 1) - bias - n_fraction_bits);

    return code >> (n_exponent_bits + n_fraction_bits) ? -value : value;
}

static float widen(const char *dtype, const uint8_t *data, size_t i)
{
    float value;

    if (strcmp(dtype, "BF16") == 0)
        return small_float(data[2 * i] | data[2 * i + 1] << 8, 8, 7);
    if (strcmp(dtype, "F16") == 0)
        return small_float(data[2 * i] | data[2 * i + 1] << 8, 5, 10);
    if (strcmp(dtype, "F8_E4M3") == 0)
        return small_float(data[i], 4, 3);
    if (strcmp(dtype, "I32") == 0)
        return (float)(data[i / 2] >> i % 2 * 4 & 15);
    if (strcmp(dtype, "F32") != 0)
        return data[i];
    memcpy(&value, data + 4 * i, 4);
    return value;
}

/* An adapter's copy of a tensor gets the name of the base's, and so replaces it. */
static char *short_name(const char *name)
{
    static const char *const prefixes[] = {"base_model.", "gpt_neox.", "language_model.", "model.",
                                           "transformer."};

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return short_name(name + strlen(prefixes[i]));

    char *copy = memcpy(allocate(FOR_EVER, strlen(name) + 1, 1), name, strlen(name) + 1);
    char *wrapper = strstr(copy, ".base_layer.weight") ?: strstr(copy, ".base_layer.bias");

    if (wrapper)
        memmove(wrapper, strrchr(wrapper, '.'), strlen(strrchr(wrapper, '.')) + 1);
    return copy;
}

static void add_tensor(const cJSON *entry, const uint8_t *data)
{
    const char *dtype = member(entry, "dtype")->valuestring;
    struct tensor *t = allocate(FOR_EVER, 1, sizeof *t);
    ENTRY *slot = hsearch((ENTRY){short_name(entry->string)}, ENTER);
    const cJSON *size;

    if (!slot)
        fail("too many tensors");
    slot->data = t;
    *t = (struct tensor){1, 1, .is_bf16 = strcmp(dtype, "BF16") == 0};
    cJSON_ArrayForEach (size, member(entry, "shape")) {
        t->n_rows *= t->n_columns;
        t->n_columns = size->valueint;
    }
    t->n_columns *= strcmp(dtype, "I32") == 0 ? 8 : 1;

    size_t n = (size_t)t->n_rows * (size_t)t->n_columns;

    data += (size_t)member(entry, "data_offsets")->child->valuedouble;
    t->x = allocate(FOR_EVER, n, sizeof(float));
    for (size_t i = 0; i < n; i++)
        t->x[i] = widen(dtype, data, i);
}

static void read_tensors(const char *path)
{
    const char *file = read_file(path);
    uint64_t header_size;
    const cJSON *entry;

    memcpy(&header_size, file, sizeof header_size);

    cJSON *header = cJSON_ParseWithLength(file + 8, header_size);

    cJSON_ArrayForEach (entry, header) {
        if (member(entry, "dtype"))
            add_tensor(entry, (const uint8_t *)file + 8 + header_size);
    }
    cJSON_Delete(header);
}

void checkpoint_open(const char *folder, const char *adapter)
{
    glob_t files;

    whole_config = cJSON_Parse(read_file(text("%s/config.json", folder)));
    config = member(whole_config, "text_config") ?: whole_config;
    if (!setting("model_type") || glob(text("%s/*.safetensors", folder), 0, NULL, &files) != 0)
        fail("%s is no checkpoint", folder);
    hcreate(MAX_TENSORS);
    for (size_t i = 0; i < files.gl_pathc; i++)
        read_tensors(files.gl_pathv[i]);
    globfree(&files);
    if (adapter) {
        adapter_config = cJSON_Parse(read_file(text("%s/adapter_config.json", adapter)));
        if (adapter_setting("trainable_token_indices"))
            fail("trainable tokens are not implemented here");
        read_tensors(text("%s/adapter_model.safetensors", adapter));
    }
    forget(FOR_TOKEN);
}

struct tensor tensor_or_none(const char *name)
{
    const ENTRY *entry = hsearch((ENTRY){(char *)name}, FIND);

    return entry ? *(struct tensor *)entry->data : (struct tensor){0};
}

struct tensor tensor(const char *name)
{
    struct tensor t = tensor_or_none(name);

    if (!t.x)
        fail("the checkpoint has no %s", name);
    return t;
}
