#!/usr/bin/env bats
# contrib/fetch-model, against a mock hub on loopback.

load helpers

setup() {
    need_command curl git jq socat
    cd "$BATS_TEST_TMPDIR" || return
    mkdir hub
    echo '{"a": 1}' >hub/config.json
    echo '{"b": 2}' >hub/tokenizer.json
    seq 2000 >hub/model.safetensors

    ln -s "$ALIGN_SRCDIR/tests/mock-hub" .
    socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork EXEC:./mock-hub 2>server.log 3>&- &
    server=$!
    wait_until grep -q 'listening on' server.log
    HF_ENDPOINT=http://$(grep -o -m 1 '127.0.0.1:[0-9]*' server.log)
    export HF_ENDPOINT HF_HUB_CACHE=$PWD/cache no_proxy=127.0.0.1
    export HOME=$PWD/home
    unset HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_TOKEN_PATH HF_HUB_DISABLE_IMPLICIT_TOKEN HF_HOME \
        XDG_CACHE_HOME HUGGINGFACE_HUB_CACHE HF_HUB_OFFLINE TRANSFORMERS_OFFLINE
    repository=$HF_HUB_CACHE/models--org--name
    snapshot=$repository/snapshots/0123456789abcdef0123456789abcdef01234567
}

teardown() {
    [[ -z ${server:-} ]] || kill "$server"
}

fetch() {
    "$ALIGN_SRCDIR/contrib/fetch-model" org/name "$@"
}

@test "a checkpoint lands in the hub cache, and is not downloaded twice" {
    assert_equal "$(fetch)" "$snapshot"
    assert_equal "$(<"$repository/refs/main")" "${snapshot##*/}"
    diff -r hub "$snapshot"
    rm requests
    fetch
    run ! grep GET requests
}

@test "a named file joins the checkpoint that is here, and only a whole fetch moves on" {
    fetch
    touch moved
    echo Hello >hub/README.md
    assert_equal "$(fetch README.md)" "$snapshot"
    assert_equal "$(<"$repository/refs/main")" "${snapshot##*/}"
    diff -r hub "$snapshot"
    fetch
    assert_equal "$(<"$repository/refs/main")" f123456789abcdeff123456789abcdeff1234567
}

@test "a broken download goes on where it stopped, in a later run too" {
    touch cut
    run -1 fetch model.safetensors
    assert_contains "$output" 'run this again'
    [[ ! -e $repository/refs/main ]]
    rm cut requests
    fetch model.safetensors
    assert_equal "$(grep GET requests | sort -u)" 'GET model.safetensors 4000'
    cmp hub/model.safetensors "$snapshot/model.safetensors"
}

@test "a server that cannot resume is read from the start" {
    touch cut
    run -1 fetch model.safetensors
    mv cut no-ranges
    fetch model.safetensors
    cmp hub/model.safetensors "$snapshot/model.safetensors"
}

@test "bytes that do not match the digest are never kept" {
    touch corrupt
    run -1 fetch model.safetensors
    assert_contains "$output" 'model.safetensors does not match its digest'
    assert_equal "$(find cache ! -type d)" ''
}

@test "a file that went bad in the cache is replaced" {
    fetch config.json
    echo damage >>"$snapshot/config.json"
    fetch config.json
    cmp hub/config.json "$snapshot/config.json"
}

@test "an index names the weights, but none outside the folder" {
    mv hub/model.safetensors hub/part-1.safetensors
    echo '{"weight_map": {"x": "part-1.safetensors"}}' >hub/model.safetensors.index.json
    fetch
    diff -r hub "$snapshot"
    echo '{"weight_map": {"x": "../part-1.safetensors"}}' >hub/model.safetensors.index.json
    run -1 fetch
    assert_contains "$output" 'is not a plain file name'
}

@test "a gated model needs the token, and a missing file is named" {
    touch gated
    run -1 fetch
    assert_contains "$output" 'org/name is gated'
    HF_TOKEN=stale run -1 fetch
    assert_contains "$output" 'does not accept the token'
    HF_TOKEN=open-sesame run -1 fetch other.json
    assert_contains "$output" 'org/name has no other.json'
}

@test "the token is the one that hf auth login stored, unless the environment says otherwise" {
    touch gated
    mkdir -p home/.cache/huggingface
    printf 'open-sesame\r\n' >home/.cache/huggingface/token
    fetch config.json
    HF_HUB_DISABLE_IMPLICIT_TOKEN=yes run -1 fetch config.json
    HUGGING_FACE_HUB_TOKEN=stale run -1 fetch config.json
    mv home/.cache/huggingface/token home/mine
    run -1 fetch config.json
    HF_TOKEN_PATH=\~/mine fetch config.json
}

@test "a ~ in HF_HOME is the home folder, and the endpoint may end in a slash" {
    unset HF_HUB_CACHE
    assert_equal "$(HF_HOME=\~/hf HF_ENDPOINT=$HF_ENDPOINT/ fetch config.json)" \
        "$HOME/hf/hub/${snapshot#*/cache/}"
}

@test "a repository that does not exist is called so, with a token or without" {
    for token in '' open-sesame; do
        HF_TOKEN=$token run -1 "$ALIGN_SRCDIR/contrib/fetch-model" org/typo
        assert_contains "$output" 'org/typo does not exist'
    done
    [[ ! -e cache ]]
}

@test "a busy hub is left alone for as long as it asks" {
    mkdir bin
    printf '%s\n' '#!/bin/sh' "echo \$1 >>pauses" >bin/sleep
    chmod +x bin/sleep
    pauses_for() {
        rm -rf busy-* cache pauses
        echo "$1" >busy
        PATH=$PWD/bin:$PATH fetch config.json >/dev/null && cmp hub/config.json "$snapshot/config.json" &&
            xargs <pauses
    }
    assert_equal "$(pauses_for 'Retry-After: 90')" '90 90'
    assert_equal "$(pauses_for 'RateLimit: "resolvers";r=0;t=55')" '56 56'
    assert_equal "$(pauses_for 'Retry-After: Wed, 21 Oct 2015 07:28:00 GMT')" '0 0'
    assert_equal "$(pauses_for 'Server: silent')" '1 1'
    run -1 pauses_for 'Retry-After: 86400'
    assert_contains "$output" 'asks for a pause of 86400 s'
}

@test "offline, no server is asked and the cache must have the whole checkpoint" {
    HF_HUB_OFFLINE=1 run -1 fetch
    assert_contains "$output" 'HF_HUB_OFFLINE is set'
    [[ ! -e requests ]]
    HF_HUB_OFFLINE=0 fetch
    rm requests
    assert_equal "$(HF_HUB_OFFLINE=True fetch)" "$snapshot"
    rm "$snapshot/model.safetensors"
    HF_HUB_OFFLINE=on run -1 fetch
    assert_contains "$output" 'has no safetensors weights in the cache'
    [[ ! -e requests ]]
}

@test "all of a model's templates and added tokens come along" {
    mkdir hub/additional_chat_templates
    for name in chat_template.{jinja,json} additional_chat_templates/{tool_use,rag}.jinja added_tokens.json; do
        echo "$name" >"hub/$name"
    done
    fetch
    mv cache moved-cache
    diff -r hub "${snapshot/\/cache\//\/moved-cache\/}"
}

# make_adapter CONFIG: org/name becomes an adapter, and org/base what it was.
make_adapter() {
    [[ -d base ]] || mv hub base
    mkdir -p hub
    echo "$1" >hub/adapter_config.json
    seq 9 >hub/adapter_model.safetensors
    base=${snapshot/org--name/org--base}
}

@test "an adapter brings its base, at the revision that it names" {
    make_adapter '{"base_model_name_or_path": "org/base", "revision": "v1"}'
    assert_equal "$(fetch)" "$snapshot"
    diff -r hub "$snapshot"
    diff -r base "$base"
    assert_equal "$(ls "$base/../../refs")" v1
    HF_HUB_OFFLINE=1 fetch
}

@test "an adapter in a folder gets its base, and one beside its base needs none" {
    make_adapter '{"base_model_name_or_path": "org/base", "revision": null}'
    cp base/* hub
    fetch
    diff -r hub "$snapshot"
    [[ ! -e $base ]]
    rm hub/model.safetensors
    assert_equal "$("$ALIGN_SRCDIR/contrib/fetch-model" hub)" hub
    diff -r base "$base"
}

@test "a base that cannot be had is named" {
    refused() {
        make_adapter "$1"
        run -1 fetch
        assert_contains "$output" "$2"
    }
    refused '{"base_model_name_or_path": "/their/disk/model"}' '-c BASE --adapter'
    refused '{"base_model_name_or_path": "org/base", "revision": "v2"}' 'org/base has no revision v2'
    refused '{"base_model_name_or_path": "org/name"}' 'is an adapter itself'
}
