#!/usr/bin/env bats
# The grammars of --json-schema and --regex against the validators that users have.

load ../helpers

compare() {
    "$PYTHON" "$BATS_TEST_DIRNAME/compare_grammar.py" "$1" "$ALIGN_BUILDDIR/tests/grammar-walk" >&3
}

@test "random schemas write and take what jsonschema calls valid" {
    need_python jsonschema
    compare schemas
}

@test "random patterns write and take what Python's re matches" {
    need_python jsonschema
    compare patterns
}

@test "pydantic reads what its own schemas write, and they take what it writes" {
    need_python jsonschema pydantic
    compare models
}

@test "what align-generate writes with random weights is valid too" {
    need_python jsonschema pydantic
    "$PYTHON" "$BATS_TEST_DIRNAME/compare_grammar.py" rows "$ALIGN_SRCDIR/tests/fixtures/llama" >&3
}
