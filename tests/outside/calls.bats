#!/usr/bin/env bats
# Tool calls and thinking as real templates write them, read back by align-generate.

load ../helpers

@test "the templates in \$ALIGN_TEST_TEMPLATES write calls that are parsed back" {
    [[ -d ${ALIGN_TEST_TEMPLATES:-} ]] || skip "needs a folder of .jinja files in \$ALIGN_TEST_TEMPLATES"
    need_python json
    "$PYTHON" "$BATS_TEST_DIRNAME/round_trip_calls.py" "$ALIGN_SRCDIR/tests/fixtures/llama" \
        "$ALIGN_TEST_TEMPLATES"/*.jinja >&3
}
