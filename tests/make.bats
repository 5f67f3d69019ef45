#!/usr/bin/env bats
# align.mk, on the tiny checkpoints.
# shellcheck disable=SC2016 # jq's variables

load helpers
load checkpoints
load workflows

setup() {
    set_up_make
}

snapshot() {
    find results ! -type d -printf '%p %T@\n' | sort
}

@test "make gives the rows of a single run and a report, and then has nothing to do" {
    makefile 'TASKS += hellaswag' 'DEVICES = cpu cpu'
    run -0 --separate-stderr make -j
    assert_equal "$output" "$(<results/report.md)"
    assert_contains "$output" "\`$(align-fingerprint a | jq -r '.fingerprint[:12]')\` | PENDING |"
    grep -Eq '^\| a +\| gsm8k +\| 12 +\| 12 +\| '"$(grep -c '"finish_reason":"length"' \
        results/a/gsm8k/results.jsonl) +\| 0 " results/report.md
    assert_equal "$(jq -r .prompt results/gsm8k.prompts.jsonl | head -n 6)" \
        $'Question: 0 + 1?\nAnswer: Add.\n#### 1\n\nQuestion: 1 + 1?\nAnswer: Add.'
    align-generate -q -c a --device cpu --score results/hellaswag.prompts.jsonl -o single.jsonl
    same_results results/a/hellaswag/results.jsonl single.jsonl

    before=$(snapshot)
    touch a/* ./*.jsonl Makefile
    : >calls
    run -0 make -j DEVICES='cpu cpu cpu'
    assert_equal "$output" ''
    assert_equal "$(snapshot)" "$before"
    assert_equal "$(grep -c -e --dry-run calls)" 0

    assert_equal "$(runs_again OPTIONS='--n-slots 2 --threads=1 --wait-lock --seed 0 --attn reference')" ''
}

@test "each option of align-tokenize is known to make, or is not for it" {
    unknown=$(align-tokenize --help | sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p' | while read -r option; do
        grep -qE -e "$option( |\)|$)" "$SHARE/make-step" || echo "$option"
    done | sort | xargs)
    assert_equal "$unknown" \
        '--allow-errors --decode --help --keep-special-tokens --prompt --prompts --quiet --records --stats --usage --version'
}

@test "another locale is no change, also with options that are not ASCII" {
    copy_checkpoint qwen2 b
    makefile 'CHECKPOINTS = b' 'OPTIONS += --chat --system Größe --stop é'
    LC_ALL=C.UTF-8 make -j

    before=$(snapshot)
    LC_ALL=C make -j
    assert_equal "$(snapshot)" "$before"
}

@test "a changed weight, record, option or template reruns what it affects and no more" {
    copy_checkpoint qwen2 b
    makefile 'CHECKPOINTS += b/' 'TASKS += hellaswag' 'b.options = --chat'
    make -j

    flip_byte a/model.safetensors $(($(stat -c %s a/model.safetensors) - 2))
    assert_equal "$(runs_again)" 'a/gsm8k a/hellaswag'

    touch -r hellaswag-val.jsonl earlier
    sed -i 's/Count 2/Count 7/' hellaswag-val.jsonl
    touch -r earlier hellaswag-val.jsonl
    assert_equal "$(runs_again)" 'a/hellaswag b/hellaswag'
    assert_equal "$(summary_of results/a/hellaswag/results.jsonl .n_reused)" 6

    edit_json a/tokenizer_config.json '.chat_template += "x"'
    edit_json b/tokenizer_config.json '.chat_template += "x"'
    assert_equal "$(runs_again)" 'b/gsm8k b/hellaswag'

    assert_equal "$(runs_again gsm8k.options='--max-new-tokens 4 --top-k 1')" 'a/gsm8k b/gsm8k'
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl .n_reused)" 0
}

@test "a template file is read anew, whether the options or the kind name it" {
    echo '{{ messages[0].content }}' | tee ours.jinja >theirs.jinja
    echo 'def options: ["--chat", "--chat-template", "theirs.jinja", "--max-new-tokens", "1"];
          def record($examples): {prompt: .question}; def grade: graded({});' >mine.jq
    makefile 'TASKS += mine' 'mine.data = gsm8k-train.jsonl' \
        'gsm8k.options += --chat --chat-template ours.jinja'
    make -j
    echo x >>ours.jinja
    assert_equal "$(runs_again)" a/gsm8k
    echo x >>theirs.jinja
    assert_equal "$(runs_again)" a/mine
}

@test "rows are kept for a higher or lower limit, and for options that come back" {
    makefile
    make OPTIONS='--limit 5'
    make OPTIONS='--seed 1 --temperature 1'
    make
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl '[.n_rows, .n_reused]')" '[12,5]'
    make OPTIONS='--limit 2'
    rm results/a/gsm8k/{requests.jsonl,results.key}
    make
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl '[.n_rows, .n_reused]')" '[12,12]'
    assert_equal "$(find results -path '*/jobs/*' -type f -printf '%f\n' | xargs)" \
        'merged.jsonl merged.jsonl'
}

@test "a higher token limit goes on from the earlier answers" {
    makefile 'OPTIONS += --ignore-eos'
    make results/a/gsm8k/results.jsonl
    n_cut=$(summary_of results/a/gsm8k/results.jsonl .n_length)
    make gsm8k.options='--max-new-tokens 6' results/a/gsm8k/results.jsonl
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl .throughput.generated_tokens)" $((n_cut * 2))
    make gsm8k.options='--max-new-tokens 6' RESULTS=fresh fresh/a/gsm8k/results.jsonl
    same_results {results,fresh}/a/gsm8k/results.jsonl
}

@test "a results folder of align 0.1.0 is taken over without making a row again" {
    tar -xf "$ALIGN_SRCDIR/tests/fixtures/workflows/results-0.1.0.tar.gz"
    cp results/a/gsm8k/results.jsonl before.jsonl
    make -I "$SHARE" -j
    same_results results/a/gsm8k/results.jsonl before.jsonl
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl '[.n_rows, .n_reused]')" '[4,4]'
    assert_equal "$(summary_of results/a/hellaswag/results.jsonl '[.n_rows, .n_reused]')" '[8,4]'
    assert_equal "$(find results -path '*/jobs/*' -type f | wc -l)" 2
    assert_equal "$(runs_again -I "$SHARE")" ''
}

@test "a checkpoint that is saved again during the run gets no score under its old fingerprint" {
    copy_checkpoint llama later
    flip_byte later/model.safetensors $(($(stat -c %s a/model.safetensors) - 2))
    makefile
    for moment in --dry-run --shard; do
        rm -rf results
        cp "$ALIGN_SRCDIR/tests/fixtures/llama/model.safetensors" a
        echo "[[ \$* != *$moment* ]] || cp later/model.safetensors a" >before-run
        run -2 make
        assert_contains "$output" 'the checkpoint was saved again while make ran'
        [[ ! -e results/a/gsm8k/score.json ]]
    done

    rm before-run
    make
    assert_equal "$(jq .fingerprint results/scores.jsonl)" "$(align-fingerprint later | jq .fingerprint)"
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl .n_reused)" 12
}

@test "a damaged shard is refused once, and then made again" {
    makefile
    make results/a/gsm8k/shard-0-of-1.done
    sed -i 3d results/a/gsm8k/jobs/*/0-of-1.jsonl
    run -2 make
    make
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl .n_rows)" 12
}

@test "a gate that is recorded later shows in the report without a rerun" {
    makefile
    make
    align-verify -q -c a --device cpu --gate cache -p hello
    assert_equal "$(runs_again)" ''
    assert_contains "$(<made)" '| cache PASS, batch PENDING, reference PENDING |'
}

@test "after kill -9 make goes on from the finished rows, on another number of devices" {
    makefile 'DEVICES = cpu cpu'
    echo 1/2 >stall
    setsid make -j 3>&- &
    wait_until has_rows 9 'results/a/gsm8k/jobs/*/*.jsonl*'
    kill -KILL -- -$!
    wait $! || true
    [[ ! -e results/report.md ]]

    make -j DEVICES='cpu cpu cpu'
    assert_equal "$(summary_of results/a/gsm8k/results.jsonl .n_reused)" 9
    make RESULTS=undisturbed DEVICES=cpu
    same_results {results,undisturbed}/a/gsm8k/results.jsonl
}

@test "stopping make alone stops its shards" {
    makefile
    echo 0/1 >stall
    make 3>&- &
    wait_until has_rows 6 'results/a/gsm8k/jobs/*/*.partial'
    kill -TERM $!
    wait_until flock --nonblock results/.locks/cpu-0 true
    [[ ! -e results/a/gsm8k/results.jsonl ]]
}

@test "a device runs one shard at a time, and the heavy-job lock is shared and waited for" {
    makefile 'TASKS += hellaswag' 'DEVICES = cpu cuda:0 cuda:1' \
        'OPTIONS = --numerics exact --heavy-lock'
    exec 7>"$ALIGN_LOCK_FILE"
    flock 7
    make -j 2>errors 3>&- 7>&- &
    wait_until grep -q '^a/[a-z8]* [0-2]/3: .*waiting for the heavy-job lock' errors
    exec 7>&-
    wait $!
    assert_equal "$(grep -c -- '--device cuda:1 .*--shard 2/3' calls)" 2
    assert_equal "$(grep -o -- '--job-name .*/results -c' calls | uniq -c | awk '{ print $1 }')" 6
}

@test "a group of cards runs one shard, and waits for each of its cards" {
    makefile 'DEVICES = cpu cuda:0,1 cuda:2,1,0 cuda:2' 'OPTIONS = -q --numerics exact'
    make -j
    assert_equal "$(grep -c -- '--device cuda:2,1,0 .*--shard 2/4' calls)" 1
    assert_equal "$(cd results/.locks && echo cuda-*)" 'cuda-0 cuda-1 cuda-2'
}

@test "a kind of one's own is graded, and bad records count as wrong" {
    cat >mine.jq <<'END'
def options: ["--max-new-tokens", "2"];
def record($examples): {prompt: text_of("ask")};
def grade: graded({answered: true});
END
    jq -n '[{ask: "a"}, {other: 1}, {ask: ("xyz" * 3000)}, {ask: "b"}]' >'my data.json'
    makefile 'TASKS = mine' 'mine.data = my data.json'
    run -0 make
    assert_contains "$output" 'my data.json: the record has no text in "ask"'
    assert_contains "$output" '| 50.0% (15.0 to 85.0) |'
    assert_equal "$(jq -c '[.items, .errors]' results/scores.jsonl)" '[4,2]'

    sed -i 's/true/false/' mine.jq
    assert_equal "$(runs_again)" ''
    assert_contains "$(<made)" '| 0.0% (0.0 to 49.0) |'
}

@test "the other kinds run, on a checkpoint from the hub cache" {
    export HF_HUB_CACHE=$PWD/hub
    mkdir -p hub/models--org--tiny/{refs,snapshots}
    printf 0123abcd >hub/models--org--tiny/refs/main
    mv a hub/models--org--tiny/snapshots/0123abcd
    echo '{"problem": "1 + 1?", "answer": 2}' >math500.jsonl
    echo '{"task_id": "T/0", "prompt": "def f():"}' >humaneval.jsonl
    printf 'one two\nthree\n' >text.txt
    makefile 'CHECKPOINTS = org/tiny' 'TASKS = math500 humaneval perplexity' \
        'perplexity.data = text.txt' 'math500.options = --max-new-tokens 2 -n 3 --temperature 1' \
        'humaneval.options = --max-new-tokens 2 -n 2 --temperature 1'
    run -0 --separate-stderr make -j
    [[ ${lines[0]} == *'exact pass@3'*'exact maj@3'*'perplexity bits_per_byte'* ]]
    assert_equal "$(<results/org--tiny/humaneval/samples.jsonl)" "$(jq -c \
        'select(.text) | {task_id: "T/0", completion: .text}' results/org--tiny/humaneval/results.jsonl)"
    assert_equal "$(jq -sc 'map(.metrics.words)' results/org--tiny/perplexity/grades.jsonl)" '[2,1]'

    need_command gnuplot
    grep -q '>org/tiny<' results/report.svg
    grep -q '>math500 (%)<' results/report.svg
}

@test "DATA may have a space, and tables and compressed files give the prompts of JSON Lines" {
    makefile 'TASKS += gsm8k_tab' 'gsm8k_tab.data = gsm8k-test.jsonl' 'gsm8k_tab.shots = 0'
    echo '{"question": "Größe?", "answer": "#### 007"}' >>gsm8k-test.jsonl
    make results/gsm8k{,_tab}.prompts.jsonl

    mkdir 'my [data]'
    jq -rs '["Question", "Answer"], (.[] | [.question, .answer]) | @csv' gsm8k-test.jsonl |
        iconv -t latin1 | gzip >'my [data]/GSM8K-test.CSV.gz'
    jq -rs '["question", "answer"], (.[] | [.question, .answer]) | map(@text "\"\(.)\"") | join("\t")' \
        gsm8k-test.jsonl | iconv -t latin1 >'my [data]/gsm8k_tab.tsv'
    gzip <gsm8k-train.jsonl >'my [data]/gsm8k-dev.jsonl.gz'
    makefile 'TASKS += gsm8k_tab' 'DATA = my [data] # here' 'OPTIONS += --encoding latin1' \
        'RESULTS = other' 'gsm8k_tab.shots = 0' 'gsm8k_tab.options = --max-new-tokens 1'
    make -j
    cmp {results,other}/gsm8k.prompts.jsonl
    cmp {results,other}/gsm8k_tab.prompts.jsonl
}

@test "a checkpoint outside the folder has results that ls shows" {
    mkdir below
    cd below
    makefile 'CHECKPOINTS = ../a' 'DATA = ..' '../a.options = --limit 2'
    run -0 make
    assert_contains "$output" '| ../a '
    assert_equal "$(jq .items results/*/gsm8k/score.json results/..--a/gsm8k/score.json | xargs)" '2 2'
}

@test "one task gives a chat checkpoint other prompts and options than a plain one" {
    copy_checkpoint qwen2 b
    makefile 'CHECKPOINTS += b' 'TASKS += hellaswag' 'b.options = --chat'
    make -j
    assert_equal "$(jq -sc '[.[].input.choices[0]? // empty] | unique' results/a/hellaswag/results.jsonl)" '[" one"]'
    assert_equal "$(jq -sc '[.[].input.choices[0]? // empty] | unique' results/b/hellaswag/results.jsonl)" '["one"]'
    assert_equal "$(jq -c '.sampling.stop // empty | any(. == "Question:")' \
        results/{a,b}/gsm8k/results.jsonl | xargs)" 'true false'
}

@test "make fails, after the report, when every record of a task failed" {
    echo '{"query": "no question"}' >gsm8k-test.jsonl
    makefile 'TASKS += hellaswag'
    run -2 make -j
    assert_contains "$output" 'every record failed for a on gsm8k;'
    assert_contains "$(<results/report.md)" 'hellaswag acc'
    run -2 make
}

@test "mistakes are named before any model runs" {
    refuses() {
        makefile "${@:2}"
        run -2 make
        assert_contains "$output" "$1"
    }
    refuses 'CHECKPOINTS is empty' 'CHECKPOINTS ='
    refuses 'cannot take the : in a:b' 'CHECKPOINTS = a:b'
    refuses 'occurs twice' 'CHECKPOINTS = a a/'
    refuses 'gsm8k.option is no setting' 'gsm8k.option = --chat'
    refuses 'there is no squad.jq' 'TASKS = squad'
    refuses 'cannot hold a /' 'TASKS = evals/gsm8k'
    refuses 'own.shots needs a kind' 'TASKS = own' 'own.grader = cat' 'own.data = gsm8k-test.jsonl' \
        'own.shots = 1'
    refuses 'BASELINE is one checkpoint' 'BASELINE = a b'
    refuses "a.step is 'last'" 'a.step = last'
    refuses "belong to a task's options" 'a.options = --encoding latin1'
    refuses 'since make merges whole streams' 'OPTIONS = --bare'
    refuses 'has no math500.jsonl' 'TASKS = math500'
    refuses "belong to a checkpoint's options" 'gsm8k.options = --quantize int8'
    refuses '--device cannot be among the options' 'OPTIONS = --device cpu'
    refuses 'only with OPTIONS = --numerics exact' 'DEVICES = cpu cuda:0'
    refuses 'needs 6 solved examples' 'gsm8k.shots = 6'
    echo '{"question": ' >>gsm8k-test.jsonl
    refuses 'gsm8k-test.jsonl: cannot be read as JSON'
    [[ ! -e results/gsm8k.prompts.jsonl ]]
    run -1 grep -e --shard calls
}
