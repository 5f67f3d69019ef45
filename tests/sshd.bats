#!/usr/bin/env bats
# parallel-run through a real sshd.  The test makes three network namespaces: `home`, from where it
# runs, and the hosts box1 and box2, each at the end of a veth.  They reach nothing else.  It needs
# root, so it is a stage of CI and no part of `make check`.

load helpers
load workflows

# inside NAME COMMAND...
inside() {
    ip netns exec "$SPACE-$1" "${@:2}"
}

# add_host I: the host boxI, at 10.0.I.2.
add_host() {
    ip netns add "$SPACE-box$1"
    ip -n "$SPACE-home" link add "box$1" type veth peer name uplink netns "$SPACE-box$1"
    ip -n "$SPACE-home" address add "10.0.$1.1/24" dev "box$1"
    ip -n "$SPACE-box$1" address add "10.0.$1.2/24" dev uplink
    ip -n "$SPACE-home" link set "box$1" up
    ip -n "$SPACE-box$1" link set uplink up
    printf '%s\n' "Host box$1" "HostName 10.0.$1.2" >>ssh_config
    echo "10.0.$1.2 $(<"$KEYS/host.pub")" >>known_hosts

    # With another HOME, the login reads none of root's files.
    inside "box$1" /usr/sbin/sshd -f /dev/null -E "$PWD/box$1.log" -h "$KEYS/host" \
        -o "ListenAddress=10.0.$1.2" -o PidFile=none -o "AuthorizedKeysFile=$KEYS/user.pub" \
        -o AuthenticationMethods=publickey -o StrictModes=no -o PermitUserRC=no \
        -o "SetEnv=HOME=$PWD WATCH=$PWD" 3>&-
    wait_until grep -q 'Server listening' "box$1.log"
}

# power_off NAME: ends all that runs there.
power_off() {
    ip netns pids "$SPACE-$1" | xargs -r kill -KILL 2>/dev/null || true
}

setup_file() {
    export KEYS=$BATS_FILE_TMPDIR
    ssh-keygen -q -t ed25519 -N '' -f "$KEYS/host"
    ssh-keygen -q -t ed25519 -N '' -f "$KEYS/user"
    mkdir -p /run/sshd
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    write_prompts 12
    watch_generate
    printf '%s\n' "IdentityFile $KEYS/user" 'IdentityAgent none' 'BatchMode yes' \
        "UserKnownHostsFile $PWD/known_hosts" >ssh_config
    printf '#!/bin/sh\nexec %s -F %s "$@"\n' "$(command -v ssh)" "$PWD/ssh_config" >bin/ssh
    chmod +x bin/ssh
    mkdir parallel
    export PARALLEL_HOME=$PWD/parallel
    unset PARALLEL_SSH

    SPACE=align-test-$$
    ip netns add "$SPACE-home"
    add_host 1
    add_host 2
}

teardown() {
    local name

    for name in home box1 box2; do
        power_off "$name"
        ip netns delete "$SPACE-$name"
    done
}

# Starts a run whose second shard stops after three of its six rows, on the host $STALLED.
start_and_stall() {
    echo 1/2 >stall
    ip netns exec "$SPACE-home" "$SHARE/parallel-run" box1,box2 cpu out.jsonl "${RUN_OPTIONS[@]}" \
        2>errors 3>&- &
    wait_until has_rows 3 'out.jsonl.shards/1-of-2.jsonl.partial'
    STALLED=$(ip netns identify "$(<stalled)")
    STALLED=${STALLED##*-}
}

hosts_that_finished() {
    awk '$7 == "0" { print $2 }' out.jsonl.shards/parallel.log | sort | xargs
}

@test "two hosts give the bytes of a single run, with the checkpoint from the environment" {
    export ALIGN_CHECKPOINT=${RUN_OPTIONS[2]}
    inside home "$SHARE/parallel-run" box1,box2 cpu,cpu out.jsonl -q "${RUN_OPTIONS[@]:3}"
    same_results out.jsonl single.jsonl
    assert_equal "$(hosts_that_finished)" 'box1 box2'
    grep -q 'Accepted publickey .* from 10.0.2.1' box2.log
}

@test "the shards of a host that refuses the connection run on the other" {
    power_off box1
    inside home "$SHARE/parallel-run" box1,box2 cpu out.jsonl "${RUN_OPTIONS[@]}"
    same_results out.jsonl single.jsonl
    assert_equal "$(hosts_that_finished)" 'box2 box2'
}

@test "when a host goes silent midway, the other goes on from its rows" {
    echo $'Host *\nServerAliveCountMax 1' >>ssh_config
    PARALLEL_SSH='ssh -o ServerAliveInterval=2' start_and_stall
    ip -n "$SPACE-$STALLED" link set uplink down
    power_off "$STALLED"
    wait $!
    same_results out.jsonl single.jsonl
    assert_equal "$(summary_of out.jsonl.shards/1-of-2.jsonl .n_reused)" 3
}

@test "stopping parallel-run stops the shards on the hosts" {
    start_and_stall
    kill -TERM $!
    wait_until flock --nonblock out.jsonl.shards/1-of-2.jsonl.partial true
    [[ ! -e out.jsonl ]]

    inside home "$SHARE/parallel-run" box1,box2 cpu out.jsonl "${RUN_OPTIONS[@]}"
    same_results out.jsonl single.jsonl
}
