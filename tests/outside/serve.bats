#!/usr/bin/env bats
# align-serve with the clients that people use, on loopback.
# shellcheck disable=SC2154 # serve.bash sets $url

load ../helpers
load ../serve

# client NAME: runs that function of serve_clients.py.
client() {
    HF_HOME=$PWD/hf-home HF_HUB_OFFLINE=1 HF_DATASETS_OFFLINE=1 OMP_NUM_THREADS=1 \
        XDG_DATA_HOME=$PWD/data PYTHONPATH=$ALIGN_SRCDIR/contrib/lm-eval PYTHONDONTWRITEBYTECODE=1 \
        "$PYTHON" "$BATS_TEST_DIRNAME/serve_clients.py" "$1" "$url" "$MODEL"
}

@test "the openai package gets align-generate's rows, streams, parsed objects and errors" {
    need_python openai pydantic
    ALIGN_API_KEY=secret serve --model-name tiny
    client with_openai
}

@test "lm-eval's local-completions gives the scores and answers of our own backend" {
    need_python lm_eval aiohttp tenacity
    cp -R "$BATS_TEST_DIRNAME/lm-eval-tasks" tasks
    demo=$ALIGN_SRCDIR/contrib/demo/questions.jsonl
    jq -c '{question, answer: "#### \(.result)"}' "$demo" >gsm8k.jsonl
    jq -c '.question / " " | [.[:8], .[8:12], .[12:], .[-3:], .[:2] | join(" ")]
        | {query: .[0], choices: .[1:], gold: 0}' "$demo" >hellaswag.jsonl
    serve --model-name tiny
    client with_lm_eval
}

@test "Inspect runs epochs that differ, forces a tool, and knows the end of the context" {
    need_python inspect_ai openai
    ALIGN_API_KEY=secret serve --model-name tiny --model-root "$FIXTURES/tuned"
    post /v1/load_lora_adapter '{"lora_name": "lora", "lora_path": "lora"}' \
        -H 'Authorization: Bearer secret'
    client with_inspect
}
