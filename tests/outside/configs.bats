#!/usr/bin/env bats
# Configs as transformers reads them: every key of each family, and whole ones of published shapes.

load ../helpers
load ../checkpoints

# compare CHECK FOLDER...: leaves the counts of each verdict in "counts".
compare() {
    need_python torch transformers
    "$PYTHON" -B "$BATS_TEST_DIRNAME/compare_configs.py" "$@" >counts
    echo "# $(cat counts)" >&3
}

@test "a key that is changed or left out gives transformers' result, or is refused" {
    compare keys "$FIXTURES"/{llama,mistral,qwen2,qwen3,gpt2,qwen3_5_text} "$FIXTURES"/families/*
    jq -e '.agrees >= 1000' counts
}

@test "transformers' default config of each family, cut to a small width, gives its result" {
    need_python torch transformers
    jq -r '(.text_config // .).model_type' "$FIXTURES"/families/*/config.json | sort -u |
        xargs "$PYTHON" -c '
import sys
from transformers import AutoConfig
# These defaults are no trained model: their heads cannot be rotated, or their scores are unscaled.
heads, scale = {"head_dim": 128}, {"attention_multiplier": 1 / 128}
mended = {"glm4_moe": heads, "ministral": heads, "granite": scale, "granitemoe": scale}
for name in sys.argv[1:]:
    AutoConfig.for_model(name, **mended.get(name, {})).save_pretrained(f"defaults/{name}")
'
    compare shrunk defaults/*
}

@test "so do the configs in \$ALIGN_TEST_CONFIGS" {
    [[ -d ${ALIGN_TEST_CONFIGS:-} ]] || skip "needs a folder of configs in \$ALIGN_TEST_CONFIGS"
    compare shrunk "$ALIGN_TEST_CONFIGS"/*/
}
