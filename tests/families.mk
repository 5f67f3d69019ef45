# The tests and fixtures of the families.
BATS_TESTS += tests/configs.bats tests/family-promise.bats
EXTRA_DIST += tests/fixtures/make-families.py tests/fixtures/families
dist_man_MANS += man/align-models.7
