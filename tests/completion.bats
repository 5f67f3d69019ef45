#!/usr/bin/env bats
# The bash completion, in a real interactive shell.

load helpers

SCRIPT=$ALIGN_SRCDIR/contrib/completion/align.bash

# typed LINE: prints LINE as it stands after a Tab at its end.
typed() {
    # shellcheck disable=SC2016 # for the inner shell
    printf 'source %q\nbind -x %q\n%s\t\024\025\n' "$SCRIPT" '"\C-t": echo "$READLINE_LINE" >>typed' "$1" |
        INPUTRC=/dev/null HISTFILE=/dev/null TERM=vt100 setsid -w bash --norc -i >/dev/null 2>&1
    cat typed && rm typed
}

# offered LINE: prints the words that the function offers at the end of LINE, sorted.
offered() {
    # shellcheck source=/dev/null
    source "$SCRIPT"
    COMP_LINE=$1 COMP_POINT=${#1} _align "${1%% *}" || true
    printf '%s\n' "${COMPREPLY[@]}" | sort
}

@test "every command has it, and is offered each option of its usage message" {
    for command in $(commands); do
        bash -c 'source "$1" && complete -p "$2"' - "$SCRIPT" "$command"
        assert_equal "$(offered "$command -")" \
            "$("$command" --usage | grep -oE '\[--[a-z0-9-]+=?' | cut -c 2- | sort)"
    done
}

@test "the choices that are offered are those that the command asks for" {
    n_options=0
    for command in $(commands); do
        for option in $("$command" --help | sed -nE 's/^ +(--[a-z-]+)=[^ ]*\|.*/\1/p'); do
            run -64 "$command" "$option=?" </dev/null
            asked=$(sed -E "s/.*$option (takes|must be) //; s/, not .*|\"| or |cuda:N|DIR|FILE|,/ /g" <<<"${lines[0]}")
            assert_equal "$(offered "$command $option ")" "$(xargs -n 1 <<<"$asked" | sort)"
            n_options=$((n_options + 1))
        done
    done
    ((n_options > 20))
}

@test "Tab completes options, and values after a space or an equals sign" {
    assert_equal "$(typed 'align-merge --ba')" 'align-merge --bare '
    assert_equal "$(typed 'align-generate --kv-d')" 'align-generate --kv-dtype='
    assert_equal "$(typed 'align-generate --quantize=i')" 'align-generate --quantize=int8 '
    assert_equal "$(typed 'align-verify --gate b')" 'align-verify --gate batch '
    assert_equal "$(typed 'align-generate --device cu')" 'align-generate --device cuda '
    assert_equal "$(typed 'align-generate --draft mo')" 'align-generate --draft model:'
    assert_equal "$(typed 'align-generate --draft s')" 'align-generate --draft stream:'
    touch answers.jsonl
    assert_equal "$(typed 'align-generate --draft stream:an')" \
        'align-generate --draft stream:answers.jsonl '
}

@test "Tab completes files, folders and models of the hub cache, each in its place" {
    export HF_HUB_CACHE=$PWD/hub
    mkdir -p step-100 hub/models--org--tiny
    touch 'some prompts.jsonl'
    assert_equal "$(typed 'align-generate --chat so')" 'align-generate --chat some\ prompts.jsonl '
    assert_equal "$(typed 'align-generate --reuse=so')" 'align-generate --reuse=some\ prompts.jsonl '
    assert_equal "$(typed 'align-generate -c s')" 'align-generate -c step-100/'
    assert_equal "$(typed 'align-generate --draft=model:s')" 'align-generate --draft=model:step-100/'
    assert_equal "$(typed 'align-generate -c or')" 'align-generate -c org/tiny '
    assert_equal "$(typed 'align-generate --seed so')" 'align-generate --seed so'
}

@test "it is installed under each command's name" {
    MAKEFLAGS='' make -s -C "$ALIGN_BUILDDIR" install-completion DESTDIR="$PWD" datadir=/share
    assert_equal "$(ls share/bash-completion/completions)" "$(commands)"
}
