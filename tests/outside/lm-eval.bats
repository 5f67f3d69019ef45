#!/usr/bin/env bats
# The lm-evaluation-harness backend, installed by pip, against the harness's `hf` backend.

load ../helpers
load ../checkpoints

HARNESS=(lm_eval torch transformers accelerate peft pip)

# A virtual environment that holds only the backend, and sees the packages of $PYTHON.
install_backend() {
    local site='import sysconfig; print(sysconfig.get_path("purelib"))' offline=()
    "$PYTHON" -m venv --without-pip venv
    "$PYTHON" -c "$site" >"$(venv/bin/python -c "$site")/outer.pth"
    if "$PYTHON" -c 'import hatchling' 2>/dev/null; then
        offline=(--no-build-isolation --no-index)
    fi
    venv/bin/python -m pip install -q --no-deps "${offline[@]}" "$ALIGN_SRCDIR/contrib/lm-eval"
}

# runs MODEL_ARGS: what both backends run.  The short max_length cuts contexts and makes windows.
runs() {
    local all='--tasks answer,stopped,ending,rolling --device cpu --limit 6'
    echo "plain $all --model_args pretrained=llama,$1"
    echo "short $all --model_args pretrained=llama,max_length=300,$1 --num_fewshot 1"
    echo "chat $all --model_args pretrained=llama,$1 --num_fewshot 2" \
        "--apply_chat_template --fewshot_as_multiturn --system_instruction 'Be brief.'"
    echo "no-bos $all --model_args pretrained=penalized,add_bos_token=False,$1"
    echo "forced-bos $all --model_args pretrained=bare,add_bos_token=True,$1"
    echo "bare $all --model_args pretrained=bare,$1"
    echo "prefix $all --model_args pretrained=llama,prefix_token_id=4,$1"
    echo "picky $all --apply_chat_template --system_instruction 'Be brief.' --model_args" \
        "pretrained=llama,tokenizer=picky,enable_thinking=False,$1"
    echo "adapted $all --model_args pretrained=full,peft=lora,$1"
}

sampled_runs() {
    local model='--device cpu --model_args pretrained=llama'
    echo "four --tasks sampled --limit 4 $model"
    echo "two --tasks stopped,sampled --limit 2 $model,n_slots=1,no_prefix_cache=true"
    echo "two-devices --tasks answer,stopped,ending,rolling,sampled --limit 6 --device cpu,cpu" \
        "--model_args pretrained=llama,kv_dtype=f32,dtype=auto"
    echo "reseeded --tasks sampled --limit 2 $model,seed=1"
}

# Public data where it is given; else the demo's questions, with pieces of them as choices.
write_documents() {
    local evals=${ALIGN_TEST_DATA:-}/evals demo=$ALIGN_SRCDIR/contrib/demo/questions.jsonl
    if has_data evals/gsm8k-test.jsonl && has_data evals/hellaswag-val-1000.jsonl; then
        head -n 16 "$evals/gsm8k-test.jsonl" >gsm8k.jsonl
        head -n 16 "$evals/hellaswag-val-1000.jsonl" >hellaswag.jsonl
    else
        jq -c '{question, answer: "#### \(.result)"}' "$demo" >gsm8k.jsonl
        jq -c '.question / " " | [.[:8], .[8:12], .[12:], .[-3:], .[:2] | join(" ")]
            | {query: .[0], choices: .[1:], gold: 0}' "$demo" >hellaswag.jsonl
    fi
}

setup_file() {
    # Bats cannot skip a whole file, so each test is skipped by its own setup.
    has_python "${HARNESS[@]}" || return 0
    cd "$BATS_FILE_TMPDIR" || return
    export HF_HOME=$PWD/hf-home HF_HUB_OFFLINE=1 HF_DATASETS_OFFLINE=1 OMP_NUM_THREADS=1
    install_backend
    cp -R "$BATS_TEST_DIRNAME/lm-eval-tasks" tasks
    write_documents

    copy_checkpoint llama llama
    cp -R "$FIXTURES/tuned/lora" lora
    # Under peft=, hf would cut the embeddings down to a smaller tokenizer.
    copy_checkpoint llama full
    edit_json full/tokenizer.json '.model.vocab += ([range(317; 321) | {"pad\(.)": .}] | add)'
    copy_checkpoint qwen2 penalized
    echo '{"repetition_penalty": 1.5, "eos_token_id": [2, 4]}' >penalized/generation_config.json
    copy_checkpoint gpt2 bare
    edit_json bare/tokenizer.json '.post_processor = null'
    copy_checkpoint llama picky
    edit_json picky/tokenizer_config.json '.chat_template = "{{ enable_thinking }}" + .chat_template +
        "{{ raise_exception(\"no system\") if messages[0].role == \"system\" }}"'

    runs dtype=float32 | venv/bin/python "$BATS_TEST_DIRNAME/lm_eval_runs.py" hf
    { runs kv_dtype=f32 && sampled_runs; } |
        venv/bin/python "$BATS_TEST_DIRNAME/lm_eval_runs.py" align
}

setup() {
    need_python "${HARNESS[@]}"
    cd "$BATS_FILE_TMPDIR" || return
}

# agree RUN: the same prompts, texts and is_greedy, and log-likelihoods within 1e-4 of their size.
agree() {
    local task
    for task in answer stopped ending rolling; do
        jq -en --slurpfile ours "align/$1/$task.jsonl" --slurpfile theirs "hf/$1/$task.jsonl" \
            --arg task "$task" '
            def leaves: map(.arguments, .resps) | [.. | scalars];
            def near: ($task == "ending" or $task == "rolling") and
                (try (map(tonumber) | (.[0] - .[1] | fabs) <= 1e-4 * (.[1] | fabs)) catch false);
            [($ours, $theirs) | leaves] | transpose | map(select(.[0] == .[1] or near | not))
            | if . == [] then ($ours | length) == 6 else {($task): .} | halt_error end'
    done
}

# backend CODE: runs Python with `make`, which opens the backend as the harness does.
backend() {
    venv/bin/python -c "
from lm_eval.api.instance import Instance
from lm_eval.api.registry import get_model
make = get_model('align').create_from_arg_string
$1"
}

@test "generation, choices and rolling text agree with hf" {
    agree plain
    jq -es 'any(.resps[0][0] | length > 16)' align/plain/answer.jsonl
}

@test "they agree when max_length cuts contexts and makes windows" {
    agree short
}

@test "they agree under a chat template, with a system instruction and shots as turns" {
    agree chat
    prompt=$(jq -rs '.[0].arguments.gen_args_0.arg_0' align/chat/stopped.jsonl)
    [[ $prompt == $'<s><|im_start|>system\nBe brief.'*$'assistant\nIt is' ]]
    assert_equal "$(grep -c '<|im_start|>user' <<<"$prompt")" 3
}

@test "they agree without BOS, and under the checkpoint's repetition penalty" {
    agree no-bos
}

@test "they agree for a tokenizer that adds no BOS, and when it is told to" {
    agree bare
    agree forced-bos
}

@test "they agree on another prefix token, and a template without system" {
    agree prefix
    agree picky
    assert_contains "$(jq -r .arguments.gen_args_0.arg_0 align/picky/answer.jsonl)" 'False<s><|im_start|>user'
}

@test "they agree under an adapter, which can also stand for its base" {
    agree adapted
    backend "
request = Instance('loglikelihood', {}, ('a', 'b'), 0)
both, adapter, base = (make('quiet=true,pretrained=' + name).loglikelihood([request])
                       for name in ('llama,peft=lora', 'lora', 'llama'))
assert both == adapter != base"
}

@test "two devices give the results of one" {
    for task in answer stopped ending rolling; do
        cmp align/{plain,two-devices}/$task.jsonl
    done
    jq -e '.config.align_receipts | length == 6' align/two-devices/results.json
    backend "assert len(make('pretrained=llama,device=cpu,data_parallel_size=3').shards) == 3
from align_lm_eval.options import devices_of
assert devices_of('cuda:0,cuda:1', None, None) == ['cuda:0', 'cuda:1']
assert devices_of('cuda:1,0', None, None) == ['cuda:1,0']
assert devices_of('cuda:0,1,cuda:2,3', 2, 2) == ['cuda:0,1', 'cuda:2,3']
assert devices_of('cuda:0', 2, 3) == ['cuda:0,1,2', 'cuda:3,4,5']
assert make('pretrained=llama,pipeline_parallel_size=2').shards == [['--device=cuda:0,1']]"
}

@test "no stop string fires before the end of thinking, given as text or as an id" {
    backend "
def generate(arguments, *until):
    request = Instance('generate_until', {}, ('a', {'until': list(until), 'max_gen_toks': 48}), 0)
    return make('pretrained=llama,device=cpu,quiet=true' + arguments).generate_until([request])[0]
text = generate('')
end, stop = next((end, stop) for end in text for stop in text
                 if end.isascii() and end.isalpha() and stop.isalnum() and stop in text.split(end)[0]
                 and stop in text.split(end)[-1][2:] and stop not in text.split(end)[-1][:2])
right = text.split(end)[-1].lstrip().split(stop)[0]
token, = make('pretrained=llama').tok_encode(end, False)
assert generate(f',think_end_token={end}', stop) == right
assert generate(f',think_end_token={token}', stop) == right
assert make('pretrained=llama,think_end_token=<|im_start|>').think_end_token == 3"
}

@test "repeats differ, and depend on the seed but not on --limit, slots or other tasks" {
    jq -es 'length == 4 and all(.resps[0] | unique | length == 4)' align/four/sampled.jsonl
    two=$(jq -c .resps align/two/sampled.jsonl)
    assert_equal "$two" "$(jq -c 'select(.doc_id < 2) | .resps' align/four/sampled.jsonl)"
    [[ $two != "$(jq -c .resps align/reseeded/sampled.jsonl)" ]]
}

@test "samples do not depend on the order of requests, and equal prompts get different ones" {
    backend "
model = make('pretrained=llama,device=cpu,quiet=true')
requests = [Instance('generate_until', {}, (text, {'temperature': 2.0, 'max_gen_toks': 16}), 0,
                     ('task', doc_id, 1)) for doc_id, text in enumerate('aba')]
texts = model.generate_until(requests)
assert len(set(texts)) == 3 and texts == model.generate_until(requests[::-1])[::-1], texts"
}

@test "the results hold a receipt of each run" {
    jq -e --arg fingerprint "$(align-fingerprint llama | jq -r .fingerprint)" '.config.align_receipts
        | length == 3 and all(.checkpoint.fingerprint == $fingerprint)' align/plain/results.json
}

@test "what cannot be done is refused by name" {
    run -0 backend "
def attempt(arguments, **kwargs):
    try:
        request = Instance('generate_until', {}, ('a', kwargs), 0)
        make('device=cpu,quiet=true,' + arguments).generate_until([request])
    except Exception as error:
        print(error)
attempt('pretrained=llama,dtype=float16')
attempt('pretrained=llama', num_beams=4)
attempt('pretrained=llama,max_length=256')
attempt('pretrained=llama,kv_dtype=f8')
attempt('pretrained=llama', top_p=7)
attempt('pretrained=llama,peft=llama')
attempt('pretrained=no/such')"
    assert_contains "$output" 'no model_args dtype'
    assert_contains "$output" 'no generation_kwargs num_beams'
    assert_contains "$output" 'max_length=256 leaves no room'
    assert_contains "$output" 'align-generate ended with status 64'
    assert_contains "$output" 'refused a request (bad_params)'
    assert_contains "$output" 'llama is neither a folder with adapter_config.json'
    assert_contains "$output" 'no/such is neither a folder'
}

@test "a Python that does not use the harness imports none of it" {
    run -0 venv/bin/python -c 'import sys; print(*sorted(m for m in sys.modules if "lm_eval" in m))'
    assert_equal "$output" 'align_lm_eval align_lm_eval.hook'
}
