# shellcheck shell=bash
# Loaded by every bats file.  `make check` names the two trees; run by hand, a
# test expects the build in build/ at the top of the source.

bats_require_minimum_version 1.5.0

: "${ALIGN_SRCDIR:=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)}"
: "${ALIGN_BUILDDIR:=$ALIGN_SRCDIR/build}"
export ALIGN_SRCDIR ALIGN_BUILDDIR PATH="$ALIGN_BUILDDIR:$PATH"

# No test may read the user's settings, or touch their gate records or lock.
unset ALIGN_CHECKPOINT ALIGN_NUMERICS ALIGN_OUT_ROOT SOURCE_DATE_EPOCH
export ALIGN_GATE_DIR="${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}/gates"
export ALIGN_LOCK_FILE="${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}/heavy.lock"

# Each test starts in an empty folder.  A file with a setup of its own repeats this.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] && return
    printf 'expected: %s\n  actual: %s\n' "$2" "$1" >&2
    return 1
}

# assert_contains TEXT PART
assert_contains() {
    [[ $1 == *"$2"* ]] && return
    printf 'expected to find: %s\n              in: %s\n' "$2" "$1" >&2
    return 1
}

# summary_of FILE FILTER: fails if the result stream's last row has no such value.
summary_of() {
    tail -n 1 "$1" | jq -ce "$2"
}

# wait_until COMMAND...: polls until it succeeds, and fails after a minute.
wait_until() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            return 1
        fi
        sleep 0.02
    done
}

# The commands that were built; the pattern leaves out tarballs beside them.
commands() {
    (cd "$ALIGN_BUILDDIR" && printf '%s\n' align-*[a-y])
}

# need_command NAME...: skips the test unless all are installed.
need_command() {
    local name
    for name; do
        command -v "$name" >/dev/null || skip "$name is not installed"
    done
}

has_python() {
    export PYTHON=${PYTHON:-python3}
    "$PYTHON" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
        "$@" 2>/dev/null
}

# need_python MODULE...: skips the test unless $PYTHON has them all.
need_python() {
    has_python "$@" || skip "needs a \$PYTHON with: $*"
}

has_data() {
    [[ -n ${ALIGN_TEST_DATA:-} && -e $ALIGN_TEST_DATA/$1 ]]
}

# need_data PATH...: skips the test unless all are in $ALIGN_TEST_DATA.
need_data() {
    local path
    for path; do
        has_data "$path" || skip "needs $path in \$ALIGN_TEST_DATA"
    done
}

# need_model ORG/NAME: sets $MODEL to its folder in the hub cache, or skips the test.
need_model() {
    local home=${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}
    local hub=${HF_HUB_CACHE:-${HUGGINGFACE_HUB_CACHE:-$home/hub}}
    local repository=$hub/models--${1//\//--}
    [[ -f $repository/refs/main ]] || skip "$1 is not in the hub cache"
    MODEL=$repository/snapshots/$(<"$repository/refs/main")
    export MODEL
}
