# More of the scalar reference and its trials.
libtrial_a_SOURCES += tests/unit/scalar_mixers.c tests/unit/scalar_products.c
libtrial_a_SOURCES += tests/unit/scalar_run.h tests/unit/trial_models.c

UNIT_TESTS += tests/unit/routing
tests_unit_routing_LDADD = libtrial.a $(LDADD)

EXTRA_DIST += contrib/bench/reform
