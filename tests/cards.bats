#!/usr/bin/env bats
# One model over several cards of the stand-in driver, against one card and the CPU.

load helpers
load standin/rows

export STANDIN_DEVICES=4

# same_rows FIXTURE ONE-DEVICE GROUP OPTION...
same_rows() {
    echo "$*"
    rows "$1" --device "$2" "${@:4}" >one.jsonl
    rows "$1" --device "$3" "${@:4}" >group.jsonl
    [[ -s one.jsonl ]]
    cmp one.jsonl group.jsonl
}

# receipt OPTION...: of a run of one token.
receipt() {
    align-generate -q --numerics exact --max-new-tokens 1 -p A "$@" | sed -n 1p
}

# write_large: a checkpoint with 54 MiB of tied embeddings, and 6 layers of 7 MiB.
write_large() {
    random-checkpoint smollm2-135m large 6
    large=(-c large --threads 1 --prefill-chunk 8 --n-slots 2 --numerics exact --max-new-tokens 2 -p A)
}

@test "exact rows over four cards are the CPU's in every family" {
    local path
    for path in "$FIXTURES"/{gpt2,llama,mistral,qwen2,qwen3,qwen3_5,families/*}; do
        same_rows "${path#"$FIXTURES/"}" cpu cuda:2,0,3,1 --numerics exact --max-new-tokens 2
    done
}

@test "tensor rows are one card's, whatever crosses a cut" {
    local fixture
    for fixture in qwen3_5 families/{gemma4,gpt_neox,gpt_oss_mxfp4}; do
        same_rows "$fixture" cuda cuda:1,2,0 --numerics tensor --prefill-chunk 12 --n-slots 4
    done
}

@test "block rows over cards of two models are the CPU's" {
    STANDIN_ODD_CARD=0 same_rows qwen3 cpu cuda:1,0 --numerics block
    same_rows families/gemma4_moe cpu cuda:0,2,1 --numerics block --max-new-tokens 2
}

@test "picks that depend on the tokens before them are the CPU's" {
    cat >prompts.jsonl <<'END'
{"prompt": "A", "params": {"temperature": 1, "mirostat": 2}}
{"prompt": "B", "params": {"regex": "[a-f]{2}[0-9]+"}}
{"prompt": "C", "params": {"temperature": 1, "samples": 3, "frequency_penalty": 1}}
END
    same_rows llama cpu cuda:0,1,2 --numerics exact --draft ngram
}

@test "adapters, packed weights and int8 give one card's rows" {
    local fixture
    ln -s "$FIXTURES"/* . # An adapter names its base from there.
    for fixture in tuned/{lora-tables,lora-head,lora-experts,dora-qwen3_5,int4-lora}; do
        same_rows "$fixture" cpu cuda:3,2,1,0 --numerics exact --max-new-tokens 2
    done
    same_rows qwen3 cuda cuda:0,1 --quantize int8
}

@test "drafts, chunks, preemption and the reference engines change no row of a pipeline" {
    local options
    rows qwen3 --device cpu --numerics exact >expected.jsonl
    for options in '--draft ngram' "--draft model:$FIXTURES/draft" '--prefill-chunk 5 --no-graphs' \
        '--kv-memory 24K' --bucketed; do
        # shellcheck disable=SC2086
        rows qwen3 --device cuda:0,1,2 --numerics exact $options | cmp - expected.jsonl
    done
    STANDIN_EAGER=1 STANDIN_SM=90 rows qwen3 --device cuda:0,1,2 --numerics exact | cmp - expected.jsonl
}

@test "scores and a classifier's logits are one card's" {
    jq -c '{prompt_ids, continuation_ids: .token_ids}' "$FIXTURES/mistral/reference.jsonl" >scored.jsonl
    jq -c '{prompt_ids}' "$FIXTURES/tuned/reward/reference.jsonl" >classified.jsonl
    for device in cpu cuda:1,0,2; do
        local options=(-q --bare --device "$device" --numerics exact --prefill-chunk 16 --n-slots 4)
        align-generate "${options[@]}" -c "$FIXTURES/mistral" --score scored.jsonl >"$device"
        align-generate "${options[@]}" -c "$FIXTURES/tuned/reward" --classify classified.jsonl >>"$device"
    done
    cmp cpu cuda:1,0,2
}

@test "a run resumes on another number of cards" {
    local options=(-q -c "$FIXTURES/llama" --max-new-tokens 4 --prefill-chunk 32 --n-slots 8 prompts.jsonl)
    align-generate "${options[@]}" --device cuda:3,1 -o whole.jsonl
    head -n 3 whole.jsonl >resumed.jsonl.partial
    align-generate "${options[@]}" --device cuda -o resumed.jsonl --resume
    cmp <(sed '1d;$d' whole.jsonl) <(sed '1d;$d' resumed.jsonl)
    assert_equal "$(sed -n 1p whole.jsonl | jq -r .backend.device)" 'cuda:3,1 (Stand-in)'
    cmp <(sed -n 1p whole.jsonl | jq '[.job, .numerics]') \
        <(align-generate "${options[@]}" --device cuda:0,1,2 --dry-run | jq '[.job, .numerics]')
}

@test "the gates pass on a pipeline, and hold for one card of its kind" {
    local options=(-c "$FIXTURES/llama" --numerics exact --gate-dir gates)
    align-verify -q "${options[@]}" --device cuda:0,1 --gate cache --max-seq-len 24 -p A \
        --prefill-chunk 32 --n-slots 4
    cmp <(receipt "${options[@]}" --device cuda:2 | jq .gates) <(receipt "${options[@]}" --device cuda:1,0 | jq .gates)
    assert_equal "$(jq -r .device gates/*.json)" 'cuda (Stand-in)'
}

@test "cards of two models run exact numerics together, and refuse tensor" {
    export STANDIN_ODD_CARD=1
    same_rows llama cpu cuda:0,1,2 --numerics exact
    run -69 rows llama --device cuda:0,1 --numerics tensor
    assert_contains "$output" 'tensor numerics depend on the model of card, and cuda:1 (Odd stand-in)'
}

@test "a model that does not fit says how many cards it needs, and runs on so many" {
    write_large
    export STANDIN_MEMORY_MIB=120
    run -75 align-generate -q "${large[@]}" --device cuda
    assert_contains "$output" 'the model needs 2 cards of this size, as in --device cuda:0,1'
    align-generate -q --bare "${large[@]}" --device cuda:0,1 >group.jsonl
    align-generate -q --bare "${large[@]}" --device cpu | cmp - group.jsonl
    STANDIN_MEMORY_MIB=32 run -75 align-generate -q "${large[@]}" --device cuda:0,1
    assert_contains "$output" 'more cards of this size would not be enough'
}

@test "a sequence that does not fit says how many cards it needs" {
    write_large
    STANDIN_MEMORY_MIB=170 run -75 align-generate -q "${large[@]}" --device cuda --max-new-tokens 8000
    assert_contains "$output" 'give --device at least 2 cards'
}

@test "a small card gets few layers, and no more pages than it has room for" {
    write_large
    STANDIN_MEMORY_MIB=160 STANDIN_ODD_CARD=1 STANDIN_ODD_MEMORY_MIB=24 \
        align-generate -q "${large[@]}" --n-slots 64 --device cuda:0,1,2
}

@test "the slots follow the memory" {
    slots() {
        receipt -c large --dry-run --prefill-chunk 8 --device "$@" | jq .engine.n_slots
    }
    write_large
    assert_equal "$(STANDIN_MEMORY_MIB=16000 slots cuda)" 1024
    assert_equal "$(STANDIN_MEMORY_MIB=7000 slots cuda)" 512
    assert_equal "$(STANDIN_MEMORY_MIB=7000 slots cuda:0,1)" 1024
    assert_equal "$(STANDIN_MEMORY_MIB=7000 slots cuda --max-seq-len 512)" 1024
    assert_equal "$(STANDIN_MEMORY_MIB=16000 slots cuda --kv-memory 1G)" 256
    assert_equal "$(STANDIN_MEMORY_MIB=256 slots cuda)" 128
    assert_equal "$(STANDIN_MEMORY_MIB=256 slots cuda --n-slots 2000)" 2000
}

@test "cards beyond the parts of a model stay idle, with a warning" {
    rows llama --device cpu --numerics exact >expected.jsonl
    STANDIN_DEVICES=8 run -0 --separate-stderr rows llama --device cuda:0,1,2,3,4,5,6,7 --numerics exact
    assert_equal "$output" "$(<expected.jsonl)"
    # shellcheck disable=SC2154 # set by run
    assert_contains "$stderr" 'stay idle'
}

@test "a bad list of cards is refused" {
    local list
    for list in 0,0 '0,' ,1 0,x 0,cuda:1 "$(seq -s , 0 16)"; do
        run -64 rows llama --device "cuda:$list"
    done
    run -69 rows llama --device cuda:0,4
    assert_contains "$output" 'there is no GPU 4'
}

@test "a card that fails is named, and the others are given back" {
    local call
    STANDIN_CORRUPT=activate run -69 rows llama --device cuda:2,0 --numerics exact
    assert_contains "$output" 'cuda:2: start-up check'
    for call in cuStreamWaitEvent:1 cuStreamWaitEvent:12; do
        STANDIN_FAIL=$call run -69 rows llama --device cuda:2,0,1 --numerics exact
        [[ $output == *'cuda:'[01]' (Stand-in): '*cuStreamWaitEvent* && $output != *stand-in* ]]
    done
}
