# More tests, fixtures and pages: peers.
UNIT_TESTS += tests/unit/placement
