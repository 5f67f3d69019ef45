# shellcheck shell=bash
# Copies of the tiny checkpoints, and ways to change them.

FIXTURES=$ALIGN_SRCDIR/tests/fixtures

# copy_checkpoint NAME [FOLDER]: a fixture, or a variant such as llama-yarn, as FOLDER or "model".
copy_checkpoint() {
    local folder=${2:-model} name=$1
    [[ -d $FIXTURES/$name ]] || name=${name%%-*}
    rm -rf "$folder"
    cp -R "$FIXTURES/$name" "$folder"
    chmod -R u+w "$folder"
    if [[ $name != "$1" ]]; then
        cp "$FIXTURES/variants/$1"/* "$folder"
    fi
}

# copy_adapter NAME [FOLDER]: one of fixtures/tuned, which then names its base by the whole path.
copy_adapter() {
    copy_checkpoint "tuned/$1" "${2:-model}"
    edit_json "${2:-model}/adapter_config.json" ".base_model_name_or_path |= \"$FIXTURES/\" + ."
}

# edit_json FILE FILTER
edit_json() {
    jq "$2" "$1" >"$1.new" && mv "$1.new" "$1"
}

header_length() {
    od -An -tu1 -N4 "$1" | awk '{ print $1 + 256 * ($2 + 256 * ($3 + 256 * $4)) }'
}

# read_header FILE, read_data FILE: the two parts of a safetensors file.
read_header() {
    head -c $(($(header_length "$1") + 8)) "$1" | tail -c +9
}

read_data() {
    tail -c +$(($(header_length "$1") + 9)) "$1"
}

# read_tensor FILE NAME: its bytes.
read_tensor() {
    local start end
    read -r start end < <(read_header "$1" | jq -r ".[\"$2\"].data_offsets | @tsv")
    read_data "$1" | head -c "$end" | tail -c +$((start + 1))
}

# write_header JSON: the start of a safetensors file, for ASCII text under 64 KiB.
write_header() {
    printf '%b\0\0\0\0\0\0%s' "$(printf '\\x%02x' $((${#1} % 256)) $((${#1} / 256)))" "$1"
}

# edit_header FILE FILTER
edit_header() {
    {
        write_header "$(read_header "$1" | jq -c "$2")"
        read_data "$1"
    } >"$1.new" && mv "$1.new" "$1"
}

# add_tensor FILE NAME DTYPE SHAPE: appends standard input as that tensor.
add_tensor() {
    local start end
    start=$(read_data "$1" | wc -c)
    cat >>"$1"
    end=$(read_data "$1" | wc -c)
    edit_header "$1" ".[\"$2\"] = {dtype: \"$3\", shape: $4, data_offsets: [$start, $end]}"
}

# flip_byte FILE OFFSET: changes one bit, and keeps the file's size and time.
flip_byte() {
    local byte
    byte=$(od -An -tu1 -j"$2" -N1 "$1")
    touch -r "$1" "$1.time"
    printf '%b' "$(printf '\\x%02x' $((byte ^ 1)))" |
        dd of="$1" bs=1 seek="$2" conv=notrunc status=none
    touch -r "$1.time" "$1"
    rm "$1.time"
}

# agrees_with_reference FOLDER [REFERENCE]: align gives the greedy tokens of transformers, with
# the same five best at each step and log-probabilities within 1e-3. $ALIGN_TEST_OPTIONS holds more
# options for align-generate, such as another device.
agrees_with_reference() {
    local reference=${2:-$1/reference.jsonl} options
    read -ra options <<<"${ALIGN_TEST_OPTIONS:---device cpu}"
    jq -c '{prompt_ids, max_tokens: (.token_ids | length)}' "$reference" |
        align-generate -q -c "$1" --bare --kv-dtype f32 --ignore-eos --logprobs 8 \
            "${options[@]}" >ours.jsonl || return 2
    jq -nr --slurpfile ours ours.jsonl --slurpfile theirs "$reference" '
        def near(a; b): a != null and (a - b | fabs) <= 1e-3;
        range($theirs | length) as $row | $ours[$row] as $a | $theirs[$row] as $b
        | range($b.token_ids | length) as $step
        | ($a.top_logprobs[$step] // [] | map({key: "\(.[0])", value: .[1]}) | from_entries) as $top
        | select($a.token_ids[$step] == $b.token_ids[$step]
                 and near($a.logprobs[$step]; $b.logprobs[$step])
                 and all($b.top_logprobs[$step][]; near($top["\(.[0])"]; .[1])) | not)
        | "row \($row), step \($step): \($a.top_logprobs[$step]), not \($b.top_logprobs[$step])"
    ' >differences || return 2
    head -n 3 differences >&2
    [[ -s $reference && ! -s differences ]]
}

# classifies_as_reference FOLDER: align gives the logits of transformers, within 1e-3.
classifies_as_reference() {
    local options
    read -ra options <<<"${ALIGN_TEST_OPTIONS:---device cpu}"
    jq -c '{prompt_ids}' "$1/reference.jsonl" |
        align-generate -q -c "$1" --bare --classify --kv-dtype f32 "${options[@]}" >ours.jsonl
    jq -ne --slurpfile ours ours.jsonl --slurpfile theirs "$1/reference.jsonl" '
        [[$ours[].logits[]], [$theirs[].logits[]]] | transpose
        | length > 0 and all(.[0] - .[1] | fabs <= 1e-3)'
}

# configure NAME FILTER: a copy of that fixture, with FILTER applied to its config.
configure() {
    copy_checkpoint "$1"
    edit_json model/config.json "$2"
}

# refused PART...: generating from the copy is exit 65, with no rows and a message with each PART.
refused() {
    local part
    run -65 --separate-stderr align-generate -c model --device cpu -p a
    assert_equal "${output?}" ""
    for part; do
        assert_contains "${stderr:?}" "$part"
    done
}

# config_refused NAME FILTER PART...
config_refused() {
    configure "$1" "$2"
    refused config.json "${@:3}"
}

# config_agrees NAME FILTER: the changed config describes the same model.
config_agrees() {
    configure "$1" "$2"
    agrees_with_reference model
}

# keeps_the_promise CHECKPOINT [OPTION...]: its rows are the same alone, batched, shared and drafted.
keeps_the_promise() {
    local options
    read -ra options <<<"${ALIGN_TEST_OPTIONS:---device cpu}"
    options+=(-q --bare --ignore-eos --temperature 1 -n 2 --logprobs 2 --max-new-tokens 9 -c "$@")
    jq -c '{prompt_ids}, {prompt_ids: (.prompt_ids + .token_ids)}' "$1/reference.jsonl" >promise.jsonl
    align-generate "${options[@]}" --n-slots 1 --no-prefix-cache promise.jsonl >alone.jsonl
    align-generate "${options[@]}" --prefill-chunk 23 --draft "model:$1" promise.jsonl |
        cmp - alone.jsonl
    [[ -s alone.jsonl ]]
}
