# More tests, fixtures and pages: samplers.
BATS_TESTS += tests/masks.bats
BATS_TESTS += tests/samplers.bats
OUTSIDE_TESTS += tests/outside/samplers.bats
EXTRA_DIST += tests/outside/compare_samplers.py
