#!/usr/bin/env bats
# parallel-run.  Other hosts are played by a stand-in for ssh; tests/sshd.bats has the real one.
# A host's name says what is special about it.

load helpers
load workflows

setup() {
    need_command parallel
    cd "$BATS_TEST_TMPDIR" || return
    write_prompts 12
    watch_generate
    cat >bin/ssh <<'END'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
[ "$1" != -- ] || shift
case $host in
down.invalid) exit 255 ;;
posix-shell.invalid) export SHELL=/bin/sh ;;
no-shell.invalid) unset SHELL ;;
*) export SHELL="$(command -v bash)" ;;
esac
cd / && exec "${SHELL:-/bin/sh}" -c "$*"
END
    chmod +x bin/ssh
    export PARALLEL_HOME=$PWD/parallel PARALLEL_SSH=$PWD/bin/ssh
    mkdir parallel
}

@test "shards on this host give the bytes of a single run" {
    "$SHARE/parallel-run" : cpu,cpu out.jsonl "${RUN_OPTIONS[@]}" --heavy-lock
    same_results out.jsonl single.jsonl
    assert_equal "$(grep -o -- '--shard [0-9/]*' calls | sort | xargs)" '--shard 0/2 --shard 1/2'
}

@test "a bare number in the devices is one more card of a shard" {
    "$SHARE/parallel-run" : cuda:0,1,cuda:3,2 out.jsonl "${RUN_OPTIONS[@]}"
    same_results out.jsonl single.jsonl
    assert_equal "$(grep -oE -- '--(device|shard) [^ ]*' calls | sort | xargs)" \
        '--device cuda:0,1 --device cuda:3,2 --shard 0/2 --shard 1/2'
}

@test "the shards of a host that is down run on another" {
    "$SHARE/parallel-run" up.invalid,down.invalid cpu,cpu out.jsonl "${RUN_OPTIONS[@]}"
    same_results out.jsonl single.jsonl
    assert_equal "$(cut -f 2,7 out.jsonl.shards/parallel.log | sed 1d | xargs)" \
        'up.invalid 0 up.invalid 0'
}

@test "a host's login shell need not be bash" {
    for host in posix-shell.invalid no-shell.invalid; do
        "$SHARE/parallel-run" "$host" cpu "$host.jsonl" "${RUN_OPTIONS[@]}"
        same_results "$host.jsonl" single.jsonl
    done
}

@test "after a killed shard nothing is merged, and the same command goes on" {
    echo 1/2 >stall
    "$SHARE/parallel-run" : cpu,cpu out.jsonl "${RUN_OPTIONS[@]}" 2>errors 3>&- &
    wait_until has_rows 3 'out.jsonl.shards/1-of-2.jsonl.partial'
    kill -KILL "$(<stalled)"
    wait $! && return 1
    assert_contains "$(<errors)" 'some shards failed'
    [[ ! -e out.jsonl ]]

    "$SHARE/parallel-run" : cpu,cpu out.jsonl "${RUN_OPTIONS[@]}"
    same_results out.jsonl single.jsonl
    assert_equal "$(summary_of out.jsonl .n_reused)" 9
}

@test "error rows fail the merge unless they are allowed" {
    echo '{"no": "prompt"}' >>prompts.jsonl
    run -2 "$SHARE/parallel-run" : cpu out.jsonl "${RUN_OPTIONS[@]}"
    "$SHARE/parallel-run" : cpu out.jsonl "${RUN_OPTIONS[@]}" --allow-errors
    assert_equal "$(summary_of out.jsonl '[.n_errors, .n_reused]')" '[1,12]'
}

@test "with every host down, shards of an earlier run are not taken for a result" {
    "$SHARE/parallel-run" : cpu out.jsonl "${RUN_OPTIONS[@]}"
    rm out.jsonl
    run -1 "$SHARE/parallel-run" down.invalid cpu out.jsonl "${RUN_OPTIONS[@]}"
    [[ ! -e out.jsonl ]]
}
