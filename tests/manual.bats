#!/usr/bin/env bats
# The manual against the commands: its options, its cross-references and its examples.

load helpers

# An example that matches a pattern cannot run in a test, for the reason after it.
CANNOT_RUN=(
    'sbatch|slurm-run' 'needs Slurm'
    'parallel-run|--sshlogin' 'needs other hosts'
    '--device[ =]cuda|gpu-check|gpu-bundle' 'needs a GPU'
    'pip install|fetch-model|contrib/quickstart' 'downloads'
    '(-c |--checkpoint[ =])[A-Za-z][^ /]*/[^ /]+( |$)' 'needs a model of the hub'
    'lm_eval |align-reference|contrib/bench/' 'needs Python'
    'divergence ' 'is not installed'
    '[$](ADAPTER|BASE|RM)' 'is run by post-training.bats'
    '\./configure|make (check|install)' 'builds align'
)

help_options() {
    "$1" --help | sed -nE 's/^  (-[^-]), (--[a-z0-9-]+).*/\1\n\2/p; s/^ {6}(--[a-z0-9-]+).*/\1/p' |
        sort -u
}

# page_options PAGE: prints "COMMAND OPTION" for each.  An option is the page's
# own, unless its line names another command first, as in ".Nm align-x Fl -y".
page_options() {
    awk -v page="$(basename "$1" .1)" '/^\./ {
        sub(/^\./, ""); owner = page
        for (i = 1; i < NF; i++)
            if ($i == "Nm" && $(i + 1) ~ /^align-/) owner = $(i + 1)
            else if ($i == "Fl") print owner, "-" $(i + 1)
    }' "$1" | sort -u
}

# Writes the examples of a page to the files example-NN: the displays under
# EXAMPLES, and any other with a line that starts with one of our commands.
split_page() {
    awk 'function flush() {
            if (in_examples || text ~ /(^|\n) *align-[a-z]+ /)
                printf "%s", text >sprintf("example-%02d", ++n)
            text = ""
        }
        { gsub(/\\\(aq/, "\047"); gsub(/\\&/, ""); gsub(/\\e/, "\\") }
        /^\.Sh/ { in_examples = $2 == "EXAMPLES" }
        /^\.Ed/ { in_display = 0; flush() }
        in_display { text = text $0 "\n" }
        /^\.Bd/ { in_display = 1 }
        /^\.Dl / { text = substr($0, 5) "\n"; flush() }' "$1"
}

# Every indented block of the README is an example.
split_readme() {
    awk '/^    / && (blank || in_block) {
            n += !in_block; in_block = 1; print substr($0, 5) >sprintf("example-%02d", n); next
        }
        { in_block = 0; blank = $0 == "" }' "$1"
}

# Prints why the example $1 cannot run, or fails.
excuse() {
    local i
    for ((i = 0; i < ${#CANNOT_RUN[@]}; i += 2)); do
        grep -qE -- "${CANNOT_RUN[i]}" "$1" && echo "${CANNOT_RUN[i + 1]}" && return
    done
    return 1
}

# What examples may take for granted.
write_inputs() {
    export CKPT=$ALIGN_SRCDIR/tests/fixtures/llama
    printf '{"question": "What is %s?", "answer": "#### %s"}\n' '6 * 7' 42 '1 + 1' 2 '9 - 4' 5 |
        tee gsm8k.jsonl >prompts.jsonl
    echo '{"custom_id": "a", "url": "/v1/completions", "body": {"prompt": "a", "max_tokens": 4}}' \
        >batch.jsonl
}

# run_examples NAME: runs the example files in order, in one shell that stops at any failure.
run_examples() {
    local example reason
    write_inputs
    : >script
    for example in example-*; do
        [[ -f $example ]] || continue
        bash -n "$example"
        if reason=$(excuse "$example"); then
            echo "# $1: skipped, as it $reason: $(head -n 1 "$example")" >&3
        else
            sed "s|/usr/local/share/align|$ALIGN_SRCDIR/contrib/workflows|g" "$example" >>script
            n_run=$((n_run + 1))
        fi
    done
    echo "the examples of $1:"
    # With no GPU in sight, the examples run alike on every host.
    CUDA_VISIBLE_DEVICES='' bash -ex -o pipefail script </dev/null >/dev/null
}

@test "every option of --help is in the command's page" {
    for command in $(commands); do
        # argp's own short forms go without saying.
        missing=$(comm -23 <(help_options "$command" | grep -vx -e '-?' -e -V) \
            <(page_options "$ALIGN_SRCDIR/man/$command.1" | sed -n "s/^$command //p" | sort))
        assert_equal "$command lacks: ${missing//$'\n'/ }" "$command lacks: "
    done
}

@test "every option in a command's page is in --help" {
    for command in $(commands); do
        help_options "$command" | sed "s/^/$command /"
    done | sort >known
    for page in "$ALIGN_SRCDIR"/man/*.1; do
        assert_equal "$(page_options "$page" | sort | comm -23 - known)" ''
    done
}

@test "every long option in the other pages is one of some command, slurm-run or configure" {
    for command in $(commands); do
        help_options "$command"
    done >options
    for script in configure contrib/workflows/slurm-run; do
        "$ALIGN_SRCDIR/$script" --help | grep -oE -- '--[a-z-]+'
    done | sort -u - options >known
    for page in "$ALIGN_SRCDIR"/man/*.[57]; do
        assert_equal "$(page_options "$page" | grep -oE -- ' --[a-z].*' | cut -c 2- | sort -u |
            comm -23 - known)" ''
    done
}

@test "--help puts every option under a heading, and starts its text with a capital" {
    for command in $(commands); do
        ARGP_HELP_FMT=rmargin=500,opt-doc-col=100 "$command" --help >help
        # shellcheck disable=SC2016 # for awk
        run -0 awk '/^ [A-Z].*:$/ { if (heading && !n) print "empty:" heading; heading = $0; n = 0 }
            /^  +-/ { n++; if (!heading || substr($0, 101) !~ /^[A-Z]/) print }' help
        assert_equal "$output" ''
    done
}

@test "every page is installed, and names the package" {
    cd "$ALIGN_SRCDIR/man"
    for page in *.[1-8]; do
        grep -qwF "man/$page" local.mk
        assert_equal "$page $(grep '^\.Os' "$page")" "$page .Os align"
    done
}

@test "every page of ours that a page or the README refers to exists" {
    cd "$ALIGN_SRCDIR"
    run -0 sed -nE 's/.*Xr (align[a-z-]*) ([1-8]).*/\1.\2/p
        s/.*(align[a-z-]*)\(([1-8])\).*/\1.\2/p' README man/*.[1-8]
    ((${#lines[@]} > 50))
    (cd man && ls "${lines[@]}" >/dev/null)
}

@test "the examples in the pages run" {
    n_run=0
    for page in "$ALIGN_SRCDIR"/man/*.[1-8]; do
        cd "$(mktemp -d -p "$BATS_TEST_TMPDIR")"
        split_page "$page"
        run_examples "${page##*/}"
    done
    ((n_run >= 15))
}

@test "the examples in the README run" {
    n_run=0
    split_readme "$ALIGN_SRCDIR/README"
    run_examples README
    ((n_run >= 1))
}
