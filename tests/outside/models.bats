#!/usr/bin/env bats
# Published models, and folders as save_pretrained writes them, against transformers.

load ../helpers
load ../checkpoints

reference() {
    "$PYTHON" "$ALIGN_SRCDIR/contrib/align-reference" "$@"
}

@test "SmolLM2: transformers would have picked 99% of the tokens of 32 GSM8K completions" {
    need_python torch transformers
    need_data evals/gsm8k-test.jsonl
    need_model HuggingFaceTB/SmolLM2-135M-Instruct
    align-generate -q -c "$MODEL" --device cpu --chat --echo --limit 32 --max-new-tokens 96 \
        -o ours.jsonl "$ALIGN_TEST_DATA/evals/gsm8k-test.jsonl"
    reference -c "$MODEL" --teacher-force -o theirs.jsonl ours.jsonl

    jq -s 'map([.token_ids, .top_logprobs] | transpose[] | .[0] == .[1][0][0])
           | {tokens: length, first_choices: map(select(.)) | length}' theirs.jsonl >counts
    echo "# $(jq -c . counts)" >&3
    jq -e '.tokens >= 1000 and .first_choices >= 0.99 * .tokens' counts
}

@test "GPT-2 runs as published" {
    need_python torch transformers
    need_model openai-community/gpt2
    printf '%s\n' '"The capital of France is"' '"def add(a, b):\n    "' |
        reference -c "$MODEL" --dtype float64 --max-new-tokens 12 -o theirs.jsonl
    agrees_with_reference openai-community/gpt2 theirs.jsonl
}

@test "each family loads as the installed transformers saves it" {
    local names=(llama mistral qwen2 qwen3 gpt2 qwen3_5 qwen3_5_text) name
    need_python torch transformers
    "$PYTHON" -c '
import sys
from transformers import AutoModelForCausalLM
for name in sys.argv[2:]:
    model = AutoModelForCausalLM.from_pretrained(f"{sys.argv[1]}/{name}", dtype="float32")
    model.save_pretrained(name, max_shard_size="60KB")
' "$FIXTURES" "${names[@]}"
    for name in "${names[@]}"; do
        cp "$FIXTURES/$name/tokenizer.json" "$name"
        agrees_with_reference "$name" "$FIXTURES/$name/reference.jsonl"
    done
}

@test "the newer families do too, with their experts one by one and stacked" {
    local folder options
    need_python torch transformers
    "$PYTHON" -c '
import runpy, sys
from pathlib import Path
reference = runpy.run_path(sys.argv[1])["Reference"]
for folder in map(Path, sys.argv[2:]):
    model = reference(str(folder)).model
    for original in (True, False):
        model.save_pretrained(f"{folder.name}.{original}", save_original_format=original)
' "$ALIGN_SRCDIR/contrib/align-reference" "$FIXTURES"/families/*
    for folder in *.True *.False; do
        echo "$folder"
        options="--device cpu"
        [[ $folder != phi3_short.* ]] || options+=" --max-seq-len 64"
        cp "$FIXTURES/families/${folder%.*}"/{tokenizer.json,reference.jsonl} "$folder"
        ALIGN_TEST_OPTIONS=$options agrees_with_reference "$folder"
    done
}

# Its logits are near 1,000, where float32 is good to about 1e-3, in transformers too.
@test "Pythia runs as published, and its large keys survive the f16 cache" {
    need_python torch transformers
    need_model EleutherAI/pythia-70m
    printf '%s\n' '"The capital of France is"' '"def add(a, b):\n    "' |
        align-generate -q --bare -c "$MODEL" --device cpu --echo --logprobs 1 \
            --max-new-tokens 48 >ours.jsonl
    reference -c "$MODEL" --dtype float64 --teacher-force -o theirs.jsonl ours.jsonl
    jq -se 'length == 2 and all(.token_ids == [.top_logprobs[][0][0]])' theirs.jsonl
    jq -se '[.[:2], .[2:] | [.[].logprobs[]]] | transpose
            | length == 96 and all(.[0] - .[1] | fabs < 0.02)' ours.jsonl theirs.jsonl
}
