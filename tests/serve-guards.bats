#!/usr/bin/env bats
# Whom align-serve lets in, its limits, and how it stops.
# shellcheck disable=SC2154 # serve.bash sets $url and $server

load helpers
load serve

SHORT='{"prompt": "a", "max_tokens": 2}'
LONG='{"prompt": "a", "max_tokens": 1000, "n": 8, "ignore_eos": true, "temperature": 0'
ENDLESS='{"prompt": "a", "max_tokens": 2000, "n": 256, "ignore_eos": true'

@test "with a key, every route needs it" {
    ALIGN_API_KEY=secret serve
    for header in 'Authorization:' 'Authorization: Bearer secre' 'Authorization: Basic secret'; do
        refused 401 invalid_api_key post /v1/completions "$SHORT" -H "$header"
    done
    refused 401 invalid_api_key get /health
    refused 401 invalid_api_key get /no-such-route
    post /v1/completions "$SHORT" -H 'Authorization: Bearer secret' -H 'Host: cluster.example'
    [[ $receipt != *secret* ]]
}

@test "without a key, what a web page could send is refused" {
    serve
    refused 403 from_a_web_page post /pause '' -H 'Origin: https://page.example'
    refused 403 from_a_web_page post /v1/completions "$SHORT" -H 'Origin: null'
    refused 403 from_a_web_page get /v1/models -H 'Sec-Fetch-Site: cross-site'
    refused 403 unknown_host get /v1/models -H 'Host: localhost.page.example:8000'
    refused 415 not_json get /v1/completions -H 'Content-Type: text/plain' -d "$SHORT"
    metric_is paused 0
    metric_is requests_total 0
    get /health -H 'Host: localhost:1' -H 'Sec-Fetch-Site: none'
    get /health -H 'Host: [::1]:1'
}

@test "another address needs a key, and a port that is taken is exit 69" {
    run -64 align-serve -c missing --host 0.0.0.0 --port 0
    assert_contains "$output" ALIGN_API_KEY
    serve
    run -69 align-serve -c "$MODEL" --port "${url##*:}"
}

@test "a body over the limit is a 413, however it is sent" {
    serve --max-body 1K
    jq -n '{prompt: ("a" * 2000000)}' >big
    refused 413 body_too_large post /v1/completions @big
    refused 413 body_too_large post /v1/completions @big -H 'Expect:'
    refused 413 body_too_large post /v1/completions @big -H 'Transfer-Encoding: chunked'
    post /v1/completions "$SHORT" -H 'Transfer-Encoding: chunked'
}

@test "a full queue is a 429, and a client that hangs up leaves it" {
    serve --max-queue 2
    post /pause ''
    post_later first /v1/completions "$SHORT"
    first=$!
    post_later second /v1/completions "$SHORT"
    second=$!
    wait_until metric_is requests_waiting 2
    refused 429 queue_full post /v1/completions "$SHORT"
    kill "$first"
    wait_until metric_is requests_waiting 1
    post /resume ''
    wait "$second"
    jq -e .usage second
    metric_is requests_total 1
}

@test "a client that hangs up frees its slots, whether or not it streams" {
    serve --n-slots 1
    for stream in false true; do
        post_later endless /v1/completions "$ENDLESS, \"stream\": $stream}"
        wait_until metric_is requests_running 1
        kill $!
        wait_until metric_is requests_running 0
    done
    metric_is requests_dropped_total 2
    post /v1/completions "$SHORT"
}

@test "clients that do not read or do not finish hold up nobody" {
    serve
    body="$LONG, \"stream\": true, \"logprobs\": 20}"
    exec 5<>"/dev/tcp/127.0.0.1/${url##*:}" 6<>"/dev/tcp/127.0.0.1/${url##*:}"
    printf 'POST /v1/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s' "${#body}" "$body" >&5
    printf 'POST /v1/completions HTTP/1.1\r\nContent-Length: 9\r\n\r\n{' >&6
    wait_until metric_is generated_tokens_total 8000
    post /v1/completions "$SHORT"
    exec 5>&- 6>&-
}

@test "an idle connection is closed, and one that waits for the server is not" {
    serve --idle-timeout 1
    post /pause ''
    post_later whole /v1/completions "$SHORT"
    whole=$!
    post_later stream /v1/completions '{"prompt": "a", "stream": true}'
    wait_until metric_is requests_waiting 2
    for _ in 1 2; do
        timeout 60 cat <"/dev/tcp/127.0.0.1/${url##*:}"
    done
    post /resume ''
    wait "$whole" $!
    jq -e .usage whole
    grep -F '[DONE]' stream
}

@test "SIGTERM finishes the requests that run and those that wait, even in a pause" {
    serve --n-slots 1
    begin_and_freeze long /v1/completions "$LONG}"
    long=$!
    post_later short /v1/completions "$SHORT"
    wait_until metric_is requests_waiting 1
    stop_server
    wait "$long" $!
    assert_equal "$(jq .usage.completion_tokens long)" 8000
    jq -e .usage short
}
