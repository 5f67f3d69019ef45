/* A config's quantization_config, as a list of schemes. */
#include "model/quantization.h"

#include <limits.h>
#include <string.h>

#include "base/alloc.h"
#include "model/config.h"
#include "model/fields.h"

#define WHOLE INT_MAX /* a block that has all outputs, or all inputs */
#define KNOWN_CODES "weights may be FP8, MXFP4, or integers of 4 or 8 bits"

enum {
    FP8_BLOCK = 128,
    MXFP4_BLOCK = 32
};

static const struct unsupported_key unsupported_keys[] = {
    {"transform_config", NULL, "we apply no rotations while running"},
    {"moe_sparsity_config", NULL, "we skip no experts"},
    {"expert_dtype", "fp8", "experts must be stored as the other weights are"},
};

static const char *const formats[] = {
    "float-quantized", "int-quantized",   "naive-quantized",      "pack-quantized",
    "mixed-precision", "mxfp8-quantized", "mxfp4-pack-quantized",
};

static void read_block(struct packing *out, struct fields *fields, const char *key)
{
    const struct json *sizes = json_get(fields->object, key);
    int64_t n_out = 0;
    int64_t n_in = 0;

    if (json_count(sizes) != 2 || !json_to_int64(&n_out, json_at(sizes, 0)) ||
        !json_to_int64(&n_in, json_at(sizes, 1)) || n_out < 1 || n_out > WHOLE || n_in < 1 ||
        n_in > WHOLE) {
        fields_fail(fields, "%s must be a list of two sizes", key);
        return;
    }
    out->block_out = (int)n_out;
    out->block_in = (int)n_in;
}

static void read_fp8(struct quantization *out, struct fields *fields)
{
    const struct json *sizes = json_get(fields->object, "weight_block_size");
    int block = sizes ? WHOLE : FP8_BLOCK;
    struct packing *scheme = &out->schemes[out->n_schemes++];

    *scheme = (struct packing){CODE_E4M3, block, block};
    if (!json_is_absent(sizes))
        read_block(scheme, fields, "weight_block_size");
}

static enum code read_code(struct fields *weights)
{
    const char *type = fields_string_or(weights, "type", "int");
    int bits = fields_int_or(weights, "num_bits", 1, INT_MAX, 8);

    if (bits != 4 && bits != 8)
        fields_refuse(weights, "num_bits", KNOWN_CODES);
    if (strcmp(type, "float") == 0)
        return bits == 4 ? CODE_E2M1 : CODE_E4M3;
    if (strcmp(type, "int") != 0)
        fields_refuse(weights, "type", KNOWN_CODES);
    return bits == 4 ? CODE_U4 : CODE_U8;
}

static struct packing read_scheme(struct fields *weights)
{
    struct packing scheme = {read_code(weights), 1, WHOLE};
    int group = fields_int_or(weights, "group_size", -1, WHOLE, 0);
    const char *usual = group < 0 ? "channel" : "tensor";
    const char *strategy = fields_string_or(weights, "strategy", group > 0 ? "group" : usual);

    scheme.has_zeros = !fields_bool_or(weights, "symmetric", true);
    if (scheme.has_zeros && code_usual_zero(scheme.code) == 0)
        fields_refuse(weights, "symmetric", "only integers may have zero points");
    if (fields_has(weights, "sub_block_structure"))
        fields_refuse(weights, "sub_block_structure", "a block must have one scale");
    if (strcmp(strategy, "tensor") == 0)
        scheme.block_out = WHOLE;
    else if (strcmp(strategy, "group") == 0)
        scheme.block_in = fields_int(weights, "group_size", 1, WHOLE);
    else if (strcmp(strategy, "block") == 0)
        read_block(&scheme, weights, "block_structure");
    else if (strcmp(strategy, "channel") != 0)
        fields_refuse(weights, "strategy", "scales may be by tensor, channel, group or block");
    return scheme;
}

static void check_format(struct fields *fields)
{
    const struct json *sparsity = json_get(json_get(fields->object, "sparsity_config"), "format");
    const char *format = fields_string_or(fields, "format", "dense");
    bool known = false;

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
        known |= strcmp(format, formats[i]) == 0;
    if (!known)
        fields_fail(fields, "format %s is not supported; " KNOWN_CODES ", saved compressed",
                    format);
    if (sparsity && !json_string_is(sparsity, "dense"))
        fields_fail(fields, "sparsity_config is not supported; the zeros must be stored too");
}

static void read_compressed(struct quantization *out, struct fields *fields)
{
    check_format(fields);
    json_for_each (group, json_get(fields->object, "config_groups")) {
        struct fields weights = {json_get(group, "weights"), fields->err, fields->failed};

        if (!json_is(group, JSON_OBJECT) || out->n_schemes == QUANTIZATION_MAX_SCHEMES)
            fields_fail(fields, "config_groups must have at most %d objects",
                        QUANTIZATION_MAX_SCHEMES);
        else if (!json_is_absent(weights.object))
            out->schemes[out->n_schemes++] = read_scheme(&weights);
        fields->failed |= weights.failed;
    }
}

static const struct json *find_config(const struct json *config)
{
    const struct json *places[] = {
        json_get(config, "quantization_config"),
        json_get(config_text_part(config), "quantization_config"),
        json_get(config, "compression_config"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(places); i++)
        if (!json_is_absent(places[i]) && (places[i]->type < JSON_ARRAY || places[i]->count > 0))
            return places[i];
    return NULL;
}

int quantization_read(struct quantization *out, const struct json *config, struct error *err)
{
    struct fields fields = {find_config(config), err};
    const char *method = fields_string_or(&fields, "quant_method", "(none)");

    out->n_schemes = 0;
    out->is_configured = fields.object != NULL;
    if (!fields.object)
        return 0;
    fields_refuse_any(&fields, unsupported_keys, ARRAY_SIZE(unsupported_keys));
    if (strcmp(method, "fp8") == 0)
        read_fp8(out, &fields);
    else if (strcmp(method, "mxfp4") == 0)
        out->schemes[out->n_schemes++] = (struct packing){CODE_E2M1, 1, MXFP4_BLOCK};
    else if (strcmp(method, "compressed-tensors") == 0)
        read_compressed(out, &fields);
    else
        fields_fail(&fields,
                    "quant_method %s is not supported, only fp8, mxfp4 and compressed-tensors; use "
                    "the unquantized checkpoint, with --quantize if need be",
                    method);
    return fields.failed ? error_prefix(err, "%s", fields.object->key) : 0;
}
