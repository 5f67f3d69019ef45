# More tests, fixtures and pages, of the prompts.
BATS_TESTS += tests/conversations.bats tests/answers.bats
EXTRA_DIST += tests/conversations.bash
