#!/usr/bin/env bats
# slurm-run on a real one-node Slurm, with its own configuration, ports and munge socket.  It needs
# root, so it is a stage of CI and no part of `make check`.

load helpers
load workflows

free_port() {
    local port

    while port=$((20000 + RANDOM % 10000)) && [[ -n $(ss -Htan "sport = :$port") ]]; do :; done
    echo "$port"
}

write_configuration() {
    local port

    port=$(free_port)
    cat >"$SLURM_CONF" <<END
ClusterName=align
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$(while [[ ${other:-$port} == "$port" ]]; do other=$(free_port); done && echo "$other")
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
# A requeued job waits for its credential to expire.
AuthInfo=socket=$CLUSTER/munge.socket,cred_expire=5
StateSaveLocation=$CLUSTER/state
SlurmdSpoolDir=$CLUSTER/spool
SlurmctldPidFile=$CLUSTER/slurmctld.pid
SlurmdPidFile=$CLUSTER/slurmd.pid
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
# Some sites requeue what fails: here, a run that cannot open its input.
RequeueExit=66
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 Features=fast
PartitionName=main Nodes=localhost State=UP
END
    # Nothing here uses cgroups, but the plugin for version 2 would call on systemd.
    echo CgroupPlugin=cgroup/v1 >"$CLUSTER/cgroup.conf"
}

# Slurm's daemons listen on the address of the host's name, so each sees the name localhost.
start_daemon() {
    # shellcheck disable=SC2016
    unshare --uts sh -c 'hostname localhost && exec "$@"' sh "$@" >"$CLUSTER/$1.log" 2>&1 3>&- &
    echo $! >>"$CLUSTER/pids"
}

node_is_idle() {
    [[ $(sinfo --noheader --format=%T) == idle ]]
}

queue_is_empty() {
    [[ -z $(squeue --noheader) ]]
}

setup_file() {
    unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SINFO_@}"
    export CLUSTER=$BATS_FILE_TMPDIR PATH=$PATH:/usr/sbin
    export SLURM_CONF=$CLUSTER/slurm.conf
    mkdir "$CLUSTER/state" "$CLUSTER/spool"
    write_configuration
    mungekey --create --keyfile="$CLUSTER/munge.key"
    start_daemon munged --foreground --force --key-file="$CLUSTER/munge.key" \
        --socket="$CLUSTER/munge.socket" --pid-file="$CLUSTER/munged.pid" \
        --seed-file="$CLUSTER/munge.seed" --origin=127.0.0.1
    wait_until test -S "$CLUSTER/munge.socket"
    start_daemon slurmctld -D -f "$SLURM_CONF"
    start_daemon slurmd -D -f "$SLURM_CONF"
    wait_until node_is_idle || {
        tail "$CLUSTER"/*.log >&2
        return 1
    }
}

teardown_file() {
    local pid

    for pid in $(tac "$CLUSTER/pids"); do
        kill "$pid" && tail --pid="$pid" --sleep-interval=0.1 -f /dev/null
    done
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    write_prompts 12
    watch_generate
}

teardown() {
    scancel --partition=main
    wait_until queue_is_empty
    tail out.jsonl.shards/*.log || true
}

# Submits two shards, the second of which stops after three of its six rows.
submit_and_stall() {
    echo 1/2 >stall
    "$SHARE/slurm-run" 2 out.jsonl -p main --cpus-per-task=2 -- --device cpu "${RUN_OPTIONS[@]}" >ids
    read -r ARRAY MERGE <ids
    wait_until has_rows 3 'out.jsonl.shards/1-of-2.jsonl.partial'
}

finishes_as_a_single_run() {
    wait_until queue_is_empty
    same_results out.jsonl single.jsonl
    assert_equal "$(summary_of out.jsonl.shards/1-of-2.jsonl .n_reused)" 3
    assert_contains "$(scontrol show job "${ARRAY}_1")" Restarts=1
}

@test "the cluster listens on 127.0.0.1 alone" {
    run bash -c "ss -Hltunp | grep -E 'pid=($(paste -sd '|' "$CLUSTER/pids")),' |
        awk '{ sub(/:[0-9]+$/, \"\", \$5); print \$5 }'"
    assert_equal "${lines[*]}" '127.0.0.1 127.0.0.1'
}

@test "a task that is requeued midway gives the bytes of a single run" {
    submit_and_stall
    assert_equal "$(squeue --noheader --jobs="$MERGE" --format='%T %C')" 'PENDING 1'
    scontrol requeue "${ARRAY}_1"
    finishes_as_a_single_run
}

@test "a task that is warned of its time limit requeues itself" {
    submit_and_stall
    scancel --batch --signal=USR1 "${ARRAY}_1"
    finishes_as_a_single_run
}

@test "a failed task cancels the merge, and another number of shards goes on from its rows" {
    submit_and_stall
    wait_until test -f out.jsonl.shards/0-of-2.jsonl
    kill -KILL "$(<stalled)"
    wait_until queue_is_empty
    assert_contains "$(scontrol show job "$MERGE")" JobState=CANCELLED
    [[ ! -e out.jsonl ]]

    "$SHARE/slurm-run" 3 out.jsonl --partition=main -- --device cpu "${RUN_OPTIONS[@]}"
    wait_until queue_is_empty
    same_results out.jsonl single.jsonl
    assert_equal "$(summary_of out.jsonl .n_reused)" 9
}

# job_fields JOB NAME...: as scontrol shows them.
job_fields() {
    local IFS='|'

    scontrol show job "$1" | grep -Eo "\<(${*:2})=[^ ]*" | sort -u | paste -sd ' '
}

@test "the merge shares the shards' folder, time and constraints, but not their resources" {
    mkdir '100%j'
    mv prompts.jsonl '100%j'
    SBATCH_EXCLUSIVE=exclusive SBATCH_ARRAY_INX=0-3 "$SHARE/slurm-run" 2 out.jsonl -QHp main \
        --chd '100%j' -t 7 --constraint=fast -c2 --comment=a --merge=--comment=b \
        -- --device cpu "${RUN_OPTIONS[@]}" >ids
    read -r array merge <ids
    assert_equal "$(job_fields "$array" Comment Features NumCPUs OverSubscribe TimeLimit)" \
        'Comment=a Features=fast NumCPUs=2 OverSubscribe=NO TimeLimit=00:07:00'
    assert_equal "$(job_fields "$merge" ArrayJobId Comment Features NumCPUs OverSubscribe TimeLimit)" \
        'Comment=b Features=fast NumCPUs=1 OverSubscribe=OK TimeLimit=00:07:00'

    scontrol release "$array"
    wait_until queue_is_empty
    same_results '100%j/out.jsonl' single.jsonl
    [[ -f 100%j/out.jsonl.shards/1.log && ! -e out.jsonl.shards ]]
}

@test "--test-only submits nothing, and --wait returns with the merged file" {
    run -0 "$SHARE/slurm-run" 2 out.jsonl -p main --test-only -- --device cpu "${RUN_OPTIONS[@]}"
    assert_contains "$output" 'to start at'
    queue_is_empty

    "$SHARE/slurm-run" 2 out.jsonl -p main --wait -- --device cpu "${RUN_OPTIONS[@]}"
    same_results out.jsonl single.jsonl
}

@test "a task that is requeued and never finishes a row is cancelled, and so is the merge" {
    rm prompts.jsonl
    "$SHARE/slurm-run" 1 out.jsonl -p main -- --device cpu "${RUN_OPTIONS[@]}" >ids
    read -r array merge <ids
    wait_until queue_is_empty
    assert_equal "$(job_fields "$array" JobState Restarts)" 'JobState=CANCELLED Restarts=3'
    assert_equal "$(job_fields "$merge" JobState)" JobState=CANCELLED
    assert_contains "$(<out.jsonl.shards/0.log)" 'ran 3 times and finished no row'
}
