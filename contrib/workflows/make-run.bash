# shellcheck shell=bash
# The steps of make-step that concern a checkpoint: from its fingerprint to merged rows.
# shellcheck disable=SC2016,SC2154 # jq's variables, and make-step's

# field NAME ROW: the digest under that key.  Not by jq, which is slow to start.
field() {
    [[ ! $2 =~ \"$1\":\"([0-9a-f]+)\" ]] || echo "${BASH_REMATCH[1]}"
}

## The checkpoint

device_kinds() {
    tr -s ' ' '\n' <<<"$1" | sed '/^$/d; s/:.*//' | sort -u
}

# NAME STEP DEVICE.  align.mk lets no name through that JSON would have to escape.
identify() {
    local row

    row=$(align-fingerprint "${of_model[@]}" "${of_gates[@]}" --device "$3")
    echo "{\"name\":\"$1\",${2:+\"step\":$2,}${row#\{}"
}

# FILE KEY|KEY...: those digests of the checkpoint.
fingerprint_parts() {
    grep -Eo "\"($2)\":[^,]*" "$1"
}

# DEVICES OPTION...
options_key() {
    align-generate --version | sed -n 1p
    fingerprint_parts "$target" 'fingerprint|tokenizer|chat_template'
    device_kinds "$1"
    digest "${template[@]}"
    echo "$(quoted "${@:2}") ${SOURCE_DATE_EPOCH:-}${ALIGN_NUMERICS:+ $ALIGN_NUMERICS}"
}

# NAME STEP DEVICES OPTION...
step_fingerprint() {
    local devices numerics=${ALIGN_NUMERICS:-}

    [[ $2 =~ ^(0|[1-9][0-9]*)?$ ]] || fail 64 "$1.step is '$2', not a count"
    read -ra devices <<<"$3"
    sort_options "${@:4}"
    [[ ! " ${of_gates[*]}" =~ .*" --numerics "([^ ]*) ]] || numerics=${BASH_REMATCH[1]}
    [[ $(device_kinds "$3") != *$'\n'* || $numerics == exact || $numerics == block ]] ||
        fail 64 "DEVICES of several kinds give the same rows only with OPTIONS = --numerics exact \
or block"
    update "$target" identify "$1" "$2" "${devices[0]}"
    update "$folder/options.key" options_key "${@:3}"
}

## One run

fingerprint=${folder%/*}/fingerprint.json
results=${folder%/*/*}

# PROMPTS DEVICES OPTION...: the user's options win over those of the task's kind.
read_run() {
    local defaults

    prompts=$1.jsonl
    read -ra devices <<<"$2"
    eval "defaults=($(<"$1.options"))"
    sort_options "${defaults[@]}" "${@:3}"
}

# take_lock NAME: until this step ends.  align-generate inherits the lock, and so keeps it even if
# it outlives make.
take_lock() {
    local held

    mkdir -p "$results/.locks"
    exec {held}>>"$results/.locks/$1"
    flock "$held"
}

# Runs share the terminal, so each line names its own.  The banner is in the receipt.
label_messages() {
    sed -u -e '/^format  /,/^engine_generated_numbers_usable /d' -e "s|^align-generate:|$1:|" >&2
}

# RECEIPT: scores are filed under fingerprint.json, so they must come from that very checkpoint.
check_receipt() {
    local key

    for key in fingerprint tokenizer; do
        [[ $(field $key "$1") == "$(field $key "$(<"$fingerprint")")" ]] ||
            fail 65 "$folder: the checkpoint was saved again while make ran; run make again"
    done
}

# job_folder JOB
job_folder() {
    echo "$folder/jobs/${1:0:16}"
}

# set_aside STREAM FOLDER: under a name that no shard has, so that each reuses it.
set_aside() {
    mkdir -p "$2"
    mv "$1" "$(mktemp "$2/earlier-XXXXXX.jsonl")"
}

# Moves each stream to the folder of its receipt's job.  One lies elsewhere if its checkpoint was
# saved again as it began, or if align 0.1.0 named the folder.
file_streams() {
    local file receipt home

    for file in "$folder"/jobs/*/*.jsonl*; do
        read -r receipt <"$file" || continue
        home=$(job_folder "$(field job "$receipt")")
        [[ $home == */ || $home == "${file%/*}" ]] && continue
        set_aside "$file" "$home"
        rmdir --ignore-fail-on-non-empty "${file%/*}"
    done
}

requests_key() {
    align-tokenize --version | sed -n 1p
    digest "$prompts" "${template[@]}"
    fingerprint_parts "$fingerprint" 'tokenizer|chat_template'
    echo "$(quoted "${of_requests[@]}") ${SOURCE_DATE_EPOCH:-}"
}

# The key is written last: until then, the next make tokenizes again.
update_requests() {
    local key

    key=$(requests_key)
    if [[ -f $folder/requests.jsonl ]] && holds "$folder/requests.key" "$key"; then
        return
    fi
    announce tokenize "$folder/requests.jsonl"
    rm -f "$folder/requests.key"
    align-tokenize "${of_model[@]}" "${of_requests[@]}" --allow-errors -o "$folder/requests.jsonl" \
        "$prompts"
    write "$folder/requests.key" echo "$key"
}

# One at a time, since each may open a GPU.
dry_run() (
    take_lock dry-run
    align-generate --dry-run -q --device "${devices[0]}" "${of_model[@]}" "${of_generate[@]}" \
        "$folder/requests.jsonl" 2> >(label_messages "${folder#"$results/"}")
)

# The job, then the requests.  Those are no part of a job: align-generate sees for itself which of
# the rows in the job's folder still answer theirs.
results_key() {
    field job "$(<"$folder/receipt.json")"
    digest "$folder/requests.jsonl"
}

# PROMPTS DEVICES OPTION...
step_prepare() {
    read_run "$@"
    rm -f "$target"
    update_requests
    update "$folder/receipt.json" dry_run
    check_receipt "$(<"$folder/receipt.json")"
    update "$folder/results.key" results_key
    file_streams
    touch "$target"
}

# STREAMS: sets the array `extend`, to the streams of jobs that differ from that of this folder only
# in their samples and limits.
find_kin() {
    local file receipt kin='[., $ours[0] | select(.sampling.mode == "generate")
        | [.checkpoint.fingerprint, .tokenizer, .numerics,
           (.sampling | del(.samples, .max_new_tokens, .max_seq_len))]] | .[0] and .[0] == .[1]'

    extend=()
    for file in "$folder"/jobs/*/*.jsonl*; do
        [[ ${file%/*} != "$1" ]] || continue
        read -r receipt <"$file" || continue
        ! jq -e --slurpfile ours "$folder/receipt.json" "$kin" <<<"$receipt" &>/dev/null ||
            extend+=(--extend "$file")
    done
}

# INDEX: a name for each card, sorted so that groups which overlap cannot wait for each other.
device_locks() {
    case ${devices[$1]} in
    cpu) echo "cpu-$1" ;;
    cuda:*) tr , '\n' <<<"${devices[$1]#*:}" | sort -nu | sed 's/^/cuda-/' ;;
    *) echo cuda-0 ;;
    esac
}

# INDEX PROMPTS DEVICES OPTION...
step_shard() {
    local index=$1 job streams lock receipt

    read_run "${@:2}"
    read -r job <"$folder/results.key"
    streams=$(job_folder "$job")
    mkdir -p "$streams"
    find_kin "$streams"
    use_device "${devices[index]}" "${devices[@]}"
    for lock in $(device_locks "$index"); do
        take_lock "$lock"
    done
    announce generate "$folder $index/${#devices[@]} on ${devices[index]}"

    # After a failure, the next make asks again what the job is.
    trap '(($? == 0)) || rm -f "$folder/prepared"' EXIT
    become_shard "$streams" "$index" "${#devices[@]}" "${device_options[@]}" --wait-lock \
        --job-name "make in $(realpath "$results")" "${of_model[@]}" "${of_generate[@]}" \
        "${extend[@]}" "$folder/requests.jsonl" \
        2> >(label_messages "${folder#"$results/"} $index/${#devices[@]}") &
    trap 'kill -TERM $! 2>/dev/null' TERM INT HUP
    wait $!

    read -r receipt <"$streams/$index-of-${#devices[@]}.jsonl"
    check_receipt "$receipt"
    [[ $(field job "$receipt") == "$job" ]] ||
        fail 65 "$folder: ${devices[index]} ran another job than ${devices[0]} was to; run make \
again, and for unlike GPUs give OPTIONS = --numerics exact"
    touch "$target"
}

# covers STREAM OTHER: the first has every result of the other.
covers() {
    [[ -z $(comm -13 <(result_keys "$1" | sort -u) <(result_keys "$2" | sort -u) | head -n 1) ]]
}

# N
step_merge() {
    local job streams file

    read -r job <"$folder/results.key"
    streams=$(job_folder "$job")
    announce merge "$target"

    # First, so that after a refusal the shards run again and mend their streams.
    rm -f "$folder"/shard-*.done
    [[ ! -f $streams/merged.jsonl ]] || set_aside "$streams/merged.jsonl" "$streams"
    merge_shards "$streams" "$1" "$streams/merged.jsonl" --allow-errors
    ln -sf "${streams#"$folder/"}/merged.jsonl" "$target"

    # Rows that these requests do not ask for, as under a lower --limit, may be wanted again.
    rm "$streams"/*-of-"$1".jsonl
    for file in "$streams"/*.jsonl*; do
        [[ $file == */merged.jsonl ]] || ! covers "$streams/merged.jsonl" "$file" || rm "$file"
    done
}
