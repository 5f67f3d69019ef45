/* Any bytes as the config or the weights of an adapter or of a quantized checkpoint, in place of
 * that file of each of some fixtures. Every matrix of a model that opens must be readable. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "base/alloc.h"
#include "model/adapter.h"
#include "model/model.h"

enum {
    N_ROWS = 3 /* that are read from each end of a matrix */
};

static const struct {
    const char *name;
    const char *base; /* NULL for a whole model */
} fixtures[] = {
    {"lora-patterns", "qwen2"},
    {"lora-tables", "llama"},
    {"lora-tokens", "llama"},
    {"lora-experts", "families/gpt_oss_mxfp4"},
    {"reward-lora", "llama"},
    {"dora-qwen3_5", "qwen3_5_text"},
    {"fp8-edges"},
    {"int4"},
    {"int4-experts"},
};

static char folder[] = "checkpoint-XXXXXX";

static void remove_folder(void)
{
    rmdir(folder);
}

static void read_rows(const struct matrix *matrix, int first, int n_rows)
{
    size_t n_weights = (size_t)n_rows * (size_t)matrix->n_in;
    void *values = xcalloc(n_weights, dtype_bytes(matrix->dtype));
    struct error err;

    if (matrix_read(values, matrix, first, n_rows, &err) < 0)
        assert(strstr(err.message, "is NaN"));
    else if (matrix->code != CODE_NONE)
        assert(matrix_read_codes(&(struct matrix_codes){values, values, values}, matrix, first,
                                 n_rows, &err) == 0);
    free(values);
}

static void open_and_read(const char *base)
{
    struct model *model = NULL;
    struct error err;

    if (model_open_adapted(&model, base ? base : folder, base ? folder : NULL, &err) < 0) {
        assert(err.status == STATUS_DATA);
        return;
    }
    for (int i = 0; i < model->plan.n_matrices; i++) {
        const struct matrix *matrix = &model->plan.matrices[i];
        int n_rows = matrix->n_out < N_ROWS ? matrix->n_out : N_ROWS;

        read_rows(matrix, 0, n_rows);
        read_rows(matrix, matrix->n_out - n_rows, n_rows);
    }
    model_close(model);
}

/* Links FOLDER/NAME to INPUT or, if that is NULL, to the fixture's own file. */
static char *link_file(const char *fixture, const char *name, const char *input)
{
    char *own = xasprintf("%s/tests/fixtures/tuned/%s/%s", getenv("ALIGN_SRCDIR"), fixture, name);
    char *path = path_join(folder, name);

    if (symlink(input ? input : own, path) < 0)
        abort();
    free(own);
    return path;
}

static void try_fixture(const char *name, const char *base, const char *input, bool is_config)
{
    char *base_path = xasprintf("%s/tests/fixtures/%s", getenv("ALIGN_SRCDIR"), base ? base : "");
    char *links[] = {
        link_file(name, base ? ADAPTER_CONFIG : "config.json", is_config ? input : NULL),
        link_file(name, base ? ADAPTER_WEIGHTS : WEIGHTS_SINGLE, is_config ? NULL : input),
    };

    open_and_read(base ? base_path : NULL);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
        unlink(links[i]);
        free(links[i]);
    }
    free(base_path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool started;
    const char *input = fuzz_file(data, size);
    bool is_adapter = memmem(data, size, "lora_", strlen("lora_")) != NULL;

    if (!started && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        abort();
    started = true;
    for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++)
        if ((fixtures[i].base != NULL) == is_adapter)
            try_fixture(fixtures[i].name, fixtures[i].base, input, size > 0 && data[0] == '{');
    return 0;
}
