# Of constraints through the command, of reasoning and of tool calls.
UNIT_TESTS += tests/unit/reply
BATS_TESTS += tests/constraints.bats tests/replies.bats tests/replies-jq.bats
OUTSIDE_TESTS += tests/outside/calls.bats
EXTRA_DIST += tests/outside/round_trip_calls.py
FUZZERS += tests/fuzz/reply
dist_man_MANS += man/align-output.7
EXTRA_DIST += contrib/bench/constraints
