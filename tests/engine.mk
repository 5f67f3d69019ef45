# More tests, fixtures and pages, of the engine.
UNIT_TESTS += tests/unit/kv_budget

# The manual's arithmetic, written a second time.  It links nothing of align.
check_PROGRAMS += tests/spec/exact
tests_spec_exact_SOURCES = tests/spec/spec.h tests/spec/main.c tests/spec/vector.c
tests_spec_exact_SOURCES += tests/spec/checkpoint.c tests/spec/stored.c tests/spec/adapter.c
tests_spec_exact_SOURCES += tests/spec/arithmetic.c tests/spec/linear.c tests/spec/rotation.c
tests_spec_exact_SOURCES += tests/spec/layers.c tests/spec/block.c tests/spec/pick.c tests/spec/filters.c
tests_spec_exact_SOURCES += tests/spec/model.c tests/spec/attention.c tests/spec/experts.c
tests_spec_exact_LDADD = $(CJSON_LIBS)
BATS_TESTS += tests/spec.bats
OUTSIDE_TESTS += tests/outside/spec.bats
BATS_TESTS += tests/window.bats
