#!/usr/bin/env bats
# The bundle for GPU hosts, on a stand-in driver that has no card.

load helpers
load standin/standin

setup_file() {
    [[ -f $ALIGN_BUILDDIR/tests/standin/libcuda.so.1 ]] || return 0
    cd "$BATS_FILE_TMPDIR" || return
    "$ALIGN_SRCDIR/contrib/gpu-bundle" bundle \
        "$ALIGN_BUILDDIR"/{align-generate,random-checkpoint,tests/unit/cuda{,_exact,_block}}
    tar xf bundle.tar.gz
}

setup() {
    use_standin
    cd "$BATS_TEST_TMPDIR" || return
    ln -s "$BATS_FILE_TMPDIR/bundle" .
}

@test "the bundle brings its libraries, but not the C library" {
    compgen -G 'bundle/lib/libcjson.so*'
    run ! compgen -G 'bundle/lib/libc.so*'
    (($(stat -c %s "$BATS_FILE_TMPDIR/bundle.tar.gz") < 50000000))
}

@test "gpu-check goes on after a failure, and ends with a table" {
    STANDIN_DEVICES=0 PYTHON=false run -1 --separate-stderr bundle/gpu-check kernels peer
    assert_equal "$(grep -c ' FAIL ' <<<"$output")" 3
    [[ $output == *FAIL*transformers*SKIP* ]]
    assert_contains "$(<gpu-check-logs/models-against-the-CPU.log)" 'sees no GPU'
}

@test "gpu-check holds a family against the CPU, and fails on a kernel that does nothing" {
    export GPU_CHECK_FAMILIES=gpt_oss
    run -0 --separate-stderr bundle/gpu-check families
    assert_equal "$(grep -c '^gpt_oss .* PASS ' <<<"$output")" 3
    STANDIN_CORRUPT=combine run -1 --separate-stderr bundle/gpu-check families
    assert_equal "$(grep -c '^gpt_oss .* FAIL ' <<<"$output")" 3
}

@test "gpu-check holds a pipeline against one card, where the host has several" {
    export GPU_CHECK_CUT_FAMILIES=gemma4 GPU_CHECK_SHAPE=gpt_neox
    run -0 --separate-stderr bundle/gpu-check cards
    [[ $output == *cards*SKIP* ]]
    STANDIN_DEVICES=2 run -0 --separate-stderr bundle/gpu-check cards
    assert_equal "$(grep -c ' over cards .* PASS ' <<<"$output")" 2
    STANDIN_DEVICES=2 STANDIN_FAIL=cuStreamWaitEvent run -1 --separate-stderr bundle/gpu-check cards
    assert_equal "$(grep -c ' over cards .* FAIL ' <<<"$output")" 2
}

@test "gpu-check refuses an unknown stage before it runs any" {
    run -64 bundle/gpu-check kernels nonsense
    [[ ! -e gpu-check-logs ]]
}
