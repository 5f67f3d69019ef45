# shellcheck shell=bash
# For the tests of align-serve.  Each test starts its own server, on a free port of 127.0.0.1.

FIXTURES=$ALIGN_SRCDIR/tests/fixtures
MODEL=$FIXTURES/llama
unset ALIGN_API_KEY
export no_proxy=127.0.0.1,localhost

# serve [OPTION...]: sets $url and $server.
serve() {
    need_command curl
    rm -f ready
    mkfifo ready
    align-serve -q --device cpu --threads 1 -c "$MODEL" --port 0 "$@" >ready 2>server.err 3>&- &
    server=$!
    read -r receipt <ready || { cat server.err >&2 && return 1; }
    url=$(jq -er .url <<<"$receipt")
}

# A sanitizer's finding shows in the exit status.
stop_server() {
    local pid=${server:-}
    server=
    [[ $pid ]] || return 0
    kill "$pid" 2>/dev/null || :
    wait "$pid" || { cat server.err >&2 && return 1; }
}

teardown() {
    local client
    for client in $(jobs -p); do
        [[ $client == "${server:-}" ]] || kill "$client" 2>/dev/null || :
    done
    stop_server
}

get() {
    curl -sS --fail-with-body --max-time 120 "$url$1" "${@:2}"
}

# post PATH BODY [CURL-OPTION...]
post() {
    get "$1" -H 'Content-Type: application/json' --data-binary "$2" "${@:3}"
}

# post_later FILE PATH BODY: in the background, with $! the client.
post_later() {
    curl -sSN --max-time 120 -H 'Content-Type: application/json' -d "$3" "$url$2" >"$1" 3>&- &
}

# refused STATUS TEXT get|post ARGUMENT...: it gets an error of OpenAI's shape that contains TEXT.
refused() {
    assert_equal "$("${@:3}" -o refusal.json -w '%{http_code}' 2>/dev/null)" "$1"
    assert_equal "$(jq -c '.error | keys' refusal.json)" '["code","message","param","type"]'
    assert_contains "$(<refusal.json)" "$2"
}

# The JSON of the server-sent events on standard input.
events() {
    sed -n 's/^data: {/{/p'
}

metric_is() {
    [[ $(get /metrics | sed -n "s/^align_$1 //p") == "$2" ]]
}

# generate [OPTION...]: the rows of the records on standard input.
generate() {
    align-generate -q --device cpu --threads 1 -c "$MODEL" --bare "$@"
}

let_one_begin() {
    curl -sS -X POST "$url/resume" "$url/pause?mode=keep" >/dev/null
    metric_is requests_waiting 0
}

# begin_and_freeze FILE PATH BODY: leaves a long request half done, in a paused server.
begin_and_freeze() {
    post /pause ''
    post_later "$@"
    wait_until metric_is requests_waiting 1
    wait_until let_one_begin
    metric_is requests_running 1
}
