#!/usr/bin/env bats
# What every command does in the same way.
# shellcheck disable=SC2154 # bats sets $stderr

load helpers

setup() {
    mapfile -t commands < <(commands)
    cd "$BATS_TEST_TMPDIR" || return
    export ALIGN_CHECKPOINT=$ALIGN_SRCDIR/tests/fixtures/llama
}

@test "--help goes to stdout, with the options that all share" {
    for command in "${commands[@]}"; do
        run -0 --separate-stderr "$command" --help
        assert_contains "${lines[0]}" "Usage: $command "
        assert_contains "$output" '-q, --quiet'
        assert_equal "$stderr" ''
    done
}

@test "--version names the command and the package's version" {
    version=$(tr -d \" <"$ALIGN_BUILDDIR/version.inc")
    for command in "${commands[@]}"; do
        run -0 "$ALIGN_BUILDDIR/$command" --version
        assert_equal "$output" "$command (align) $version"
    done
}

@test "an unknown option is exit 64, with nothing on stdout" {
    for command in "${commands[@]}"; do
        run -64 --separate-stderr "$ALIGN_BUILDDIR/$command" --no-such-option
        assert_equal "$output" ''
        assert_equal "${stderr_lines[0]}" "$command: unrecognized option '--no-such-option'"
    done
}

@test "help that a full or closed stdout cannot take is exit 74" {
    for command in "${commands[@]}"; do
        run -74 sh -c "$command --help >/dev/full"
        assert_contains "$output" "$command: cannot write to standard output"
        run -74 sh -c "$command --version >&-"
    done
}

@test "rows that a full disk cannot take are exit 74" {
    align-generate -q --device cpu -p hello --max-new-tokens 1 -o results.jsonl
    for command in "${commands[@]}"; do
        case $command in
        align-tokenize) work='-p hello' ;;
        align-generate) work='--device cpu -p hello --max-new-tokens 1' ;;
        align-merge) work=results.jsonl ;;
        align-fingerprint) work= ;;
        align-verify) work='--device cpu -p hello --gate cache' ;;
        align-bench) work='--device cpu --prompt-length 4 --decode-steps 2 --batch 1' ;;
        align-serve) work='--device cpu --port 0' ;;
        *) echo "no work is listed for $command" && false ;;
        esac
        run -74 sh -c "$command -q $work >/dev/full"
        assert_contains "$output" 'No space left on device'
    done
}

@test "an output that would replace an input is refused, under any name" {
    echo '"hello"' >input
    ln -s input link
    for line in 'tokenize input' 'tokenize <input' 'tokenize -p a --chat --chat-template input' \
        'generate --limit 1 input' 'fingerprint --check input' 'verify input' \
        'verify --replay input -p a' 'verify --reference input' 'bench input'; do
        run -64 sh -c "align-$line -o link"
        assert_contains "$output" 'link is an input too'
    done
    assert_equal "$(<input)" '"hello"'
}

@test "a message cannot carry an escape sequence" {
    run -66 align-merge $'no\e[2Jsuch'
    assert_contains "$output" 'no\x1b[2Jsuch'
}
