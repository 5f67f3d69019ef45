#!/usr/bin/env bats
# Checkpoints whose weights are stored quantized.

load helpers
load checkpoints

NAMES=(fp8-block fp8-edges int4 int4-experts)
WEIGHTS=model/model.safetensors
UP=model.layers.0.mlp.up_proj

# scheme_refused NAME FILTER PART...: FILTER is applied to the first scheme for weights.
scheme_refused() {
    configure "tuned/$1" ".quantization_config.config_groups.group_0.weights |= ($2)"
    refused "${@:3}"
}

@test "each format gives the results of transformers on the dequantized weights" {
    local name
    for name in "${NAMES[@]}"; do
        agrees_with_reference "$FIXTURES/tuned/$name"
    done
}

@test "rows do not depend on the batch, with or without 8-bit weights" {
    local name
    for name in "${NAMES[@]}"; do
        keeps_the_promise "$FIXTURES/tuned/$name"
        keeps_the_promise "$FIXTURES/tuned/$name" --quantize int8
    done
}

@test "the fingerprint's row names the format, and counts weights and not scales" {
    # Embeddings and three norms; q and o, k and v, their biases; the MLP.
    local n=$((321 * 64 + 3 * 64 + 2 * 64 * 64 + 2 * 32 * 64 + 128 + 3 * 96 * 64))
    assert_equal "$(align-fingerprint --device cpu "$FIXTURES"/tuned/{fp8-block,int4} |
        jq -sc 'map(.dtype, .n_parameters)')" "[\"fp8\",$n,\"int4\",$n]"
}

@test "scales for activations are passed over, and the older compression_config is read" {
    configure tuned/int4 '.compression_config = .quantization_config | del(.quantization_config)'
    head -c 4 /dev/zero | add_tensor $WEIGHTS $UP.input_scale F32 '[1]'
    head -c 4 /dev/zero | add_tensor $WEIGHTS model.layers.0.self_attn.k_scale F32 '[]'
    agrees_with_reference model
}

@test "other methods, codes and layouts are refused by name" {
    local method
    for method in awq gptq bitsandbytes; do
        config_refused llama ".quantization_config = {quant_method: \"$method\"}" $method
    done
    config_refused tuned/int4 '.quantization_config.format = "marlin-24"' marlin-24
    config_refused tuned/int4 '.quantization_config.sparsity_config.format = "sparse-bitmask"' sparsity
    config_refused tuned/int4 '.quantization_config.transform_config.config_groups = {}' transform
    config_refused tuned/fp8-block '.quantization_config.weight_block_size = [0, 32]' block_size
    scheme_refused int4 '.num_bits = 3' "num_bits 3"
    scheme_refused int4 '.strategy = "tensor_group"' tensor_group
    scheme_refused fp8-edges '.symmetric = false' symmetric

    copy_checkpoint tuned/int4
    head -c 256 /dev/zero | add_tensor $WEIGHTS $UP.weight_g_idx I32 '[64]'
    refused weight_g_idx actorder
}

@test "tensors that do not fit the config are refused" {
    scheme_refused int4 '.group_size = 16' weight_scale "calls for [64, 4]"
    scheme_refused int4 '.num_bits = 8' weight_packed "calls for [64, 16]"
    scheme_refused int4 '.type = "float" | .symmetric = true' "fits no scheme"
    scheme_refused int4-experts '.symmetric = false' "has no zero points"
    configure tuned/fp8-block '.quantization_config.weight_block_size = null'
    refused weight_scale_inv
    configure tuned/fp8-block 'del(.quantization_config)'
    refused F8_E4M3
    copy_checkpoint tuned/fp8-block
    edit_header $WEIGHTS "with_entries(.key |= sub(\"$UP.weight_scale_inv\"; \"other\"))"
    refused "$UP.weight has no scales"
}

@test "an FP8 weight that is NaN is refused" {
    local start
    copy_checkpoint tuned/fp8-block
    start=$(read_header $WEIGHTS | jq ".[\"$UP.weight\"].data_offsets[0]")
    printf '\xff' | dd of=$WEIGHTS bs=1 conv=notrunc status=none \
        seek=$((8 + $(header_length $WEIGHTS) + start + 5))
    refused "FP8 weight is NaN"
}
