# More tests, fixtures and pages, of the engine.
UNIT_TESTS += tests/unit/kv_budget
