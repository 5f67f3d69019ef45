# shellcheck shell=bash
# What make-step, slurm-run and parallel-run share: a folder of shards named I-of-N.jsonl.

share=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

# The commands of this installation, for a prefix that is not on the PATH.
PATH=$PATH:${share%/*/*}/bin

# fail STATUS MESSAGE
fail() {
    echo "${0##*/}: $2" >&2
    exit "$1"
}

# result_keys FILE...: a line for each completion or score, which two rows share if one can stand
# for the other.  Not by jq, which would stop at a torn line.
result_keys() {
    local place='("index":[0-9]+,"sample":[0-9]+)' request='(,"request":"[^"]*")'
    local row='^\{"row_type":"[a-z]+",'$place',"rid":"[^"]*"'$request

    { LC_ALL=C grep -Eahos -e "$row" -- "$@" || true; } | sed -E "s/$row/\1\2/"
}

# become_shard FOLDER I N ARGUMENT...: replaces the shell with align-generate, which goes on from
# the rows in FOLDER, also from those of a run with another N.  Error rows are left to the merge.
become_shard() {
    local folder=$1 index=$2 count=$3 file reuse=()

    for file in "$folder"/*.jsonl*; do
        [[ ! -s $file || ${file##*/} == *-of-"$count".jsonl* ]] || reuse+=(--reuse "$file")
    done
    exec align-generate "${@:4}" --shard "$index/$count" --resume "${reuse[@]}" --allow-errors \
        -o "$folder/$index-of-$count.jsonl"
}

# merge_shards FOLDER N OUT [ARGUMENT...]: of the arguments, only --allow-errors matters.
merge_shards() {
    local folder=$1 count=$2 out=$3 argument index operands=()

    for argument in "${@:4}"; do
        [[ $argument != --allow-errors ]] || operands=(--allow-errors)
    done
    for ((index = 0; index < count; index++)); do
        operands+=("$folder/$index-of-$count.jsonl")
    done
    align-merge -o "$out" "${operands[@]}"
}

# use_device DEVICE ALL-DEVICES...: sets the array device_options.  CPU shards divide the cores.
use_device() {
    local device n_cpu_shards=0 threads

    device_options=(--device "$1")
    for device in "${@:2}"; do
        [[ $device != cpu ]] || ((++n_cpu_shards))
    done
    if [[ $1 == cpu ]] && ((n_cpu_shards > 1)); then
        threads=$(($(nproc) / n_cpu_shards))
        device_options+=(--threads $((threads > 0 ? threads : 1)))
    fi
}
