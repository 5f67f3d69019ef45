#!/usr/bin/env bats
# What a trainer does to align-serve: pauses, new weights and adapters.
# shellcheck disable=SC2153,SC2154 # serve.bash sets $MODEL and $url

load helpers
load serve

PROMPT='A prompt that is long enough to fill several pages of the cache, which requests share.'
ASKED="\"prompt\": \"$PROMPT\", \"temperature\": 0, \"ignore_eos\": true, \"logprobs\": 0"
SHORT="{$ASKED, \"max_tokens\": 8}"
LONG="{$ASKED, \"max_tokens\": 1000, \"n\": 8}"

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir root
    cp -r "$FIXTURES/qwen2" root/next
    chmod -R u+w root
}

# assert_from REPLY TOKENS CHECKPOINT [OPTION...]: every choice is what align-generate gives.
assert_from() {
    align-generate -q --device cpu --threads 1 -c "${@:3}" -p "$PROMPT" --ignore-eos --logprobs 0 \
        --max-new-tokens "$2" | jq -sc '[.[0].checkpoint.fingerprint, .[1].logprobs]' >right
    jq -c '(.system_fingerprint | split("/")[0]) as $weights
        | .choices[] | [$weights, .logprobs.token_logprobs]' "$1" | sort -u | diff - right
}

@test "a pause lets running requests finish, stand still or fail, and begins no other" {
    serve --n-slots 1
    begin_and_freeze kept /v1/completions "$LONG"
    kept=$!
    get /metrics | grep ^align_generated >before
    post_later held /v1/completions "$SHORT"
    wait_until metric_is requests_waiting 1
    get /metrics | grep ^align_generated | diff - before
    post '/pause?mode=wait' ''
    metric_is requests_running 0
    metric_is requests_waiting 1
    post /resume ''
    wait "$kept" $!
    assert_from kept 1000 "$MODEL"
    assert_from held 8 "$MODEL"

    begin_and_freeze aborted /v1/completions "$LONG"
    post '/pause?mode=abort' ''
    wait $!
    assert_equal "$(jq -r .error.code aborted)" aborted
    refused 400 mode post '/pause?mode=later' ''
}

@test "after an update, begun requests end on the old weights and all others get the new" {
    serve --n-slots 1 --model-root root
    begin_and_freeze begun /v1/completions "$LONG"
    begun=$!
    post_later waiting /v1/completions "$SHORT"
    wait_until metric_is requests_waiting 1
    post /update_weights "{\"weight_dir\": \"$PWD/root/next\"}"
    post /resume ''
    wait "$begun" $!
    assert_from begun 1000 "$MODEL"
    assert_from waiting 8 root/next

    # A trainer may write into one folder again and again, and leave the tokenizer out.
    rm root/next/*
    cp "$MODEL"/{config.json,model.safetensors} root/next
    post /update_weights '{"weight_dir": "next"}'
    rm -r root/next
    post /v1/completions "$SHORT" >again
    assert_from again 8 "$MODEL"
    metric_is weight_updates_total 2
}

@test "a failed update leaves the old weights serving" {
    serve --model-root root
    cp -r "$FIXTURES/tuned/reward" root
    truncate -s -100 root/next/model.safetensors
    refused 400 model.safetensors post /update_weights '{"weight_dir": "next"}'
    refused 400 'another vocabulary, head' post /update_weights '{"weight_dir": "reward"}'
    refused 400 'is no folder' post /update_weights '{"weight_dir": "missing"}'
    refused 400 update_info post /update_weights '{"update_info": {}}'
    post /v1/completions "$SHORT" >reply
    assert_from reply 8 "$MODEL"
}

@test "nothing is loaded from outside the model root, or without one" {
    cp -r root/next root-not
    ln -s ../root-not root/link
    mkdir root/links root/adapter
    ln -s "$PWD"/root-not/* root/links
    cp "$FIXTURES/tuned/lora/adapter_model.safetensors" root/adapter
    jq --arg base "$MODEL" '.base_model_name_or_path = $base' \
        "$FIXTURES/tuned/lora/adapter_config.json" >root/adapter/adapter_config.json
    serve --model-root root
    for path in "$PWD/root-not" ../root-not link links adapter ../missing; do
        refused 403 outside_model_root post /update_weights "{\"weight_dir\": \"$path\"}"
    done
    stop_server
    serve
    refused 403 no_model_root post /update_weights "{\"weight_dir\": \"$PWD/root/next\"}"
}

# load_adapter NAME FOLDER [MEMBERS [CURL-OPTION...]]
load_adapter() {
    post /v1/load_lora_adapter "{\"lora_name\": \"$1\", \"lora_path\": \"$2\"${3:+, $3}}" "${@:4}"
}

@test "adapters share a batch and a prompt with the model, and each gives its own bytes" {
    serve --model-root "$FIXTURES/tuned"
    load_adapter lora lora >loaded
    load_adapter lora-qv lora-qv
    assert_equal "$(get /v1/models | jq -r '[.data[1:][].id] | join(" ")')" 'lora lora-qv'
    get /server_info | jq -e '.vllm_config.lora_config.max_lora_rank >= 512'
    post /pause ''
    for model in lora "$MODEL" lora-qv; do
        post_later "${model##*/}.json" /v1/completions "{\"model\": \"$model\", ${SHORT#\{}"
        clients+=($!)
    done
    wait_until metric_is requests_waiting 3
    post /resume ''
    wait "${clients[@]}"
    assert_from llama.json 8 "$MODEL"
    assert_equal "$(jq .system_fingerprint loaded)" "$(jq .system_fingerprint lora.json)"
    for adapter in lora lora-qv; do
        assert_from "$adapter.json" 8 "$MODEL" --adapter "$FIXTURES/tuned/$adapter"
        assert_equal "$(jq -r .model "$adapter.json")" "$adapter"
    done
    refused 400 'already been loaded' load_adapter lora lora-qv ''
    refused 400 lora_name load_adapter "$MODEL" lora ''
    refused 400 load_failed load_adapter other lora-gpt2 ''
    refused 403 outside_model_root load_adapter other ../llama ''
}

@test "a request keeps its adapter when that is replaced or unloaded" {
    cp -r "$FIXTURES"/tuned/{lora,lora-qv} root
    serve --n-slots 1 --model-root root
    load_adapter policy lora
    begin_and_freeze begun /v1/completions "{\"model\": \"policy\", ${LONG#\{}"
    begun=$!
    post_later waiting /v1/completions "{\"model\": \"policy\", ${SHORT#\{}"
    wait_until metric_is requests_waiting 1
    load_adapter policy lora-qv '"load_inplace": true'
    post /v1/unload_lora_adapter '{"lora_name": "policy"}'
    refused 404 model_not_found post /v1/completions '{"model": "policy", "prompt": "a"}'
    refused 404 model_not_found post /v1/unload_lora_adapter '{"lora_name": "policy"}'
    post /resume ''
    wait "$begun" $!
    assert_from begun 1000 "$MODEL" --adapter root/lora
    assert_from waiting 8 "$MODEL" --adapter root/lora-qv
}

@test "an update unloads the adapters, and new ones go on the new weights" {
    cp -r "$FIXTURES/tuned/lora" "$MODEL" root
    serve --n-slots 1 --model-root root
    load_adapter policy lora
    begin_and_freeze begun /v1/completions "{\"model\": \"policy\", ${LONG#\{}"
    begun=$!
    post_later waiting /v1/completions "{\"model\": \"policy\", ${SHORT#\{}"
    wait_until metric_is requests_waiting 1
    for _ in 1 2; do
        post /update_weights '{"weight_dir": "llama"}'
        assert_equal "$(get /v1/models | jq '.data | length')" 1
        load_adapter policy lora
    done
    post /resume ''
    post /v1/completions "{\"model\": \"policy\", ${SHORT#\{}" >later
    wait "$begun" $!
    assert_equal "$(jq -r .error.code waiting)" model_not_found
    assert_from begun 1000 "$MODEL" --adapter root/lora
    assert_from later 8 "$MODEL" --adapter root/lora
}
