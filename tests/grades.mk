# More tests, fixtures and pages, of the grades.
BATS_TESTS += tests/equivalent.bats tests/tasks.bats
EXTRA_DIST += tests/jq.bash
EXTRA_DIST += tests/outside/compare_equivalent.py tests/outside/compare_prompts.py
EXTRA_DIST += tests/fixtures/answers.txt tests/fixtures/evals
dist_man_MANS += man/align-tasks.7
BATS_TESTS += tests/post-training.bats
dist_man_MANS += man/align-post-training.7
