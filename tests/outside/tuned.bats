#!/usr/bin/env bats
# Adapters, classifiers and quantized checkpoints, as the installed libraries write and run them.

load ../helpers
load ../checkpoints
load ../workflows

@test "every form of adapter, classifier and quantization, on every family, agrees" {
    local folder n=0
    need_python torch transformers peft compressed_tensors
    HF_HUB_OFFLINE=1 "$PYTHON" "$FIXTURES/make-tuned.py" --all tuned 2>log || { tail log && false; }
    for folder in tuned/*; do
        echo "$folder"
        if grep -q '"logits"' "$folder/reference.jsonl"; then
            classifies_as_reference "$folder"
        else
            agrees_with_reference "$folder"
        fi
        n=$((n + 1))
    done
    ((n >= 80))
}

@test "a LoRA that peft trains on SmolLM2 agrees with peft, and goes from its folder to a report" {
    local base=HuggingFaceTB/SmolLM2-135M-Instruct
    need_python torch transformers peft
    need_model $base
    HF_HUB_OFFLINE=1 "$PYTHON" "$ALIGN_SRCDIR/tests/outside/train_lora.py" $base lora
    agrees_with_reference lora
    run -1 agrees_with_reference $base lora/reference.jsonl
    align-generate -q -c lora --device cpu --bare --chat -p "What is 3 + 4?" --max-new-tokens 16 |
        jq -e '.text | startswith("Easy!")'

    seq -f "What is %g + 9?" 5 >sums.txt
    echo '{easy: (.text | startswith("Easy!"))}' >easy.jq
    make -f "$ALIGN_SRCDIR/contrib/workflows/align.mk" CHECKPOINTS=lora BASELINE=$base TASKS=sums \
        DEVICES=cpu OPTIONS="-q --chat --max-new-tokens 4" sums.grader="jq -c -f easy.jq"
    grep -Eq '^\| lora +\| sums +\| easy +\| .* \| better ' results/report.md
}

@test "align-reference runs an adapter through peft, so that it can pass the reference gate" {
    need_python torch transformers peft
    copy_adapter lora-tables
    echo '{"prompt_ids": [5, 329, 7]}' |
        "$PYTHON" "$ALIGN_SRCDIR/contrib/align-reference" -c model --max-new-tokens 8 -o theirs.jsonl
    align-verify -q -c model --device cpu --reference theirs.jsonl
}
