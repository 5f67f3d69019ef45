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

static const cJSON *whole_config, *config;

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

const cJSON *setting(const char *key)
{
    return member(config, key);
}

bool family_is(const char *model_types)
{
    return strstr(text(" %s ", model_types), text(" %s ", setting("model_type")->valuestring));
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

static float widen(const char *dtype, const char *data, size_t i)
{
    uint16_t half;
    float value;

    if (strcmp(dtype, "F32") == 0) {
        memcpy(&value, data + 4 * i, 4);
        return value;
    }
    memcpy(&half, data + 2 * i, 2);

    /* Neither kind of 16 bits is infinite in a usable checkpoint. */
    int n_fraction_bits = strcmp(dtype, "BF16") == 0 ? 7 : 10;
    int bias = n_fraction_bits == 7 ? 127 : 15;
    int exponent = (half & 0x7fff) >> n_fraction_bits;
    int digits = (half & ((1 << n_fraction_bits) - 1)) | (exponent > 0) << n_fraction_bits;

    value = ldexpf((float)digits, (exponent > 0 ? exponent : 1) - bias - n_fraction_bits);
    return half & 0x8000 ? -value : value;
}

static const char *without_prefixes(const char *name)
{
    static const char *const prefixes[] = {"transformer.", "model.", "language_model."};

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return without_prefixes(name + strlen(prefixes[i]));
    return name;
}

static void add_tensor(const cJSON *entry, const char *data)
{
    const char *dtype = member(entry, "dtype")->valuestring;
    const char *name = without_prefixes(entry->string);
    struct tensor *t = allocate(FOR_EVER, 1, sizeof *t);
    const cJSON *size;

    if (!strstr("F32 BF16", dtype))
        fail("%s is %s", name, dtype);
    *t = (struct tensor){1, 1};
    cJSON_ArrayForEach (size, member(entry, "shape")) {
        t->n_rows *= t->n_columns;
        t->n_columns = size->valueint;
    }

    size_t n = (size_t)t->n_rows * (size_t)t->n_columns;

    data += (size_t)member(entry, "data_offsets")->child->valuedouble;
    t->x = allocate(FOR_EVER, n, sizeof(float));
    for (size_t i = 0; i < n; i++)
        t->x[i] = widen(dtype, data, i);

    size_t name_size = strlen(name) + 1;

    if (!hsearch((ENTRY){memcpy(allocate(FOR_EVER, name_size, 1), name, name_size), t}, ENTER))
        fail("too many tensors");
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
            add_tensor(entry, file + 8 + header_size);
    }
    cJSON_Delete(header);
}

void checkpoint_open(const char *folder)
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

struct vector values_of(struct tensor t)
{
    return (struct vector){t.n_rows * t.n_columns, t.x};
}

struct vector row_of(struct tensor t, int row)
{
    return slice(values_of(t), row, t.n_columns);
}
