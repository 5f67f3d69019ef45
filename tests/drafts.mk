# More tests, fixtures and pages: drafts.
BATS_TESTS += tests/mtp.bats
EXTRA_DIST += tests/fixtures/make-mtp.py tests/fixtures/mtp
