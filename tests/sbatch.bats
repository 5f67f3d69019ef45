#!/usr/bin/env bats
# What the one-node Slurm of tests/slurm.bats cannot show, on stand-ins that note their arguments.
# shellcheck disable=SC2016 # for the stand-ins to expand

load helpers
load workflows

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    watch_generate
    printf '%s\n' '#!/bin/sh' 'echo "$*" >>submitted' 'echo "$(wc -l <submitted);east"' >bin/sbatch
    printf '%s\n' '#!/bin/sh' 'echo "$*" >>cancelled' >bin/scancel
    chmod +x bin/sbatch bin/scancel
}

@test "of several clusters, the merge goes to the one that took the shards" {
    run -0 --separate-stderr "$SHARE/slurm-run" 2 out.jsonl -M west,east --gpus 1 -A lab -- -c a
    assert_equal "$output" '1 2'
    assert_contains "$(sed -n 1p submitted)" ' -M west,east --gpus 1 -A lab /'
    assert_contains "$(sed -n 2p submitted)" ' --dependency=afterok:1 '
    assert_contains "$(sed -n 2p submitted)" '/merge.log --clusters=east -A lab /'
}

@test "--cards asks for a group of GPUs for each shard, and spreads the model over them" {
    "$SHARE/slurm-run" 2 out.jsonl --cards=3 -A lab -- -c a
    assert_contains "$(sed -n 1p submitted)" ' --nodes=1 --gpus=3 -A lab /'
    assert_contains "$(sed -n 1p submitted)" ' 2 out.jsonl --device cuda:0,1,2 -c a'
    [[ $(sed -n 2p submitted) != *--gpus* ]]
    run -64 "$SHARE/slurm-run" 2 out.jsonl --cards 0 -- -c a
    run -64 "$SHARE/slurm-run" 2 out.jsonl --cards -- -c a
}

@test "a task may start any number of times while it finishes rows" {
    start() {
        SLURM_ARRAY_JOB_ID=$1 SLURM_ARRAY_TASK_ID=0 "$SHARE/slurm-run" --as-shard "$SHARE" 1 out \
            --device cpu "${RUN_OPTIONS[@]}" --limit "$2"
    }
    write_prompts 4
    mkdir out.shards
    for limit in 1 1 2 3 4 4 4 4; do
        start 7 "$limit"
    done
    run -1 start 7 4
    assert_equal "$(<cancelled)" 7_0
    start 8 4
}

@test "mistakes are named before anything is submitted" {
    run -66 "$SHARE/slurm-run" 2 out.jsonl -D nowhere -- -c a
    assert_contains "$output" 'there is no folder nowhere'
    run -64 "$SHARE/slurm-run" 2 'a\b' -- -c a
    assert_contains "$output" backslash
    run -64 "$SHARE/slurm-run" 2 out.jsonl --merge -p cpu -- -c a
    run -64 "$SHARE/slurm-run" 2 out.jsonl prompts.jsonl -- -c a
    [[ ! -e submitted ]]
}
