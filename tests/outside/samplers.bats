#!/usr/bin/env bats
# The samplers against transformers' logits processors and llama.cpp's definitions.

load ../helpers

@test "each sampler keeps the reference's tokens, with its probabilities" {
    need_python torch transformers
    HF_HUB_OFFLINE=1 "$PYTHON" "$ALIGN_SRCDIR/tests/outside/compare_samplers.py" \
        "$ALIGN_SRCDIR/tests/fixtures/llama"
}
