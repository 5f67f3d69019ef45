# More tests, fixtures and pages: block.
UNIT_TESTS += tests/unit/block
tests_unit_block_LDADD = libtrial.a $(LDADD)
BATS_TESTS += tests/block.bats
