# More tests, fixtures and pages: samplers.
BATS_TESTS += tests/masks.bats
BATS_TESTS += tests/samplers.bats
