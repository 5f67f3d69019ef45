#!/usr/bin/env bats
# The known answers of exact-1 and block-1. They are align's own output, and stand beside the
# comparisons with float64 in families.bats and unit/math.c, and with the manual in spec.bats. A
# change that moves them needs a new numerics name.

load helpers
load checkpoints

# answer NAME OPTION...: a digest of sampled tokens and their log-probabilities, as printed.
answer() {
    if [[ $1 == random/* ]]; then
        rm -rf model
        random-checkpoint "${1#random/}" model 1
    elif [[ -e $FIXTURES/$1/adapter_config.json ]]; then
        copy_adapter "${1#tuned/}"
    else
        copy_checkpoint "$1"
    fi
    jq -nc '(1, 21, 300) as $n | {prompt_ids: [range($n) | (. * 37 + $n) % 317]}' |
        align-generate -q -c model --device cpu --bare --max-new-tokens 8 --ignore-eos \
            --logprobs 2 --seed 7 --temperature 0.9 --top-k 100 --top-p 0.9 --min-p 0.001 \
            --repetition-penalty 1.1 --presence-penalty 0.2 --frequency-penalty 0.1 "${@:2}" >rows
    grep -oE '"(token_ids|logprobs|top_logprobs)":[][0-9e.,+-]*\]' rows | sha256sum | cut -c1-16
}

# Reads lines of a digest, a checkpoint and options.
assert_answers() {
    local words
    while read -ra words; do
        assert_equal "${words[*]:1}: $(answer "${words[@]:1}")" "${words[*]:1}: ${words[0]}"
    done
}

@test "exact-1 gives its known answers" {
    assert_answers <<END
6bc4b489684a00dd llama
5a80203bf29fdb29 llama --kv-dtype f32
837b0557a627e577 llama-llama3
5e879468309f9456 llama-yarn
70f07236fa11ed58 mistral
42049963a7f8932d qwen2
e10cc184d4f5e7d7 qwen3
b4ce560a5f562792 gpt2
d7967d794d985246 qwen3_5
END
}

@test "exact-1 with int8 weights gives its known answers" {
    assert_answers <<END
9c10e815923741d4 llama --quantize int8
50a166de0facf531 qwen2 --quantize int8
f313771cdc2f78d4 gpt2 --quantize int8
66a95fae4d27d841 qwen3_5 --quantize int8
END
}

@test "the features of each family give their known answers" {
    assert_answers <<END
fac2938b8d15d629 families/gemma2
6ad42e28e3d977ea families/gemma3
ece239a6973bcded families/gemma4
1666e33695e090b5 families/gpt_neox
4b01f30599fe8c0f families/granite
2fc98c860f81b1e9 families/mistral3
a91b94cc0b66a4cc families/olmo3
cff5eadede9c81d8 families/phi3
e98251eb21a5123b families/smollm3
END
}

@test "experts give their known answers" {
    assert_answers <<END
a078987b712b9488 families/gemma4_moe
3d5ec847cdd7d58f families/glm4_moe
e809b69299d22e6c families/gpt_oss
4290630714bcbf02 families/granitemoe
eb17b104e617c8af families/olmoe
4de0a3e834724c86 families/qwen3_5_moe
3429c1432ced3372 families/qwen3_5_moe --quantize int8
END
}

@test "adapters and quantized checkpoints give their known answers" {
    assert_answers <<END
742812fa6e373bc0 tuned/lora
fd7d0c474752241e tuned/lora --quantize int8
9a9af39594832844 tuned/lora-tables
8471a4a45d1dcf8e tuned/lora-experts
ad1173796ac11d0f tuned/dora
01ed0c0f07b691ab tuned/fp8-block
04f2051be37ed448 tuned/int4
7f4a0e8fad3ad8ec tuned/int4 --quantize int8
ef7ac0e547f20382 tuned/int4-lora
59b42b8ba3ef7417 families/gpt_oss_mxfp4
END
}

@test "processed log-probabilities give their known answers" {
    assert_answers <<END
07e625851dd492da llama --logprobs-mode processed
5080c34c54d72aad llama --logprobs-mode processed --temperature 0
END
}

# Only the last is wide enough for products of several blocks.
@test "block-1 gives its known answers" {
    assert_answers <<END
7bb0e97676dc278e llama --numerics block
da6f2a08cff3e30d llama --numerics block --kv-dtype f32
80bb80866ada6a8e llama --numerics block --quantize int8
d5b61ed870471830 mistral --numerics block
717d64b34c553a38 gpt2 --numerics block
7ebf6f48a62d5c4b qwen3_5 --numerics block
633a225bc5c9b052 families/gemma2 --numerics block
9929e400b9bb9bb4 families/gemma4_moe --numerics block
1563cda142f5e5ea families/gpt_oss_mxfp4 --numerics block
11ca30c066c50827 tuned/dora --numerics block
49856fc0cd4e4b35 tuned/int4-lora --numerics block
ffd39f74498c0510 random/smollm2-135m --numerics block
END
}
