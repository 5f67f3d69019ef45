# More tests, fixtures and pages: cards.
BATS_TESTS += tests/cards.bats
