#!/usr/bin/env bats
# Biases, the window of the penalties, and the filters beyond top-k, top-p and min-p.  Their
# arithmetic is held against the manual in spec.bats, and against others' in outside/samplers.bats.

load helpers
load checkpoints
load standin/standin

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    jq -c '{prompt: "ab ab ab ab ab", params: .}' >prompts.jsonl <<'END'
{"mirostat": 1, "mirostat_tau": 3}
{"mirostat": 2, "mirostat_eta": 0.6, "regex": "[a-p ]{99}", "frequency_penalty": 0.3}
{"mirostat": 2, "mirostat_tau": 0.5, "logit_bias": {"100": 9}}
{"typical_p": 0.3, "top_k": 50}
{"top_n_sigma": 1, "tail_free": 0.7, "top_p": 0.9}
{"logit_bias": {"70": 9, "71": 9}, "repetition_penalty": 2, "penalty_last_n": 3, "min_tokens": 2}
END
}

generate() {
    align-generate -q -c "${CHECKPOINT:-$FIXTURES/llama}" --device cpu "$@"
}

sample() {
    generate --temperature 1 --ignore-eos --max-new-tokens 24 --logprobs 3 \
        --logprobs-mode processed "$@" prompts.jsonl
}

tokens() {
    generate --bare -p 'ab ab' --ignore-eos --max-new-tokens 12 "$@" | jq -c .token_ids
}

@test "no way of running the samplers changes a byte" {
    local name way options
    for name in llama qwen3_5_text; do
        CHECKPOINT=$FIXTURES/$name
        sample --bare >plain.jsonl
        assert_equal "$(jq .n_generated_tokens plain.jsonl | uniq)" 24
        for way in '--n-slots 1 --threads 3' '--draft ngram --n-slots 2' --no-cache \
            "--draft model:$CHECKPOINT" '--bucketed --prefill-chunk 3'; do
            read -ra options <<<"$way"
            sample --bare "${options[@]}" | cmp plain.jsonl -
        done
    done
}

@test "CUDA gives the CPU's bytes, also through drafts" {
    use_standin
    local options=(--bare --max-new-tokens 8 --prefill-chunk 32 --n-slots 8)
    sample "${options[@]}" >cpu.jsonl
    sample "${options[@]}" --device cuda --numerics exact --draft ngram | cmp cpu.jsonl -
}

@test "--extend finds mirostat's state again, and generates only the new tokens" {
    sample --max-new-tokens 15 -o old.jsonl
    sample --extend old.jsonl --prefill-chunk 7 -o new.jsonl
    cmp <(sed '1d;$d' new.jsonl) <(sample --bare)
    assert_equal "$(tail -n 1 new.jsonl | jq .throughput.generated_tokens)" $((6 * (24 - 15)))
}

@test "a stream of these samplers replays" {
    sample --logit-bias 9=0.1 --mirostat 1 -o rows.jsonl
    align-verify -q -c "$FIXTURES/llama" --device cpu --replay rows.jsonl prompts.jsonl
}

@test "mirostat brings the mean surprise to tau" {
    local version tau
    for version in 1 2; do
        for tau in 2 4; do
            generate --bare -p a --temperature 2 --ignore-eos --max-new-tokens 400 --logprobs 0 \
                --logprobs-mode processed --mirostat $version --mirostat-tau $tau |
                jq -e --argjson tau $tau '.logprobs | -(add / length) / (2 | log) - $tau | fabs < 0.3'
        done
    done
}

@test "a bias forces or bans a token, also when greedy" {
    local first
    assert_equal "$(tokens --logit-bias 77=100 | jq -c unique)" '[77]'
    first=$(tokens | jq '.[0]')
    tokens --logit-bias "$first=-100" | jq -e "all(. != $first)"
}

@test "the same biases are the same job, however they are spelled" {
    generate -p a --logit-bias 9=1 --logit-bias 4=-.5 --logit-bias 6=0 --logit-bias 9=2 >one.jsonl
    generate -p a --logit-bias 4=-0.5 --logit-bias 9=2.0 >two.jsonl
    assert_equal "$(head -n 1 one.jsonl | jq -c .sampling.logit_bias)" '{"4":-0.5,"9":2}'
    assert_equal "$(head -n 1 one.jsonl | jq .job)" "$(head -n 1 two.jsonl | jq .job)"
}

@test "a sampler that is off leaves the job as it is" {
    assert_equal "$(generate -p a --typical-p 1 --top-n-sigma -1 --tail-free 1 --mirostat 0 \
        --mirostat-eta 0.1 --penalty-last-n -1 --logit-bias 3=0 | jq -s '.[0].job')" \
        "$(generate -p a | jq -s '.[0].job')"
}

@test "a token is penalized only while it is among the last n" {
    local biased=(--logit-bias={70=300,71=200,72=100} --presence-penalty 500)
    assert_equal "$(tokens "${biased[@]}" --penalty-last-n 0 | jq -c '.[:5]')" '[70,70,70,70,70]'
    assert_equal "$(tokens "${biased[@]}" --penalty-last-n 1 | jq -c '.[:5]')" '[70,71,70,71,70]'
    assert_equal "$(tokens "${biased[@]}" --penalty-last-n 2 | jq -c '.[:5]')" '[70,71,72,70,71]'
}

@test "a bad value is refused, in a flag and in a record" {
    local flag
    for flag in logit-bias={7,=1,7=,x=1,-1=1,7=nan,7=1e99,4294967303=1} typical-p={0,1.5} \
        tail-free=0 top-n-sigma=-2 mirostat=3 mirostat-tau=-1 penalty-last-n=-2; do
        run -64 generate -p a "--$flag"
        assert_contains "$output" "--${flag%%=*} takes"
    done
    run -64 generate -p a --logit-bias 99999=1
    assert_contains "$output" 'biased token id 99999'
    jq -c '{prompt: "a", params: {logit_bias: .}}' >bad.jsonl \
        <<<'{"99999": 1} {"a": 1} {"7": "1"} [[7, 1]] {"7\u0000": 1}'
    run -2 --separate-stderr generate --bare bad.jsonl
    assert_equal "$(grep -c bad_params <<<"$output")" 5
}

@test "the generation config gives typical_p and biases, and a flag that unsets one still replays" {
    copy_checkpoint llama
    CHECKPOINT=model
    echo '{"do_sample": true, "typical_p": 0.2, "sequence_bias": [[[70], 4.0]]}' \
        >model/generation_config.json
    assert_equal "$(tokens --generation-config)" \
        "$(tokens --temperature 1 --typical-p 0.2 --logit-bias 70=4)"
    sample --generation-config --typical-p 1 -o rows.jsonl
    align-verify -q -c model --device cpu --replay rows.jsonl prompts.jsonl
}

@test "a filter without a temperature draws a warning" {
    run -0 align-generate -c "$FIXTURES/llama" --device cpu -p a --max-new-tokens 1 --mirostat 2
    assert_contains "$output" 'do nothing at temperature 0'
    run -0 align-generate -c "$FIXTURES/llama" --device cpu -p a --max-new-tokens 1 --mirostat 2 \
        --temperature 1
    [[ $output != *'do nothing'* ]]
}
