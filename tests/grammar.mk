# Of src/grammar.
check_PROGRAMS += tests/grammar-walk
tests_grammar_walk_LDADD = $(ALIGN_LIBS)
UNIT_TESTS += tests/unit/grammar
OUTSIDE_TESTS += tests/outside/grammar.bats
EXTRA_DIST += tests/outside/compare_grammar.py
FUZZERS += tests/fuzz/grammar
