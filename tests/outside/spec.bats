#!/usr/bin/env bats
# A published model against the plain program of tests/spec/.

load ../helpers

@test "SmolLM2 follows align-numerics(7) in every bit, over its 49,152 ids" {
    need_model HuggingFaceTB/SmolLM2-135M-Instruct
    align-generate -q -c "$MODEL" --device cpu -p 'The capital' --echo --logprobs 5 \
        --max-new-tokens 3 --temperature 0.8 --min-p 0.1 | "$ALIGN_BUILDDIR/tests/spec/exact"
}

@test "and so it does under block numerics, in products that are many blocks deep" {
    need_model HuggingFaceTB/SmolLM2-135M-Instruct
    align-generate -q -c "$MODEL" --device cpu -p 'The capital' --echo --logprobs 5 \
        --max-new-tokens 1 --numerics block | "$ALIGN_BUILDDIR/tests/spec/exact"
}
