# shellcheck shell=bash
# For the tests of align.jq and the kinds of task, after workflows.bash.

# gives FILTER JSON [JQ-ARGUMENT...]: numbers are compared to six places.
gives() {
    local rounded='walk(if type == "number" then . * 1e6 | round / 1e6 else . end)'
    assert_equal "$(align_jq "[$1] | $rounded" "${@:3}")" "$(jq -c "$rounded" <<<"$2")"
}

# kind NAME FILTER: the filter, in the scope of that kind of task.
kind() {
    echo "$(<"$SHARE/tasks/$1.jq") $2"
}
