# More tests, fixtures and pages, of the prompts.
BATS_TESTS += tests/conversations.bats tests/answers.bats
EXTRA_DIST += tests/conversations.bash
FUZZERS += tests/fuzz/requests
EXTRA_DIST += tests/outside/compare_answers.py
